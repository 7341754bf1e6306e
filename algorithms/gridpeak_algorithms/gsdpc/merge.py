"""The merge tree: regions join two at a time, the cheapest pair first, until one is left.

Each merge records the *evidence* that its two sides are separate clusters. It is high where far
less flow crosses their border than would cross one unbroken mass, and where a valley parts them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridpeak_algorithms.kernels.jit import kernel

from .knn_graph import KnnGraph
from .regions import (
    FLOW,
    HOME,
    KEPT,
    LINKED,
    NONE,
    ROWS,
    SADDLE,
    SITES,
    SPREAD,
    STEP,
    TOP,
    VOLUME,
    VOTE,
    WEIGHT,
    Borders,
    Regions,
    borders,
    describe,
    root_of,
)

Votes = tuple[np.ndarray, np.ndarray | float]
FORBIDDEN = 1e4  # a cost, or a vote, that outweighs all measurements
SPECK = 3  # Fewer rows are never a cluster unless k leaves no choice.


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes 0 to q - 1 are the regions, and merge t makes node q + t."""

    leaf: np.ndarray  # (m,) the region of each site
    children: np.ndarray  # (q - 1, 2)
    evidence: np.ndarray  # (q - 1,) above 0 for separate clusters
    vote: np.ndarray  # (q - 1,) what votes for the merge took from its evidence
    weight: np.ndarray  # (q - 1, 2) each child's share of all weight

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
        """Merge the regions with these (m,) labels. About O(e + q log q).

        Regions of under `least` rows merge first, and those with the sites in `keep` last.
        `votes` has (v, 2) pairs of sites, and for each the (v,) amount by which joining them is
        cheaper. Regions with different (m,) `home` labels merge only when no others are left.
        """
        regions = describe(graph, labels, keep)
        if home is not None:
            regions.sums[labels, HOME] = home
        between = borders(graph, labels, regions)
        if votes:
            between = between.plus(labels[votes[0]], votes[1])
        return cls.grown(graph, labels, regions, between, least)

    @classmethod
    def grown(
        cls, graph: KnnGraph, labels: np.ndarray, regions: Regions, between: Borders, least: float
    ) -> Self:
        """It uses up `regions`."""
        p, breadth, n = graph.parameters, graph.breadth, len(regions.mean) - 1
        order = p.order_length * (1 - breadth), p.order_leak.at(breadth), p.order_valley
        order += p.balance.at(breadth), p.small, p.deepest, max(least, SPECK)
        children, measures = np.zeros((n, 2), np.int64), np.zeros((n, 10))
        halves = between.ends.flatten(), np.repeat(between.sums, 2, axis=0)
        _agglomerate(*halves, *regions, np.array(order, float), children, measures)
        return cls.judged(graph, labels, children, measures)

    @classmethod
    def judged(cls, graph, labels, children, measures):
        p, breadth = graph.parameters, graph.breadth
        escape, length, valley, sites, rows, vote, fewest = measures.T[:7]
        weight = measures[:, 8:]
        expected = length ** -p.length.at(breadth) * weight.sum(axis=1) ** p.share
        evidence = -np.log(escape / expected + p.leak / rows) + p.valley.at(breadth) * valley
        evidence -= p.threshold + vote + FORBIDDEN * (fewest < SPECK)
        evidence -= p.chance / np.sqrt(sites)
        tree = cls(labels, children, evidence, vote, weight)
        object.__setattr__(tree, "measures", measures)
        return tree

    def last(self, k: int) -> np.ndarray:
        """(q - 1,) mask of the merges that are undone to leave k clusters."""
        return np.arange(len(self.children)) > len(self.children) - k

    def supported(self, bar: float | np.ndarray = 0) -> np.ndarray:
        """(q - 1,) mask of the merges to undo so that the evidence, less `bar`, is best followed.

        Each merge has a say for all the pairs of rows that it joins, so one doubtful merge
        neither hides the clear clusters within it nor breaks up what lies around it.
        """
        margin = self.evidence - bar
        gain = margin / (1 + np.abs(margin)) * self.weight.prod(axis=1)
        _best_gains(self.children, gain)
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
        return 1 / max(1 - 2 * self.weight[parted].prod(axis=1).sum(), 1e-12)

    def contests(self, rank: np.ndarray) -> np.ndarray:
        """(q - 1, 2) the region of the lowest (q,) rank on each side of a merge, the lower first."""
        best, ranks, pairs = list(range(len(rank))), rank.tolist(), []
        for a, b in self.children.tolist():
            pairs.append(sorted([best[a], best[b]], key=ranks.__getitem__))
            best.append(pairs[-1][0])
        return np.array(pairs, np.int64).reshape(-1, 2)


@kernel
def _best_gains(children: np.ndarray, gain: np.ndarray) -> None:
    q = len(gain) + 1
    for t in range(q - 1):
        for child in children[t]:
            if child >= q:
                gain[t] += max(gain[child - q], 0.0)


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


@kernel
def _agglomerate(
    to: np.ndarray,
    border: np.ndarray,
    mean: np.ndarray,
    sums: np.ndarray,
    order: np.ndarray,
    children: np.ndarray,
    measures: np.ndarray,
) -> None:
    """Half-borders e and e ^ 1 lead `to` each other's regions, and each region has a chain of its
    own. A region's key is the cost of its cheapest merge when it was last looked at. Of any two
    neighbours, the one that changed last has seen the other as it is."""
    q = len(mean)
    head, slot, after = np.full(q, -1), np.full(q, -1), np.full(len(to), -1)
    for e in range(len(to)):
        after[e], head[to[e ^ 1]] = head[to[e ^ 1]], e
    root, node, measured = np.arange(q), np.arange(q), np.zeros(measures.shape[1])
    key, first = np.full(q, -np.inf), np.zeros(2 * q, np.int64)
    for a in range(q):
        first[q + a] = a
        _set_key(first, key, a, -np.inf)
    t = 0
    while t < q - 1:
        a = first[1]
        last = _tidy(a, head, after, to, border, root, slot)
        e, best, lowest = head[a], head[a], np.inf
        while e >= 0:
            slot[to[e]] = -1
            cost = _cost(a, to[e], border[e], mean, sums, order, measured)
            if cost < lowest:
                best, lowest = e, cost
            e = after[e]
        if lowest > key[a]:
            _set_key(first, key, a, lowest)
            continue
        b = to[best]
        _cost(a, b, border[best], mean, sums, order, measures[t])
        children[t, 0], children[t, 1], node[a], root[b] = node[a], node[b], q + t, a
        share = sums[b, LINKED] / (sums[a, LINKED] + sums[b, LINKED])
        for j in range(mean.shape[1]):
            way = mean[b, j] - mean[a, j]
            sums[a, SPREAD] += way * way * share * sums[a, LINKED]
            mean[a, j] = (1 - share) * mean[a, j] + share * mean[b, j]
        for j in range(TOP):
            sums[a, j] += sums[b, j]
        sums[a, TOP] = max(sums[a, TOP], sums[b, TOP])
        after[last] = head[b]
        _set_key(first, key, b, np.inf)
        _set_key(first, key, a, -np.inf)
        t += 1


@kernel
def _cost(
    a: int,
    b: int,
    border: np.ndarray,
    mean: np.ndarray,
    sums: np.ndarray,
    order: np.ndarray,
    measured: np.ndarray,
) -> float:
    """The cost of joining two regions. What the evidence needs is left in `measured`."""
    by_length, leak, by_valley, balance, by_small = order[0], order[1], order[2], order[3], order[4]
    one, two = sums[a], sums[b]
    apart = 0.0
    for j in range(mean.shape[1]):
        apart += (mean[a, j] - mean[b, j]) * (mean[a, j] - mean[b, j])
    apart += (one[SPREAD] / one[LINKED] + two[SPREAD] / two[LINKED]) / 2 + 1e-300
    length = apart * (one[LINKED] + two[LINKED]) / (one[STEP] + two[STEP] + 1e-300)
    escape = border[FLOW] / _joint(one[VOLUME], two[VOLUME])
    valley = min(min(one[TOP], two[TOP]) - border[SADDLE], order[5])
    sites, fewest = _joint(one[SITES], two[SITES]), min(one[ROWS], two[ROWS])
    measured[0], measured[1], measured[2], measured[3] = escape, length, valley, sites
    measured[4], measured[5], measured[6] = _joint(one[ROWS], two[ROWS]), border[VOTE], fewest
    measured[8], measured[9] = one[WEIGHT], two[WEIGHT]
    size = (one[WEIGHT] + two[WEIGHT]) * _joint(one[WEIGHT], two[WEIGHT]) ** by_small * apart
    cost = balance * np.log(size + 1e-320) - np.log(escape * length**by_length + leak / sites)
    cost += by_valley * valley - border[VOTE]
    barred = one[KEPT] * two[KEPT] > 0 or one[HOME] != two[HOME]
    return cost + FORBIDDEN * (10 * barred - (fewest < order[6]))


@kernel
def _joint(one: float, two: float) -> float:
    """About the smaller of two amounts, and half of either if they are equal."""
    return 1 / (1 / one + 1 / two)


@kernel
def _set_key(first: np.ndarray, key: np.ndarray, region: int, value: float) -> None:
    """`first` is a tournament: entry i holds the winner of 2i and 2i + 1, the regions come last."""
    key[region] = value
    i = (region + len(key)) // 2
    while i:
        left, right = first[2 * i], first[2 * i + 1]
        first[i] = left if key[left] <= key[right] else right
        i //= 2


@kernel
def _tidy(
    a: int,
    head: np.ndarray,
    after: np.ndarray,
    to: np.ndarray,
    border: np.ndarray,
    root: np.ndarray,
    slot: np.ndarray,
) -> int:
    """Leave one half-border for each neighbour in a's chain, noted in `slot`. Returns the last."""
    e, last = head[a], -1
    while e >= 0:
        z = to[e] = root_of(root, to[e])
        if z != a and slot[z] < 0:
            slot[z] = last = e
        else:
            if z != a:
                border[slot[z], FLOW] += border[e, FLOW]
                border[slot[z], VOTE] += border[e, VOTE]
                border[slot[z], SADDLE] = max(border[slot[z], SADDLE], border[e, SADDLE])
            if last < 0:
                head[a] = after[e]
            else:
                after[last] = after[e]
        e = after[e]
    return last
