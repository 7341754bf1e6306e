"""Which sites are noise: a sparse background if there is one, and else only far outliers."""

import numpy as np

from .knn_graph import KnnGraph

_BINS = 8  # to one unit of depth


def depths(graph: KnnGraph, labels: np.ndarray) -> np.ndarray:
    """(m,) how far each site's log density lies below the upper quartile of its cluster's."""
    density, mass = _own_density(graph), graph.mass
    order, total = np.lexsort((density, labels)), np.bincount(labels, mass)
    quartile = np.searchsorted(np.cumsum(mass[order]), np.cumsum(total) - total / 4)
    return density[order[quartile.clip(max=len(order) - 1)]][labels] - density


def is_noise(graph: KnnGraph, depth: np.ndarray, constrained: np.ndarray) -> np.ndarray:
    """(m,) bool. `constrained` has the site of each row that is known to belong to a cluster.

    If such rows are about as common in the background as other rows are, it is not noise.
    """
    far, count = graph.parameters.far, graph.sites.count
    noise = depth > min(_background_depth(graph, depth), far)
    if noise[constrained].sum() > max(5, len(constrained) * count[noise].sum() / count.sum() / 2):
        return depth > far
    return noise


def _own_density(graph: KnnGraph) -> np.ndarray:
    """(m,) the log density, lowered where a cell's own rows are sparser than its neighbourhood.

    That keeps the background beside a cluster from sharing the cluster's density.
    """
    sites, density = graph.sites, graph.density.copy()
    sure = (sites.count >= sites.size) & (sites.spread > 0) & (graph.breadth < 0.5)
    if sure.any():
        own = np.log(sites.weight[sure]) - graph.dimension * np.log(sites.spread[sure]) / 2
        own += graph.parameters.slack - np.median(own - density[sure])
        density[sure] = np.minimum(density[sure], own)
    return density


def _background_depth(graph: KnnGraph, depth: np.ndarray) -> float:
    """The depth below which there is as much mass as the clusters' own tails do not explain.

    A tail thins out with depth at a least rate, and background is the excess over that. The excess
    changes little when the data changes little, so there is no point at which the noise flips.
    """
    parameters, mass = graph.parameters, graph.mass / graph.mass.mean()
    bins = np.clip(depth * _BINS, 0, parameters.far * _BINS).astype(np.int64)
    counted = np.bincount(bins, mass * (depth > 0), _BINS)
    window = np.full(_BINS // 2 + 1, 1 / (_BINS // 2 + 1))
    seen = np.convolve(counted, window, "same")
    squares = np.convolve(np.bincount(bins, mass**2 * (depth > 0), _BINS), window, "same")
    error = np.sqrt(np.maximum.accumulate(squares[::-1])[::-1]) * parameters.doubt
    fall = np.exp(-parameters.tail * np.arange(len(seen)) / _BINS)
    # No tail starts before most of the mass is passed.
    starts = np.cumsum(counted[::-1])[::-1] < parameters.start * len(mass)
    tail = np.minimum.accumulate(np.where(starts, (seen + error) / fall, np.inf)) * fall
    excess = parameters.background * np.maximum(seen - tail, 0).sum()
    order = np.argsort(-depth)
    return depth[order[np.searchsorted(np.cumsum(mass[order]), excess).clip(max=len(order) - 1)]]
