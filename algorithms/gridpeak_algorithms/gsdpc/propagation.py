"""Where the borders between clusters lie: labels spread along the flow, and the strongest wins."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.kernels.jit import in_threads, kernel

from .gaussians import Gaussians
from .knn_graph import KnnGraph

_KEPT = 3  # labels that a site keeps track of
_ROUNDS = 6
_STEPS = 4  # of the walk in each round
_PURE = 0.999  # A site with this share of one label lies on no border.


class Shares(NamedTuple):
    """The clusters in which a short walk from each site ends, the likeliest first."""

    cluster: np.ndarray  # (m, 3)
    share: np.ndarray  # (m, 3) summing to 1

    @property
    def labels(self) -> np.ndarray:
        return self.cluster[:, 0]

    @property
    def lead(self) -> np.ndarray:
        """(m,) from 0 on a border to 1 deep inside a cluster."""
        return self.share[:, 0] - self.share[:, 1]


def settle(graph: KnnGraph, labels: np.ndarray, fixed: np.ndarray) -> Shares:
    """Move the borders of (m,) labels to where little flow crosses. O(e).

    In many dimensions clusters overlap, so one Gaussian for each has a say too. The sites in
    `fixed` keep their labels.
    """
    free = np.ones(len(graph), bool)
    free[fixed] = False
    for _ in range(_ROUNDS):
        cluster, share = _walk(graph, labels, free)
        border = np.flatnonzero(share[:, 1] > 1 - _PURE)
        if len(border) and graph.breadth:
            rivals, odds = cluster[border], share[border]
            score = Gaussians.of(graph, labels).log_density(graph.sites.leading[border], rivals)
            score *= graph.parameters.gaussian * graph.breadth
            score[odds <= 1 - _PURE] = -np.inf
            odds *= np.exp(score - score.max(axis=1, keepdims=True))
            order = np.argsort(-odds, axis=1, kind="stable")
            cluster[border] = np.take_along_axis(rivals, order, 1)
            share[border] = np.take_along_axis(odds, order, 1)
        moved, labels = np.count_nonzero(labels != cluster[:, 0]), cluster[:, 0]
        if moved <= len(border) / 100:
            break
    return Shares(cluster, share / share.sum(axis=1, keepdims=True))


def _walk(graph: KnnGraph, labels: np.ndarray, free: np.ndarray) -> Shares:
    shares = Shares(np.repeat(labels[:, None], _KEPT, axis=1), np.zeros((len(graph), _KEPT)))
    shares.share[:, 0] = 1
    for _ in range(_STEPS):
        before, shares = shares, Shares(shares.cluster.copy(), shares.share.copy())
        step = partial(_step, *graph.links[:2], graph.flow, graph.volume, free, *before, *shares)
        in_threads(step, len(graph), 200 * graph.sites.near.shape[1])
    return shares


@kernel
def _step(
    start: np.ndarray,
    target: np.ndarray,
    flow: np.ndarray,
    volume: np.ndarray,
    free: np.ndarray,
    cluster: np.ndarray,
    share: np.ndarray,
    new_cluster: np.ndarray,
    new_share: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Each free site near a border takes the mean of its neighbours' shares, by flow."""
    total, seen = np.zeros(len(free)), np.zeros(len(free), np.int64)
    pure = np.zeros(len(free), np.int32)
    for i in range(len(free)):
        pure[i] = cluster[i, 0] if share[i, 0] > _PURE else -1 - i
    for i in range(first, stop):
        mixed = False
        others, own = target[start[i] : start[i + 1]], pure[i]
        for e in range(len(others)):
            if pure[np.uint32(others[e])] != own:
                mixed = True
                break
        if not (mixed and free[i]):
            continue
        n, stays, flows = 0, volume[i], flow[start[i] : start[i + 1]]
        for e in range(len(others) + 1):
            j = np.uint32(others[e] if e < len(others) else i)
            rate = flows[e] if e < len(others) else max(stays, 0.0)
            stays -= rate
            rate /= volume[i]
            for t in range(_KEPT):
                part, name = rate * share[j, t], np.uint32(cluster[j, t])
                if part <= 0:  # Shares fall, so no more follow.
                    break
                if total[name] == 0:
                    seen[n] = name
                    n += 1
                total[name] += part
        for t in range(_KEPT):
            best = seen[0]
            for s in range(n):
                if total[seen[s]] > total[best]:
                    best = seen[s]
            new_cluster[i, t], new_share[i, t] = best, total[best]
            total[best] = 0
        for s in range(n):
            total[seen[s]] = 0
