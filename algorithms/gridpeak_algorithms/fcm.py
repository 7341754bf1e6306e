"""Fuzzy c-means (Bezdek) on weighted cells, started from K-means."""

from dataclasses import dataclass

import numpy as np

from gridpeak_algorithms import kmeans
from gridpeak_algorithms.grid.grid import coarsen
from gridpeak_algorithms.kernels.arrays import column_major
from gridpeak_algorithms.kmeans.auto_k import strays
from gridpeak_algorithms.spatial.mahalanobis import Forms, batches

from .cells import Cells
from .clustering import Clustering
from .errors import InputError

_FUZZIFIERS = (2.0, 1.5, 1.25, 1.1, 1.05)
_COARSE = 4096
_WORK = 2**29  # for one stage, in steps x rows x centres x (d + 16)


@dataclass(frozen=True, eq=False)
class FuzzyCentres(kmeans.Centres):
    """A row belongs to every centre by degrees, and most to the nearest."""

    fuzzifier: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 < self.fuzzifier < np.inf:
            raise InputError(f"the fuzzifier must be above 1, not {self.fuzzifier}; 2 is usual")

    def probabilities(self, points: np.ndarray) -> np.ndarray:
        """(n, k) memberships, which sum to 1 in each row."""
        return _memberships(_euclidean(self.centres).costs(points), self.fuzzifier).T


def fit(
    cells: Cells,
    *,
    k: int | None = None,
    fuzzifier: float | None = None,
    rows: Cells | None = None,
    seed: int = 0,
) -> Clustering:
    """Settle on a coarse level, then on `rows`. O(m k d) a step.

    Left out, the fuzzifier is 2, or less where centres would run together, as they do in many
    dimensions.
    """
    start, rows, chosen = kmeans.start(cells, cells if rows is None else rows, k, seed)
    level = cells if k else cells.take(~strays(cells))
    level = coarsen(level, max(_COARSE, 8 * len(start)), seed)[0]
    for tried in _FUZZIFIERS if fuzzifier is None else [fuzzifier]:
        rule = _settle(level, FuzzyCentres(start, float(tried)))
        if np.all(_gaps(rule.centres) >= _gaps(start) / 4):
            break
    if fuzzifier is None:
        chosen["fuzzifier"] = rule.fuzzifier
    rule = _settle(rows, rule)
    return Clustering(rule.labels(cells.mean), rule, chosen=chosen)


def _settle(cells: Cells, rule: FuzzyCentres) -> FuzzyCentres:
    """Alternate memberships and centres until the centres rest, or the work is spent."""
    centres, (k, d) = rule.centres, rule.centres.shape
    origin = np.median(centres, axis=0)
    points, spread = column_major(cells.mean - origin), cells.spread
    centres = centres - origin
    for _ in range(np.clip(_WORK // (len(cells) * k * (d + 16)), 3, 300)):
        forms, sums, mass, cost = _euclidean(centres), np.zeros((k, d)), np.zeros((k, 1)), 0.0
        for batch in batches(len(cells), k):
            squares = forms.costs(points[batch]) + spread[batch]
            pull = _memberships(squares, rule.fuzzifier) ** rule.fuzzifier * cells.weight[batch]
            sums += pull @ points[batch]
            mass += pull.sum(axis=1, keepdims=True)
            cost += np.vdot(pull, squares)
        before, centres = centres, np.divide(sums, mass, out=centres.copy(), where=mass > 0)
        if (mass * (centres - before) ** 2).sum() <= 1e-10 * cost:
            break
    return FuzzyCentres(centres + origin, rule.fuzzifier)


def _memberships(squares: np.ndarray, fuzzifier: float) -> np.ndarray:
    """(k, n) from squared distances. A row on a centre belongs to it alone."""
    closeness = np.divide(
        squares.min(axis=0), squares, out=np.ones(squares.shape), where=squares > 0
    )
    closeness **= 1 / (fuzzifier - 1)
    return closeness / closeness.sum(axis=0)


def _euclidean(centres: np.ndarray) -> Forms:
    return Forms.of(centres, np.zeros(len(centres)), np.ones(centres.shape))


def _gaps(centres: np.ndarray) -> np.ndarray:
    """(k,) the distance from each centre to the nearest other."""
    squares = _euclidean(centres).costs(centres)
    np.fill_diagonal(squares, np.inf)
    return np.sqrt(squares.min(axis=0))
