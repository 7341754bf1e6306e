"""What was clustered and what was not, in plain words."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .values import some

_LISTED = 8  # columns for each reason
_COORDINATE = re.compile(r"(?i)(.*[\W_]|)(?:(lat|latitude)|lon|lng|long|longitude)")


def reasons(left_out: Iterable[tuple[str, str]]) -> str:
    """The columns that are no default features, grouped by the reason."""
    groups: dict[str, list[str]] = {}
    for name, reason in left_out:
        groups.setdefault(reason, []).append(name)
    return "; ".join(f"{some(names, _LISTED)} ({reason})" for reason, names in groups.items())


def geo_hint(summary: Mapping[str, Any]) -> Iterator[str]:
    """A hint, if two features are named like a latitude and its longitude."""
    found = [one for name in summary["features"] if (one := _COORDINATE.fullmatch(name))]
    pairs = [(a[0], b[0]) for a in found for b in found if a[2] and not b[2] and a[1] == b[1]]
    if pairs and "geo" not in summary["parameters"]:
        north, east = pairs[0]
        yield (
            f"{north} and {east} were taken as plain numbers. If they are a place, "
            f"--geo {north},{east} measures in metres on the globe."
        )
