"""How well each cluster is found again in another labelling of the same rows."""

import numpy as np

from gridpeak_algorithms.clustering import NOISE


def best_jaccard(labels: np.ndarray, other: np.ndarray, weight: np.ndarray, k: int) -> np.ndarray:
    """(k,) each cluster's weighted Jaccard index with its best match; NaN if it has no rows."""
    other = np.maximum(other, NOISE)
    n_other = int(other.max(initial=NOISE)) + 2
    pairs, which = np.unique((labels + 1).astype(np.int64) * n_other + other + 1, False, True)
    ours, theirs = np.divmod(pairs, n_other)
    both, own = np.bincount(which, weight), np.bincount(labels + 1, weight, k + 1)
    either = own[ours] + np.bincount(other + 1, weight)[theirs] - both
    best = np.where(own > 0, 0, np.nan)
    np.maximum.at(best, ours, np.minimum(both / either, 1) * (theirs > 0))
    return best[1:]
