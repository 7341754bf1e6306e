"""Squared distances between wide rows that each lie in one piece."""

import numpy as np

from gridpeak_algorithms.kernels.jit import kernel, summing_kernel
from gridpeak_algorithms.kernels.simd import across, fill, load


def rounding_of(points: np.ndarray) -> float:
    """A bound on the share by which the order of a sum can change the gap between two squares."""
    return (points.shape[1] + 8) * 2 * float(np.finfo(points.dtype).eps)


@kernel
def square_between(a: np.ndarray, b: np.ndarray) -> float:
    """The squared distance between two contiguous rows of one float width."""
    whole, total = len(a) // 16 * 16, 0.0
    if whole:
        sums = fill(load(a, 0, 16), 0)
        for j in range(0, whole, 16):
            gap = load(a, j, 16) - load(b, j, 16)
            sums = sums + gap * gap
        total = across(sums, "sum")
    for j in range(whole, len(a)):
        total += (a[j] - b[j]) * (a[j] - b[j])
    return total


@kernel
def close_call(row: np.ndarray, centres: np.ndarray, left: np.ndarray) -> int:
    """The winner when squares are summed axis by axis, as every other search sums them."""
    winner, best = left[0], np.inf
    for c in left:
        total = fill(load(row, 0, 1), 0)
        for j in range(len(row)):
            gap = load(row, j, 1) - load(centres[c], j, 1)
            total = total + gap * gap
        if across(total, "sum") < best:
            winner, best = c, across(total, "sum")
    return winner


@kernel
def nearest_in_groups(
    rows: np.ndarray,
    order: np.ndarray,
    owners: np.ndarray,
    centres: np.ndarray,
    starts: np.ndarray,
    rounding: float,
    labels: np.ndarray,
) -> None:
    """Each row's nearest among its owner's centres, which this `order` keeps in the cache."""
    for i in order:
        row, group = rows[i], centres[starts[owners[i]] : starts[owners[i] + 1]]
        winner, best, second = 0, np.inf, np.inf
        for c in range(len(group)):
            square = square_between(row, group[c])
            winner = c if square < best else winner
            second, best = min(second, max(best, square)), min(best, square)
        if second <= best * (1 + rounding):
            every = np.empty(len(group), np.int32)
            for c in range(len(group)):
                every[c] = c
            winner = close_call(row, group, every)
        labels[i] = winner


@summing_kernel
def squares_to_own(
    rows: np.ndarray, centres: np.ndarray, labels: np.ndarray, squares: np.ndarray
) -> None:
    for i in range(len(rows)):
        row, centre, square = rows[i], centres[labels[i]], 0.0
        for j in range(len(row)):
            square += (row[j] - centre[j]) * (row[j] - centre[j])
        squares[i] = square
