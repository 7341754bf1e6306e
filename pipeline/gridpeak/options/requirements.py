"""The conditions of --require: their syntax, and their check against a summary."""

import difflib
import math
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import click

from gridpeak.errors import RequirementError

from .kinds import Many

_OPERATORS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_VERDICTS = ("distinct", "overlapping", "continuous")
# Each figure that a condition may name, and the section of the summary that holds it.
FIGURES = {
    **dict.fromkeys(["n_rows", "n_invalid", "n_noise", "invalid_share", "noise_share"], ""),
    **dict.fromkeys(["n_clusters", "verdict"], ""),
    **dict.fromkeys(["silhouette", "ari"], "scores"),
    **dict.fromkeys(["share_moved", "centre_shift_in_radii", "noise_share_change"], "drift"),
    "id_churn": "changes",
    "n_rows_deleted": "snapshot",
}
_SHARES = ("invalid_share", "noise_share", "share_moved", "noise_share_change", "id_churn")


class Requirement(NamedTuple):
    figure: str
    operator: str
    bound: float | str

    @classmethod
    def parse(cls, text: str) -> Self:
        """A figure may be named with its section, as in `drift.share_moved`."""
        match = re.fullmatch(r"([\w.]+)\s*([!<>=]+)\s*([\w.+-]+)", text.strip())
        if not match or match[2] not in _OPERATORS:
            raise click.BadParameter(
                f"cannot read {text!r}; write a figure, one of = != < <= > >=, and a value, as in "
                "n_rows>=1000;noise_share<0.3"
            )
        name, comparison, value = match.groups()
        section, _, figure = name.rpartition(".")
        if figure not in FIGURES or section not in ("", FIGURES[figure]):
            close = difflib.get_close_matches(figure, FIGURES, 1, 0.7)
            fix = f"did you mean {close[0]!r}?" if close else f"use {', '.join(FIGURES)}"
            raise click.BadParameter(f"{name!r} is no figure that can be required; {fix}")
        if figure != "verdict":
            return cls(figure, comparison, _number(figure, value))
        if value not in _VERDICTS or comparison not in ("=", "==", "!="):
            raise click.BadParameter(f"verdict takes = or != and one of {', '.join(_VERDICTS)}")
        return cls(figure, comparison, value)


class Requirements(Many):
    """Conditions: text with `;` between them, or a sequence of them."""

    def __init__(self) -> None:
        super().__init__(click.STRING, "n_rows>=1;...", ";")

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, ...]:
        conditions = super().convert(value, param, ctx)
        for text in conditions:
            Requirement.parse(text)
        return conditions


def enforce(conditions: Sequence[str], summary: dict[str, Any]) -> list[dict[str, Any]]:
    """The outcome of each condition, or a RequirementError.

    `met` is None where the summary lacks the figure, as a first run lacks its drift. A figure
    that is there but null meets no condition.
    """
    outcomes = [_outcome(text, summary) for text in conditions]
    if failed := [one for one in outcomes if one["met"] is False]:
        raise RequirementError(failed, summary)
    return outcomes


def _outcome(text: str, summary: Mapping[str, Any]) -> dict[str, Any]:
    figure, comparison, bound = Requirement.parse(text)
    section = summary.get(FIGURES[figure], {}) if FIGURES[figure] else summary
    value = section.get(figure)
    met = value is not None and _OPERATORS[comparison](value, bound)
    return {"condition": text, "value": value, "met": met if figure in section else None}


def _number(figure: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise click.BadParameter(f"{figure} takes a number, not {text!r}")
    if figure in _SHARES and number > 1:
        raise click.BadParameter(f"{figure} is at most 1; write 30% as 0.3")
    return number
