"""How well each cluster survives resampling (Hennig, 2007)."""

from collections.abc import Callable

import numpy as np

from .knn_graph import KnnGraph

_RESAMPLES = 4


def stability(
    graph: KnnGraph, labels: np.ndarray, cut: Callable[[KnnGraph], np.ndarray]
) -> np.ndarray:
    """For each cluster of the (m,) labels, its mean Jaccard index with its best match among the
    clusters that `cut` finds in each resample."""
    rng = np.random.default_rng(graph.seed)
    found = (cut(graph.resampled(rng)) for _ in range(_RESAMPLES))
    return np.mean([_best_jaccard(labels, one, graph.sites.weight) for one in found], axis=0)


def _best_jaccard(labels: np.ndarray, other: np.ndarray, weight: np.ndarray) -> np.ndarray:
    pairs, which = np.unique(labels * (other.max() + 1) + other, return_inverse=True)
    ours, theirs = np.divmod(pairs, other.max() + 1)
    both = np.bincount(which, weight)
    either = np.bincount(labels, weight)[ours] + np.bincount(other, weight)[theirs] - both
    best = np.zeros(labels.max() + 1)
    np.maximum.at(best, ours, np.minimum(both / either, 1))
    return best
