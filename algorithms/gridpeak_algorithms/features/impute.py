"""Filling in missing values, with a draw from the rows that are like this one.

A mean or a median would put all the gaps on one line, which is dense and often lies between the
true clusters. A draw keeps the distribution. It is seeded by the row's other values, so a row is
filled in alike in every pass and on every worker.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridpeak_algorithms.kernels.arrays import all_finite, by_column
from gridpeak_algorithms.kernels.jit import kernel

_COMPONENTS = 64
_ROWS_EACH = 16  # the fewest rows for a component, on average
_ROUNDS = 15
_WILD = 0.001  # the share of the values at each end that the fit draws in


@dataclass(frozen=True, eq=False)
class Imputer:
    """A mixture of k Gaussians with diagonal covariances."""

    shares: np.ndarray  # (k,)
    means: np.ndarray  # (k, d)
    deviations: np.ndarray  # (k, d)
    bounds: np.ndarray  # (2, d) which no filled-in value exceeds

    @classmethod
    def fit(cls, points: np.ndarray) -> Self:
        """By EM on the first of the (n, d) points, which are in random order and may have NaN."""
        points = _enough(points).astype(np.float64)
        seen = np.isfinite(points)
        points[~seen] = np.nan
        points[:, ~seen.any(axis=0)] = 0
        bounds = np.nanquantile(points, [_WILD, 1 - _WILD], axis=0, method="nearest")
        points = points.clip(*bounds)
        centre, width = np.nanmean(points, axis=0), np.nanstd(points, axis=0)
        width[width == 0] = 1
        shares, means, variances = _em(np.where(seen, (points - centre) / width, 0), seen * 1.0)
        return cls(shares, means * width + centre, np.sqrt(variances) * width, bounds)

    def fill(self, points: np.ndarray) -> np.ndarray:
        """The (n, d) points with no value that is not finite. O(k d) for a row with a gap."""
        columns = by_column(points)
        if all_finite(columns):
            return points
        columns = columns.copy()
        rows = np.flatnonzero(~np.isfinite(columns).all(axis=0))
        means, deviations = np.ascontiguousarray([self.means.T, self.deviations.T])
        _fill(
            columns,
            rows,
            np.log(self.shares),
            means,
            1 / deviations,
            np.log(deviations),
            self.bounds,
        )
        return columns.T


def _enough(points: np.ndarray) -> np.ndarray:
    """The first rows, and further ones for each axis that is mostly missing."""
    size, seen = int(np.clip(2**19 // points.shape[1], 1024, 8192)), np.isfinite(points)
    wanted = np.arange(len(points)) < size
    for axis in np.flatnonzero(seen[:size].sum(axis=0) < 64):
        wanted[np.flatnonzero(seen[:, axis])[:64]] = True
    return points[wanted]


def _em(x: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shares, means and variances for standardised `x`, which is 0 where `seen` is."""
    means, squares = _seeds(x, seen), x**2
    variances, shares = np.full(means.shape, 0.01), np.ones(len(means))
    for _ in range(_ROUNDS):
        terms = squares @ (1 / variances).T - 2 * x @ (means / variances).T
        terms += seen @ (means**2 / variances + np.log(variances)).T
        odds = np.log(shares) - terms / 2
        belongs = np.exp(np.maximum(odds - odds.max(axis=1, keepdims=True), -100))
        belongs /= belongs.sum(axis=1, keepdims=True)
        # A component of a row or two would give those rows' values away, and to many other rows.
        sizes = belongs.sum(axis=0)
        belongs = belongs[:, sizes >= min(3, sizes.max())]
        counts, shares = belongs.T @ seen + 1e-9, belongs.sum(axis=0) / belongs.sum()
        means = belongs.T @ x / counts
        scatter = np.maximum(belongs.T @ squares - counts * means**2, 0)
        pooled = scatter.sum(axis=0) / counts.sum(axis=0)
        variances = (scatter + pooled) / (counts + 1) + 1e-8
    return shares, means, variances


def _seeds(x: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """k-means++, on the axes that a row has. Rows with few gaps are preferred."""
    rng, whole = np.random.default_rng(0), np.exp(4 * (seen.sum(axis=1) - seen.sum(axis=1).max()))
    picked, nearest = [whole.argmax()], np.full(len(x), np.inf)
    for _ in range(min(_COMPONENTS, len(x) // _ROWS_EACH) - 1):
        nearest = np.minimum(nearest, (seen * (x - x[picked[-1]]) ** 2).sum(axis=1))
        if not (odds := nearest * whole).any():
            break
        picked.append(rng.choice(len(x), p=odds / odds.sum()))
    return x[picked]


@kernel
def _mixed(h: np.uint64) -> np.uint64:
    h = (h ^ (h >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9) + np.uint64(0x9E3779B97F4A7C15)
    return (h ^ (h >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)


@kernel
def _fill(
    columns: np.ndarray,
    rows: np.ndarray,
    log_shares: np.ndarray,
    means: np.ndarray,
    sharpness: np.ndarray,
    log_deviations: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Draw a component by its posterior, then each missing value evenly around its mean."""
    odds = np.empty(len(log_shares))
    for i in rows:
        odds[:], h, is_blank = log_shares, np.uint64(1), True
        for j in range(len(columns)):
            value = np.float64(columns[j, i] + 0.0)
            if np.isfinite(value):
                h, is_blank = _mixed(h ^ np.float64(value).view(np.uint64)), False
                for c in range(len(odds)):
                    z = (value - means[j, c]) * sharpness[j, c]
                    odds[c] -= 0.5 * min(z * z, 1e200) + log_deviations[j, c]
        chosen = odds.argmax()
        if not is_blank:  # Blank rows all get one point, so that is the middle of a crowd.
            best, total = odds[chosen], 0.0
            for c in range(len(odds)):
                total += np.exp(odds[c] - best) if odds[c] > best - 12 else 0.0
                odds[c] = total
            chosen = np.searchsorted(odds[:-1], total * (h / 2.0**64))
        for j in range(len(columns)):
            if not np.isfinite(columns[j, i]):
                h = _mixed(h)
                noise = 0.0 if is_blank else 12**0.5 * (h / 2.0**64 - 0.5)
                value = means[j, chosen] + noise / sharpness[j, chosen]
                columns[j, i] = min(max(value, bounds[0, j]), bounds[1, j])
