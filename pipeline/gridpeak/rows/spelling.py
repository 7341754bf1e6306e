"""A row's values as the user knows them: a category by its text, and a time in ISO form."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np

from gridpeak_algorithms.features.encoders import Category, Cyclic, Encoder, Place

from .kinds import TIMES
from .reader import Reader

_DAY = 86_400
_CYCLES = {_DAY: "%H:%M:%S", 7 * _DAY: "%a %H:%M", 31_556_952: "%b %d"}


def spelled(reader: Reader, rows: np.ndarray) -> np.ndarray:
    """(n, values) restored rows. With categories or times they are objects, and None is unknown."""
    spellers = {
        at: speller for at in reader.starts[:-1] if (speller := speller_of(reader, at)) is not None
    }
    if spellers:
        rows = rows.astype(object)
    for at, speller in spellers.items():
        rows[:, at] = [speller(value) if np.isfinite(value) else None for value in rows[:, at]]
    return rows


def speller_of(reader: Reader, at: int) -> Callable[[float], Any] | None:
    """How to write the value at this position of a row, unless it is a plain number."""
    if reader.is_numeric:
        return None
    kind = reader.kinds[np.searchsorted(reader.starts, at, "right") - 1]
    encoder = encoders_of(reader).get(at)
    if isinstance(encoder, Category):
        return dict(zip(encoder.codes.tolist(), encoder.names, strict=True)).get
    if isinstance(encoder, Cyclic):
        form = _CYCLES.get(round(encoder.period)) if kind != "number" else None
        return partial(_in_cycle, form) if form else None
    return partial(iso, "D" if kind == "date" else "s") if kind in TIMES else None


def axis_names(reader: Reader) -> list[str]:
    """A name for each axis of a point, such as `store=12` for a level."""
    names, found = reader.names, []
    for at, encoder in encoders_of(reader).items():
        if isinstance(encoder, Category):
            found += [f"{names[at]}={level}" for level in encoder.names]
        elif isinstance(encoder, Cyclic):
            found += [f"cos({names[at]})", f"sin({names[at]})"]
        elif isinstance(encoder, Place):
            found += [f"{axis}({names[at]}, {names[at + 1]})" for axis in "xyz"]
        else:
            found += names[at : at + encoder.shape[0]]
    return found or names


def encoders_of(reader: Reader) -> dict[int, Encoder]:
    """The transform's encoders, if it has any, by the position of their first value."""
    return {span.values.start: span.encoder for span in getattr(reader.transform, "spans", ())}


def iso(unit: Any, seconds: float) -> str:
    ticks = round(np.clip(seconds, -1e17, 1e17) / (_DAY if unit == "D" else 1))
    return str(np.datetime64(ticks, unit))


def _in_cycle(form: str, seconds: float) -> str:
    return (datetime(1970, 1, 1) + timedelta(seconds=round(seconds))).strftime(form)
