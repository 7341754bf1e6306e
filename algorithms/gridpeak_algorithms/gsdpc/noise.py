"""Which sites are noise: a sparse background if there is one, and else only far outliers."""

import numpy as np

from .knn_graph import KnnGraph

_BINS = 4  # in a band of depth
_ERRORS = 2  # standard errors by which a count may be off


def depths(graph: KnnGraph, labels: np.ndarray) -> np.ndarray:
    """(m,) how far each site's log density lies below the upper quartile of its cluster's."""
    density, mass = graph.density, graph.mass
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


def _background_depth(graph: KnnGraph, depth: np.ndarray) -> float:
    """The depth below which there is as much mass as the clusters' own tails do not explain.

    From one band of depth to the next, a tail shrinks by a constant factor or faster. So two bands
    bound all the rest of it (Aitken's extrapolation), and any more mass is background. That amount
    changes little when the data changes little, so there is no point at which the noise flips.
    """
    parameters, share = graph.parameters, graph.sites.weight / graph.sites.weight.sum()
    # Bands are wider on a line, where a tail falls fastest at first, and on a lattice, whose points
    # lie in shells of one depth each. Counting on the ways between the points evens those out too.
    band = parameters.band * (2 if graph.sites.rounded else max(2 / graph.dimension, 1))
    near = graph.sites.near[:, : graph.within.shape[1]]
    along = np.linspace(0, 1, near.shape[1], endpoint=False)
    blurred = depth[:, None] + along * (depth[near] - depth[:, None])
    bins = (np.clip(blurred, 0, parameters.far) * _BINS / band).astype(np.int64)
    below, squares = (_below(bins, share**power) for power in (1, 2))
    first, second, rest = (below[n * _BINS :][: len(below) - 3 * _BINS] for n in (1, 2, 3))
    in_band = np.maximum(squares[2 * _BINS : -_BINS] - squares[3 * _BINS :], 0)
    doubt = parameters.doubt * np.sqrt(squares[3 * _BINS :])
    upper, lower = first - second, second - rest + parameters.doubt * np.sqrt(in_band)
    tail = lower**2 / np.maximum(upper - lower, 1e-12)
    excess = parameters.background * (rest - doubt - tail).max(initial=0)
    order = np.argsort(-depth)
    return float(
        depth[order[min(np.searchsorted(np.cumsum(share[order]), excess), len(order) - 1)]]
    )


def _below(bins: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """How much lies in each bin or deeper, if (m,) amounts are spread over (m, j) bins."""
    each = np.repeat(amount / bins.shape[1], bins.shape[1])
    return np.cumsum(np.bincount(bins.ravel(), each, 4 * _BINS)[::-1])[::-1]
