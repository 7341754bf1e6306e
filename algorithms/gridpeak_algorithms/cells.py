"""Weighted cells: the mergeable summary of rows that every algorithm works on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from gridpeak_algorithms.kernels.jit import kernel


@dataclass(frozen=True, eq=False)
class Cells:
    """Statistics of m groups of rows in d dimensions, sorted by key. No group is empty."""

    key: np.ndarray  # (m,) int64: the grid's name for the cell, or a cluster's label
    count: np.ndarray  # (m,) int64: rows, which say how far a statistic can be trusted
    weight: np.ndarray  # (m,) summed row weights, which set density and means
    mean: np.ndarray  # (m, d) the cell's representative
    variance: np.ndarray  # (m, d) weighted variance on each axis
    low: np.ndarray  # (m, d) bounds of the rows themselves, not of the grid's box
    high: np.ndarray  # (m, d)

    def __post_init__(self) -> None:
        m, d = self.mean.shape
        if any(part.shape != (m,) for part in (self.key, self.count, self.weight)) or any(
            part.shape != (m, d) for part in (self.variance, self.low, self.high)
        ):
            raise ValueError("the arrays of the cells differ in shape")

    @classmethod
    def of_points(
        cls, points: np.ndarray, weight: np.ndarray | None = None, count: np.ndarray | None = None
    ) -> Self:
        """One cell for each point."""
        mean = np.ascontiguousarray(points, np.float64)
        count = np.ones(len(mean), np.int64) if count is None else count
        weight = np.asarray(count if weight is None else weight, np.float64)
        return cls(np.arange(len(mean)), count, weight, mean, np.zeros(mean.shape), mean, mean)

    def __len__(self) -> int:
        return len(self.key)

    @property
    def spread(self) -> np.ndarray:
        """(m,) mean squared distance from a cell's rows to its representative."""
        return self.variance.sum(axis=1)

    @property
    def between(self) -> np.ndarray:
        """(d,) the weighted variance of the representatives on each axis."""
        offsets = self.mean - np.average(self.mean, axis=0, weights=self.weight)
        return np.average(offsets**2, axis=0, weights=self.weight)

    @property
    def exact(self) -> bool:
        """Whether each cell is a single distinct row."""
        return bool(np.array_equal(self.low, self.high))

    def take(self, index: np.ndarray) -> Self:
        """The cells at an index or a mask."""
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def pool(self, groups: np.ndarray) -> Cells:
        """Join the cells that share a value of `groups` (m,), which becomes their key."""
        return _pooled([self], [groups])

    def total(self) -> Cells:
        """All cells as one."""
        return self.pool(np.zeros(len(self), np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence[Cells]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @classmethod
    def merge(cls, parts: Sequence[Cells]) -> Cells:
        """The summary of all the rows behind `parts`. Associative, up to rounding."""
        return _pooled(parts, [part.key for part in parts])


def _pooled(parts: Sequence[Cells], groups: Sequence[np.ndarray]) -> Cells:
    """Needs no memory beyond the result's, which matters for wide cells."""
    key, slot = np.unique(np.concatenate(groups).astype(np.int64), return_inverse=True)
    count, weight = np.zeros(len(key), np.int64), np.zeros(len(key))
    shape = len(key), parts[0].mean.shape[1]
    mean, shift, variance, low, high = (np.full(shape, x) for x in (0.0, 0.0, 0.0, np.inf, -np.inf))
    pooled = [weight, mean, shift, variance, low, high]
    for part in parts:
        at, slot = np.split(slot, [len(part)])
        np.add.at(count, at, part.count)
        given = part.weight, part.mean, part.variance, part.low, part.high
        plain = [np.require(one, np.float64, ["C", "W"]) for one in given]
        _absorb(at, *plain, *pooled)
    mean += shift
    return Cells(key, count, weight, mean, variance, low, high)


@kernel
def _absorb(
    slots: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    weight: np.ndarray,
    base: np.ndarray,
    shift: np.ndarray,
    variance: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    """Chan's update. A mean is a shift from its first member, which keeps its precision."""
    for i, at in enumerate(slots):
        if weight[at] == 0:
            for j in range(base.shape[1]):
                base[at, j] = means[i, j]
        total = weight[at] + weights[i]
        old, new = (weight[at] / total, weights[i] / total) if total else (0.0, 0.0)
        weight[at] = total
        for j in range(base.shape[1]):
            gap = means[i, j] - base[at, j] - shift[at, j]
            shift[at, j] += new * gap
            variance[at, j] = old * variance[at, j] + new * (variances[i, j] + old * gap * gap)
            low[at, j], high[at, j] = min(low[at, j], lows[i, j]), max(high[at, j], highs[i, j])
