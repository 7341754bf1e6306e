"""The nearest of k centres for each row: the inner loop of K-means and of anchor cells."""

import numpy as np

from .jit import by_column, kernel, take_rows

_BLOCK = 256


def nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (n, d) points, the (n,) int32 nearest centres and squared distances. O(n k d).

    It is as precise as the points' own float width, also far from zero. Ties go to the first.
    """
    if not _worth_screening(points, centres):
        return by_differences(points, centres)
    labels = _screened(points, centres)
    return labels, squared_distances(points, centres, labels)


def nearest_labels(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The labels of `nearest` alone."""
    screen = _worth_screening(points, centres)
    return _screened(points, centres) if screen else by_differences(points, centres)[0]


def by_differences(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`nearest`, by measuring every distance."""
    k, d = centres.shape
    padded = np.zeros((k + k % 2, d + -d % 4), points.dtype)
    padded[:k, :d] = centres
    padded[k:] = padded[k - 1]
    labels, squares = np.empty(len(points), np.int32), np.empty(len(points), points.dtype)
    _nearest(by_column(points), padded, labels, squares)
    return labels, squares


def _worth_screening(points: np.ndarray, centres: np.ndarray) -> bool:
    return min(centres.shape) >= 32 and len(points) * centres.size >= 2**22


def _screened(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The labels of `by_differences`: matrix products in float32 settle all but close calls."""
    k, d = centres.shape
    centres = centres.astype(points.dtype)
    origin = np.sort(centres[:: k // 15][:15], axis=0)[7]  # a rough median
    scale = points.dtype.type(1 / (abs(centres - origin).max() or 1))
    negated = ((origin - centres) * scale).astype(np.float32)
    halves = (negated**2).sum(axis=1) / 2
    mask = np.int32(2 ** k.bit_length() - 1)
    # A bound on the error in a gap between scores, for each unit of (|row|² + |centre|²) / 2.
    error = np.float32((d + 8 + mask) * 2.0**-21)
    columns, labels = by_column(points), np.empty(len(points), np.int32)
    step = max(2**17 // max(k, d), 512) + 16
    for start in range(0, len(points), step):
        block = labels[start : start + step]
        tile, norms = np.empty((d, len(block)), np.float32), np.zeros(len(block), np.float32)
        _centre(columns, start, origin, scale, tile, norms)
        with np.errstate(all="ignore"):
            _rank(negated @ tile, halves, norms, error, halves.max(), mask, block)
    close = np.flatnonzero(labels < 0)
    labels[close] = by_differences(take_rows(points, close), centres)[0]
    return labels


def squared_distances(points: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n,) squared distance from each point to `centres[labels]`. O(n d)."""
    squares = np.zeros(len(points))
    _distances(by_column(points), by_column(centres), labels, squares)
    return squares


@kernel
def _nearest(
    columns: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Vectorised across a block of rows, two centres and four axes at a time to fill registers."""
    scratch = np.zeros((centres.shape[1] + 3, _BLOCK + 8), columns.dtype)
    first, second, best = scratch[-1], scratch[-2], scratch[-3]
    winner = np.zeros(_BLOCK, np.int32)
    for start in range(0, len(labels), _BLOCK):
        n = min(_BLOCK, len(labels) - start)
        lanes = (n + 15) & ~15  # whole vectors
        for j in range(len(columns)):
            column, tile = columns[j, start : start + n], scratch[j]
            for i in range(n):
                tile[i] = column[i]
        for i in range(lanes):
            best[i], winner[i] = np.inf, 0
        for c in range(0, len(centres), 2):
            p, q = centres[c], centres[c + 1]
            for j in range(0, len(p), 4):
                p0, p1, p2, p3 = p[j], p[j + 1], p[j + 2], p[j + 3]
                q0, q1, q2, q3 = q[j], q[j + 1], q[j + 2], q[j + 3]
                t0, t1, t2, t3 = scratch[j], scratch[j + 1], scratch[j + 2], scratch[j + 3]
                for i in range(lanes):
                    x0, x1, x2, x3 = t0[i], t1[i], t2[i], t3[i]
                    a, b, e, f = x0 - p0, x1 - p1, x2 - p2, x3 - p3
                    first[i] = first[i] + a * a + b * b + e * e + f * f
                    a, b, e, f = x0 - q0, x1 - q1, x2 - q2, x3 - q3
                    second[i] = second[i] + a * a + b * b + e * e + f * f
            for i in range(lanes):
                u, v, least, label = first[i], second[i], best[i], winner[i]
                label = np.int32(c) if u < least else label
                least = u if u < least else least
                winner[i] = np.int32(c + 1) if v < least else label
                best[i] = v if v < least else least
                first[i] = second[i] = 0
        for i in range(n):
            labels[start + i], squares[start + i] = winner[i], best[i]


@kernel
def _centre(
    columns: np.ndarray,
    start: int,
    origin: np.ndarray,
    scale: float,
    tile: np.ndarray,
    norms: np.ndarray,
) -> None:
    for j in range(len(tile)):
        column, row, zero = columns[j, start:], tile[j], origin[j]
        for i in range(len(norms)):
            value = np.float32((column[i] - zero) * scale)
            row[i] = value
            norms[i] += np.float32(0.5) * value * value


@kernel
def _rank(
    products: np.ndarray,
    halves: np.ndarray,
    norms: np.ndarray,
    error: np.float32,
    largest: np.float32,
    mask: np.int32,
    labels: np.ndarray,
) -> None:
    """The nearest centre, or -1 where the runner-up is too close.

    A score is half a squared distance, with the centre's number in the bits of `mask`. As an
    integer it keeps its order, so minima alone find the winner, with no branch.
    """
    best, second = np.empty(len(labels), np.int32), np.empty(len(labels), np.int32)
    for i in range(len(labels)):
        best[i] = second[i] = 2**31 - 1
    for c in range(len(products)):
        row, half = products[c], halves[c]
        for i in range(len(labels)):
            score = np.int32(np.float32(row[i] + half + norms[i]).view(np.int32) & ~mask | c)
            second[i], best[i] = min(second[i], max(best[i], score)), min(best[i], score)
    for i in range(len(labels)):
        gap = np.int32(second[i]).view(np.float32) - np.int32(best[i]).view(np.float32)
        labels[i] = best[i] & mask if gap > error * (norms[i] + largest) else -1


@kernel
def _distances(
    columns: np.ndarray, centres: np.ndarray, labels: np.ndarray, squares: np.ndarray
) -> None:
    for j in range(len(columns)):
        column, centre = columns[j], centres[j]
        for i in range(len(labels)):
            offset = column[i] - centre[np.uint32(labels[i])]
            squares[i] += offset * offset
