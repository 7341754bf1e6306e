"""A flat map that keeps neighbours together, after UMAP (McInnes, Healy and Melville, 2018).

The umap-learn package takes longer to import than this takes to run. This departs from it in
three ways: neighbours are exact, an edge's weight goes by its rank, and the kernel is Cauchy's.
"""

import numpy as np

from gridpeak_algorithms.kernels.jit import kernel

from .knn import neighbours

_NEIGHBOURS, _EPOCHS, _REPELLED = 12, 250, 5
_LONGEST_STEP = 4.0


def umap_plane(points: np.ndarray, start: np.ndarray) -> np.ndarray:
    """(n, 2) places for (n, d) points, from a rough (n, 2) `start`. O(n² d) time."""
    near = np.ascontiguousarray(neighbours(points, points, _NEIGHBOURS + 1)[1][:, 1:])
    jitter = np.random.default_rng(0).normal(0, 0.01, start.shape)
    places = 10 * start / (abs(start).max() or 1) + jitter
    _descend(places, near)
    return places


@kernel
def _descend(places: np.ndarray, near: np.ndarray) -> None:
    """Stochastic gradient descent: a neighbour attracts a row, and a few random rows repel it."""
    n, state = len(places), np.uint64(1)
    for epoch in range(_EPOCHS):
        rate = 1 - epoch / _EPOCHS
        for i in range(n):
            for rank in range(near.shape[1]):
                if (epoch + i) % (1 + rank // 2):  # Further neighbours pull less often.
                    continue
                j = near[i, rank]
                x, y = places[i, 0] - places[j, 0], places[i, 1] - places[j, 1]
                pull = 2 * rate / (1 + x * x + y * y)
                places[i, 0], places[i, 1] = places[i, 0] - pull * x, places[i, 1] - pull * y
                places[j, 0], places[j, 1] = places[j, 0] + pull * x, places[j, 1] + pull * y
                for _ in range(_REPELLED):
                    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                    j = np.int64((state >> np.uint64(32)) * np.uint64(n) >> np.uint64(32))
                    x, y = places[i, 0] - places[j, 0], places[i, 1] - places[j, 1]
                    square = x * x + y * y
                    push = 2 / ((0.001 + square) * (1 + square))
                    places[i, 0] += rate * min(max(push * x, -_LONGEST_STEP), _LONGEST_STEP)
                    places[i, 1] += rate * min(max(push * y, -_LONGEST_STEP), _LONGEST_STEP)
