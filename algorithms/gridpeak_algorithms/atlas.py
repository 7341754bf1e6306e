"""A grid together with its cells, so that any row, old or new, can be placed in one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .cells import Cells
from .grid import RINGS, Grid, margin
from .layout import look_up
from .neighbours import neighbours

_SPACING_NEIGHBOURS = 8


@dataclass(frozen=True, eq=False)
class Atlas:
    grid: Grid
    cells: Cells

    def __post_init__(self) -> None:
        keys = self.cells.key
        if self.cells.mean.shape[1] != self.grid.centre.shape[1] or not (
            len(keys) and keys.min() >= 0 and keys.max() < RINGS * self.grid.size
        ):
            raise ValueError("the cells do not match their grid")

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n,) int32 cell of each point, and the indices of the points far from all cells.

        A row that was summarised always gets its own cell. A row that falls where no rows were
        gets the cell with the nearest representative.
        """
        keys = self.grid.keys(points)
        cell = look_up(self.cell_of_key, keys)
        odd = np.flatnonzero((keys >= self.grid.size) | (cell < 0))
        strays, home = points[odd], cell[odd]
        inside = (strays >= self.cells.low[home]) & (strays <= self.cells.high[home])
        lost = odd[(home < 0) | ~inside.all(axis=1)]
        if not len(lost):
            return cell, lost
        distance, found = (part[:, 0] for part in neighbours(self.cells.mean, points[lost], 1))
        cell[lost] = found
        return cell, lost[distance > self._surroundings(found)]

    @cached_property
    def cell_of_key(self) -> np.ndarray:
        """For each of the grid's keys, its cell, or -1 if no row had it."""
        table = np.full(RINGS * self.grid.size, -1, np.int32)
        table[self.cells.key] = np.arange(len(self.cells))
        return table

    def _surroundings(self, cell: np.ndarray) -> np.ndarray:
        """How far from these cells a row is still near: a little beyond their neighbours."""
        distinct, which = np.unique(cell, return_inverse=True)
        means = self.cells.mean
        spacing = neighbours(means, means[distinct], _SPACING_NEIGHBOURS + 1)[0][:, -1]
        radius = np.sqrt(self.cells.variance[distinct].sum(axis=1))
        return (spacing + radius)[which] * margin(means.shape[1])
