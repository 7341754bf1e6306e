"""The errors that a scheduled job must tell apart from other bad input."""

from typing import Any

from gridpeak_algorithms.errors import InputError


class NoRowsError(InputError):
    """The input exists, but has no rows, or none that meet the filter."""


class RequirementError(Exception):
    """A condition of `require` is not met, so nothing was written.

    Attributes
    ----------
    failed : list of dict
        Each failed `condition`, with the `value` that was found.
    summary : dict
        The summary that would have been written.

    Examples
    --------
    >>> try:
    ...     gridpeak.fit("data/sample", features="x,y", require="n_rows>=1e9", quiet=True)
    ... except gridpeak.RequirementError as error:
    ...     error.failed[0]["condition"]
    'n_rows>=1e9'
    """

    def __init__(self, failed: list[dict[str, Any]], summary: dict[str, Any]) -> None:
        super().__init__(failed, summary)
        self.failed, self.summary = failed, summary

    def __str__(self) -> str:
        found = "; ".join(
            f"{one['condition']} is not met, with {_shown(one['value'])}" for one in self.failed
        )
        return f"{found}. Nothing was written; check the input, or change the requirement"


def _shown(value: Any) -> str:
    if value is None:
        return "no value"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
