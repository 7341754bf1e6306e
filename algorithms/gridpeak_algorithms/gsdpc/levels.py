"""Groups within groups: the cuts of the merge tree that outlast a wide range of thresholds."""

from collections.abc import Iterator

import numpy as np

from gridpeak_algorithms.clustering import Levels

from .agglomerate import FORBIDDEN
from .knn_graph import KnnGraph
from .merge import Tree

_STEP = 0.125
_BARS = np.arange(-2, 16, _STEP)  # Below these, chance alone makes clusters.
_EACH_WAY = 2  # levels that are offered
_DISTINCT = 1.25  # the least ratio of two levels' effective numbers of clusters
_LASTING = 0.5  # the least persistence of a level

Level = tuple[np.ndarray, float]  # (m,) labels, and their persistence


def levels_around(graph: KnnGraph, pieces: np.ndarray, labels: np.ndarray) -> Levels:
    """Coarser and finer clusterings that nest with the (m,) labels, built from the `pieces`."""
    tree = Tree.within(graph, pieces, labels)
    own = tree.last(labels.max() + 1)
    finer = (own | tree.supported(np.where(own, -FORBIDDEN, bar)) for bar in _BARS[::-1])
    coarser = (tree.supported(np.where(own, bar, FORBIDDEN)) for bar in _BARS)
    (down, below), (up, above) = _persistent(tree, own, finer), _persistent(tree, own, coarser)
    # It is the best cut where neither a finer nor a coarser one is.
    lasts = max(down + up - len(_BARS) * _STEP, 0)
    cuts, persistence = zip(*above[::-1], (labels, lasts), *below, strict=True)
    return Levels(np.array(cuts, np.int32), np.array(persistence), len(above))


def _persistent(
    tree: Tree, own: np.ndarray, cuts: Iterator[np.ndarray]
) -> tuple[float, list[Level]]:
    """How long the `cuts` stay at the own one, and the few others that last longest, in order.

    Cuts that differ only in crumbs count as one, and one cluster with crumbs is no level.
    """
    runs: list[list[np.ndarray]] = [[]]
    numbers = [tree.effective_number(own)]
    for undone in cuts:
        number = tree.effective_number(undone)
        if max(number / numbers[-1], numbers[-1] / number) > _DISTINCT:
            runs.append([])
            numbers.append(number)
        runs[-1].append(undone)
    lasts = np.array([len(run) * _STEP for run in runs])
    offered = 1 + np.flatnonzero(((lasts >= _LASTING) & (np.array(numbers) > _DISTINCT))[1:])
    chosen = np.sort(offered[np.argsort(-lasts[offered], kind="stable")[:_EACH_WAY]])
    return lasts[0], [(tree.cut(runs[i][len(runs[i]) // 2]), lasts[i]) for i in chosen]
