"""The nearest of many centres in up to three dimensions, by Orchard's walk (1991).

A mesh gives each row a first guess. A centre that is over twice as far from the guess as the row
is cannot be nearer, so only a few of the guess's neighbours are measured. A nearer one takes over.
"""

from functools import partial

import numpy as np

from gridpeak_algorithms.kernels.arrays import by_column
from gridpeak_algorithms.kernels.jit import in_threads, kernel, strict_kernel

from .knn import neighbours
from .row_squares import rounding_of

_MESH_BITS, _NEIGHBOURS = 15, 32


def suits_walk(centres: np.ndarray, n_rows: float) -> bool:
    """Fewer rows do not repay the mesh."""
    return centres.shape[1] <= 3 and len(centres) >= 256 and n_rows > 2**17


class Walk:
    """(k, d) centres with their neighbours, for points of one float width."""

    def __init__(self, centres: np.ndarray) -> None:
        self.centres, d = np.ascontiguousarray(centres, np.float64), centres.shape[1]
        gaps, near = neighbours(self.centres, self.centres, _NEIGHBOURS)
        self.reach, self.near = (gaps / 2) ** 2, near.astype(np.uint32)
        self.bins = 2 ** (_MESH_BITS // d)
        self.low, high = np.quantile(self.centres, [0.005, 0.995], axis=0)
        self.step = np.where(high > self.low, high - self.low, 1) / self.bins
        middles = self.low + (np.indices([self.bins] * d).reshape(d, -1).T + 0.5) * self.step
        self.guesses = neighbours(self.centres, middles, 1)[1][:, 0].astype(np.uint32)

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """(n,) int32: the nearest centre, or -1 for a close call or a row far from all."""
        labels, mesh = np.empty(len(points), np.int32), (self.low, 1 / self.step, self.bins)
        graph = self.guesses, self.centres, self.near, self.reach
        work = partial(_walk, by_column(points), *mesh, *graph, 1 + rounding_of(points), labels)
        in_threads(work, len(points), 256)
        return labels


@strict_kernel
def _square(columns: np.ndarray, i: np.uint64, centres: np.ndarray, c: np.uint32) -> float:
    square = 0.0
    for j in range(len(columns)):
        square += (columns[j, i] - centres[c, j]) * (columns[j, i] - centres[c, j])
    return square


@kernel
def _walk(
    columns: np.ndarray,
    low: np.ndarray,
    scale: np.ndarray,
    bins: int,
    guesses: np.ndarray,
    centres: np.ndarray,
    near: np.ndarray,
    reach: np.ndarray,
    slack: float,
    labels: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        i, box = np.uint64(row), 0
        for j in range(len(columns)):
            place = (columns[j, i] - low[j]) * scale[j]
            box = box * bins + (int(min(place, bins - 1)) if place > 0 else 0)
        c = guesses[box]
        best, turn, labels[i] = _square(columns, i, centres, c), 0, -1
        while turn < near.shape[1]:
            if reach[c, turn] > best * slack:
                labels[i] = c
                break
            other, turn = near[c, turn], turn + 1
            if other != c:
                square = _square(columns, i, centres, other)
                if square * slack < best:
                    c, best, turn = other, square, 0
                elif square <= best * slack:
                    break
