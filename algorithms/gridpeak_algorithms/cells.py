"""Weighted cells: the mergeable summary of rows that every algorithm works on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from .jit import kernel
from .lanes import aligned_zeros, fill, load, pack, store
from .layout import by_column, take_rows

_BASE, _FIRST, _SECOND, _LOW, _HIGH = range(0, 20, 4)  # where a key keeps each, for four axes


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
    def exact(self) -> bool:
        """Whether each cell is a single distinct row."""
        return bool(np.array_equal(self.low, self.high))

    def take(self, index: np.ndarray) -> Self:
        """The cells at an index or a mask."""
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def pool(self, groups: np.ndarray) -> "Cells":
        """Join the cells that share a value of `groups` (m,), which becomes their key."""
        if not len(self):
            return self
        if self.low is self.mean:  # Single points need no sorting of their wide rows.
            pooled = summarise(self.mean, self.weight, groups)
            count = np.bincount(np.searchsorted(pooled.key, groups), self.count).astype(np.int64)
            return replace(pooled, count=count)
        order = np.argsort(groups, kind="stable")
        cells = self.take(order)
        key, start, sizes = np.unique(groups[order], return_index=True, return_counts=True)
        weight = np.add.reduceat(cells.weight, start)
        share = (cells.weight / np.repeat(np.where(weight > 0, weight, 1), sizes))[:, None]
        # Offsets from a member keep the precision of data that lies far from zero.
        base = cells.mean[start]
        offset = cells.mean - np.repeat(base, sizes, axis=0)
        shift = np.add.reduceat(share * offset, start)
        offset -= np.repeat(shift, sizes, axis=0)
        return type(self)(
            key.astype(np.int64),
            np.add.reduceat(cells.count, start),
            weight,
            base + shift,
            np.add.reduceat(share * (cells.variance + offset**2), start),
            np.minimum.reduceat(cells.low, start),
            np.maximum.reduceat(cells.high, start),
        )

    def total(self) -> "Cells":
        """All cells as one."""
        return self.pool(np.zeros(len(self), np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence["Cells"]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @classmethod
    def merge(cls, parts: Sequence["Cells"]) -> "Cells":
        """The summary of all the rows behind `parts`. Associative, up to rounding."""
        joined = cls.concatenate(parts)
        return joined.pool(joined.key)


def summarise(points: np.ndarray, weights: np.ndarray, keys: np.ndarray) -> Cells:
    """The cells of (n, d) points grouped by any integer keys. Costs a sort."""
    names, slots = np.unique(keys, return_inverse=True)
    tally = Tally(len(names), points.shape[1])
    tally.add(points, weights, slots.astype(np.int32))
    return replace(tally.cells(), key=names.astype(np.int64))


class Tally:
    """Running statistics of batches of rows under the keys 0 .. size - 1. O(d) a row."""

    def __init__(self, size: int, n_features: int) -> None:
        self.count = np.zeros(size, np.int64)
        self.weight = np.zeros(size)
        self.n_features = n_features
        self.sums = aligned_zeros((-(-n_features // 4), size, 5, 4))

    def add(self, points: np.ndarray, weights: np.ndarray, keys: np.ndarray) -> None:
        """Count (n, d) points under their int32 keys. A key that is out of range skips its row."""
        _tally(by_column(points), weights, keys, self.count, self.weight, self.sums)

    def cells(self) -> Cells:
        """The statistics of the keys that have rows."""
        key = np.flatnonzero(self.count)
        sums = self.sums[:, key].transpose(2, 1, 0, 3).reshape(5, len(key), 4 * len(self.sums))
        base, first, second, low, high = (part[:, : self.n_features].copy() for part in sums)
        weight = self.weight[key]
        divisor = np.where(weight > 0, weight, 1)[:, None]
        shift = first / divisor
        variance = np.maximum(second / divisor - shift**2, 0)
        return Cells(key, self.count[key], weight, base + shift, variance, low, high)


class Ledger:
    """A `Tally` for the common keys, with any larger key kept sparsely beside it."""

    def __init__(self, size: int, n_features: int) -> None:
        self.common = Tally(size, n_features)
        self.rare: list[Cells] = []

    def add(self, points: np.ndarray, weights: np.ndarray, keys: np.ndarray) -> None:
        """Count (n, d) points under their int32 keys. A negative key skips its row."""
        self.common.add(points, weights, keys)
        rows = np.flatnonzero(keys >= len(self.common.count))
        if len(rows):
            self.rare.append(summarise(take_rows(points, rows), weights[rows], keys[rows]))
            if sum(map(len, self.rare[1:])) > max(len(self.rare[0]), len(self.common.count)):
                self.rare = [Cells.merge(self.rare)]

    def cells(self) -> Cells:
        common = self.common.cells()
        return Cells.concatenate([common, Cells.merge(self.rare)]) if self.rare else common


@kernel
def _tally(
    columns: np.ndarray,
    weights: np.ndarray,
    keys: np.ndarray,
    count: np.ndarray,
    weight: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Sums are taken about each key's first row, so that they keep their precision."""
    d, n = columns.shape
    size, fresh, n_fresh = np.uint32(len(count)), np.empty(min(n, len(count)), np.uint32), 0
    for i in range(n):
        key = np.uint32(keys[i])
        if key < size:
            if count[key] == 0:
                fresh[n_fresh] = i
                n_fresh += 1
            count[key] += 1
            weight[key] += weights[i]
    for j in range(0, d, 4):
        p, q = columns[j], columns[min(j + 1, d - 1)]
        u, v = columns[min(j + 2, d - 1)], columns[min(j + 3, d - 1)]
        slots = sums[j // 4]
        for i in fresh[:n_fresh]:
            for part in _BASE, _LOW, _HIGH:
                store(slots, 20 * keys[i] + part, pack((p[i], q[i], u[i], v[i])))
        for i in range(n):
            if np.uint32(keys[i]) < size:
                at, value = 20 * keys[i], pack((p[i], q[i], u[i], v[i]))
                offset = value - load(slots, at + _BASE, 4)
                weighted = offset * fill(value, weights[i])
                store(slots, at + _FIRST, load(slots, at + _FIRST, 4) + weighted)
                store(slots, at + _SECOND, load(slots, at + _SECOND, 4) + weighted * offset)
                store(slots, at + _LOW, min(load(slots, at + _LOW, 4), value))
                store(slots, at + _HIGH, max(load(slots, at + _HIGH, 4), value))
