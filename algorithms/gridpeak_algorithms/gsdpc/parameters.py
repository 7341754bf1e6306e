"""Every tuned number of GS-DPC. docs/gsdpc.md has the equations, and what each number is worth."""

from typing import NamedTuple


class Pair(NamedTuple):
    """A value for data of few dimensions, and one for data of many."""

    few: float
    many: float

    def at(self, breadth: float) -> float:
        return self.few + breadth * (self.many - self.few)


class Parameters(NamedTuple):
    # The graph
    size: int = 15  # cells in a neighbourhood
    size_growth: float = 0.3  # the power of their number by which few cells have fewer
    many: float = 3.3  # the dimension that lies halfway between few and many
    most_dimensions: float = 12
    fall: float = 1.75  # the log of the flow that a step of one neighbourhood radius loses
    lean: Pair = Pair(0.9, 0.25)  # how far a step is judged by its tighter end
    climb: float = 0.5
    gap: float = 0.9  # how much of a long step's lost flow counts as a valley
    reach: int = 4  # the strongest links along which a cell may climb
    inner: float = 0.3
    speck: float = 0.05
    # The order of merges
    order_length: float = 0.34  # in few dimensions only
    order_leak: Pair = Pair(0.004, 0.1)
    order_valley: float = 0.35
    balance: Pair = Pair(0.2, 1.0)
    small: float = 0.3
    # The evidence for a border
    length: Pair = Pair(0.94, 0.25)
    share: float = 0.55
    wide: float = 0.65
    valley: Pair = Pair(1.0, 2.2)
    threshold: float = 1.42
    contrast: float = 0.16
    leak: float = 0.01
    deepest: float = 4.0
    dip: float = 4.0
    # Borders and noise
    steps: int = 4
    gaussian: float = 0.7
    evenness: float = 0.7
    tail: float = 0.6  # the slowest rate at which a cluster's own rows thin out with depth
    background: float = 1.3
    doubt: float = 2.0
    start: float = 0.3
    slack: float = 0.3
    far: float = 6.0  # the depth at which a cell is noise in any case


DEFAULTS = Parameters()
