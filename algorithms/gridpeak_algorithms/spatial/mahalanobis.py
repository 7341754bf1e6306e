"""Quadratic forms of rows about k centres: the inner loops of mixtures and fuzzy memberships."""

from typing import NamedTuple, Self

import numpy as np

from gridpeak_algorithms.kernels.arrays import by_column
from gridpeak_algorithms.kernels.jit import kernel

_BLOCK = 2048
_TILE = 256


class Forms(NamedTuple):
    """The costs `|whiten[c] @ (x - centres[c])|² + offset[c]`, with axes padded to fours."""

    centres: np.ndarray  # (k, d)
    offset: np.ndarray  # (k,)
    scale: np.ndarray  # (k, d) a diagonal in place of `whiten` that never costs more
    whiten: np.ndarray  # (k, d, d) lower triangular; (0, d, d) where `scale` is exact

    @classmethod
    def of(cls, centres: np.ndarray, offset: np.ndarray, covariances: np.ndarray) -> Self:
        """Squared Mahalanobis distances, for covariances (k, d, d) or variances (k, d)."""
        d = centres.shape[1]
        if covariances.ndim == 2:
            scale, whiten = covariances**-0.5, np.zeros((0, d, d))
        else:
            scale = np.einsum("cjj->cj", covariances) ** -0.5
            correlations = covariances * scale[:, None] * scale[:, :, None]
            whiten = np.tril(np.linalg.inv(np.linalg.cholesky(correlations))) * scale[:, None]
            scale = scale / np.sqrt(np.linalg.eigvalsh(correlations)[:, -1:] * (1 + 1e-9))
        keep, pad = (0, 0), (0, -d % 4)
        centres, scale = (
            np.pad(np.array(p, float, order="C"), (keep, pad)) for p in (centres, scale)
        )
        return cls(centres, offset, scale, np.pad(whiten, (keep, pad, pad)))

    def cheapest(self, points: np.ndarray) -> np.ndarray:
        """(n,) int32: the form of least cost for each of the (n, d) points."""
        return self._run(points, 0.0, np.zeros((0, 0)))

    def costs(self, points: np.ndarray, slack: float = np.inf) -> np.ndarray:
        """(k, n) costs. One that exceeds the row's least by `slack` may be given as infinite."""
        costs = np.empty((len(self.centres), len(points)))
        self._run(points, slack, costs)
        return costs

    def _run(self, points: np.ndarray, slack: float, costs: np.ndarray) -> np.ndarray:
        if not 0 <= self.centres.shape[1] - points.shape[1] < 4:
            raise ValueError("the points do not match the centres")
        labels = np.zeros(len(points), np.int32)
        _evaluate(by_column(points), *self, slack, labels, costs)
        return labels


def batches(n: int, k: int) -> list[slice]:
    """Slices of n rows whose costs under k forms take a few megabytes."""
    step = max(_BLOCK, 2**19 // k)
    return [slice(start, start + step) for start in range(0, n, step)]


@kernel
def _evaluate(
    columns: np.ndarray,
    centres: np.ndarray,
    offset: np.ndarray,
    scale: np.ndarray,
    whiten: np.ndarray,
    slack: float,
    labels: np.ndarray,
    costs: np.ndarray,
) -> None:
    """The diagonal bound takes O(k d) a row. The O(d²) form runs only where it could matter."""
    k, d = centres.shape
    bounds, work = np.empty((k, _BLOCK)), np.zeros((d + 3, _TILE))
    least, limit = np.empty(_BLOCK), np.empty(_BLOCK)
    first, rows = np.zeros(_BLOCK, np.int32), np.zeros(_BLOCK + 1, np.uint32)
    for start in range(0, len(labels), _BLOCK):
        winner = labels[start : start + _BLOCK]
        n = len(winner)
        for at in range(0, n, _TILE):
            _bound(columns, start + at, centres, offset, scale, work, bounds, at)
        for i in range(n):
            least[i] = np.inf
        for c in range(k):
            bound = bounds[c]
            for i in range(n):
                cost, best, label = bound[i], least[i], winner[i]
                winner[i] = np.int32(c) if cost < best else label
                least[i] = cost if cost < best else best
            for i in range(n if len(costs) else 0):
                costs[c, start + i] = np.inf if len(whiten) else bound[i]
        for i in range(n):
            first[i], least[i] = winner[i], np.inf
        # First the form with the lowest bound, then those that its true cost does not rule out.
        for turn in range(2 * len(whiten)):
            if turn == k:
                for i in range(n):
                    limit[i] = least[i] + slack
            c, found = turn % k, np.uint64(0)
            bound = bounds[c]
            if turn < k:
                for i in range(n):
                    rows[found] = i
                    found += np.uint64(first[i] == c)
            else:
                for i in range(n):
                    if bound[i] <= limit[i] and first[i] != c:
                        rows[found] = i
                        found += np.uint64(1)
            for at in range(0, np.int64(found), _TILE):
                some = rows[at : min(at + _TILE, np.int64(found))]
                _whitened(columns, start, some, centres[c], whiten[c], work)
                for i, row in enumerate(some):
                    cost = work[d, i] + offset[c]
                    if cost < least[row]:
                        least[row], winner[row] = cost, c
                    if len(costs):
                        costs[c, start + row] = cost


@kernel
def _bound(
    columns: np.ndarray,
    start: int,
    centres: np.ndarray,
    offset: np.ndarray,
    scale: np.ndarray,
    tile: np.ndarray,
    bounds: np.ndarray,
    at: int,
) -> None:
    """The diagonal forms of a tile of rows from `start`, into `bounds[:, at:]`."""
    for j in range(len(columns)):
        column, copy = columns[j, start : start + _TILE], tile[j]
        for i in range(len(column)):
            copy[i] = column[i]
    for c in range(len(centres)):
        p, s, total, base = centres[c], scale[c], bounds[c, at : at + _TILE], offset[c]
        for i in range(_TILE):
            total[i] = base
        for j in range(0, len(p), 4):
            p0, p1, p2, p3 = p[j], p[j + 1], p[j + 2], p[j + 3]
            s0, s1, s2, s3 = s[j], s[j + 1], s[j + 2], s[j + 3]
            t0, t1, t2, t3 = tile[j], tile[j + 1], tile[j + 2], tile[j + 3]
            for i in range(_TILE):
                a, b = (t0[i] - p0) * s0, (t1[i] - p1) * s1
                e, f = (t2[i] - p2) * s2, (t3[i] - p3) * s3
                total[i] = total[i] + a * a + b * b + e * e + f * f


@kernel
def _whitened(
    columns: np.ndarray,
    start: int,
    rows: np.ndarray,
    centre: np.ndarray,
    whiten: np.ndarray,
    tile: np.ndarray,
) -> None:
    """The full form of the rows `start + rows`, into `tile[d]`. Two axes by four at a time."""
    d = len(centre)
    n = (len(rows) + 15) // 16 * 16  # whole vectors: every row takes the same instructions
    total, first, second = tile[d], tile[d + 1], tile[d + 2]
    for j in range(len(columns)):
        column, copy, middle = columns[j, start:], tile[j], centre[j]
        for i in range(len(rows)):
            copy[i] = column[rows[i]] - middle
    for i in range(n):
        total[i] = 0
    for axis in range(0, len(columns), 2):
        p, q = whiten[axis], whiten[axis + 1]
        for j in range(0, axis + 2, 4):
            p0, p1, p2, p3 = p[j], p[j + 1], p[j + 2], p[j + 3]
            q0, q1, q2, q3 = q[j], q[j + 1], q[j + 2], q[j + 3]
            t0, t1, t2, t3 = tile[j], tile[j + 1], tile[j + 2], tile[j + 3]
            for i in range(n):
                x0, x1, x2, x3 = t0[i], t1[i], t2[i], t3[i]
                first[i] = first[i] + p0 * x0 + p1 * x1 + p2 * x2 + p3 * x3
                second[i] = second[i] + q0 * x0 + q1 * x1 + q2 * x2 + q3 * x3
        for i in range(n):
            total[i] = total[i] + first[i] * first[i] + second[i] * second[i]
            first[i] = second[i] = 0
