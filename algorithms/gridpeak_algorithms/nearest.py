"""The nearest of k centres for each row: the inner loop of K-means and of anchor cells."""

import numpy as np

from .jit import by_column, kernel

_BLOCK = 256


def nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (n, d) points, the (n,) int32 nearest centres and squared distances. O(n k d).

    Works from differences in the points' own float width, so it is as precise as the data, also
    far from zero. Ties go to the first centre.
    """
    k, d = centres.shape
    padded = np.zeros((k + k % 2, d + -d % 4), points.dtype)
    padded[:k, :d] = centres
    padded[k:] = padded[k - 1]
    labels, squares = np.empty(len(points), np.int32), np.empty(len(points), points.dtype)
    scratch = np.zeros((padded.shape[1] + 3, _BLOCK), points.dtype)
    _nearest(by_column(points), padded, scratch, labels, squares)
    return labels, squares


def squared_distances(points: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n,) squared distance from each point to `centres[labels]`. O(n d)."""
    squares = np.zeros(len(points))
    _distances(by_column(points), by_column(centres), labels, squares)
    return squares


@kernel
def _nearest(
    columns: np.ndarray,
    centres: np.ndarray,
    scratch: np.ndarray,
    labels: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Vectorised across a block of rows, two centres and four axes at a time to fill registers."""
    first, second, best = scratch[-1], scratch[-2], scratch[-3]
    winner = np.zeros(_BLOCK, np.int32)
    for start in range(0, len(labels), _BLOCK):
        n = min(_BLOCK, len(labels) - start)
        for j in range(len(columns)):
            column, tile = columns[j, start : start + n], scratch[j]
            for i in range(n):
                tile[i] = column[i]
        for i in range(_BLOCK):
            best[i], winner[i] = np.inf, 0
        for c in range(0, len(centres), 2):
            p, q = centres[c], centres[c + 1]
            for j in range(0, len(p), 4):
                p0, p1, p2, p3 = p[j], p[j + 1], p[j + 2], p[j + 3]
                q0, q1, q2, q3 = q[j], q[j + 1], q[j + 2], q[j + 3]
                t0, t1, t2, t3 = scratch[j], scratch[j + 1], scratch[j + 2], scratch[j + 3]
                for i in range(_BLOCK):
                    x0, x1, x2, x3 = t0[i], t1[i], t2[i], t3[i]
                    a, b, e, f = x0 - p0, x1 - p1, x2 - p2, x3 - p3
                    first[i] = first[i] + a * a + b * b + e * e + f * f
                    a, b, e, f = x0 - q0, x1 - q1, x2 - q2, x3 - q3
                    second[i] = second[i] + a * a + b * b + e * e + f * f
            for i in range(_BLOCK):
                u, v, least, label = first[i], second[i], best[i], winner[i]
                label = np.int32(c) if u < least else label
                least = u if u < least else least
                winner[i] = np.int32(c + 1) if v < least else label
                best[i] = v if v < least else least
                first[i] = second[i] = 0
        for i in range(n):
            labels[start + i], squares[start + i] = winner[i], best[i]


@kernel
def _distances(
    columns: np.ndarray, centres: np.ndarray, labels: np.ndarray, squares: np.ndarray
) -> None:
    for j in range(len(columns)):
        column, centre = columns[j], centres[j]
        for i in range(len(labels)):
            offset = column[i] - centre[np.uint32(labels[i])]
            squares[i] += offset * offset
