"""How well each cluster survives resampling (Hennig, 2007)."""

from dataclasses import replace

import numpy as np

from .partition import Partitioner

_RESAMPLES = 4


def stability(plain: Partitioner, labels: np.ndarray, k: int) -> np.ndarray:
    """For each cluster of the (m,) labels, its mean Jaccard index with its best match among the k
    clusters of each resample, or the natural ones for 0."""
    graph, rng = plain.graph, np.random.default_rng(plain.graph.seed)
    found = (replace(plain, graph=graph.resampled(rng)).cut(k) for _ in range(_RESAMPLES))
    return np.mean([_best_jaccard(labels, one, graph.sites.weight) for one in found], axis=0)


def _best_jaccard(labels: np.ndarray, other: np.ndarray, weight: np.ndarray) -> np.ndarray:
    pairs, which = np.unique(labels * (other.max() + 1) + other, return_inverse=True)
    ours, theirs = np.divmod(pairs, other.max() + 1)
    both = np.bincount(which, weight)
    either = np.bincount(labels, weight)[ours] + np.bincount(other, weight)[theirs] - both
    best = np.zeros(labels.max() + 1)
    np.maximum.at(best, ours, np.minimum(both / either, 1))
    return best
