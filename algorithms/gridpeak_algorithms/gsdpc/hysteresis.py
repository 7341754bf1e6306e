"""Keeping the clusters of an earlier run wherever the evidence is too close to call.

Real data has borders of every strength, and those near the bar would come and go from run to run.
"""

import numpy as np

from gridpeak_algorithms.clustering import NOISE

from .merge import Tree
from .regions import renumbered

_MARGIN = 1.0  # the evidence that it takes to add a border, or to remove one


def following(tree: Tree, fresh: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """(m,) labels that leave the `previous` ones only on clear evidence. Borders are those of the
    tree's basins, and `fresh` are the labels that it gives by itself."""
    graph, weight = tree.graph, tree.graph.sites.weight
    # A basin that was all noise goes with the peak of its fresh cluster, and that may be new.
    at_peak = previous[graph.peaks(fresh)]
    at_peak = np.where(at_peak == NOISE, previous.max() + 1 + np.arange(len(at_peak)), at_peak)
    known = previous != NOISE
    voters = known | (np.bincount(tree.leaf, known) == 0)[tree.leaf]
    votes = np.where(known, previous, at_peak[fresh])
    kept = renumbered(_majority(tree.leaf[voters], votes[voters], weight[voters])[tree.leaf])
    tree = Tree.within(graph, tree.leaf, kept)
    return tree.cut(tree.supported(np.where(tree.last(kept.max() + 1), -_MARGIN, _MARGIN)))


def _majority(group: np.ndarray, label: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The label with the most weight in each of the groups 0, 1, ..."""
    pairs, which = np.unique(group * (label.max() + 1) + label, return_inverse=True)
    groups, labels = np.divmod(pairs, label.max() + 1)
    order = np.lexsort((np.bincount(which, weight), groups))
    return labels[order[np.cumsum(np.bincount(groups)) - 1]]
