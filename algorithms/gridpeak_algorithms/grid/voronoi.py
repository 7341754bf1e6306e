"""Voronoi cells around anchor points, for data with too many dimensions for boxes to stay pure."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gridpeak_algorithms.kernels.arrays import column_major, laid_out, take_rows
from gridpeak_algorithms.spatial.lloyd import lloyd, seed_centres
from gridpeak_algorithms.spatial.nearest_centre import Groups, Search, nearest_labels


@dataclass(frozen=True, eq=False)
class Voronoi:
    """Two levels: a row goes to its nearest hub, then to the nearest of that hub's anchors.

    That costs about 3 sqrt(size) distances a row instead of one for each anchor.
    """

    hubs: np.ndarray  # (h, d)
    anchors: np.ndarray  # (size, d) hub by hub
    starts: np.ndarray  # (h + 1,) where each hub's anchors start

    def __post_init__(self) -> None:
        if not (
            self.hubs.shape == (len(self.starts) - 1, self.n_features)
            and (self.starts[0], self.starts[-1]) == (0, self.size)
            and np.all(np.diff(self.starts) > 0)
        ):
            raise ValueError("the anchors do not match their hubs")

    @classmethod
    def build(cls, points: np.ndarray, size: int, seed: int) -> Self:
        """At most `size` anchors for (s, d) distinct points that come in random order."""
        rng = np.random.default_rng(seed)
        points = column_major(points)
        n_hubs = min(size, round(2 * np.sqrt(size)))
        hubs = _spread(points[: 64 * n_hubs], n_hubs, rng, trials=3)
        owners = nearest_labels(points, hubs)
        per_row = (size - len(hubs)) / len(points)
        members = {hub: np.flatnonzero(owners == hub) for hub in np.unique(owners)}
        groups = {
            hub: _spread(take_rows(points, rows), 1 + int(per_row * len(rows)), rng, trials=1)
            for hub, rows in members.items()
        }
        starts = np.cumsum([0, *map(len, groups.values())])
        return cls(hubs[list(groups)], np.concatenate(list(groups.values())), starts)

    @property
    def size(self) -> int:
        return len(self.anchors)

    @property
    def n_features(self) -> int:
        return self.anchors.shape[1]

    def leaves(self, points: np.ndarray) -> np.ndarray:
        """(n,) int32: the anchor of each of the (n, d) points."""
        points = laid_out(points)
        hubs, groups = self._searches(points.dtype)
        leaves = groups.nearest(points, owners := hubs.labels(points))
        return leaves + self.starts.astype(np.int32)[owners]

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ...]]:
        return type(self), (self.hubs, self.anchors, self.starts)  # without the search tables

    def _searches(self, dtype: np.dtype) -> tuple[Search, Groups]:
        if dtype not in self._tables:
            groups = Groups(np.split(self.anchors, self.starts[1:-1]), dtype)
            self._tables[dtype] = Search(self.hubs, self.anchors.astype(dtype)), groups
        return self._tables[dtype]

    @cached_property
    def _tables(self) -> dict[np.dtype, tuple[Search, Groups]]:
        return {}


def _spread(points: np.ndarray, k: int, rng: np.random.Generator, trials: int) -> np.ndarray:
    """k centres that cover the points: a rough K-means."""
    points, weights = column_major(points), np.ones(len(points))
    seeds = seed_centres(points, weights, k, rng, trials)
    if np.median(np.bincount(nearest_labels(points, seeds), minlength=k)) < len(points) / k / 3:
        # In very many dimensions every row is nearest to the one seed that lies most in the middle.
        # Seeds at one distance from the middle share the rows out by direction instead.
        middle = points.mean(axis=0, dtype=np.float64)
        ways = points[:k] - middle
        lengths = np.maximum(np.linalg.norm(ways, axis=1, keepdims=True), 1e-300)
        seeds = middle + ways * (np.median(lengths) / 2 / lengths)
    return lloyd(points, weights, seeds, 2).centres
