"""Cuts of the merge tree: by the evidence alone, into k clusters, or around given centres."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .hysteresis import following
from .knn_graph import KnnGraph
from .merge import Tree, Votes
from .regions import NONE, basins


@dataclass(frozen=True, eq=False)
class Partitioner:
    """Each method gives (m,) labels from 0, with borders that have yet to settle."""

    graph: KnnGraph
    least: int = 0  # rows in a cluster
    keep: np.ndarray = field(default_factory=lambda: NONE)  # sites that are to be centres
    previous: np.ndarray | None = None  # (m,) the labels of an earlier run, or NOISE

    @cached_property
    def tree(self) -> Tree:
        return Tree.of(self.graph, basins(self.graph))

    @cached_property
    def natural(self) -> np.ndarray:
        """The clusters that the evidence supports, however small."""
        fresh = self.tree.cut(self.tree.supported())
        return fresh if self.previous is None else following(self.tree, fresh, self.previous)

    @cached_property
    def large(self) -> np.ndarray:
        """For each natural cluster, whether it has enough rows."""
        return np.bincount(self.natural, self.graph.sites.count) >= self.least

    def cut(self, k: int) -> np.ndarray:
        """k clusters or, for 0, the natural ones, of which each small one joins a large one."""
        graph = self.graph
        if self.large.all() and k in (0, len(self.large)) and not len(self.keep):
            return self.natural
        if k:
            return self.into(k, basins(graph, self.keep, 2 * k))
        tree = Tree.of(graph, self.natural, self.least, graph.peaks(self.natural)[self.large])
        return tree.cut(tree.last(max(self.large.sum(), 1)))

    @cached_property
    def prominence(self) -> np.ndarray:
        """(m,) at a peak, the odds of the merge in which it loses to a higher one; else 0."""
        peaks = self.graph.peaks(self.tree.leaf)
        losers = peaks[self.tree.contests(self.graph.rank[peaks])[:, 1]]
        prominence = np.zeros(len(self.graph))
        prominence[losers] = np.logaddexp(0, self.tree.evidence)
        prominence[self.graph.rank.argmin()] = prominence.max()
        return prominence

    def into(self, k: int, start: np.ndarray, votes: Votes | None = None) -> np.ndarray:
        """The regions `start`, merged to at most k. Specks merge first, however far out."""
        tree = Tree.of(self.graph, start, self.sizeable(k), self.keep, votes)
        return tree.cut(tree.last(k))

    def sizeable(self, k: int) -> float:
        """The rows below which one of k clusters is a speck."""
        return max(self.least, self.graph.parameters.speck * self.graph.sites.count.sum() / k)

    def outcasts(self) -> np.ndarray:
        """(m,) mask of the natural clusters that are too small and that touch no other."""
        if self.large.all() or not self.large.any():
            return np.zeros(len(self.graph), bool)
        apart = outflow(self.graph, self.natural) < self.graph.parameters.leak
        return (apart & ~self.large)[self.natural]


def outflow(graph: KnnGraph, labels: np.ndarray) -> np.ndarray:
    """For each cluster, the share of its flow that leaves it."""
    (start, target), flow = graph.links[:2], graph.flow
    leaving = np.add.reduceat(
        flow * (labels[target] != np.repeat(labels, np.diff(start))), start[:-1]
    )
    return np.bincount(labels, leaving) / np.bincount(labels, graph.volume)
