"""A second look at long clusters, which offer chance many places to pinch them in two."""

import numpy as np

from .knn_graph import KnnGraph
from .merge import PROMINENT, Regions, merge

_LAYERS = 12  # how many steps from a border a cluster's girth is sought
_WINDOW = 4  # layers whose cross-sections are averaged
# The log of girth over neck that a cluster needs for each unit of mixing, and what single rows add.
_NEEDED, _CHANCE = 0.55, 0.12
_THICK = 5  # In more dimensions, there are too many ways round a chance pinch.
_LONGEST = 5.0  # the mixing beyond which no more is needed
_BY_VALLEY = 6.0  # the narrowing that one unit of level is worth


def confirm(graph: KnnGraph, regions: Regions) -> Regions:
    """Join each region to its best neighbour unless their border is a real neck. O(e) a round."""
    peak, mixing, prominence = (part.copy() for part in regions)
    needed = _NEEDED + _CHANCE / np.sqrt(np.median(graph.cells.count))
    while True:
        regions = Regions(peak, mixing, prominence)
        tops = regions.peaks
        partner, narrowing = _necks(graph, regions.labels)
        length = np.minimum(mixing[tops], _LONGEST)
        # The short end of a long shape had many chances to be pinched off, too.
        lack = needed * np.maximum(length, (length + length[partner]) / 2) - narrowing
        lack[(graph.dimensions[tops] > _THICK) | (prominence[tops] > 2 * PROMINENT)] = 0
        lack[_smeared(graph, regions.labels)] = PROMINENT
        joined: set[int] = set()
        for region in np.argsort(-lack, kind="stable")[: np.count_nonzero(lack > 0)]:
            pair = tops[[region, partner[region]]]
            if pair[0] != pair[1] and joined.isdisjoint(pair):
                joined.update(pair)
                high, low = pair[np.argsort(graph.rank[pair])]
                peak[peak == low], mixing[high] = high, np.logaddexp(*mixing[pair])
                prominence[high] = prominence[pair].max()
                prominence[low] = max(PROMINENT - lack[region], 0)
        if not joined:
            break
    measured = merge(graph, graph.links, regions, len(tops)).prominence
    return regions._replace(prominence=np.maximum(prominence, measured))


def _necks(graph: KnnGraph, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each region, the one that most flow leads to, and the log of its girth over that flow."""
    k, (ends, flow) = labels.max() + 1, graph.links[:2]
    sides = labels[ends]
    inner = sides[0] == sides[1]
    cell, other = ends[:, ~inner].ravel(), sides[::-1, ~inner].ravel()
    outflow = np.tile(flow[~inner], 2)
    pairs, which = np.unique(labels[cell] * k + other, return_inverse=True)
    total = np.bincount(which, outflow)
    rising = np.argsort(total, kind="stable")
    partner, neck = np.arange(k), np.zeros(k)
    partner[pairs[rising] // k], neck[pairs[rising] // k] = pairs[rising] % k, total[rising]
    towards = np.bincount(cell, outflow * (other == partner[labels[cell]]), len(graph))
    most = np.zeros(k)
    np.maximum.at(most, labels, towards)
    layer = _layers(graph, labels, towards > most[labels] / 10)
    # A link crosses each cut between its two layers.
    places = (labels * (_LAYERS + 1) + layer)[ends[:, inner]]
    opened, closed = (
        np.bincount(place, flow[inner], k * (_LAYERS + 1)).reshape(k, -1)
        for place in (np.minimum(*places), np.maximum(*places))
    )
    sections = np.lib.stride_tricks.sliding_window_view((opened - closed).cumsum(1), _WINDOW, 1)
    girth = sections.mean(axis=2).max(axis=1)
    narrowing = np.full(k, np.inf)
    judged = (neck > 0) & (girth > 0) & (np.bincount(labels, layer >= _WINDOW - 1) > 0)
    narrowing[judged] = np.log(girth[judged]) - np.log(neck[judged])
    # A border far out in the background shows nothing of the girth, but it is a deep valley.
    count = graph.cells.count
    level = np.bincount(labels, count * graph.level) / np.bincount(labels, count)
    valley = level - np.bincount(labels, towards * graph.level) / np.where(judged, neck, 1)
    return partner, np.maximum(narrowing, _BY_VALLEY * valley)


def _smeared(graph: KnnGraph, labels: np.ndarray) -> np.ndarray:
    """For each region, whether it is just a few wide cells that reach into other regions."""
    near, count = graph.near[:, : graph.size], graph.cells.count
    covered = graph.distance[:, : graph.size] ** 2 < graph.cells.spread[:, None]
    reaches = (covered & (labels[near] != labels[:, None])).any(axis=1)
    mostly = np.bincount(labels, count * reaches) > np.bincount(labels, count) / 2
    return mostly & (np.bincount(labels) < graph.size)


def _layers(graph: KnnGraph, labels: np.ndarray, first: np.ndarray) -> np.ndarray:
    """(m,) the steps, within a cell's own region, to the `first` cells; at most `_LAYERS`."""
    near = graph.near[:, : graph.size].T
    near = np.where(labels[near] == labels, near, np.arange(len(graph)))
    layer, reached = np.where(first, 0, _LAYERS), first
    for step in range(1, _LAYERS):
        reached = reached | reached[near].any(axis=0)
        layer[reached & (layer > step)] = step
    return layer
