"""How well each cluster survives resampling (Hennig, 2007)."""

import numpy as np

from .knn_graph import KnnGraph

RESAMPLES = 4


def stability(graph: KnnGraph, labels: np.ndarray, resampled: list[np.ndarray]) -> np.ndarray:
    """(k,) each cluster's mean Jaccard index with its best match among each resample's clusters."""
    return np.mean([_best_jaccard(labels, one, graph.sites.weight) for one in resampled], axis=0)


def _best_jaccard(labels: np.ndarray, other: np.ndarray, weight: np.ndarray) -> np.ndarray:
    pairs, which = np.unique(labels * (other.max() + 1) + other, return_inverse=True)
    ours, theirs = np.divmod(pairs, other.max() + 1)
    both = np.bincount(which, weight)
    either = np.bincount(labels, weight)[ours] + np.bincount(other, weight)[theirs] - both
    best = np.zeros(labels.max() + 1)
    np.maximum.at(best, ours, np.minimum(both / either, 1))
    return best
