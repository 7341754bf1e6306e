"""How far the rows thin out at each cluster's border, whichever algorithm drew that border.

A row's margin says how far inside its cluster it lies. In a cut through one mass, most rows are
near the border and ever fewer further in. In a real group the margins have a peak, and the border
lies in a valley. That is a question in one dimension, however many the rows have.

Margins are measured twice: to the clusters' means, which is precise for round clusters in many
dimensions, and to their nearest rows, which follows any shape. Each half of the rows is measured
against the other, because a row that helps to place a border pushes it away from itself.
"""

from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.cells import MANY_VALUES, Cells
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.grid.bottom_k import hash_rows
from gridpeak_algorithms.kernels.jit import kernel
from gridpeak_algorithms.spatial.knn import neighbours
from gridpeak_algorithms.spatial.pairwise import product_squares
from gridpeak_algorithms.spatial.shortlists import near_few

DEEP = 0.85  # as between two equal Gaussians that lie 4.5 standard deviations apart
SHALLOW = 0.15  # and 2.6 apart

_FEWEST = 4  # rows that can show a peak
_STRIPS = np.append(0.75, 0.5 ** np.arange(1, 9))  # along a border, as shares of the median margin
# The log-likelihood ratio against level ground that a valley needs. A narrow strip needs more,
# since an algorithm has more places to choose from in which one is empty by chance.
_EVIDENCE = 3 + 2.5 * np.log(0.25 / _STRIPS).clip(0)
_DEEP_EVIDENCE = 2  # more for a deep one
_PAIRED_VALUES = 2**19  # rows x dimensions up to which each row is compared with all others
_MISLABELLED = 0.005  # the share of rows among another cluster's that may be slips
_PROBES, _NEIGHBOURS = 32, 13
_CLEAR = 5  # radii around an isolated cluster


class Margins(NamedTuple):
    """Where n rows lie, going by the other half of the rows."""

    home: np.ndarray  # (n,) the nearest cluster
    margin: np.ndarray  # (n,) how much nearer that is than the next
    length: np.ndarray  # (n,) the same as a difference of distances
    slack: float  # the margin within which a row may well have the other label


class Strip(NamedTuple):
    depth: float = 0.0
    border: slice = slice(0)  # the rows in it, and a few at least; none if it is a wide gap
    middle: slice = slice(0)  # the cluster's middle half
    is_empty: bool = False


class Doubt(NamedTuple):
    """A valley that may be only a short border."""

    cluster: int
    border: np.ndarray  # the positions of rows
    middle: np.ndarray
    width: float  # from the border to the middle
    gap: float  # the width of the strip, if it is empty


def valley_depths(points: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """(k,) for each cluster, 1 - (density at its border) / (density in its middle).

    It is 1 for a gap, and 0 where the rows show no valley beyond chance. The (n, d) points are
    independent draws in random order, with (n,) labels below k. Noise must be among them, since it
    fills valleys. O(n k d), and up to O(8,192² d) unless the means show deep valleys all round.
    """
    if len(np.unique(labels[labels != NOISE])) < 2:
        return np.zeros(k)
    points = points - np.median(points[:256], axis=0)
    depths = _depths(points, labels, k, _margins(points, labels, None))
    n = np.clip(min(256 * k, _PAIRED_VALUES // points.shape[1]), 4096, 8192)
    points, labels = points[:n], labels[:n]
    asked = np.append(depths < DEEP, True)[labels]  # A deep valley needs no second look.
    if (labels[asked] == NOISE).all():
        return depths
    margins = _margins(points, labels, asked)
    strays = asked & (labels != margins.home) & (labels != NOISE)
    if 0 < strays.mean() < _MISLABELLED:  # Each would put a border inside a cluster.
        margins = _margins(points, labels := np.where(strays, NOISE, labels), asked)
    return np.maximum(depths, _depths(points, np.where(asked, labels, NOISE), k, margins))


def isolated(
    clusters: Cells, points: np.ndarray, labels: np.ndarray, rate: float, step: float
) -> np.ndarray:
    """(k,) mask of the clusters that a gap surrounds, among those with few of the distinct points.

    It goes by their exact statistics: nothing else lies within five radii, where many rows would
    have been drawn, at this `rate`, if the cluster's density went on. A radius is at least the
    `step` to which the rows are rounded.
    """
    k, d = clusters.mean.shape
    seen = np.bincount(labels + 1, minlength=k + 1)[1:]
    asked = np.flatnonzero((seen < 8 * _FEWEST) & (clusters.count >= 2 * np.maximum(seen, _FEWEST)))
    asked, found = asked[np.argsort(-clusters.count[asked])[:4096]], np.zeros(k, bool)
    if len(asked) and _are_many(clusters.mean):  # Most such have another's mean too near.
        squares = near_few(clusters.mean[asked], clusters.mean, 2)[0][:, 1]
        asked = asked[squares > _CLEAR**2 * clusters.spread[asked]]
    if k < 2 or not len(asked):
        return found
    others, names = np.concatenate([points, clusters.mean]), np.append(labels, np.arange(k))
    distances, near = neighbours(others, clusters.mean[asked], int(seen[asked].max()) + 2)
    clear = distances.min(axis=1, where=names[near] != asked[:, None], initial=np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        radii = clear / np.maximum(np.sqrt(clusters.spread[asked]), step)
    found[asked] = (radii > _CLEAR) & (rate * clusters.count[asked] * radii ** min(d, 2) > 30)
    return found


def nearest_clusters(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n,) for each row, the cluster of the nearest row in the other half of the rows."""
    centred = points - np.median(points[:256], axis=0)
    return _margins(centred, labels, np.ones(len(labels), bool)).home


def _margins(points: np.ndarray, labels: np.ndarray, only: np.ndarray | None) -> Margins:
    """To the nearest rows, for the rows in the mask `only`; with None, all rows' to the means."""
    by_means = only is None
    home, squares = np.full(len(points), NOISE), np.zeros((len(points), 2))
    own_norms = np.vecdot(points, points)
    first = _halves(points, labels)
    for half in first, ~first:
        known = ~half & (labels != NOISE)
        asked = np.flatnonzero(half if only is None else half & only)
        sites, names = points[known], labels[known].astype(np.int64)
        if len(np.unique(names)) < 2:
            continue
        if by_means:
            sites, names = _means(sites, names)
        if by_means and _are_many(sites):
            found, near = near_few(points[asked], sites, 2)
            home[asked], squares[asked] = names[near[:, 0]], found - own_norms[asked, None]
            continue
        norms = np.vecdot(sites, sites)
        for rows in np.array_split(asked, len(asked) * len(sites) // 2**19 + 1):
            _two_nearest(points[rows] @ sites.T, norms, names, rows, home, squares)
    squares = (squares + own_norms[:, None]).clip(0)
    length = np.diff(np.sqrt(squares))[:, 0]
    if not by_means:
        return Margins(home, length, length, 0)
    margin = np.diff(squares)[:, 0]  # This grows evenly with the distance to a straight border.
    return Margins(home, margin, length, np.median(margin) / 2)


def _means(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each label's points, and the labels."""
    order = np.argsort(labels, kind="stable")
    names, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    means = np.add.reduceat(points[order], starts)
    means /= counts[:, None]
    return means, names


def _are_many(means: np.ndarray) -> bool:
    return means.size > MANY_VALUES and len(means) >= 256


def _halves(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n,) mask of every other row of each cluster. Equal rows stay together."""
    hashes = hash_rows(points, 0)
    order, first = np.lexsort([hashes, labels]), np.empty(len(points), bool)
    first[order] = np.cumsum(np.append(True, np.diff(hashes[order]) != 0)) % 2 == 1
    return first


def _depths(points: np.ndarray, labels: np.ndarray, k: int, margins: Margins) -> np.ndarray:
    """A cluster's ground has all the rows that are nearest to it, whatever their labels. Its own
    rows that lie well inside other ground count as lying on its border."""
    is_away = (labels != margins.home) & (labels != NOISE)
    strays = np.flatnonzero(is_away & (margins.margin >= margins.slack))
    rows = np.append(np.arange(len(labels)), strays)
    ground = np.append(margins.home, labels[strays])
    margin = np.append(margins.margin, np.zeros(len(strays)))
    order = np.lexsort([margin, ground])
    starts = np.searchsorted(ground[order], np.arange(k + 1))
    sizes = np.bincount(labels + 1, minlength=k + 1)[1:]
    depths, doubts = np.zeros(k), []
    for cluster in np.flatnonzero(sizes >= _FEWEST).tolist():
        at = order[starts[cluster] : starts[cluster + 1]]
        # A small cluster is one of many places where rows might have bunched by chance.
        choice = max(np.log(len(labels) / k / sizes[cluster]), 0)
        strip = _deepest_strip(margin[at], labels[rows[at]] == cluster, choice)
        depths[cluster] = strip.depth
        if strip.depth and strip.border.stop:
            border, middle = rows[at[strip.border]], rows[at[strip.middle]]
            width, gap = (np.median(margins.length[one]) for one in (middle, border))
            doubts.append(Doubt(cluster, border, middle, width, gap * strip.is_empty))
    for cluster, thinning in _thinnings(points, doubts).items():
        depths[cluster] = min(depths[cluster], thinning)
    return depths


def _deepest_strip(margin: np.ndarray, own: np.ndarray, more_evidence: float) -> Strip:
    """Of the strips along a border, from the rising margins of its ground and a mask of its own."""
    if len(ours := margin[own]) < _FEWEST or ours[len(ours) // 4] <= 0:
        return Strip()
    low, median, high = ours[[len(ours) // 4, len(ours) // 2, -1 - len(ours) // 4]]
    middle = slice(np.searchsorted(margin, low), np.searchsorted(margin, high, "right"))
    widths = np.minimum(_STRIPS * median, low)
    found, peak = np.searchsorted(margin, widths), middle.stop - middle.start - 1
    odds = widths / max(high - low, 1e-9 * high)  # of a row being in the strip, on level ground
    depths = 1 - (found + 0.5) / (peak * odds)
    level = (found + peak) / (1 + odds)
    evidence = peak * np.log(peak / level) + found * np.log(np.maximum(found, 1) / (level * odds))
    depths[evidence < _EVIDENCE + more_evidence + _DEEP_EVIDENCE * (depths >= DEEP)] = 0
    best, is_gap = depths.argmax(), np.searchsorted(margin, median / 4) < _FEWEST
    border = slice(0 if is_gap else max(found[best], _FEWEST))
    return Strip(max(depths[best], 0), border, middle, found[best] < _FEWEST)


def _thinnings(points: np.ndarray, doubts: list[Doubt]) -> dict[int, float]:
    """1 - the ratio of the nearest-neighbour densities at the rows of each border and each middle.

    A short border has few rows though it is dense, as where a ring is cut in two. Neighbours show
    that, unless they reach across the valley's width, as in many dimensions, or cannot reach
    across its gap. Those are left out.
    """
    if not doubts:
        return {}
    squares, rank = product_squares(points[:_PROBES], points), min(_NEIGHBOURS, len(points)) - 1
    least = np.quantile(np.sqrt(np.partition(squares, rank)[:, rank]), 0.1)
    if not (doubts := [one for one in doubts if 2 * least < one.width]):
        return {}
    probes = [
        rows[:: -(-len(rows) // _PROBES)] for one in doubts for rows in (one.border, one.middle)
    ]
    asked = points[np.concatenate(probes)]
    distances = neighbours(points, asked, _NEIGHBOURS)[0][:, 1:]
    near, found = np.split(distances, np.cumsum([len(rows) for rows in probes])), {}
    for doubt, border, middle in zip(doubts, near[::2], near[1::2], strict=False):
        outer, inner = np.median(border[:, -1]), np.median(middle[:, -1])
        if 0 < 2 * outer < doubt.width and 2 * doubt.gap < inner:
            with np.errstate(all="ignore"):  # Levina and Bickel's estimate of the dimension
                logs = np.log(middle[:, -1:] / middle[:, :-1])
                dimension = np.isfinite(logs).sum() / logs[np.isfinite(logs)].sum()
            found[doubt.cluster] = 1 - min(inner / outer, 1) ** np.fmin(dimension, points.shape[1])
    return found


@kernel
def _two_nearest(
    products: np.ndarray,
    norms: np.ndarray,
    names: np.ndarray,
    rows: np.ndarray,
    home: np.ndarray,
    squares: np.ndarray,
) -> None:
    """The name of each row's nearest site, and its squares to that and to the nearest site of
    another name, both less the row's own norm."""
    for i, row in enumerate(rows):
        best, second, name = np.inf, np.inf, -1
        for j in range(len(norms)):
            square = norms[j] - 2 * products[i, j]
            if square < second:
                if square >= best:
                    second = square if names[j] != name else second
                else:
                    second = best if names[j] != name else second
                    best, name = square, names[j]
        home[row], squares[row, 0], squares[row, 1] = name, best, second
