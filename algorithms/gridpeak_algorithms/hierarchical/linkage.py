"""The dendrogram of weighted points. SciPy's takes no weights and holds every distance at once."""

from typing import get_args

import numpy as np

from gridpeak_algorithms.choices import Linkage
from gridpeak_algorithms.features.transform import IDENTITY, Globe, Transform, UnitSphere
from gridpeak_algorithms.kernels.arrays import by_column
from gridpeak_algorithms.kernels.jit import kernel

_WARD, _SINGLE, _COMPLETE, _AVERAGE, _AVERAGE_COSINE, _AVERAGE_ARC = range(6)
_BYTES = 2**29


def dendrogram(
    points: np.ndarray, weights: np.ndarray, linkage: str, transform: Transform = IDENTITY
) -> np.ndarray:
    """The (m - 1, 4) SciPy linkage matrix of up to 16,384 points. O(m² d).

    Heights are those of SciPy on `weights` copies of each point; sizes count the points. On a
    sphere, average linkage averages the metric's distances, and heights are their straight lines.
    """
    m, method = len(points), get_args(Linkage).index(linkage)
    unit = 2.0 ** np.frexp(np.ptp(points, axis=0).max())[1]
    if method == _AVERAGE and isinstance(transform, UnitSphere):
        method = _AVERAGE_COSINE
    elif method == _AVERAGE and isinstance(transform, Globe):
        method, unit = _AVERAGE_ARC, 2 * transform.radius
    columns, shares = by_column(points / unit), weights / weights.max()
    pairs, heights = np.zeros((m - 1, 2), np.int64), np.zeros(m - 1)
    # Few rows are ever touched, unless most points pair up before any pairs join. Those inputs
    # start again in half the width, in which the most rows that can be needed always fit.
    for dtype in (np.float64, np.float32):
        size = min(m // 2, _BYTES // (m * np.dtype(dtype).itemsize))
        if _chain(columns, shares.copy(), method, np.empty((size + 2, m), dtype), pairs, heights):
            break
    if method == _AVERAGE_ARC:
        heights = np.sin(heights)
    elif method != _AVERAGE:
        heights = np.sqrt(heights * (weights.max() if method == _WARD else 1))
    order = np.argsort(heights, kind="stable")
    return _numbered(pairs[order], unit * heights[order])


def cut(matrix: np.ndarray, k: int) -> np.ndarray:
    """(m,) the cluster of each leaf when the last k - 1 joins are undone."""
    m = len(matrix) + 1
    top = np.arange(2 * m - 1)
    top[matrix[: m - k, :2].astype(np.int64)] = m + np.arange(m - k)[:, None]
    for _ in range(m.bit_length()):
        top = top[top]
    return np.unique(top[:m], return_inverse=True)[1].astype(np.int32)


def _numbered(pairs: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """SciPy's form of joins that each leave the cluster in the slot of their second member."""
    m = len(pairs) + 1
    name, size, matrix = list(range(m)), [1] * m, np.zeros((m - 1, 4))
    for step, (a, b) in enumerate(pairs.tolist()):
        size[b] += size[a]
        matrix[step] = *sorted((name[a], name[b])), heights[step], size[b]
        name[b] = m + step
    return matrix


@kernel
def _chain(
    columns: np.ndarray,
    mass: np.ndarray,
    method: int,
    table: np.ndarray,
    pairs: np.ndarray,
    heights: np.ndarray,
) -> bool:
    """Follow nearest neighbours until two choose each other, and join those (Müllner 2011).

    Only clusters of several points keep their distances, in a row of `table`; a lone point's are
    measured into one of the first two rows. Returns whether the table had rows enough.
    """
    m = len(mass)
    alive, chain, total = np.ones(m, np.bool_), np.zeros(m, np.int64), np.zeros(m)
    place, owner = np.zeros(m, np.int64), np.full(len(table), -1, np.int64)
    length, used = 1, 2
    for step in range(m - 1):
        while True:
            a = chain[length - 1]
            from_a = _distances(columns, mass, method, table, place, owner[:used], a, 0, total)
            b = chain[length - 2] if length > 1 else -1
            least = from_a[b] if length > 1 else np.inf
            for i in range(m):
                if from_a[i] < least and alive[i] and i != a:
                    least, b = from_a[i], i
            if length > 1 and b == chain[length - 2]:
                break
            chain[length] = b
            length += 1
        from_b = _distances(columns, mass, method, table, place, owner[:used], b, 1, total)
        _combine(from_a, from_b, mass, mass[a], mass[b], least, method, total)
        owner[place[a]] = owner[place[b]] = -1
        row = 2
        while row < used and owner[row] >= 0:
            row += 1
        if row == len(table):
            return False
        used, owner[row], place[b], alive[a] = max(used, row + 1), b, row, False
        mass[b] += mass[a]
        joined = table[row]
        for i in range(m):
            joined[i] = total[i]
        for other in range(2, used):
            if owner[other] >= 0:
                table[other, b] = joined[owner[other]]
        pairs[step, 0], pairs[step, 1], heights[step] = a, b, least
        length = max(length - 2, 1)
    return True


@kernel
def _distances(
    columns: np.ndarray,
    mass: np.ndarray,
    method: int,
    table: np.ndarray,
    place: np.ndarray,
    owner: np.ndarray,
    a: int,
    spare: int,
    total: np.ndarray,
) -> np.ndarray:
    """(m,) from cluster `a` to every slot: squared, unless lengths or arcs are averaged."""
    if place[a]:
        return table[place[a]]
    row, own = table[spare], mass[a]
    for start in range(0, len(total), 1024):
        part = total[start : start + 1024]
        for i in range(len(part)):
            part[i] = 0
        for j in range(len(columns)):
            column, centre = columns[j, start : start + 1024], columns[j, a]
            for i in range(len(part)):
                part[i] += (column[i] - centre) * (column[i] - centre)
    if method == _WARD:
        for i in range(len(row)):
            row[i] = total[i] * (2 * (own * mass[i]) / (own + mass[i]))
    elif method == _AVERAGE_ARC:
        for i in range(len(row)):
            row[i] = np.arcsin(min(np.sqrt(total[i]), 1.0))
    else:
        for i in range(len(row)):
            row[i] = np.sqrt(total[i]) if method == _AVERAGE else total[i]
    for other in range(2, len(owner)):
        if owner[other] >= 0:
            row[owner[other]] = table[other, a]
    return row


@kernel
def _combine(
    from_a: np.ndarray,
    from_b: np.ndarray,
    mass: np.ndarray,
    a: float,
    b: float,
    apart: float,
    method: int,
    joined: np.ndarray,
) -> None:
    """Lance and Williams' distances from the union of two clusters of weights `a` and `b`."""
    for i in range(len(joined)):
        u, v, c = np.float64(from_a[i]), np.float64(from_b[i]), mass[i]
        if method == _WARD:
            new = ((a + c) * u + (b + c) * v - c * apart) / (a + b + c)
        elif method >= _AVERAGE:
            new = (a * u + b * v) / (a + b)
        else:
            new = max(u, v) if method == _COMPLETE else 0.0
        # This is single linkage, and it keeps the others' rounding from breaking the chain.
        joined[i] = max(new, min(u, v))
