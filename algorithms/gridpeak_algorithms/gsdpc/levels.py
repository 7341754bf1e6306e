"""Groups within groups: the cuts of the merge tree that outlast a wide range of thresholds."""

import numpy as np

from gridpeak_algorithms.clustering import Levels

from .agglomerate import FORBIDDEN
from .knn_graph import KnnGraph
from .merge import Tree

_STEP = 0.125  # between the thresholds that are tried
_SPAN = 6  # of the thresholds on either side
_EACH_WAY = 2  # levels that are offered
_DISTINCT = 1.25  # the least ratio of two levels' effective numbers of clusters


def levels_around(graph: KnnGraph, pieces: np.ndarray, labels: np.ndarray) -> Levels:
    """Coarser and finer clusterings that nest with the (m,) labels, built from the `pieces`."""
    _, first, pieces = np.unique(labels * (pieces.max() + 1) + pieces, True, True)
    # A chain through each cluster's pieces makes sure that it is whole before it joins another.
    tree = Tree.of(graph, pieces, votes=(np.column_stack([first[:-1], first[1:]]), 0), home=labels)
    own = tree.last(labels.max() + 1)
    bars = np.arange(1, _SPAN / _STEP) * _STEP
    above = np.median(tree.evidence[own].clip(0, _SPAN)) if own.any() else 0
    finer = _persistent(tree, own, [np.where(own, -FORBIDDEN, -bar) for bar in bars])
    coarser = _persistent(
        tree, own, [np.where(own, bar * (1 + above / 3), FORBIDDEN) for bar in bars]
    )
    found = [*coarser[:0:-1], (labels, coarser[0][1] + finer[0][1]), *finer[1:]]
    cuts, persistence = zip(*found, strict=True)
    return Levels(np.array(cuts, np.int32), np.array(persistence), len(coarser) - 1)


def _persistent(
    tree: Tree, own: np.ndarray, bars: list[np.ndarray]
) -> list[tuple[np.ndarray, float]]:
    """The own cut, then the few others that last longest as the bars move away from it, each with
    how long it lasts. Cuts that differ only in crumbs count as one."""
    runs: list[list[np.ndarray]] = [[own]]
    last = tree.effective_number(own)
    for bar in bars:
        undone = tree.supported(bar)
        undone |= bar == -FORBIDDEN
        number = tree.effective_number(undone)
        if max(number / last, last / number) > _DISTINCT:
            runs.append([])
            last = number
        runs[-1].append(undone)
    # The last run has no end, and one cluster is no clustering.
    lasting = [
        len(run) * (run[0].any() and tree.effective_number(run[0]) > _DISTINCT) for run in runs[1:]
    ]
    chosen = [
        0,
        *sorted(1 + i for i in np.argsort(lasting, kind="stable")[::-1][:_EACH_WAY] if lasting[i]),
    ]
    return [(tree.cut(runs[i][len(runs[i]) // 2]), len(runs[i]) * _STEP) for i in chosen]
