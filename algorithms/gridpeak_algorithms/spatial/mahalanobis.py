"""Quadratic forms of rows about k centres: the inner loops of mixtures and fuzzy memberships."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gridpeak_algorithms.kernels.arrays import WIDE, by_column
from gridpeak_algorithms.kernels.jit import kernel
from gridpeak_algorithms.kernels.simd import fill, load, store

_BLOCK = 2048


@dataclass(frozen=True, eq=False)
class Forms:
    """The costs `|whiten[c] @ (x - centres[c])|² + offset[c]`, with axes padded to fours."""

    centres: np.ndarray  # (k, d)
    offset: np.ndarray  # (k,)
    scale: np.ndarray  # (k, d) a diagonal in place of `whiten` that never costs more
    stretch: np.ndarray  # (k,) and the most by which it costs less, as a factor
    whiten: np.ndarray  # (k, d, d) lower triangular; (0, d, d) where `scale` is exact

    @classmethod
    def of(cls, centres: np.ndarray, offset: np.ndarray, covariances: np.ndarray) -> Self:
        """Squared Mahalanobis distances, for covariances (k, d, d) or variances (k, d)."""
        (k, d), is_full = centres.shape, covariances.ndim == 3
        scale = (np.einsum("cjj->cj", covariances) if is_full else covariances) ** -0.5
        padded, stretch = d + -d % 4, np.ones(k)
        whiten = np.zeros((k * is_full, padded, padded))
        for start in range(0, len(whiten), step := 2**18 // d**2 + 1):
            some = slice(start, start + step)
            correlations = covariances[some] * scale[some, None] * scale[some, :, None]
            whiten[some, :d, :d] = _inverses(np.linalg.cholesky(correlations)) * scale[some, None]
            least, most = np.linalg.eigvalsh(correlations)[:, [0, -1]].T
            scale[some] /= np.sqrt(most[:, None] * (1 + 1e-9))
            stretch[some] = most / (least - 1e-9 * most).clip(1e-200)
        pad = (0, 0), (0, padded - d)
        centres, scale = (np.pad(np.array(p, float, order="C"), pad) for p in (centres, scale))
        return cls(centres, offset, scale, stretch, whiten)

    @property
    def log_volumes(self) -> np.ndarray:
        """(k,) the log of each covariance's determinant."""
        sides = np.einsum("cjj->cj", self.whiten) if len(self.whiten) else self.scale
        return -2 * np.log(np.where(sides > 0, sides, 1)).sum(axis=1)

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
        is_narrow = points.dtype == np.float32 and points.shape[1] >= WIDE
        centres, scale, whiten = self._narrow if is_narrow else self._arrays
        forms = centres, self.offset, scale, self.stretch, whiten
        _evaluate(by_column(points), *forms, slack, labels, costs)
        return labels

    @property
    def _arrays(self) -> list[np.ndarray]:
        return [self.centres, self.scale, self.whiten]

    @cached_property
    def _narrow(self) -> list[np.ndarray]:
        return [one.astype(np.float32) for one in self._arrays]


def _inverses(lower: np.ndarray) -> np.ndarray:
    """By halves. SciPy's routine would run on a second BLAS, whose threads hold up NumPy's."""
    if lower.shape[1] < WIDE:
        return np.tril(np.linalg.inv(lower))
    inverse, half = np.zeros_like(lower), lower.shape[1] // 2
    first = inverse[:, :half, :half] = _inverses(lower[:, :half, :half])
    last = inverse[:, half:, half:] = _inverses(lower[:, half:, half:])
    inverse[:, half:, :half] = -last @ (lower[:, half:, :half] @ first)
    return inverse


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
    stretch: np.ndarray,
    whiten: np.ndarray,
    slack: float,
    labels: np.ndarray,
    costs: np.ndarray,
) -> None:
    """The diagonal bound takes O(k d) a row. The O(d²) form runs only where it could matter."""
    k, d = centres.shape
    bounds = np.empty((k, _BLOCK))
    strip, squares = np.zeros((d, 64 // whiten.itemsize), whiten.dtype), np.zeros(16, whiten.dtype)
    least, limit, is_open = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK, np.bool_)
    first, rows = np.zeros(_BLOCK, np.int32), np.zeros(_BLOCK + 1, np.uint32)
    for start in range(0, len(labels), _BLOCK):
        winner = labels[start : start + _BLOCK]
        n = len(winner)
        for at in range(0, n, strip.shape[1]):
            _bound(columns, start + at, centres, offset, scale, strip, squares, bounds, at)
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
            first[i] = own = winner[i]
            limit[i], least[i] = (least[i] - offset[own]) * stretch[own] + offset[own], np.inf
        # A row needs no full form if its first costs at most what every other costs at least.
        for i in range(n):
            is_open[i] = len(costs) > 0
        for c in range(len(whiten)):
            for i in range(n):
                is_open[i] |= (bounds[c, i] <= limit[i]) & (first[i] != c)
        # First the form with the lowest bound, then those that its true cost does not rule out.
        for turn in range(2 * len(whiten)):
            if turn == k:
                for i in range(n):
                    limit[i] = least[i] + slack if is_open[i] else -np.inf
            c, found = turn % k, np.uint64(0)
            bound = bounds[c]
            if turn < k:
                for i in range(n):
                    rows[found] = i
                    found += np.uint64((first[i] == c) & is_open[i])
            else:
                for i in range(n):
                    if bound[i] <= limit[i] and first[i] != c:
                        rows[found] = i
                        found += np.uint64(1)
            for at in range(0, np.int64(found), strip.shape[1]):
                some = rows[at : min(at + strip.shape[1], np.int64(found))]
                _whitened(columns, start, some, centres[c], whiten[c], strip, squares)
                for i, row in enumerate(some):
                    cost = squares[i] + offset[c]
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
    strip: np.ndarray,
    squares: np.ndarray,
    bounds: np.ndarray,
    at: int,
) -> None:
    """The diagonal forms of a vector of rows from `start`, into `bounds[:, at:]`."""
    lanes = strip.shape[1]
    for j in range(len(columns)):
        for i in range(min(lanes, columns.shape[1] - start)):
            strip[j, i] = columns[j, np.uint64(start + i)]
    for c in range(len(centres)):
        even = odd = fill(load(strip, 0, 0), 0)
        for j in range(0, len(strip), 2):
            a = (load(strip, j * lanes, 0) - fill(even, centres[c, j])) * fill(even, scale[c, j])
            b = load(strip, (j + 1) * lanes, 0) - fill(odd, centres[c, j + 1])
            b = b * fill(odd, scale[c, j + 1])
            even, odd = even + a * a, odd + b * b
        store(squares, 0, even + odd)
        for i in range(lanes):
            bounds[c, np.uint64(at + i)] = squares[i] + offset[c]


@kernel
def _whitened(
    columns: np.ndarray,
    start: int,
    rows: np.ndarray,
    centre: np.ndarray,
    whiten: np.ndarray,
    strip: np.ndarray,
    squares: np.ndarray,
) -> None:
    """The full form of the rows `start + rows`, which fill a vector. Four axes at a time."""
    for j in range(len(columns)):
        for i in range(len(rows)):
            strip[j, i] = columns[j, np.uint64(start + rows[i])] - centre[j]
    total = zero = fill(load(strip, 0, 0), 0)
    for axis in range(0, len(columns), 4):
        s0 = s1 = s2 = s3 = zero
        for j in range(axis + 4):
            x = load(strip, j * strip.shape[1], 0)
            s0 = s0 + x * fill(x, whiten[axis, j])
            s1 = s1 + x * fill(x, whiten[axis + 1, j])
            s2 = s2 + x * fill(x, whiten[axis + 2, j])
            s3 = s3 + x * fill(x, whiten[axis + 3, j])
        total = total + s0 * s0 + s1 * s1 + s2 * s2 + s3 * s3
    store(squares, 0, total)
