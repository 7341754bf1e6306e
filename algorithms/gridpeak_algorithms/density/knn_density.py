"""Density around each cell, and the hills that deep valleys set apart.

The published density methods each leave one setting to the eye. Left out, it is set from the hills.
"""

from dataclasses import dataclass
from functools import cached_property
from math import lgamma

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE, roots
from gridpeak_algorithms.grid.grid import coarsen
from gridpeak_algorithms.spatial.knn import neighbours

_NEIGHBOUR_ROWS = 32
_NEIGHBOUR_CELLS = 12  # cells of many rows are steadier than rows, so fewer will do
_LEAST_CELLS = 2048
_LINKS = 5


def working_size(cells: Cells, k: int | None = None) -> int:
    """How many cells can be compared in all pairs, or else give room for k clusters."""
    d = n_varying(cells)
    size = int(np.sqrt(2**28 / d)) if d > 1 else 0  # On a line, the least is already very fine.
    return max(size, _LEAST_CELLS, 2 * (k or 0))


def working_level(cells: Cells) -> tuple[Cells, np.ndarray]:
    """As `coarsen`, to the `working_size`."""
    return coarsen(cells, working_size(cells))


def n_varying(cells: Cells) -> int:
    """The number of columns that are not constant."""
    return int(np.count_nonzero(cells.high.max(axis=0) > cells.low.min(axis=0)))


@dataclass(frozen=True, eq=False)
class KnnDensity:
    """Each of m cells with its neighbourhood: itself and the cells nearest to it."""

    cells: Cells
    distance: np.ndarray  # (m, size) rising
    index: np.ndarray  # (m, size)

    @staticmethod
    def of(cells: Cells) -> KnnDensity:
        most = _NEIGHBOUR_ROWS if cells.exact else _NEIGHBOUR_CELLS
        size = np.clip(round(0.85 * np.sqrt(len(cells))), 5, most)
        return KnnDensity(cells, *neighbours(cells.mean, cells.mean, int(size)))

    def log_density(self, points: np.ndarray, cell: np.ndarray, dimension: int) -> np.ndarray:
        """(n,) log weight per unit volume at (n, d) points, in their given cells' neighbourhoods.

        It is infinite if all rows are equal.
        """
        index = self.index[cell]
        square = np.mean([((points - self.cells.mean[j]) ** 2).sum(axis=1) for j in index.T], 0)
        return np.log(self.cells.weight[index].sum(axis=1)) - _log_volume(square, dimension)

    def links(self, nearest: int) -> np.ndarray:
        """(2, e) pairs of cells: each with its few nearest, and all that are mutual neighbours.

        A pile of rows that is nobody's neighbour stands alone.
        """
        m, size = self.index.shape
        if n_varying(self.cells) == 1:  # Here any one wide gap would cut a cluster.
            nearest = size
        linked = self.distance <= self.distance[:, -1][self.index] * (1 + 1e-9)
        pile = self.cells.count > size * np.median(self.cells.count)
        linked[~pile | (linked.sum(axis=1) > 1), : nearest + 1] = True
        return np.stack([np.repeat(np.arange(m), linked.sum(axis=1)), self.index[linked]])

    @cached_property
    def dimension(self) -> float:
        """The data's own dimension, by Levina and Bickel's estimate."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.log(self.distance[:, -1:] / self.distance[:, 1:-1])
        ratios = ratios[np.isfinite(ratios)]
        dimension = len(ratios) / max(ratios.sum(), 1e-9)
        return max(1, min(dimension, n_varying(self.cells)))

    @cached_property
    def hills(self) -> np.ndarray:
        """(m,) numbers from 0. A peak has its own hill if it stands clear of its saddle."""
        height = self._height()
        order = np.argsort(-rounded(height - np.log(self.cells.weight.sum())), kind="stable")
        rank = np.argsort(order)
        high, low = np.sort(rank[self.links(_LINKS)], axis=0)
        top = np.arange(len(order))
        np.minimum.at(top, low, high)
        top = roots(top)
        # By falling height, the first link between two basins is their saddle.
        border = np.flatnonzero(top[high] != top[low])
        border = border[np.argsort(low[border], kind="stable")]
        basins = np.sort([top[high[border]], top[low[border]]], axis=0)
        first = np.sort(np.unique(basins[0] * len(top) + basins[1], return_index=True)[1])
        height, needed = height[order], self._clearance()[order]
        for pair, saddle in zip(basins.T[first].tolist(), height[low[border[first]]], strict=True):
            higher, lower = sorted(_root(top, basin) for basin in pair)
            if height[lower] - saddle < needed[lower]:
                top[lower] = higher
        return np.unique(roots(top)[rank], return_inverse=True)[1]

    def agreement(self, labels: np.ndarray) -> float:
        """From 0 to 1: the weight in each hill's best match among (m,) labels, less intruders."""
        weight, found = self.cells.weight / self.cells.weight.sum(), labels != NOISE
        table = coo_array((weight[found], (self.hills[found], labels[found])), (len(labels),) * 2)
        table.sum_duplicates()
        in_hill = np.bincount(self.hills, weight)
        union = in_hill[table.row] + np.bincount(table.col, table.data)[table.col] - table.data
        best = np.zeros(len(in_hill))
        np.maximum.at(best, table.row, table.data / union)
        return float(rounded(best @ in_hill))

    def _height(self) -> np.ndarray:
        """(m,) log density in the data's own dimension."""
        # The cells' own spread steadies it: in many dimensions, small cells crowd together.
        square = (self.distance**2 + self.cells.spread[self.index]).mean(axis=1)
        weight = self.cells.weight[self.index].sum(axis=1)
        height = np.log(weight) - _log_volume(square, self.dimension)
        if not self.cells.exact:
            return height
        # On a coarse lattice, one heavy neighbour would fill a valley. A geometric mean keeps it.
        count = self.cells.count[self.index]
        return height + np.log(count).mean(axis=1) - np.log(count.mean(axis=1))

    def _clearance(self) -> np.ndarray:
        """(m,) how far chance can lift a peak: more with few or uneven rows, and more cells."""
        m, size = self.index.shape
        weight, count = self.cells.weight[self.index], self.cells.count[self.index]
        variance = ((weight / weight.sum(axis=1, keepdims=True)) ** 2 / count).sum(axis=1)
        # Along a line there is no way round a chance dip, so it takes more.
        errors = 1 + max(1.5, 2.5 / self.dimension) * np.sqrt(2 * np.log(m / size))
        return errors * np.sqrt(np.maximum(variance, 1 / size))


def rounded(values: np.ndarray) -> np.ndarray:
    """Values near 1 without their rounding errors, so that ties survive a change of units."""
    return np.round(values, 11)


def components(links: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """(m,) numbers from 0 for the kept cells that (2, e) links connect, and NOISE for the rest."""
    links = links[:, kept[links].all(axis=0)]
    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(len(kept),) * 2)
    return _renumbered(connected_components(graph, directed=False)[1], kept)


def without_small(labels: np.ndarray, count: np.ndarray, least: float) -> np.ndarray:
    """(m,) labels in which the clusters of under `least` rows have become noise."""
    rows = np.bincount(labels + 1, count)[labels + 1]
    return _renumbered(labels, (labels != NOISE) & (rows >= least))


def _renumbered(labels: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The kept labels as 0, 1, ..., and NOISE for the rest."""
    result = np.full(len(labels), NOISE)
    result[kept] = np.unique(labels[kept], return_inverse=True)[1]
    return result


def _log_volume(square: np.ndarray, dimension: float) -> np.ndarray:
    """Of the ball whose points have this mean squared distance from its centre."""
    with np.errstate(divide="ignore"):
        log_area = np.log(np.pi * square * (dimension + 2) / dimension)
    return dimension / 2 * log_area - lgamma(dimension / 2 + 1)


def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
