"""Refine: more cells where the data has more clumps than the grid resolves.

Only then are the rows read again: once for a larger sample, and once for each round of splits.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from gridpeak.log import Log
from gridpeak.options import MAX_CELLS
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.grid.bottom_k import Sample
from gridpeak_algorithms.grid.grid import Grid
from gridpeak_algorithms.grid.resolution import (
    CLUMP_LEAVES,
    count_clumps,
    hidden_groups,
    loses_clumps,
    split,
)
from gridpeak_algorithms.grid.survey import Budget

_SPARE = 1.5  # times the leaves that a census asks for, since it misses the smaller clumps
_ROUNDS = 2  # of splits. Data that is clumpy at every scale could go on for ever.


@dataclass
class Refiner:
    """Refines the grid of one fit up to a `limit`, and notes what it had to leave too coarse."""

    limit: Budget
    seed: int
    log: Log
    notes: list[str] = field(default_factory=list)

    def all_over(self, grid: Grid, sample: Sample, enlarge: Callable[[int], Sample]) -> Grid:
        """The grid, or one with leaves for every clump, built on the sample `enlarge(size)`."""
        n_clumps = count_clumps(sample, grid)
        if CLUMP_LEAVES * n_clumps <= grid.size:
            return grid
        self.log.say("refine", f"{grid.size:,} cells are too few for the clumps in the sample")
        if not sample.complete and len(sample) < self.limit.sample:
            sample = enlarge(self.limit.sample)
            n_clumps = max(n_clumps, count_clumps(sample, grid))
        with self.log.step("refine"):
            borne = len(sample) if sample.complete else len(sample) // 4
            room = self.limit.cells - self.limit.cells // 16  # The rest is for far groups.
            size = min(int(_SPARE * CLUMP_LEAVES * n_clumps), room, borne)
            grid = Grid.build(sample, size, self.seed, fine=True)
        self._check(grid, n_clumps, _raise_limit(CLUMP_LEAVES * n_clumps))
        return grid

    def check(self, grid: Grid, sample: Sample) -> None:
        """For a grid that must stay, because the rows behind its cells are gone."""
        self._check(grid, count_clumps(sample, grid), "fit all rows afresh")

    def in_places(
        self, grid: Grid, sample: Sample, summarise: Callable[[Grid], tuple[Cells, Sample]]
    ) -> tuple[Grid, Cells]:
        """The grid with leaves for far groups, and its cells. `summarise` also gives misfits."""
        turn = 0
        while True:
            cells, misfits = summarise(grid)
            # In a grid that is too coarse all over, a few splits would mend nothing.
            if self.notes or not (piles := hidden_groups(grid, cells, misfits)):
                return grid, cells
            size = grid.size + sum(size for _, size in piles.values())
            if turn == _ROUNDS or size > self.limit.cells:
                self._note(
                    "Small, far groups of rows share cells with other rows, so they may be joined "
                    f"or lost; {_raise_limit(max(size, self.limit.cells))}."
                )
                return grid, cells
            self.log.say("refine", "small, far groups of rows get cells of their own")
            del cells  # Wide cells are too large to keep while the next are summed.
            with self.log.step("refine"):
                grid, turn = split(grid, sample, piles, self.seed), turn + 1

    def _check(self, grid: Grid, n_clumps: int, remedy: str) -> None:
        if loses_clumps(grid, n_clumps):
            self._note(
                f"The rows form about {n_clumps:,} separate clumps or more, too many for "
                f"{grid.size:,} cells, so clusters may be joined; {remedy}."
            )

    def _note(self, sentence: str) -> None:
        self.notes.append(sentence)
        self.log.say("warning", sentence)


def _raise_limit(needed: int) -> str:
    if needed > MAX_CELLS:
        return "cluster the table in parts, with --filter"
    return f"give --max-cells {min(int(_SPARE * needed), MAX_CELLS)}"
