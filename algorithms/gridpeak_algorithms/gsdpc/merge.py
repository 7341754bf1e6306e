"""The merge tree, and the evidence at each merge that its two sides are separate clusters.

The evidence is high where far less flow crosses a border than would cross one unbroken mass, and
where a valley parts the sides.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gridpeak_algorithms.kernels.jit import kernel

from .agglomerate import FORBIDDEN, Merges, agglomerate
from .dips import dips
from .knn_graph import SPECK, KnnGraph
from .regions import HOME, NONE, borders, describe
from .sites import AXES

_CLEAR = 7.0  # the evidence beyond which a border is no clearer
_SIZEABLE = 0.005  # of all pairs of rows: a merge that is searched for a dip
Votes = tuple[np.ndarray, np.ndarray | float]


@dataclass(frozen=True, eq=False)
class Tree:
    graph: KnnGraph
    leaf: np.ndarray  # (m,) the region of each site
    merges: Merges

    @classmethod
    def of(
        cls,
        graph: KnnGraph,
        labels: np.ndarray,
        least: float = 0,
        keep: np.ndarray = NONE,
        votes: Votes | None = None,
        home: np.ndarray | None = None,
    ) -> Self:
        """Merge the regions with these (m,) labels.

        Regions of under `least` rows merge first. Those with the sites in `keep` merge last, as do
        those with different (m,) `home` labels. `votes` has (v, 2) pairs of sites, and for each the
        amount by which joining them is cheaper.
        """
        regions = describe(graph, labels, keep)
        if home is not None:
            regions.sums[labels, HOME] = home
        between = borders(graph, labels, regions)
        if votes:
            between = between.plus(labels[votes[0]], votes[1])
        return cls(graph, labels, agglomerate(graph, regions, between, least))

    @classmethod
    def within(cls, graph: KnnGraph, pieces: np.ndarray, labels: np.ndarray) -> Self:
        """Merge the (m,) `pieces` into the clusters of the (m,) labels first, and then those."""
        _, first, pieces = np.unique(labels * (pieces.max() + 1) + pieces, True, True)
        chain = np.column_stack([first[:-1], first[1:]])  # A cluster's pieces may not all touch.
        return cls.of(graph, pieces, votes=(chain, 0), home=labels)

    @property
    def children(self) -> np.ndarray:
        return self.merges.children

    @property
    def pairs(self) -> np.ndarray:
        """(q - 1,) the share of all pairs of rows that each merge joins."""
        return 2 * self.merges.weight.prod(axis=1)

    @cached_property
    def evidence(self) -> np.ndarray:
        """(q - 1,) above 0 for separate clusters."""
        graph, merges, parameters = self.graph, self.merges, self.graph.parameters
        scarcity = (1 / merges.rows).sum(axis=1)
        # To find no flow among few rows proves little.
        blocked = -np.log(merges.escape / self._unbroken_escape() + parameters.leak * scarcity)
        valley = np.minimum(merges.valley, -np.log(parameters.leak))
        luck = parameters.chance * np.sqrt(scarcity) - parameters.extremes * np.log(scarcity)
        evidence = blocked + valley - luck * graph.roughness
        evidence -= FORBIDDEN * (merges.rows.min(axis=1) < SPECK)
        if len(evidence):  # Beside clear clusters, a faint border is a detail.
            weights = self.pairs**1.5 + 1e-300
            clarity = np.average(evidence.clip(-_CLEAR / 2, _CLEAR), weights=weights)
            evidence -= parameters.contrast * max(clarity, 0)
        doubtful = (evidence < 0) & (self.pairs > _SIZEABLE)
        dip = dips(graph, self.leaf, self.children, doubtful) - parameters.dip
        _raise(self.children, dip, evidence)
        return evidence - merges.vote

    def _unbroken_escape(self) -> np.ndarray:
        """(q - 1,) the escape that is expected if the two sides are one mass.

        In few dimensions that follows from diffusion. In many it is a fitted power law.
        """
        merges, p, breadth = self.merges, self.graph.parameters, self.graph.breadth
        many = merges.length**-p.length * merges.weight.sum(axis=1) ** p.share
        many *= (self.graph.sites.points.shape[1] / AXES) ** p.wide
        return many**breadth / merges.length ** (1 - breadth)

    def last(self, k: int) -> np.ndarray:
        """(q - 1,) mask of the merges that are undone to leave k clusters."""
        return np.arange(len(self.children)) > len(self.children) - k

    def supported(self, bar: float | np.ndarray = 0) -> np.ndarray:
        """(q - 1,) mask of the merges to undo so that the evidence, less `bar`, is best followed.

        Each merge has a say for the pairs of rows that it decides on, so one doubtful merge
        neither hides the clear clusters within it nor breaks up what lies around it.
        """
        margin = self.evidence - bar
        gain = margin / (1 + np.abs(margin))
        _best_gains(self.children, self.merges.weight.copy(), gain)
        return gain > 0

    def cut(self, undone: np.ndarray) -> np.ndarray:
        """(m,) labels, with these merges undone as far as those above them are too."""
        label = np.zeros(2 * len(undone) + 1, np.int64)
        _label(self.children, undone, label)
        return label[self.leaf]

    def effective_number(self, undone: np.ndarray) -> float:
        """The number of equal clusters in which two rows would meet as often as in this cut's."""
        label = np.zeros(2 * len(undone) + 1, np.int64)
        _label(self.children, undone, label)
        parted = label[self.children[:, 0]] != label[self.children[:, 1]]
        return 1 / max(1 - self.pairs[parted].sum(), 1e-12)

    def contests(self, rank: np.ndarray) -> np.ndarray:
        """(q - 1, 2) the region of lowest (q,) rank on each side of a merge, the lower first."""
        best, ranks, pairs = list(range(len(rank))), rank.tolist(), []
        for a, b in self.children.tolist():
            pairs.append(sorted([best[a], best[b]], key=ranks.__getitem__))
            best.append(pairs[-1][0])
        return np.array(pairs, np.int64).reshape(-1, 2)


@kernel
def _raise(children: np.ndarray, dip: np.ndarray, evidence: np.ndarray) -> None:
    """A `dip` above 0 is evidence by itself, and the merges above it do not speak against it."""
    q = len(dip) + 1
    for t in range(q - 1):
        for child in children[t]:
            if child >= q and dip[child - q] >= 0:
                dip[t] = max(dip[t], 0.0)
        if dip[t] >= 0:
            evidence[t] = max(evidence[t], dip[t])


@kernel
def _best_gains(children: np.ndarray, weight: np.ndarray, gain: np.ndarray) -> None:
    """Turn each merge's gain for a pair of rows into the gain of the best cut that undoes it.

    Undoing a merge wrongly parts no more than one cluster on each side.
    """
    q = len(gain) + 1
    below, largest = np.zeros(2 * q - 1), np.full(2 * q - 1, np.inf)
    for t in range(q - 1):
        a, b = children[t, 0], children[t, 1]
        one, two = min(weight[t, 0], largest[a]), min(weight[t, 1], largest[b])
        gain[t] *= weight[t, 0] * weight[t, 1] if gain[t] > 0 else one * two
        gain[t] += below[a] + below[b]
        if gain[t] > 0:
            below[q + t], largest[q + t] = gain[t], max(one, two)


@kernel
def _label(children: np.ndarray, undone: np.ndarray, label: np.ndarray) -> None:
    q, k = len(undone) + 1, 1
    closed = np.zeros(len(label), np.bool_)
    for t in range(q - 2, -1, -1):
        a, b = children[t, 0], children[t, 1]
        label[a] = label[b] = label[q + t]
        closed[a] = closed[b] = closed[q + t] or not undone[t]
        if not closed[b]:
            label[b], k = k, k + 1
