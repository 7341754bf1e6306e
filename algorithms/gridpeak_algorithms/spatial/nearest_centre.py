"""The nearest of k centres for each row: the inner loop of K-means and of anchor cells."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gridpeak_algorithms.kernels.arrays import WIDE, by_column, by_row, take_rows
from gridpeak_algorithms.kernels.jit import in_threads, kernel
from gridpeak_algorithms.kernels.simd import fill, if_less, load, single, store

from .byte_codes import ByteCodes, coder_for
from .knn import neighbours
from .leading_axes import axes_for_bounds
from .row_squares import nearest_in_groups, rounding_of, squares_to_own

_BLOCK = 128  # rows that a kernel copies into a tile, from which it reads them for each centre


def nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (n, d) points, the (n,) int32 nearest centres and squared distances. O(n k d).

    It is as precise as the points' own float width, also far from zero. Ties go to the first.
    """
    if len(centres) < 32 or len(points) * centres.size < 2**22:
        return by_differences(points, centres)
    labels = nearest_labels(points, centres)
    return labels, squared_distances(points, centres, labels)


def nearest_labels(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The labels of `nearest` alone."""
    if suits_codes(centres) and not is_small_search(points, centres):
        return Search(centres, points, len(points)).labels(points)
    return _by_floats(points, centres)


class Search:
    """`nearest_labels` for about `n_rows` points like the `probes`, a batch at a time.

    Each way of searching settles what it can, and leaves the other rows to a costlier one.
    """

    def __init__(self, centres: np.ndarray, probes: np.ndarray, n_rows: float = np.inf) -> None:
        self.centres, self._codes = _in_fours(centres, centres[-1], probes.dtype), []
        self._by_tree = len(centres) >= 2 ** (centres.shape[1] + 10)
        if suits_codes(centres) and not self._by_tree:
            axes = axes_for_bounds(centres, probes) if n_rows > 2**15 else None
            own = self.centres[: len(centres)]
            self._codes = [] if axes is None else [ByteCodes(own, coder_for(probes, axes))]
            self._codes.append(ByteCodes(own, coder_for(probes)))

    def labels(self, points: np.ndarray) -> np.ndarray:
        if self._by_tree:
            distances, near = neighbours(self.centres, points, 2)
            close = distances[:, 1] <= distances[:, 0] * (1 + rounding_of(points))
            near[close, 0] = _by_floats(points[close], self.centres)
            return near[:, 0].astype(np.int32)
        if not self._codes or (len(points) < 64 and len(self._codes) < 2):
            return _by_floats(points, self.centres)
        labels = self._codes[0].nearest(rows := by_row(points))
        for codes in self._codes[1:]:
            labels[labels < 0] = codes.nearest(rows[labels < 0])
        labels[labels < 0] = _by_floats(rows[labels < 0], self.centres)
        return labels


def is_small_search(points: np.ndarray, centres: np.ndarray) -> bool:
    """Whether it is done before a `Search` would be set up."""
    return len(points) < 256 or len(points) * centres.size < 2**24


def by_differences(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`nearest`, by measuring every distance."""
    labels, squares = np.empty(len(points), np.int32), np.empty(len(points), points.dtype)
    fours = _in_fours(centres, centres[-1], points.dtype)
    work = partial(_nearest, by_column(points), fours, labels, squares)
    in_threads(work, len(points), 2 * centres.size)
    return labels, squares


class Groups:
    """Groups of centres, made ready for many searches by points of one float width."""

    def __init__(self, groups: Sequence[np.ndarray], dtype: np.dtype) -> None:
        self._starts, self._is_wide = np.cumsum([0, *map(len, groups)]), groups[0].shape[1] >= WIDE
        if self._is_wide:
            self._groups = [by_row(np.concatenate(groups, dtype=dtype))]
        else:
            self._groups = [_in_fours(centres, centres[-1], dtype) for centres in groups]

    def nearest(self, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """(n,) int32: each point's nearest centre within the group that owns it."""
        order = np.argsort(owners.astype(np.min_scalar_type(len(self._starts))), kind="stable")
        if self._is_wide:
            given = order, owners, self._groups[0], self._starts, rounding_of(points)
            nearest_in_groups(by_row(points), *given, labels := np.empty(len(order), np.int32))
            return labels
        edges = np.searchsorted(owners[order], np.arange(len(self._groups) + 1)).tolist()
        columns, (found, labels) = take_rows(points, order).T, np.empty((2, len(order)), np.int32)
        squares = np.empty(len(order), points.dtype)
        for centres, start, stop in zip(self._groups, edges, edges[1:], strict=False):
            _nearest(columns, centres, found, squares, start, stop)
        labels[order] = found
        return labels


def squared_distances(points: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n,) squared distance from each point to `centres[labels]`. O(n d)."""
    squares = np.zeros(len(points))
    if points.shape[1] >= WIDE:
        squares_to_own(by_row(points), by_row(centres), labels, squares)
    else:
        _distances(by_column(points), by_column(centres), labels, squares)
    return squares


def suits_codes(centres: np.ndarray) -> bool:
    """With fewer centres, coding a row costs more than it spares."""
    return len(centres) * min(centres.shape[1], 256) >= 2**13 and len(centres) >= 64


def _by_floats(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    screen = len(centres) > 4 and len(points) >= 64 and len(points) * centres.size >= 2**21
    return _screened(points, centres) if screen else by_differences(points, centres)[0]


def _in_fours(rows: np.ndarray, filler: Any, dtype: Any) -> np.ndarray:
    """The rows, filled up to a multiple of four: kernels take that many centres at a time."""
    if not len(rows) % 4:
        return np.require(rows, dtype, ["C", "W"])
    padded = np.empty((len(rows) + -len(rows) % 4, *rows.shape[1:]), dtype)
    padded[: len(rows)], padded[len(rows) :] = rows, filler
    return padded


def _screened(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The labels of `by_differences`: dot products in float32 settle all but the close calls."""
    k, d = centres.shape
    centres = centres.astype(points.dtype)
    some = centres[:: k // 16 + 1]
    origin = np.sort(some, axis=0)[len(some) // 2]  # a rough median
    offsets = origin - centres
    scale = points.dtype.type(1 / max(abs(offsets).max(), np.finfo(points.dtype).tiny))
    negated = _in_fours(offsets * scale, 0, np.float32)
    halves = _in_fours((negated[:k] ** 2).sum(axis=1) / 2, np.finfo(np.float32).max, np.float32)
    # A bound on the error in a gap between scores, for each unit of |row|² + |centre|².
    error, largest = np.float32((d + 8) * 2.0**-22), 2 * halves[:k].max() + np.float32(1e-20)
    labels = np.empty(len(points), np.int32)
    scores = origin, scale, negated, halves, error, largest
    in_threads(partial(_screen, by_column(points), *scores, labels), len(points), centres.size)
    close = np.flatnonzero(labels < 0)
    labels[close] = by_differences(take_rows(points, close), centres)[0]
    return labels


@kernel
def _nearest(
    columns: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    squares: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Eight rows against four centres at a time."""
    d = len(columns)
    tile = np.zeros((min(_BLOCK, stop - start + 7) // 8, d, 8), columns.dtype)
    found = np.zeros((2, _BLOCK), columns.dtype)
    for first in range(start, stop, _BLOCK):
        n = min(_BLOCK, stop - first)
        for j in range(d):
            for i in range(0, n - 7, 8):
                store(tile, i * d + 8 * j, load(columns, j * columns.shape[1] + first + i, 8))
            for i in range(n - n % 8, n):
                tile[i // 8, j, i % 8] = columns[j, first + i]
        for i in range(0, n, 8):
            zero = winner = fill(load(tile, 0, 8), 0)
            best = fill(zero, np.inf)
            for c in range(0, len(centres), 4):
                s0 = s1 = s2 = s3 = zero
                for j in range(d):
                    x = load(tile, i * d + 8 * j, 8)
                    gap = x - fill(x, centres[c, j])
                    s0 = s0 + gap * gap
                    gap = x - fill(x, centres[c + 1, j])
                    s1 = s1 + gap * gap
                    gap = x - fill(x, centres[c + 2, j])
                    s2 = s2 + gap * gap
                    gap = x - fill(x, centres[c + 3, j])
                    s3 = s3 + gap * gap
                for turn, square in enumerate((s0, s1, s2, s3)):
                    winner = if_less(square, best, fill(zero, c + turn), winner)
                    best = if_less(square, best, square, best)
            store(found, i, winner)
            store(found, _BLOCK + i, best)
        for i in range(n):
            labels[np.uint64(first + i)] = np.int32(found[0, i])
            squares[np.uint64(first + i)] = found[1, i]


@kernel
def _screen(
    columns: np.ndarray,
    origin: np.ndarray,
    scale: float,
    negated: np.ndarray,
    halves: np.ndarray,
    error: np.float32,
    largest: np.float32,
    labels: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The nearest centre, or -1 where the runner-up is too close, and in the last few rows.

    Sixteen rows meet four centres at a time. A score is |centre|² / 2 - row · centre.
    """
    d = len(columns)
    tile, found = np.zeros((_BLOCK // 16, d, 16), np.float32), np.zeros(_BLOCK, np.float32)
    zero = fill(load(tile, 0, 16), 0)
    for first in range(start, stop, _BLOCK):
        n_strips = min(_BLOCK, stop - first) // 16
        for j in range(d):
            for strip in range(n_strips):
                raw = load(columns, j * columns.shape[1] + first + 16 * strip, 16)
                centred = (raw - fill(raw, origin[j])) * fill(raw, scale)
                store(tile, 16 * (strip * d + j), single(centred))
        for strip in range(n_strips):
            norm, winner = fill(zero, largest), zero
            best = second = fill(zero, np.inf)
            for j in range(d):
                x = load(tile, 16 * (strip * d + j), 16)
                norm = norm + x * x
            for c in range(0, len(negated), 4):
                s0, s1 = fill(zero, halves[c]), fill(zero, halves[c + 1])
                s2, s3 = fill(zero, halves[c + 2]), fill(zero, halves[c + 3])
                for j in range(d):
                    x = load(tile, 16 * (strip * d + j), 16)
                    s0 = s0 + x * fill(x, negated[c, j])
                    s1 = s1 + x * fill(x, negated[c + 1, j])
                    s2 = s2 + x * fill(x, negated[c + 2, j])
                    s3 = s3 + x * fill(x, negated[c + 3, j])
                for turn, score in enumerate((s0, s1, s2, s3)):
                    winner = if_less(score, best, fill(zero, c + turn), winner)
                    second, best = min(second, max(best, score)), min(best, score)
            sure = if_less(norm * fill(zero, error), second - best, winner, fill(zero, -1))
            store(found, 16 * strip, sure)
        block = labels[first : min(first + _BLOCK, stop)]
        for i in range(len(block)):
            block[i] = np.int32(found[i]) if i < 16 * n_strips else -1


@kernel
def _distances(
    columns: np.ndarray, centres: np.ndarray, labels: np.ndarray, squares: np.ndarray
) -> None:
    for j in range(len(columns)):
        column, centre = columns[j], centres[j]
        for i in range(len(labels)):
            offset = column[i] - centre[np.uint32(labels[i])]
            squares[i] += offset * offset
