"""Every tuned number of GS-DPC. docs/gsdpc.md has the equations, and what each number is worth."""

from typing import NamedTuple


class Parameters(NamedTuple):
    size: int = 15
    size_growth: float = 0.39
    flatten: float = 0.75
    many: float = 3.1
    axes_say: float = 0.25
    climb: float = 0.5
    reach: float = 0.4
    speck: float = 0.04
    balance: float = 0.25
    small: float = 0.5
    order_length: float = 0.4
    valley: float = 2.8
    fall: float = 1.5
    leak: float = 0.01
    length: float = 0.7
    share: float = 0.75
    wide: float = 0.53
    threshold: float = 0.5
    contrast: float = 0.17
    chance: float = 5.5
    dip: float = 3.2
    steps: int = 4
    gaussian: float = 0.7
    tail: float = 0.6
    background: float = 1.3
    doubt: float = 2.0
    start: float = 0.3
    slack: float = 0.3
    far: float = 6.0


DEFAULTS = Parameters()
