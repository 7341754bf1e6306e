"""Scores that need no reference labels, from the clusters' statistics and a draw of their rows.

`clusters` are cells keyed by cluster id, without noise. A score that is undefined is NaN.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.kernels.jit import summing_kernel
from gridpeak_algorithms.spatial.knn import neighbours
from gridpeak_algorithms.spatial.nearest_centre import squared_distances
from gridpeak_algorithms.spatial.pairwise import square_blocks

EXACT_ROWS = 2048  # up to here every row is scored against every other
MOST_CLUSTERS = 10_000  # beyond this, a sample holds too few rows of each
_SCORED = 2048  # sampled rows at a time
_ERROR = 0.006  # the standard error of the silhouette at which those are enough
_RIVALS = 3
_BLOCK = 2**20  # pairs at a time


class Draw(NamedTuple):
    """Rows in random order that stand for all rows."""

    points: np.ndarray  # (n, d)
    weights: np.ndarray  # (n,)
    cell: np.ndarray  # (n,) the cell that each was drawn from
    whole: bool  # whether these are all the rows


class Silhouettes(NamedTuple):
    values: np.ndarray  # (q,)
    members: np.ndarray  # (q,) the position of each row's cluster
    weights: np.ndarray  # (q,)
    whole: bool

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights)) if len(self.values) else np.nan

    @property
    def standard_error(self) -> float:
        if len(self.values) < 2:
            return np.nan
        return 0.0 if self.whole else float(self.values.std(ddof=1) / np.sqrt(len(self.values)))


def draw(cells: Cells, size: int, seed: int, *, complete: bool) -> Draw:
    """Up to `size` rows, drawn by weight. A cell of several distinct rows gives a point inside it.

    `complete` says that the cells have counted all rows. Where those are few, all are returned.
    """
    rng, total = np.random.default_rng(seed), int(cells.count.sum())
    if total <= EXACT_ROWS and cells.exact:
        index = rng.permutation(np.repeat(np.arange(len(cells)), cells.count))
        return Draw(cells.mean[index], (cells.weight / cells.count)[index], index, complete)
    n, passed = min(size, total), np.cumsum(cells.weight)
    index = np.searchsorted(passed, (rng.permutation(n) + 0.5) / n * passed[-1])
    points = cells.mean[index]
    if cells.low is not cells.high:
        points += np.sqrt(12 * cells.variance[index]) * (rng.random(points.shape) - 0.5)
        points = points.clip(cells.low[index], cells.high[index])
    return Draw(points, np.ones(n), index, False)


def inertia(clusters: Cells, centres: np.ndarray, own: np.ndarray | None = None) -> float:
    """The weighted sum of squared distances from the rows to their clusters' `own` centres."""
    if not len(clusters):
        return np.nan
    own = np.arange(len(clusters)) if own is None else own
    apart = squared_distances(clusters.mean, centres, own.astype(np.int32))
    return float(clusters.weight @ (clusters.spread + apart))


def calinski_harabasz(clusters: Cells) -> float:
    """The variance between the clusters over the variance within them. Higher is better."""
    k, within = len(clusters), clusters.weight @ clusters.spread
    if k < 2 or within <= 0:
        return np.nan
    between = clusters.weight.sum() * clusters.between.sum()
    return float(between / (k - 1) * (clusters.count.sum() - k) / within)


def davies_bouldin(clusters: Cells, rows: Draw, members: np.ndarray) -> float:
    """The mean over the clusters of the worst (scatter + scatter) / distance. Lower is better.

    Scatter is the mean distance to the centre, taken from the `rows`; `members` (n,) holds the
    positions of their clusters. Of very many clusters, an evenly spaced part is scored.
    """
    k = len(clusters)
    if not 2 <= k <= MOST_CLUSTERS:
        return np.nan
    squares = squared_distances(rows.points, clusters.mean, members.astype(np.int32))
    mass, first, second = (
        np.bincount(members, rows.weights * power, k) for power in (1, np.sqrt(squares), squares)
    )
    radius = np.sqrt(clusters.spread)
    with np.errstate(divide="ignore", invalid="ignore"):
        # The exact root mean square steadies the estimate, unless far-out rows have inflated it.
        steadied = np.minimum(radius / np.sqrt(second / mass), 1.25)
        scatter = np.where(second > 0, first / mass * steadied, radius)
        scored, worst = np.arange(0, k, k * k // (4 * _BLOCK) + 1), []
        for block, between in _squares(clusters.mean[scored], clusters.mean):
            between[np.arange(len(between)), scored[block]] = 0
            ratios = (scatter[scored[block], None] + scatter) / np.sqrt(between)
            worst.append(ratios.max(axis=1, where=between > 0, initial=0))
    return float(np.concatenate(worst).mean())


def silhouettes(clusters: Cells, rows: Draw, members: np.ndarray) -> Silhouettes:
    """The silhouettes of enough of the `rows`, whose clusters are at the positions `members`.

    In a sample, a row is compared with up to 128 rows of its own cluster and of the three that
    look nearest from their exact statistics. So the cost hardly grows with the number of clusters,
    and a cluster that the sample missed still counts as a neighbour.
    """
    k, (n, d) = len(clusters), rows.points.shape
    if not 2 <= k <= MOST_CLUSTERS or not n:
        return Silhouettes(np.zeros(0), members[:0], np.zeros(0), False)
    if rows.whole:
        values = silhouette_values(rows.points, members, rows.weights)
        return Silhouettes(values, members, rows.weights, True)
    order = np.argsort(members, kind="stable")
    starts = np.searchsorted(members[order], np.arange(k + 1))
    points, most = np.ascontiguousarray(rows.points), min(max(2048 // d, 32), 128)
    values = np.zeros(0)
    for first in range(0, n, _SCORED):
        own = members[first : first + _SCORED]
        near, means = _nearest_clusters(clusters, points[first : first + _SCORED], own)
        _mean_distances(points, order, starts, first, near, most, means)
        inside, outside = means[:, 0], means[:, 1:].min(axis=1)
        larger = np.where(clusters.count[own] > 1, np.maximum(inside, outside), 0)
        values = np.append(values, (outside - inside) / np.where(larger > 0, larger, np.inf))
        each_seen = len(values) >= 16 * k or k > 512  # so that each cluster has a score of its own
        if each_seen and values.std() < _ERROR * np.sqrt(len(values)):
            break
    return Silhouettes(values, members[: len(values)], rows.weights[: len(values)], False)


def contact(rows: Draw, members: np.ndarray) -> float:
    """The share of a row's five nearest neighbours that lie in other clusters, on average.

    It is 0 where gaps part the clusters, whatever their shapes. Of up to 2,048 rows, the sparsest
    fifth is passed over, as any border must cross the background somewhere.
    """
    points, own = rows.points[:EXACT_ROWS], members[:EXACT_ROWS]
    if len(np.unique(own)) < 2:
        return np.nan
    distances, near = neighbours(points, points, 6)
    dense = distances[:, -1] <= np.quantile(distances[:, -1], 0.8)
    return float(np.mean(own[near[dense, 1:]] != own[dense, None]))


def _nearest_clusters(
    clusters: Cells, points: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's own cluster and then its rivals, and its root mean square distances to them."""
    near = np.empty((len(points), min(len(clusters), _RIVALS + 1)), np.int64)
    distances, spread = np.empty(near.shape), clusters.spread
    for block, squares in _squares(points, clusters.mean):
        squares += spread
        each = np.arange(len(squares))
        for turn in range(near.shape[1]):
            near[block, turn] = pick = squares.argmin(axis=1) if turn else own[block]
            distances[block, turn] = np.sqrt(squares[each, pick])
            squares[each, pick] = np.inf
    return near, distances


def elbow(ks: ArrayLike, inertias: ArrayLike) -> int:
    """The k, of rising `ks`, whose inertia lies furthest below the line from first to last."""
    ks, inertias = np.asarray(ks), np.asarray(inertias, float)
    return int(ks[np.argmax(np.interp(ks, ks[[0, -1]], inertias[[0, -1]]) - inertias)])


def silhouette_values(
    points: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """(n,) silhouettes of (n, d) points with positive weights. O(n² d) time, O(n k) memory.

    The lightest point counts as one row, and a row is not its own neighbour. Every label is a
    cluster, so leave noise out. A row alone in its cluster, or in the only cluster, scores 0.
    """
    names, labels = np.unique(labels, return_inverse=True)
    n = len(points)
    if len(names) < 2:
        return np.zeros(n)
    weights = np.ones(n) if weights is None else weights / weights.min()
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(len(names)))
    sums = np.empty((n, len(names)))
    for block, squares in square_blocks(points[order], points[order], 2**20 // n + 1):
        np.fill_diagonal(squares[:, block], 0)
        sums[order[block]] = np.add.reduceat(np.sqrt(squares) * weights[order], starts, axis=1)
    mass, own = np.bincount(labels, weights), (np.arange(n), labels)
    others = mass[labels] - 1
    inside = sums[own] / np.where(others > 0, others, 1)
    sums[own] = np.inf
    outside = (sums / mass).min(axis=1)
    larger = np.maximum(inside, outside)
    return np.divide(outside - inside, larger, out=np.zeros(n), where=(others > 0) & (larger > 0))


def _squares(points: np.ndarray, centres: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    return square_blocks(points, centres, _BLOCK // len(centres))


@summing_kernel
def _mean_distances(
    points: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    offset: int,
    near: np.ndarray,
    most: int,
    means: np.ndarray,
) -> None:
    """Each row starts at another place in a cluster's list, so that their errors cancel out."""
    for i in range(len(near)):
        row = points[offset + i]
        for turn in range(near.shape[1]):
            first, end = starts[near[i, turn]], starts[near[i, turn] + 1]
            at, total, seen = first + i * 7919 % max(end - first, 1), 0.0, 0
            for _ in range(min(end - first, most)):
                if order[at] != offset + i:
                    other, square = points[order[at]], 0.0
                    for j in range(len(row)):
                        square += (row[j] - other[j]) * (row[j] - other[j])
                    total += np.sqrt(square)
                    seen += 1
                at = at + 1 if at + 1 < end else first
            if seen >= 4:  # Fewer rows say less than the estimate that is already there.
                means[i, turn] = total / seen
