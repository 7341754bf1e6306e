"""The basins of the density peaks, and all that merging needs to know of a set of regions."""

from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.clustering import roots
from gridpeak_algorithms.kernels.disjoint_set import components
from gridpeak_algorithms.kernels.jit import kernel
from gridpeak_algorithms.spatial.knn import neighbours

from .knn_graph import KnnGraph

NONE = np.zeros(0, np.int64)
# The columns of `Regions.sums`, and of `Borders.sums`. TOP and SADDLE are maxima.
LINKED, VOLUME, WEIGHT, ROWS, SITES, STEP, KEPT, SPREAD, TOP, HOME = range(10)
FLOW, VOTE, SADDLE = range(3)
_BRIDGES = 4


class Regions(NamedTuple):
    """Means, spreads and steps are weighted by the flow on links, so outliers have no say."""

    mean: np.ndarray  # (q, d)
    sums: np.ndarray  # (q, 10)


class Borders(NamedTuple):
    """Between pairs of regions. A pair may occur more than once."""

    ends: np.ndarray  # (e, 2)
    sums: np.ndarray  # (e, 3)

    def plus(self, ends: np.ndarray, vote: np.ndarray | float = 0) -> Borders:
        """With more borders that no flow crosses. A vote above 0 is for joining their sides."""
        sums = np.zeros((len(ends), 3))
        sums[:, VOTE], sums[:, SADDLE] = vote, -np.inf
        real = ends[:, 0] != ends[:, 1]
        return Borders(np.vstack([self.ends, ends[real]]), np.vstack([self.sums, sums[real]]))


def basins(graph: KnnGraph, apart: np.ndarray = NONE, at_least: int = 0) -> np.ndarray:
    """(m,) labels. Each site climbs to a peak, then takes the label that most of its flow has.

    The sites in `apart` get basins of their own. If there are not `at_least` basins, all do.
    """
    uphill, free = graph.uphill.copy(), np.ones(len(graph), bool)
    uphill[apart], free[apart] = apart, False
    peak = roots(uphill)
    # A pile stays where it is, and so does a site that next to no flow reaches.
    stay = graph.hold * (graph.pile - 1 + graph.parameters.leak)
    for _ in range(2):
        _smooth(*graph.links[:2], graph.flow, stay, free, peak)
    labels = renumbered(peak)
    return labels if labels.max() + 1 >= at_least else np.arange(len(graph))


def renumbered(labels: np.ndarray) -> np.ndarray:
    """The same groups, numbered from 0 without gaps."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def describe(graph: KnnGraph, labels: np.ndarray, keep: np.ndarray = NONE) -> Regions:
    """`keep` has sites whose regions must stay apart."""
    sites, linked, q = graph.sites, graph.linked, labels.max() + 1
    sums = np.zeros((q, 10))
    share = sites.weight / sites.weight.sum()
    for column, values in enumerate(
        [linked, graph.volume, share, sites.count, None, linked * graph.radius**2]
    ):
        sums[:, column] = np.bincount(labels, values)
    sums[labels[keep], KEPT], sums[:, TOP] = 1, -np.inf
    np.maximum.at(sums[:, TOP], labels, graph.density)
    mean = np.zeros((q, sites.points.shape[1]))
    _moments(sites.points, linked / sums[labels, LINKED], labels, mean, sums[:, SPREAD])
    sums[:, SPREAD] *= sums[:, LINKED]
    return Regions(mean, sums)


def borders(graph: KnnGraph, labels: np.ndarray, regions: Regions) -> Borders:
    """Those that links cross, and bridges between near regions so that all are connected."""
    most = len(graph.links.target) // 2
    ends, sums = np.empty((most, 2), np.int64), np.empty((most, 3))
    start, target, _ = graph.links
    by_label = np.argsort(labels.astype(np.min_scalar_type(len(labels))), kind="stable")
    n = _borders(start, target, graph.flow, graph.density, labels, by_label, ends, sums)
    found = Borders(ends[:n], sums[:n])
    while True:
        part = components(len(regions.mean), *found.ends.T)
        if not part.any():
            return found
        top = np.lexsort((regions.sums[:, VOLUME], part))[np.cumsum(np.bincount(part)) - 1]
        near = neighbours(regions.mean[top], regions.mean[top], _BRIDGES + 1)[1]
        found = found.plus(np.column_stack([np.repeat(top, near.shape[1]), top[near.ravel()]]))


@kernel
def _smooth(
    start: np.ndarray,
    target: np.ndarray,
    flow: np.ndarray,
    stay: np.ndarray,
    free: np.ndarray,
    labels: np.ndarray,
) -> None:
    total = np.zeros(len(labels))
    for i in range(len(labels)):
        if not free[i]:
            continue
        others, best = target[start[i] : start[i + 1]], labels[i]
        total[best] = stay[i]
        for e in range(len(others)):
            label = labels[np.uint32(others[e])]
            total[label] += flow[start[i] + e]
            best = label if total[label] > total[best] else best
        for j in others:
            total[labels[np.uint32(j)]] = 0
        total[labels[i]], labels[i] = 0, best


@kernel
def _moments(
    points: np.ndarray, share: np.ndarray, labels: np.ndarray, mean: np.ndarray, spread: np.ndarray
) -> None:
    for i, label in enumerate(labels):
        for j in range(points.shape[1]):
            mean[label, j] += share[i] * points[i, j]
    for i, label in enumerate(labels):
        for j in range(points.shape[1]):
            spread[label] += share[i] * (points[i, j] - mean[label, j]) ** 2


@kernel
def _borders(
    start: np.ndarray,
    target: np.ndarray,
    flow: np.ndarray,
    density: np.ndarray,
    labels: np.ndarray,
    by_label: np.ndarray,
    ends: np.ndarray,
    sums: np.ndarray,
) -> int:
    """Fill in one border for each pair of regions that touch, and return their number."""
    n, slot = 0, np.full(len(labels), -1)
    for i in by_label:
        a = labels[i]
        for e in range(start[i], start[i + 1]):
            j = np.uint32(target[e])
            b = labels[j]
            if b <= a:
                continue
            if slot[b] < 0 or ends[slot[b], 0] != a:
                slot[b], ends[n, 0], ends[n, 1] = n, a, b
                sums[n, FLOW], sums[n, VOTE], sums[n, SADDLE] = 0, 0, -np.inf
                n += 1
            sums[slot[b], FLOW] += flow[e]
            sums[slot[b], SADDLE] = max(sums[slot[b], SADDLE], min(density[i], density[j]))
    return n
