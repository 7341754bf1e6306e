"""How well each cluster survives resampling (Hennig, 2007)."""

from collections.abc import Callable

import numpy as np

from gridpeak_algorithms.metrics.jaccard import best_jaccard

from .knn_graph import KnnGraph

_RESAMPLES = 4


def stability(
    graph: KnnGraph, labels: np.ndarray, cut: Callable[[KnnGraph], np.ndarray]
) -> np.ndarray:
    """For each cluster of the (m,) labels, its mean Jaccard index with its best match among the
    clusters that `cut` finds in each resample."""
    rng = np.random.default_rng(graph.seed)
    found = (cut(graph.resampled(rng)) for _ in range(_RESAMPLES))
    weight, k = graph.sites.weight, labels.max() + 1
    return np.mean([best_jaccard(labels, one, weight, k) for one in found], axis=0)
