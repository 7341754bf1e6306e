"""A rival to the merge tree for a k that the peaks do not bear out: k Gaussians.

Groups that overlap much have no border for the flow to find, but may still have a shape each.
"""

import numpy as np

from gridpeak_algorithms import kmeans

from .gaussians import Gaussians
from .knn_graph import KnnGraph
from .partition import Partitioner, outflow
from .propagation import settle
from .regions import renumbered

_ROUNDS = 15
_PATIENCE = 16  # of K-means, times k: among few centres, a misplaced one costs most
_MOST_WORK = 2**18  # sites times clusters, beyond which no rival is fitted


def mixture_labels(graph: KnnGraph, k: int) -> np.ndarray:
    """(m,) at most k labels by classification EM from K-means. O(m k) a round."""
    sites = graph.sites
    start = kmeans.search(sites.plain, graph.mass, k, graph.seed, _PATIENCE // k)
    labels = renumbered(start.labels)
    for _ in range(_ROUNDS):
        every = np.broadcast_to(np.arange(labels.max() + 1), (len(graph), labels.max() + 1))
        likely = Gaussians.of(graph, labels).log_density(sites.leading, every)
        likely += np.log(np.bincount(labels, graph.linked))
        before, labels = labels, renumbered(likely.argmax(axis=1))
        if np.array_equal(before, labels):
            break
    return labels


def better_mixture(plain: Partitioner, labels: np.ndarray, k: int) -> np.ndarray | None:
    """The (m,) labels of a mixture, if that does better than these, the tree's k clusters."""
    graph = plain.graph
    if k < 2 or k == len(plain.large) or len(plain.keep) or len(graph) * k > _MOST_WORK:
        return None
    rival = mixture_labels(graph, k)
    if np.bincount(rival, graph.sites.count, k).min() < max(plain.sizeable(k), 1):
        return None
    return rival if _misfit(graph, rival) < _misfit(graph, labels) else None


def _misfit(graph: KnnGraph, labels: np.ndarray) -> float:
    """The log of the flow that is cut once borders settle, less the log-likelihood an axis."""
    labels, points = settle(graph, labels, graph.peaks(labels)).labels, graph.sites.leading
    likely = Gaussians.of(graph, labels).log_density(points, labels[:, None])[:, 0]
    likely += np.log(np.bincount(labels, graph.linked))[labels]
    # The mean over the clusters keeps a few small ones from coming cheap.
    leaving = outflow(graph, labels) + graph.parameters.leak
    cut = np.log(leaving.mean() * np.average(leaving[labels], weights=graph.volume)) / 2
    return float(cut - np.average(likely, weights=graph.linked) / points.shape[1])
