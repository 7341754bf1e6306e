"""Exact nearest neighbours among the representatives of cells."""

import numpy as np

_TREE_FEATURES = 6  # Above this, a k-d tree visits most points anyway.


def neighbours(points: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The (q, k) rising distances and indices of the nearest of (m, d) points to each query.

    `k` is capped at m. A query that is one of the points finds itself first. O(q log m) in few
    dimensions, else O(q m d).
    """
    k = min(k, len(points))
    if points.shape[1] <= _TREE_FEATURES:
        from scipy.spatial import KDTree

        many = len(queries) * k > 100_000
        distances, index = KDTree(points).query(queries, k, workers=-1 if many else 1)
        return distances.reshape(-1, k), index.reshape(-1, k)
    distances, index = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    centre = np.median(points[:: len(points) // 256 + 1], axis=0)
    centred = points - centre
    halves = (centred**2).sum(axis=1) / 2
    step = max(1, 2**20 // max(len(points), k * points.shape[1]))
    for start in range(0, len(queries), step):
        block = slice(start, start + step)
        found = np.argpartition(halves - (queries[block] - centre) @ centred.T, k - 1)[:, :k]
        # Products are good enough to pick the neighbours, but not to measure close ones.
        exact = np.linalg.norm(points[found] - queries[block, None], axis=2)
        order = np.lexsort((found, exact))
        distances[block] = np.take_along_axis(exact, order, axis=1)
        index[block] = np.take_along_axis(found, order, axis=1)
    return distances, index
