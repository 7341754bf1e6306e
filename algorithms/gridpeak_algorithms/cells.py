"""Weighted cells: the mergeable summary of rows that every algorithm works on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from gridpeak_algorithms.kernels.arrays import lent
from gridpeak_algorithms.kernels.jit import kernel

MANY_VALUES = 2**18  # groups x dimensions, beyond which a copy is worth avoiding


@dataclass(frozen=True, eq=False)
class Cells:
    """Statistics of m groups of rows in d dimensions, sorted by key. No group is empty.

    Where the axes are too many to describe one by one, `variance`, `low` and `high` are views that
    repeat one value for each group: an even share of its spread, and NaN.
    """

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
        cls,
        points: np.ndarray,
        weight: np.ndarray | None = None,
        count: np.ndarray | None = None,
        dtype: DTypeLike = np.float64,
    ) -> Self:
        """One cell for each point."""
        mean = np.ascontiguousarray(points, dtype)
        count = np.ones(len(mean), np.int64) if count is None else count
        weight = np.asarray(count if weight is None else weight, np.float64)
        zeros = (
            np.broadcast_to(0.0, mean.shape) if mean.size > MANY_VALUES else np.zeros(mean.shape)
        )
        return cls(np.arange(len(mean)), count, weight, mean, zeros, mean, mean)

    def __len__(self) -> int:
        return len(self.key)

    @property
    def spread(self) -> np.ndarray:
        """(m,) mean squared distance from a cell's rows to its representative."""
        return (own := compact(self.variance)).sum(axis=1, dtype=float) * (
            self.mean.shape[1] // own.shape[1]
        )

    @property
    def between(self) -> np.ndarray:
        """(d,) the weighted variance of the representatives on each axis."""
        shares = self.weight / self.weight.sum()
        offsets = self.mean - np.einsum("i,ij->j", shares, self.mean)
        return np.einsum("i,ij,ij->j", shares, offsets, offsets)

    @property
    def by_axis(self) -> bool:
        """Whether `variance`, `low` and `high` are known for each axis."""
        return not np.isnan(self.low[:1]).any()

    @property
    def exact(self) -> bool:
        """Whether each cell is a single distinct row."""
        return bool(np.array_equal(self.low, self.high))

    def take(self, index: np.ndarray) -> Self:
        """The cells at an index or a mask."""
        mean = self.mean[index]
        by_axis = (compact(one)[index] for one in (self.variance, self.low, self.high))
        rest = (repeated(one, mean.shape) for one in by_axis)
        return type(self)(self.key[index], self.count[index], self.weight[index], mean, *rest)

    def renamed(self, keys: np.ndarray) -> Self:
        """The same cells under (m,) other, distinct keys."""
        return replace(self, key=keys.astype(np.int64)).take(np.argsort(keys))

    def pool(self, groups: np.ndarray) -> Cells:
        """Join the cells that share a value of `groups` (m,), which becomes their key."""
        return _pooled([self], [groups])

    def total(self) -> Cells:
        """All cells as one."""
        return self.pool(np.zeros(len(self), np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence[Cells]) -> Self:
        return cls(*(_joined([getattr(part, one.name) for part in parts]) for one in fields(cls)))

    @classmethod
    def merge(cls, parts: Sequence[Cells]) -> Cells:
        """The summary of all the rows behind `parts`. Associative, up to rounding."""
        return _pooled(parts, [part.key for part in parts])


def compact(values: np.ndarray) -> np.ndarray:
    """(m, d) values as (m, 1), if they are a view that repeats one along the axes."""
    return values if values.strides[1] else values[:, :1]


def repeated(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The way back from `compact`."""
    return values if values.shape == shape else np.broadcast_to(values, shape)


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    shape = sum(map(len, arrays)), *arrays[0].shape[1:]
    return np.concatenate(arrays, out=lent(shape, np.result_type(*arrays)))


def _pooled(parts: Sequence[Cells], groups: Sequence[np.ndarray]) -> Cells:
    """Needs no memory beyond the result's, which matters for wide cells."""
    key, slot = np.unique(np.concatenate(groups).astype(np.int64), return_inverse=True)
    count, weight = np.zeros(len(key), np.int64), np.zeros(len(key))
    shape = len(key), parts[0].mean.shape[1]
    # Means are always wide. A large tally leaves the rest narrow, and so they stay.
    kind = np.result_type(*(part.variance for part in parts))
    mean, shift = lent(shape, np.float64, 0), lent(shape, np.float64, 0)
    variance, low, high = (lent(shape, kind, x) for x in (0.0, np.inf, -np.inf))
    pooled = [weight, mean, shift, variance, low, high]
    for part in parts:
        at, slot = np.split(slot, [len(part)])
        np.add.at(count, at, part.count)
        given = part.weight, part.mean, part.variance, part.low, part.high
        for start in range(0, len(at), step := 2**18 // shape[1] + 1):
            plain = [np.require(one[start : start + step], np.float64, ["C", "W"]) for one in given]
            _absorb(at[start : start + step], *plain, *pooled)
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
