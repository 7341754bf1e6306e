"""Tells Dask how much memory a task's result takes, so that a worker can spill it."""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from dask.sizeof import sizeof


@dataclass(frozen=True, eq=False)
class Sized:
    """Wraps a result. Dask does not look into dataclasses, and takes each for a few bytes."""

    value: Any

    def __sizeof__(self) -> int:
        return _bytes_in(self.value)


def _bytes_in(value: Any) -> int:
    if is_dataclass(value):
        return sum(_bytes_in(getattr(value, field.name)) for field in fields(value))
    if isinstance(value, dict):
        return _bytes_in(list(value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_bytes_in, value))
    return getattr(value, "nbytes", None) or sizeof(value)
