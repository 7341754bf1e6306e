"""Numbers, names and counts as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_NAME_LENGTH = 60
_UNITS = ((2 * 86_400, 86_400, "days"), (7200, 3600, "h"), (120, 60, "min"), (0, 1, "s"))


def number(value: float | str | None, scale: float | None = None) -> str:
    """Three digits, and more where differences of the size `scale` would not show.

    Four digits take no comma, since they may be a year. A category or a time is text already.
    """
    if isinstance(value, str):
        return short(value)
    if value is None:
        return "n/a"
    comma = "," if abs(value) >= 10_000 else ""
    extra = np.log10(abs(value) / scale) if scale and value else 0
    if extra < -3:
        return "0"
    digits = 3 + int(np.clip(extra, 0, 12))
    if 10 ** (digits - 1) <= round(abs(value)) < 1e12:
        return f"{value:{comma}.0f}"
    return f"{value:{comma}.{digits}g}"


def measurement(value: Any, kind: str, usual: dict[str, Any]) -> str:
    """A column's value, as precise as the quartiles in the `usual` profile of all rows call for."""
    if value is None:
        return "n/a"
    if isinstance(value, str):  # a time, of which the day will do where the rows span months
        is_long = usual.get("q1", "")[:7] != usual.get("q3", "")[:7]
        return value[:10] if is_long else value.replace("T", " ")
    if kind == "duration":
        size, unit = next((size, unit) for least, size, unit in _UNITS if abs(value) >= least)
        return f"{number(value / size)} {unit}"
    spread = (usual.get("q3") or 0) - (usual.get("q1") or 0)
    return number(value, spread if 0 < spread < abs(usual["median"] or 0) / 10 else None)


def short(name: str) -> str:
    """A name from the data, cut short: it may be repeated a thousand times."""
    return name if len(name) <= _NAME_LENGTH else f"{name[: _NAME_LENGTH - 12]}…{name[-10:]}"


def percent(share: float, decimals: int = 1) -> str:
    """Never 0% or 100% for a share that is not."""
    step = 10.0**-decimals
    if 0 < 100 * share < step:
        return f"<{step:g}%"
    return f">{100 - step:g}%" if 1e-7 < 100 * (1 - share) < step / 2 else f"{share:.{decimals}%}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def length(value: float | None, metric: str) -> str:
    if metric != "geo" or value is None:
        return number(value)
    return f"{number(value / 1000)} km" if value >= 1000 else f"{number(value)} m"


def place(centre: Sequence[Any], metric: str, most: int = 4) -> str:
    """A centre, or its first values."""
    if metric == "geo":
        north, east = centre[:2]
        return f"{abs(north):.3f}° {'NS'[north < 0]}, {abs(east):.3f}° {'EW'[east < 0]}"
    return ", ".join(map(number, centre[:most])) + (", …" if len(centre) > most else "")


def some(items: Sequence[Any], most: int) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
