"""The density around each cell, and the flow of a random walk between neighbouring cells.

The walk prefers short steps and dense cells, so it lingers around peaks and seldom crosses a gap,
a valley or a narrow neck.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.spatial.knn import neighbours

_SIZE = 14  # cells in a neighbourhood, when there are 1,000 cells
_POOLED_SIZE = 16  # Cells of many rows are steadier than rows, so no more are needed.
_STEADY_SIZE = 6  # In many dimensions distances vary little, and small clusters need it small.
_SPREAD_AXES = 64  # Spread along more axes than this adds to every length and drowns the gaps.
_MOST_DIMENSIONS = 8  # Beyond this, powers of distances magnify only their noise.
_FALL = 1.75  # the log of the flow that a step of one neighbourhood radius loses
_CLIMB = 3.0  # the power of a radius by which flow grows with density, in two dimensions
_LEAN = 0.9  # how far a link is judged by its tighter and its sparser end
_VOID = 1.8  # the log of how much smaller than a neighbourhood a gap still shows
SURE_ROWS = 16  # enough to measure a cell's own extent


class Links(NamedTuple):
    """Undirected links between cells. A pair may occur more than once."""

    ends: np.ndarray  # (2, e)
    flow: np.ndarray  # (e,)
    saddle: np.ndarray  # (e,) the lowest level on the way
    vote: np.ndarray  # (e,) log odds from constraints: above 0 to join, below 0 to part

    def plus(self, ends: np.ndarray, saddle: np.ndarray, vote: np.ndarray) -> "Links":
        """These links and some more that carry no flow."""
        more = ends, np.zeros(len(vote)), saddle, vote
        return Links(*(np.concatenate(pair, axis=-1) for pair in zip(self, more, strict=True)))


@dataclass(frozen=True, eq=False)
class KnnGraph:
    """Two or more cells with their j nearest neighbours.

    A *level* is a log density divided by the dimension, so it is minus the log of a length.
    """

    cells: Cells
    points: np.ndarray  # (m, d) the representatives, without constant columns
    near: np.ndarray  # (m, j) nearest first
    distance: np.ndarray  # (m, j) between representatives
    size: int  # how many of the neighbours make a neighbourhood
    seed: int

    @classmethod
    def of(cls, cells: Cells, size: int | None, seed: int) -> Self:
        """Costs one search for neighbours, or two if a column is coarsely rounded."""
        m, varying = len(cells), cells.high.max(axis=0) > cells.low.min(axis=0)
        points = np.ascontiguousarray(cells.mean[:, varying])
        most = _POOLED_SIZE if np.median(cells.count) > 1 else m
        usual = round(min(0.9 * m**0.5, _SIZE * (m / 1000) ** 0.3, most))
        usual *= 1 + (points.shape[1] == 1 and m > 100)  # On a line, any one gap can cut.
        listed = max(2 * max(size or 0, usual), 16)
        anchored = points.shape[1] > _MOST_DIMENSIONS and not cells.exact
        if anchored:  # The anchors of one hub crowd together, and the list must reach past them.
            listed = max(listed, round(1.5 * m**0.5))
        distance, near = neighbours(points, points, listed + 1)
        step = _rounding(points, (cells.low == cells.high)[:, varying], near[:, 1 : usual + 1])
        if step.any():
            shape = m, np.count_nonzero(step)
            blur = np.random.default_rng(seed).uniform(-0.5, 0.5, shape)
            points[:, step > 0] += blur * step[step > 0]
            distance, near = neighbours(points, points, listed + 1)
        distance = np.maximum(distance[:, 1:], 1e-150)
        if anchored or np.median(_growth(np.log(distance[::8, :25]))) < 1 / (
            1.5 * _MOST_DIMENSIONS
        ):
            usual = min(usual, _STEADY_SIZE)
        return cls(cells, points, near[:, 1:], distance, min(max(size or usual, 2), m - 1), seed)

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def dimensions(self) -> np.ndarray:
        """(m,) the data's own dimension around each cell."""
        j = min(2 * self.size, 25)
        growth = _growth(np.sort(self._length[:, :j]))
        most = min(1.1 * self.points.shape[1], _MOST_DIMENSIONS)
        return 1 / np.clip(growth[self.near[:, :j]].mean(axis=1), 1 / most, 1)

    @cached_property
    def dimension(self) -> float:
        return float(np.median(self.dimensions))

    @cached_property
    def level(self) -> np.ndarray:
        """(m,) of each cell's neighbourhood."""
        return self._mass / self.dimension - self._radius

    @cached_property
    def own_level(self) -> np.ndarray:
        """(m,) the level, lowered where a cell's own rows are sparser than its neighbourhood."""
        level, cells = self.level.copy(), self.cells
        sure = (cells.count >= SURE_ROWS) & (cells.spread > 0)
        radius = np.log(self._spread[sure] * (1 + 2 / self.dimension)) / 2
        own = (self._own_mass[sure] - np.log(self.size)) / self.dimension - radius
        level[sure] = np.minimum(level[sure], own)
        return level

    @cached_property
    def rank(self) -> np.ndarray:
        """(m,) 0 for the densest cell, and so on. Ties, as on a lattice, fall at random."""
        shuffled = np.random.default_rng(self.seed).permutation(len(self))
        return np.argsort(np.lexsort((shuffled, np.round(self.level.max() - self.level, 9))))

    @cached_property
    def uphill(self) -> np.ndarray:
        """(m,) the nearest denser cell that has this one in reach, or else the cell itself."""
        near, cell = self.near[:, : self.size], np.arange(len(self))
        reached = self._length[:, : self.size] <= self._radius[near]
        higher = reached & (self.rank[near] < self.rank[:, None])
        return np.where(higher.any(axis=1), near[cell, higher.argmax(axis=1)], cell)

    @cached_property
    def links(self) -> Links:
        """From each cell to its neighbours."""
        power = 0.6 * (self.dimensions[:, None] + self.dimensions[self.near])
        stretch = power * (self._length - self._leaning_low(self._radius))
        flow = np.exp(self._leaning_low(self._height) - _FALL * np.exp(np.minimum(stretch, 5)))
        half = np.sqrt(3 * self.cells.spread / self.points.shape[1])
        gap = np.maximum(self.distance - half[self.near] - half[:, None], self.distance / 8)
        in_gap = (self._lower(self._mass) - _VOID) / self.dimension - np.log(gap)
        saddle = np.minimum(self._lower(self.level), in_gap)
        ends = np.stack([np.repeat(np.arange(len(self)), flow.shape[1]), self.near.ravel()])
        return Links(ends, flow.ravel(), saddle.ravel(), np.zeros(flow.size))

    @cached_property
    def volume(self) -> np.ndarray:
        """(m,) all the flow at a cell. A tight pile of rows also has flow within itself."""
        ends, flow = self.links[:2]
        pile = (self.distance[:, 0] ** 2 > 8 * self.cells.spread) * (1 - 1 / self.cells.count)
        within = pile * np.exp(np.minimum(self._height, self._height[self.near].max(axis=1)))
        return within + sum(np.bincount(end, flow, len(self)) for end in ends)

    @cached_property
    def adjacency(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The links both ways, cell by cell: (m + 1,) starts, (2e,) other ends and their flows."""
        ends, flow = self.links[:2]
        order = np.argsort(ends.ravel().astype(np.min_scalar_type(len(self))), kind="stable")
        start = np.concatenate([[0], np.cumsum(np.bincount(ends.ravel()))])
        return start, ends[::-1].ravel()[order], np.tile(flow, 2)[order]

    @cached_property
    def delta(self) -> np.ndarray:
        """(m,) the distance to the nearest denser cell; for the densest, to the farthest cell."""
        higher = self.rank[self.near] < self.rank[:, None]
        delta = self.distance[np.arange(len(self)), higher.argmax(axis=1)]
        columns = np.ascontiguousarray(self.points[np.argsort(self.rank)].T)
        for cell in np.flatnonzero(~higher.any(axis=1)):
            rank = self.rank[cell]
            squares = ((columns[:, : rank or None] - columns[:, rank, None]) ** 2).sum(axis=0)
            delta[cell] = np.sqrt(squares.min() if rank else squares.max())
        return delta

    @cached_property
    def _length(self) -> np.ndarray:
        """(m, j) the log distance between the rows of two cells. In many dimensions, means are
        much closer than rows, and the more so the more rows they have."""
        return np.log(self.distance**2 + self._spread[self.near] + self._spread[:, None]) / 2

    @cached_property
    def _spread(self) -> np.ndarray:
        return self.cells.spread * min(1, _SPREAD_AXES / self.points.shape[1])

    @cached_property
    def _radius(self) -> np.ndarray:
        """(m,) the log radius of a neighbourhood, from its mean distance, which is steadier."""
        mean = np.exp(self._length[:, : self.size]).mean(axis=1)
        return np.log(mean * (1 + 0.8 / self.dimension))

    @cached_property
    def _own_mass(self) -> np.ndarray:
        mass = np.log(self.cells.weight)
        return mass - np.median(mass)

    @cached_property
    def _mass(self) -> np.ndarray:
        """(m,) the log weight of a typical cell nearby. An often repeated row speaks for itself."""
        own, count = self._own_mass, self.cells.count
        around = (own + own[self.near[:, : self.size]].sum(axis=1)) / (self.size + 1)
        trust = np.where(self.cells.spread > 0, 0, (count - 1) / (count + self.size))
        return around + trust * (own - around)

    @cached_property
    def _height(self) -> np.ndarray:
        """(m,) the log of how strongly a cell holds the walk."""
        height = _CLIMB * (self.dimension / 2) ** 0.8 * self.level + self._mass
        return np.clip(height - np.median(height), -200, 200)

    def _lower(self, values: np.ndarray) -> np.ndarray:
        """(m, j) the lower of the (m,) values at the two ends of each link."""
        return np.minimum(values[self.near], values[:, None])

    def _leaning_low(self, values: np.ndarray) -> np.ndarray:
        """(m, j) between the (m,) values at the two ends of each link, near the lower."""
        there, here = values[self.near], values[:, None]
        return (there + here) / 2 - (_LEAN - 0.5) * np.abs(there - here)


def _growth(length: np.ndarray) -> np.ndarray:
    """(m,) one over the dimension, after Levina and Bickel, from (m, j) rising log distances."""
    return (length[:, -1:] - length).sum(axis=1) / max(length.shape[1] - 1, 1)


def _rounding(points: np.ndarray, flat: np.ndarray, near: np.ndarray) -> np.ndarray:
    """(d,) the step of each column that is rounded so coarsely that it cuts the cells into slices.

    It is 0 for the others. `flat` (m, d) says where a cell's rows all have the same value.
    """
    step = np.zeros(points.shape[1])
    probe = slice(None, None, len(points) // 256 + 1)
    sliced = (points[near[probe]] == points[probe, None]).mean(axis=(0, 1)) > 0.7
    for axis in np.flatnonzero(sliced):
        values, counts = np.unique(points[flat[:, axis], axis], return_counts=True)
        if len(values) >= 4 and counts.max() < 0.6 * len(points):
            gaps = np.diff(values)
            typical = np.quantile(gaps, 0.5, method="lower")
            step[axis] = typical * (np.mean(np.abs(gaps / typical - 1) < 0.02) > 0.7)
    return step
