"""Finds the cell of any row, whether or not it was among those summarised."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.kernels.arrays import look_up
from gridpeak_algorithms.spatial.knn import neighbours

from .grid import RINGS, Grid, margin

_SPACING_NEIGHBOURS = 8


@dataclass(frozen=True, eq=False)
class CellIndex:
    """A grid, and as much of its m cells as it takes to find the cell of any row.

    A cell's bounds are values of its rows, so they are kept only where they are needed.
    """

    grid: Grid
    key: np.ndarray  # (m,) rising, so the overflow cells come last
    mean: np.ndarray  # (m, d)
    spread: np.ndarray  # (m,)
    low: np.ndarray  # (overflow cells, d)
    high: np.ndarray  # (overflow cells, d)

    def __post_init__(self) -> None:
        key, (size, d) = self.key, self.grid.centre.shape
        if not (
            len(key)
            and 0 <= key.min() <= key.max() < RINGS * size
            and (self.mean.shape, self.spread.shape) == ((len(key), d), key.shape)
            and self.low.shape == self.high.shape == (np.count_nonzero(key >= size), d)
        ):
            raise ValueError("the cells do not match their grid")

    @classmethod
    def of(cls, grid: Grid, cells: Cells) -> Self:
        overflow = cells.key >= grid.size
        return cls(
            grid, cells.key, cells.mean, cells.spread, cells.low[overflow], cells.high[overflow]
        )

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n,) int32 cell of each point, and the indices of the points far from all cells.

        A row that was summarised always gets its own cell. A row that falls where no rows were
        gets the cell with the nearest representative.
        """
        keys = self.grid.keys(points)
        cell = look_up(self.cell_of_key, keys)
        strays = np.flatnonzero((keys >= self.grid.size) & (cell >= 0))
        home = cell[strays] - len(self.key)  # counted from the end
        inside = (points[strays] >= self.low[home]) & (points[strays] <= self.high[home])
        lost = np.union1d(np.flatnonzero(cell < 0), strays[~inside.all(axis=1)])
        if not len(lost):
            return cell, lost
        distance, found = (part[:, 0] for part in neighbours(self.mean, points[lost], 1))
        cell[lost] = found
        return cell, lost[distance > self._surroundings(found)]

    @cached_property
    def cell_of_key(self) -> np.ndarray:
        """For each of the grid's keys, its cell, or -1 if no row had it."""
        table = np.full(RINGS * self.grid.size, -1, np.int32)
        table[self.key] = np.arange(len(self.key))
        return table

    def _surroundings(self, cell: np.ndarray) -> np.ndarray:
        """How far from these cells a row is still near: a little beyond their neighbours."""
        distinct, which = np.unique(cell, return_inverse=True)
        means = self.mean
        spacing = neighbours(means, means[distinct], _SPACING_NEIGHBOURS + 1)[0][:, -1]
        radius = np.sqrt(self.spread[distinct])
        return (spacing + radius)[which] * margin(means.shape[1])
