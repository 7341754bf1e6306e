"""What a user can ask for one column, as in `--transform 'spend=log;hour=cyclic:24*2'`.

This imports nothing heavy, since the command line checks its options with it.
"""

import math
import re
from typing import NamedTuple, Self

from gridpeak_algorithms.errors import InputError

_NAMES = ("auto", "none", "standard", "robust", "minmax", "log", "rank", "category", "cyclic")
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_556_952}
_MOST_LEVELS = 4096


class Rule(NamedTuple):
    name: str = "auto"
    argument: float | None = None  # the period of `cyclic`, the levels of `category`, `log`'s knee
    weight: float = 1.0
    in_seconds: bool = False  # whether the argument had a unit of time

    @classmethod
    def parse(cls, text: str) -> Self:
        """From `NAME[:ARGUMENT][*WEIGHT]`."""
        head, star, weight = (part.strip() for part in text.partition("*"))
        name, colon, argument = (part.strip() for part in head.partition(":"))
        name = "auto" if star and not head else name
        if name not in _NAMES:
            known = ", ".join(_NAMES)
            raise InputError(f"unknown transform {name!r}; use one of {known}:PERIOD")
        if name == "cyclic" and not argument:
            raise InputError("cyclic needs a period; write cyclic:24, or for a time cyclic:24h")
        if colon and name not in ("cyclic", "category", "log"):
            raise InputError(f"{name} takes no value after ':'; to weigh a column write {name}*2")
        timed = re.fullmatch(rf"(.*[\d.])({'|'.join(_SECONDS)})", argument)
        value = None
        if colon:
            value = (
                _positive(timed[1], text) * _SECONDS[timed[2]]
                if timed
                else _positive(argument, text)
            )
        if name == "category" and value and (timed or value % 1 or value > _MOST_LEVELS):
            raise InputError(f"category takes up to {_MOST_LEVELS} values, as in category:100")
        return cls(name, value, _positive(weight, text) if star else 1.0, bool(timed))


def _positive(number: str, rule: str) -> float:
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    if not 1e-100 < value < 1e100:
        raise InputError(f"{number!r} in the transform {rule!r} must be a number above zero")
    return value
