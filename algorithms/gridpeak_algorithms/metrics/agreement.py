"""How well two labellings agree, from their contingency table alone."""

import numpy as np
from scipy.sparse import coo_array, csgraph, csr_matrix, eye_array, hstack
from scipy.special import gammaln, xlogy

_LARGE = 500  # an expected count from which two moments describe its distribution well enough


def agreement(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> dict[str, float]:
    """ACC, ARI, AMI and NMI, where `counts` rows have each distinct pair of (p,) labels.

    The definitions are scikit-learn's. The cost does not grow with the rows.
    """
    first, second = (np.unique(labels, return_inverse=True)[1] for labels in (first, second))
    counts = counts.astype(np.float64)
    n, a, b = counts.sum(), np.bincount(first, counts), np.bincount(second, counts)
    if len(counts) == len(a) == len(b):
        return dict.fromkeys(("acc", "ari", "ami", "nmi"), 1.0)
    both, in_a, in_b = (sizes @ (sizes - 1) for sizes in (counts, a, b))
    by_chance = in_a * in_b / (n * (n - 1))
    information = max(counts @ np.log(n * counts / (a[first] * b[second])) / n, 0)
    entropy = -(a @ np.log(a / n) + b @ np.log(b / n)) / (2 * n)
    expected = _expected_information(a, b)
    return {
        "acc": float(_best_matching(coo_array((counts, (first, second)))) / n),
        "ari": float((both - by_chance) / ((in_a + in_b) / 2 - by_chance)),
        "ami": float((information - expected) / (entropy - expected)),
        "nmi": float(information / entropy),
    }


def _best_matching(table: coo_array) -> float:
    """The most rows that a one-to-one matching of the labels gets right."""
    table = table.T.copy() if table.shape[0] > table.shape[1] else table
    table.data += 1
    # A spare partner for each label, worth nothing, lets it stay unmatched.
    padded = csr_matrix(hstack([table, eye_array(table.shape[0])]))
    rows, columns = csgraph.min_weight_full_bipartite_matching(padded, maximize=True)
    return padded[rows, columns].sum() - len(rows)


def _expected_information(a: np.ndarray, b: np.ndarray) -> float:
    """The mutual information of random labellings with these cluster sizes."""
    n, total = a.sum(), 0.0
    sizes, repeats = np.unique(b, return_counts=True)
    for size, times in zip(*np.unique(a, return_counts=True), strict=True):
        mean = size * sizes / n
        terms = (1 - size / n) * (n - sizes) / (n - 1) / 2  # E[x log(x / mean)] of a large count x
        small = mean < _LARGE
        if small.any():
            largest = mean[small].max()
            x = np.arange(min(largest + 8 * np.sqrt(largest) + 12, size) + 1)
            chance = _hypergeometric(x, size, sizes[small, None], n)
            terms[small] = (chance * xlogy(x, x / mean[small, None])).sum(axis=1)
        total += times * (terms @ repeats)
    return total / n


def _hypergeometric(x: np.ndarray, a: float, b: np.ndarray, n: float) -> np.ndarray:
    """The chance that x of n rows are in both of two random sets of a and b rows."""
    logs = -(gammaln(x + 1) + gammaln(a - x + 1) + gammaln(b - x + 1) + gammaln(n - a - b + x + 1))
    chance = np.exp(logs - logs.max(axis=1, keepdims=True))
    return chance / chance.sum(axis=1, keepdims=True)
