"""From batches of rows to cells."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from gridpeak_algorithms.cells import MANY_VALUES, Cells
from gridpeak_algorithms.kernels.arrays import WIDE, by_column, by_row, lent
from gridpeak_algorithms.kernels.jit import kernel
from gridpeak_algorithms.kernels.simd import aligned_zeros, fill, load, pack, store

_BASE, _FIRST, _SECOND, _LOW, _HIGH = range(0, 20, 4)  # where a key keeps each, for four axes


def summarise(points: np.ndarray, weights: np.ndarray, keys: np.ndarray) -> Cells:
    """The cells of (n, d) points grouped by any integer keys. Costs a sort."""
    names, slots = np.unique(keys, return_inverse=True)
    tally = Tally(len(names), points.shape[1])
    tally.add(points, weights, slots.astype(np.int32))
    return replace(tally.cells(), key=names.astype(np.int64))


class Tally:
    """Running statistics of batches of rows under the keys 0 .. size - 1. O(d) a row.

    A large tally of wide rows keeps all but its means in the rows' own float width, `dtype`.
    """

    def __init__(self, size: int, n_features: int, dtype: DTypeLike = np.float64) -> None:
        self.count = np.zeros(size, np.int64)
        self.weight = np.zeros(size)
        self.n_features = n_features
        if n_features < WIDE:
            self.sums = aligned_zeros((-(-n_features // 4), size, 20))
        else:
            is_large = size * n_features > 4 * MANY_VALUES
            self.sums = np.zeros((size, 5, n_features), dtype if is_large else np.float64)

    def add(self, points: np.ndarray, weights: np.ndarray, keys: np.ndarray) -> None:
        """Count (n, d) points under their int32 keys. A key that is out of range skips its row."""
        if self.n_features < WIDE:
            _tally(by_column(points), weights, keys, self.count, self.weight, self.sums)
        else:
            _tally_rows(by_row(points), weights, keys, self.count, self.weight, self.sums)

    def make_room(self, size: int) -> None:
        """For at least so many keys."""
        if size <= (old := len(self.count)):
            return
        size, sums = max(size, 2 * old), self.sums
        self.count = np.pad(self.count, (0, size - old))
        self.weight = np.pad(self.weight, (0, size - old))
        if self.n_features < WIDE:
            self.sums = aligned_zeros((len(sums), size, 20))
            self.sums[:, :old] = sums
        else:
            self.sums = np.zeros((size, *sums.shape[1:]), sums.dtype)
            self.sums[:old] = sums

    def cells(self, key: np.ndarray | None = None) -> Cells:
        """The statistics of these keys, or of all that have rows."""
        key = np.flatnonzero(self.count) if key is None else key
        widths = np.dtype(np.float64), *[self.sums.dtype] * 3
        statistics = [lent((len(key), self.n_features), dtype) for dtype in widths]
        finish = _finish if self.n_features < WIDE else _finish_rows
        finish(key, self.weight, self.sums, *statistics)
        return Cells(key, self.count[key], self.weight[key], *statistics)


class Ledger:
    """A `Tally` for the common keys below `size`. A larger key gets the next free slot in it."""

    def __init__(self, size: int, n_features: int, dtype: DTypeLike = np.float64) -> None:
        self.size, self.tally = size, Tally(size, n_features, dtype)
        self.rare, self.slots = np.zeros((2, 0), np.int32)  # the larger keys so far, rising

    def add(self, points: np.ndarray, weights: np.ndarray, keys: np.ndarray) -> None:
        """Count (n, d) points under their int32 keys. A negative key skips its row."""
        if len(rows := np.flatnonzero(keys >= self.size)):
            self._admit(np.setdiff1d(rare := keys[rows], self.rare))
            keys = keys.copy()
            keys[rows] = self.slots[np.searchsorted(self.rare, rare)]
        self.tally.add(points, weights, keys)

    def cells(self) -> Cells:
        common = np.flatnonzero(self.tally.count[: self.size])
        cells = self.tally.cells(np.append(common, self.slots))
        return replace(cells, key=np.append(common, self.rare))

    def _admit(self, keys: np.ndarray) -> None:
        at, first = np.searchsorted(self.rare, keys), self.size + len(self.rare)
        self.rare = np.insert(self.rare, at, keys)
        self.slots = np.insert(self.slots, at, first + np.arange(len(keys)))
        self.tally.make_room(first + len(keys))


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


@kernel
def _finish(
    keys: np.ndarray,
    weight: np.ndarray,
    sums: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    for i, key in enumerate(keys):
        divisor = weight[key] if weight[key] > 0 else 1.0
        for j in range(mean.shape[1]):
            shift = sums[j // 4, key, _FIRST + j % 4] / divisor
            mean[i, j] = sums[j // 4, key, _BASE + j % 4] + shift
            variance[i, j] = max(sums[j // 4, key, _SECOND + j % 4] / divisor - shift * shift, 0.0)
            low[i, j] = sums[j // 4, key, _LOW + j % 4]
            high[i, j] = sums[j // 4, key, _HIGH + j % 4]


@kernel
def _tally_rows(
    rows: np.ndarray,
    weights: np.ndarray,
    keys: np.ndarray,
    count: np.ndarray,
    weight: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`_tally` for wide rows. A key has a line for each of its five statistics."""
    for i, key in enumerate(keys):
        if np.uint32(key) >= np.uint32(len(count)):
            continue
        row, own = rows[i], sums[key]
        base, first, second, low, high = own[0], own[1], own[2], own[3], own[4]
        for j in range(0 if count[key] else len(row)):
            base[j] = low[j] = high[j] = row[j]
        count[key] += 1
        weight[key] += weights[i]
        for j in range(len(row)):
            offset = np.float64(row[j]) - base[j]
            first[j] += weights[i] * offset
            second[j] += weights[i] * offset * offset
        for j in range(len(row)):
            value, least, most = row[j], low[j], high[j]
            low[j], high[j] = value if value < least else least, value if value > most else most


@kernel
def _finish_rows(
    keys: np.ndarray,
    weight: np.ndarray,
    sums: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    for i, key in enumerate(keys):
        own, divisor = sums[key], weight[key] if weight[key] > 0 else 1.0
        for j in range(mean.shape[1]):
            shift = own[1, j] / divisor
            mean[i, j], variance[i, j] = own[0, j] + shift, max(own[2, j] / divisor - shift**2, 0.0)
            low[i, j], high[i, j] = own[3, j], own[4, j]
