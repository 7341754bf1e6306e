"""The nearest centres of column-major rows, by measuring every distance or screening in float32."""

from functools import partial
from typing import Any

import numpy as np

from gridpeak_algorithms.kernels.arrays import by_column, take_rows
from gridpeak_algorithms.kernels.jit import in_threads, kernel
from gridpeak_algorithms.kernels.simd import fill, if_less, load, single, store

_BLOCK = 128  # rows that a kernel copies into a tile, from which it reads them for each centre


def by_differences(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (n,) int32 nearest centres and squared distances, by measuring every distance."""
    labels, squares = np.empty(len(points), np.int32), np.empty(len(points), points.dtype)
    fours = in_fours(centres, centres[-1], points.dtype)
    work = partial(nearest_of_fours, by_column(points), fours, labels, squares)
    in_threads(work, len(points), 2 * centres.size)
    return labels, squares


def by_floats(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    screen = len(centres) > 4 and len(points) >= 64 and len(points) * centres.size >= 2**21
    return _screened(points, centres) if screen else by_differences(points, centres)[0]


def in_fours(rows: np.ndarray, filler: Any, dtype: Any) -> np.ndarray:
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
    negated = in_fours(offsets * scale, 0, np.float32)
    halves = in_fours((negated[:k] ** 2).sum(axis=1) / 2, np.finfo(np.float32).max, np.float32)
    # A bound on the error in a gap between scores, for each unit of |row|² + |centre|².
    error, largest = np.float32((d + 8) * 2.0**-22), 2 * halves[:k].max() + np.float32(1e-20)
    labels = np.empty(len(points), np.int32)
    scores = origin, scale, negated, halves, error, largest
    in_threads(partial(_screen, by_column(points), *scores, labels), len(points), centres.size)
    close = np.flatnonzero(labels < 0)
    labels[close] = by_differences(take_rows(points, close), centres)[0]
    return labels


@kernel
def nearest_of_fours(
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
def add_squares(
    columns: np.ndarray, centres: np.ndarray, labels: np.ndarray, squares: np.ndarray
) -> None:
    for j in range(len(columns)):
        column, centre = columns[j], centres[j]
        for i in range(len(labels)):
            offset = column[i] - centre[np.uint32(labels[i])]
            squares[i] += offset * offset
