"""The survey's sample: the distinct rows with the smallest seeded hash of their values.

Because the hash sees values alone, neither row order nor file layout changes the sample.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.kernels.arrays import (
    WIDE,
    by_column,
    by_row,
    lent,
    rows_at,
    transpose_plain,
)
from gridpeak_algorithms.kernels.jit import kernel

ALL = np.uint64(2**64 - 1)


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct rows in the order of their hashes, so that any prefix is a fair sample too."""

    hashes: np.ndarray  # (s,) uint64, rising
    points: np.ndarray  # (s, d)
    weight: np.ndarray  # (s,) summed over the row's repeats
    count: np.ndarray  # (s,) int64: repeats
    ids: np.ndarray | None  # (s,) the id of one of the repeats
    complete: bool  # whether these are all the distinct rows

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def rate(self) -> float:
        """The chance that a distinct row is in the sample."""
        return 1.0 if self.complete else float(self.hashes[-1]) / 2.0**64

    def head(self, size: int) -> Self:
        """The sample that a smaller `size` would have given."""
        ids = None if self.ids is None else self.ids[:size]
        arrays = (part[:size] for part in (self.hashes, self.points, self.weight, self.count))
        hashes, points, weight, count = arrays
        return type(self)(hashes, points, weight, count, ids, self.complete and len(self) <= size)

    def cells(self, dtype: DTypeLike = np.float64) -> Cells:
        """Each sampled row as a cell."""
        return Cells.of_points(self.points, self.weight, self.count, dtype)

    @staticmethod
    def merge(parts: Sequence[Sample], size: int) -> Sample:
        """The sample of all the rows behind `parts`, each of which was drawn with this `size`."""
        complete = all(part.complete for part in parts)
        parts = [part for part in parts if len(part)] or parts[:1]
        hashes = np.concatenate([part.hashes for part in parts])
        order = np.argsort(hashes, kind="stable")  # quick, as the parts are sorted
        starts = np.flatnonzero(np.append(True, np.diff(hashes[order]) != 0))[: len(order)]
        first = order[starts[:size]]

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(part, name) for part in parts])

        # Wide rows are too large to join first and pick afterwards.
        kind = np.result_type(*(part.points for part in parts))
        points = lent((len(first), parts[0].points.shape[1]), kind)
        for part, end in zip(parts, np.cumsum([len(part) for part in parts]), strict=True):
            ours = np.flatnonzero((first < end) & (first >= end - len(part)))
            for some in np.array_split(ours, part.points.size // 2**20 + 1):
                points[some] = part.points[first[some] - end]
        return Sample(
            hashes[first],
            points,
            np.add.reduceat(joined("weight")[order], starts)[:size],
            np.add.reduceat(joined("count")[order], starts)[:size],
            None if parts[0].ids is None else joined("ids")[first],
            complete and len(starts) <= size,
        )


class Sampler:
    """Builds a `Sample` from batches in O(size) memory, with a hash table of the rows so far.

    `limit` is a hash beyond which no row can be in the sample, since other rows that this sample
    will be merged with already fill it.
    """

    def __init__(self, size: int, n_features: int, dtype: np.dtype, limit: np.uint64 = ALL) -> None:
        self.size = size
        self.limit = limit
        self.used = 0
        self.hashes = np.empty(2 * size, np.uint64)
        self.weight = np.empty(2 * size)
        self.count = np.empty(2 * size, np.int64)
        self.slot = np.arange(2 * size)  # where an entry's values lie: wide rows never move
        self.points = np.empty((2 * size, n_features), dtype)
        self.ids: np.ndarray | None = None
        self.table = np.zeros(0, np.int32)

    def add(
        self,
        points: np.ndarray,
        weights: np.ndarray,
        hashes: np.ndarray,
        ids_of: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        """Offer (n, d) points with their `hash_rows`. Rows without weight are passed over.

        `ids_of` gives the ids of the rows at an index; it is asked only for rows that are kept.
        """
        rows = np.flatnonzero(hashes <= self.limit)
        while len(rows):
            fresh = np.empty(len(self.slot) - self.used, np.int64)
            done, added = self._insert(rows, hashes, weights, fresh)
            slots, fresh = self.slot[self.used : self.used + added], fresh[:added]
            self.points[slots] = rows_at(points, fresh)
            if ids_of is not None and added:
                ids = ids_of(fresh)
                self.ids = np.empty(len(self.slot), ids.dtype) if self.ids is None else self.ids
                self.ids[slots] = ids
            self.used += added
            rows = rows[done:]
            if self.used == len(self.slot):
                self._keep_smallest()
                rows = rows[hashes[rows] <= self.limit]

    def sample(self) -> Sample:
        """The sample of the rows so far."""
        order = np.argsort(self.hashes[: self.used])[: self.size]
        slots = self.slot[order]
        points = lent((len(slots), self.points.shape[1]), self.points.dtype)
        return Sample(
            self.hashes[order],
            self.points.take(slots, axis=0, out=points, mode="clip"),  # which needs no buffer
            self.weight[order],
            self.count[order],
            None if self.ids is None else self.ids[slots],
            bool(self.limit == ALL and self.used <= self.size),
        )

    def _insert(
        self,
        rows: np.ndarray,
        hashes: np.ndarray,
        weights: np.ndarray,
        fresh: np.ndarray,
    ) -> tuple[int, int]:
        if not len(self.table):
            self.table = np.full(2 ** (4 * self.size - 1).bit_length(), -1, np.int32)
            _index(self.table, self.hashes[: self.used])
        entries = self.hashes, self.weight, self.count
        return _insert(self.table, *entries, self.used, rows, hashes[rows], weights[rows], fresh)

    def _keep_smallest(self) -> None:
        self.limit = np.partition(self.hashes, self.size - 1)[self.size - 1]
        keep = self.hashes <= self.limit
        order = np.concatenate([np.flatnonzero(keep), np.flatnonzero(~keep)])
        self.hashes, self.weight = self.hashes[order], self.weight[order]
        self.count, self.slot = self.count[order], self.slot[order]
        self.used, self.table = self.size, self.table[:0]


def hash_rows(points: np.ndarray, seed: int) -> np.ndarray:
    """(n,) uint64 hashes of the rows' values. The float width and the sign of zero do not count."""
    hashes = np.full(len(points), (seed + 1) * 0x9E3779B97F4A7C15 % 2**64, np.uint64)
    if points.flags.c_contiguous and points.size >= 2**18 and points.shape[1] >= WIDE:
        _hash_by_row(by_row(points), hashes)
    else:
        _hash(by_column(points), hashes)
    return hashes


@kernel
def _hash_by_row(rows: np.ndarray, hashes: np.ndarray) -> None:
    """A few rows at a time are turned into columns, within the cache."""
    for start in range(0, len(rows), 32):
        some = rows[start : start + 32]
        columns = np.empty((rows.shape[1], len(some)), rows.dtype)
        transpose_plain(some, columns)
        _hash(columns, hashes[start : start + 32])


@kernel
def _hash(columns: np.ndarray, hashes: np.ndarray) -> None:
    for start in range(0, len(hashes), 2048):
        block = hashes[start : start + 2048]
        for j in range(len(columns)):
            for i in range(len(block)):
                h = block[i] ^ np.float64(columns[j, np.uint64(start + i)] + 0.0).view(np.uint64)
                h = (h ^ (h >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
                block[i] = h ^ (h >> np.uint64(29))
        for i in range(len(block)):
            h = block[i] * np.uint64(0x94D049BB133111EB)
            block[i] = h ^ (h >> np.uint64(31))


@kernel
def _index(table: np.ndarray, hashes: np.ndarray) -> None:
    mask = np.uint64(len(table) - 1)
    for entry in range(len(hashes)):
        at = hashes[entry] & mask
        while table[at] >= 0:
            at = (at + np.uint64(1)) & mask
        table[at] = entry


@kernel
def _insert(
    table: np.ndarray,
    hashes: np.ndarray,
    weight: np.ndarray,
    count: np.ndarray,
    used: int,
    rows: np.ndarray,
    row_hashes: np.ndarray,
    row_weights: np.ndarray,
    fresh: np.ndarray,
) -> tuple[int, int]:
    """Enter rows until `fresh` is full of new ones. Returns the rows seen and the rows added."""
    mask = np.uint64(len(table) - 1)
    added = 0
    for i in range(len(rows)):
        if row_weights[i] == 0:
            continue
        at = row_hashes[i] & mask
        while table[at] >= 0 and hashes[table[at]] != row_hashes[i]:
            at = (at + np.uint64(1)) & mask
        if table[at] < 0:
            if added == len(fresh):
                return i, added
            entry = table[at] = used + added
            hashes[entry], weight[entry], count[entry] = row_hashes[i], 0.0, 0
            fresh[added] = rows[i]
            added += 1
        weight[table[at]] += row_weights[i]
        count[table[at]] += 1
    return len(rows), added
