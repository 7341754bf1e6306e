"""Gaussian mixtures by weighted EM on cells, whose inner spread counts in the covariances."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridpeak_algorithms import kmeans
from gridpeak_algorithms.features.transform import IDENTITY, Transform
from gridpeak_algorithms.kmeans.auto_k import separate_groups, strays, with_lone_piles
from gridpeak_algorithms.kmeans.draw import draw_rows, draw_with_steps, evened, piles, without_piles
from gridpeak_algorithms.spatial.mahalanobis import Forms, batches
from gridpeak_algorithms.spatial.nearest_centre import nearest

from .cells import Cells
from .choices import Covariance, check_choice
from .clustering import Clustering

_EXACT = 75.0  # a gap in -2 log density beyond which a component adds nothing to a float64 sum
_ROUGH = 24.0  # and beyond which EM passes it over: a share of 6e-6
_RIDGE = 1e-6  # of a column's variance within clusters, added to keep covariances regular
_WORK = 2**30  # for one stage, in steps x rows x (k (d + 16) + 4 d²)
_MOST = 64  # components that BIC may choose, unless valleys part more


@dataclass(frozen=True, eq=False)
class Mixture:
    """Labels each row by its most probable component."""

    weights: np.ndarray  # (k,) positive, summing to 1
    centres: np.ndarray  # (k, d)
    covariances: np.ndarray  # (k, d, d) if full, else the (k, d) variances

    def __post_init__(self) -> None:
        shape = self.centres.shape
        if not (
            len(shape) == 2
            and self.centres.size
            and self.weights.shape == shape[:1]
            and self.covariances.shape in (shape, (*shape, shape[1]))
        ):
            raise ValueError("the arrays of the mixture differ in shape")

    def labels(self, points: np.ndarray) -> np.ndarray:
        return self.forms.cheapest(points)

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        """(n, k) the chance of each component, given the row."""
        return _posterior(self.forms.costs(points, _EXACT))[0].T

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        """(n,) the log of the mixture's density at each row."""
        density = np.empty(len(points))
        for batch in batches(len(points), len(self.weights)):
            density[batch] = _posterior(self.forms.costs(points[batch], _EXACT))[1]
        return density

    @cached_property
    def forms(self) -> Forms:
        """-2 log of each component's weighted density."""
        offset = self.centres.shape[1] * np.log(2 * np.pi) - 2 * np.log(self.weights)
        forms = Forms.of(self.centres, offset, self.covariances)
        return replace(forms, offset=offset + forms.log_volumes)


class _Family(NamedTuple):
    """The covariances that EM may choose from."""

    covariance: str
    ridge: np.ndarray  # (d,)
    varies: np.ndarray  # (d,) bool: a constant column keeps its ridge alone
    sampled: int  # the rows behind the fit, where it must hold for others too; else 0

    def covariances(self, scatter: np.ndarray, shares: np.ndarray) -> np.ndarray:
        if self.covariance == "diag":
            return scatter + self.ridge
        if self.covariance == "spherical":
            pooled = (scatter + self.ridge * self.varies).sum(axis=1) / max(self.varies.sum(), 1)
            return np.where(self.varies, pooled[:, None], self.ridge)
        d = len(self.ridge)
        # A component that has few rows for its dimension says little about its correlations.
        doubt = np.minimum(d / (self.sampled * shares), 1) ** 2 if self.sampled else 0 * shares
        variances = np.einsum("cjj->cj", scatter) * (1 + 1e-10) + self.ridge
        scatter *= 1 - doubt[:, None, None]
        np.einsum("cjj->cj", scatter)[:] = variances
        return scatter

    def parameters(self) -> int:
        return free_values(self.covariance, int(self.varies.sum()))


def free_values(covariance: str, d: int) -> int:
    """Those of one component in d dimensions: its weight, its mean and its covariance."""
    return 1 + d + {"full": d * (d + 1) // 2, "diag": d, "spherical": 1}[covariance]


def fit(
    cells: Cells,
    *,
    k: int | None = None,
    covariance: str = "full",
    rows: Cells | None = None,
    seed: int = 0,
    transform: Transform = IDENTITY,
) -> Clustering:
    """EM from K-means, on the cells and then on `rows`. O(m (k d + d²)) a step, if well apart.

    Cells know their variance on each axis only, so correlations within them come from `rows`.
    """
    check_choice("covariance", covariance, Covariance)
    rows = cells if rows is None else rows
    sampled = 0 if cells.exact else int(rows.count.sum())
    if k is None:
        rows = rows.take(~strays(rows))
        rule = _choose(rows, covariance, sampled, seed, transform)
        family = _family(rows, rule.centres, covariance, sampled)
    else:
        centres = kmeans.start(cells, rows, k, seed)[0]
        family = _family(rows, centres, covariance, sampled)
        rule = _around(rows, centres, family)
        if len(rows) > 2 * len(cells) >= 32 * k and _cost(cells, k, family) < _WORK:
            rule = _em(cells, rule, family, 1e-4)[0]
    rule = _em(rows, rule, family, 1e-6 if cells.exact else 1e-4)[0]
    return Clustering(rule.labels(cells.mean), rule, chosen={} if k else {"k": len(rule.centres)})


def _choose(rows: Cells, covariance: str, sampled: int, seed: int, transform: Transform) -> Mixture:
    """A component for each separate group and each lone pile, and any more that BIC bears out."""
    rng = np.random.default_rng(seed)
    plain = without_piles(rows)
    points = draw_rows(plain, rng)
    centres = separate_groups(plain, points, rng)
    if len(centres) < _MOST:
        mixture = _by_bic(plain, centres, covariance, seed, transform)
        if not piles(rows).any():
            return mixture
        centres = mixture.centres
    centres = with_lone_piles(centres, rows, points)
    return _around(rows, centres, _family(rows, centres, covariance, sampled))


def _by_bic(
    rows: Cells, centres: np.ndarray, covariance: str, seed: int, transform: Transform
) -> Mixture:
    """The mixture of least BIC, from one around the `centres` upwards, until three k fail."""
    rng = np.random.default_rng(seed)
    drawn = Cells.of_points(
        _thickened(_smooth_rows(rows, len(centres), rng), centres, transform, rng)
    )
    n, k = len(drawn), len(centres)
    family = _family(drawn, centres, covariance, n)._replace(varies=_varies(rows))

    def scored(start: Mixture) -> tuple[float, Mixture]:
        mixture, likelihood = _em(drawn, start, family, 1e-3, thrift=8)
        return len(mixture.weights) * family.parameters() * np.log(n) - 2 * n * likelihood, mixture

    (lowest, best), failures = scored(_around(drawn, centres, family)), 0
    while failures < 3 and (k := k + 1 + k // 12) <= min(_MOST, len(rows), n // 5):
        start = kmeans.search(drawn.mean, drawn.weight, k, seed).centres
        bic, mixture = scored(_around(drawn, start, family))
        failures += 1
        # A component can shrink onto a few rows and gain without limit.
        if bic < lowest and mixture.weights.min() * n >= 5:
            lowest, best, failures = bic, mixture, 0
    # From K-means, EM can need spare components to find the right ones.
    while len(best.weights) > len(centres):
        kept = np.argsort(best.weights)[1:]
        shares = best.weights[kept] / best.weights[kept].sum()
        bic, mixture = scored(Mixture(shares, best.centres[kept], best.covariances[kept]))
        if bic >= lowest:
            break
        lowest, best = bic, mixture
    return best


def _smooth_rows(rows: Cells, k: int, rng: np.random.Generator) -> np.ndarray:
    """(n, d) rows on which no component gains by fitting the points of a lattice.

    Gaussian noise of one step hides a lattice, and leaves a mixture of Gaussians such a mixture.
    """
    points, steps = (part[: max(4096, 256 * k)] for part in draw_with_steps(rows, rng))
    return points + evened(steps) * rng.normal(size=points.shape)


def _thickened(
    points: np.ndarray, centres: np.ndarray, transform: Transform, rng: np.random.Generator
) -> np.ndarray:
    """Rows on a sphere, moved off it by as much as they spread along it. Others stay as they are.

    A Gaussian is flat, so BIC would otherwise pay for components that only follow the curvature.
    """
    labels, squares = nearest(points, centres)
    spread = np.bincount(labels, squares) / np.maximum(np.bincount(labels), 1)
    moved = points + rng.normal(size=points.shape) * np.sqrt(spread / points.shape[1])[labels, None]
    return points + (moved - transform.project(moved))


def _varies(cells: Cells) -> np.ndarray:
    return cells.high.max(axis=0) > cells.low.min(axis=0)


def _family(cells: Cells, centres: np.ndarray, covariance: str, sampled: int) -> _Family:
    """The ridge follows each column's own unit, so that no scale is too small or too large."""
    offsets = cells.mean - centres[nearest(cells.mean, centres)[0]]
    within = np.average(offsets**2 + cells.variance, axis=0, weights=cells.weight)
    span, varies = np.ptp(cells.mean, axis=0), _varies(cells)
    within = np.where(within > 1e-30 * span**2, within, _RIDGE * span**2) * varies
    within = np.where(within > 0, within, within.max() or 1)
    return _Family(covariance, _RIDGE * within, varies, sampled)


def _around(cells: Cells, centres: np.ndarray, family: _Family) -> Mixture:
    """The mixture in which each cell belongs to its nearest centre alone."""
    labels = nearest(cells.mean, centres)[0]
    moments = _Moments(centres, family)
    edges = np.cumsum(np.bincount(labels, minlength=len(centres)))[:-1]
    for c, own in enumerate(np.split(np.argsort(labels, kind="stable"), edges)):
        moments.add(c, cells.mean[own], cells.variance[own], cells.weight[own])
    return moments.mixture()


def _em(
    cells: Cells, mixture: Mixture, family: _Family, tolerance: float, thrift: int = 1
) -> tuple[Mixture, float]:
    """The improved mixture, and the mean log-likelihood before its last step.

    `thrift` divides the work that may be spent before the gain falls below `tolerance`.
    """
    k, d = mixture.centres.shape
    points, shares = cells.mean, cells.weight / cells.weight.sum()
    variance = cells.variance if cells.variance.any() else None
    likelihood, cost = -np.inf, _cost(cells, k, family)
    for _ in range(np.clip(_WORK // thrift // cost, 1 + (cost < 16 * _WORK), 300)):
        before, likelihood, moments = likelihood, 0.0, _Moments(mixture.centres, family)
        forms = mixture.forms
        whiten = forms.whiten if len(forms.whiten) else forms.scale[:, None]
        precision = np.einsum("cij,cij->cj", whiten, whiten)
        for batch in batches(len(cells), k):
            some, spread = points[batch], None if variance is None else variance[batch]
            costs = forms.costs(some, _ROUGH)
            if spread is not None:  # The rows of a cell cost more, on average, than its mean.
                costs += precision[:, :d] @ spread.T
            chances, density = _posterior(costs, _ROUGH)
            likelihood += density @ shares[batch]
            for c in np.flatnonzero(chances.any(axis=1)).tolist():
                moments.add(c, some, spread, chances[c] * shares[batch])
        mixture = moments.mixture()
        if likelihood - before < tolerance:
            break
    return mixture, likelihood


def _cost(cells: Cells, k: int, family: _Family) -> int:
    """That of a step of EM."""
    m, d = cells.mean.shape
    return m * (k * (d + 16) + 4 * d * d * (family.covariance == "full"))


def _posterior(costs: np.ndarray, slack: float = _EXACT) -> tuple[np.ndarray, np.ndarray]:
    """From (k, n) costs, the (k, n) chances of the components and the (n,) log density."""
    least = costs.min(axis=0)
    near = np.flatnonzero(costs <= least + slack)
    row = near % len(least) if len(least) else near
    odds = np.exp((least[row] - costs.ravel()[near]) / 2)
    total, chances = np.bincount(row, odds, len(least)), np.zeros(costs.size)
    chances[near] = odds / total[row]
    return chances.reshape(costs.shape), np.log(total) - least / 2


class _Moments:
    """Weighted sums for each component, taken about its last centre to keep their precision."""

    def __init__(self, centres: np.ndarray, family: _Family) -> None:
        k, d = centres.shape
        self.centres, self.family = centres, family
        self.mass, self.first, self.inner = np.zeros(k), np.zeros((k, d)), np.zeros((k, d))
        self.second = np.zeros((k, d, d) if family.covariance == "full" else (k, d))

    def add(
        self, c: int, points: np.ndarray, variance: np.ndarray | None, weights: np.ndarray
    ) -> None:
        rows = np.flatnonzero(weights > 0)
        offsets, weights = points[rows] - self.centres[c], weights[rows]
        self.mass[c] += weights.sum()
        self.first[c] += weights @ offsets
        offsets *= np.sqrt(weights)[:, None]
        full = self.second.ndim == 3
        self.second[c] += offsets.T @ offsets if full else np.einsum("ij,ij->j", offsets, offsets)
        if variance is not None:
            self.inner[c] += weights @ variance[rows]

    def mixture(self) -> Mixture:
        """A component that has lost all its rows stays where it is, with next to no weight."""
        mass = np.maximum(self.mass, 1e-100 * self.mass.sum())[:, None]
        shift, inner, shares = self.first / mass, self.inner / mass, mass[:, 0] / mass.sum()
        if self.second.ndim == 2:
            scatter = np.maximum(self.second / mass - shift**2, 0) + inner
        else:
            scatter = self.second / mass[:, None]
            for own, moved in zip(scatter, shift, strict=True):
                own -= moved * moved[:, None]
            np.einsum("cjj->cj", scatter)[:] += inner
        return Mixture(shares, self.centres + shift, self.family.covariances(scatter, shares))
