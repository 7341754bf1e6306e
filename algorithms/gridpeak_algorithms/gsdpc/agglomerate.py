"""The order of merges: regions join two at a time, the cheapest pair first, until one is left."""

from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.kernels.disjoint_set import root_of
from gridpeak_algorithms.kernels.jit import kernel

from .knn_graph import SPECK, KnnGraph
from .regions import (
    FLOW,
    HOME,
    KEPT,
    LINKED,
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
)

FORBIDDEN = 1e4  # a cost, or a vote, that outweighs all measurements


class Merges(NamedTuple):
    """The measures of each merge. Nodes 0 to q - 1 are the regions, and merge t makes q + t."""

    children: np.ndarray  # (q - 1, 2)
    weight: np.ndarray  # (q - 1, 2) each child's share of all weight
    rows: np.ndarray  # (q - 1, 2)
    escape: np.ndarray  # (q - 1,) the flow between the children over their volume
    length: np.ndarray  # (q - 1,) the squared distance between their rows, in steps
    valley: np.ndarray  # (q - 1,) the log density of the lower peak over that of the saddle
    vote: np.ndarray  # (q - 1,) for the merge


def agglomerate(graph: KnnGraph, regions: Regions, between: Borders, least: float) -> Merges:
    """It uses up `regions`. Those of under `least` rows merge first. About O(e + q log q)."""
    p, breadth, n = graph.parameters, graph.breadth, len(regions.mean) - 1
    balance = p.balance + breadth * (1 - p.balance)
    order = p.narrow * (1 - breadth), p.leak, balance, p.small, max(least, SPECK)
    children, measures = np.zeros((n, 2), np.int64), np.zeros((n, 8))
    halves = between.ends.flatten(), np.repeat(between.sums, 2, axis=0)
    _agglomerate(*halves, *regions, np.array(order), children, measures)
    return Merges(children, measures[:, :2], measures[:, 2:4], *measures.T[4:])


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
    """The cost of joining two regions. A row of `Merges` is left in `measured`."""
    by_length, leak, balance, by_small, least = order[0], order[1], order[2], order[3], order[4]
    one, two = sums[a], sums[b]
    apart = 0.0
    for j in range(mean.shape[1]):
        apart += (mean[a, j] - mean[b, j]) * (mean[a, j] - mean[b, j])
    apart += (one[SPREAD] / one[LINKED] + two[SPREAD] / two[LINKED]) / 2 + 1e-300
    length = apart * (one[LINKED] + two[LINKED]) / (one[STEP] + two[STEP] + 1e-300)
    escape = border[FLOW] / _joint(one[VOLUME], two[VOLUME])
    valley = min(one[TOP], two[TOP]) - border[SADDLE]
    sites, fewest = _joint(one[SITES], two[SITES]), min(one[ROWS], two[ROWS])
    measured[0], measured[1] = one[WEIGHT], two[WEIGHT]
    measured[2], measured[3] = one[ROWS], two[ROWS]
    measured[4], measured[5], measured[6], measured[7] = escape, length, valley, border[VOTE]
    size = (one[WEIGHT] + two[WEIGHT]) * _joint(one[WEIGHT], two[WEIGHT]) ** by_small * apart
    cost = balance * np.log(size + 1e-320) - np.log(escape * length**by_length + leak / sites)
    # A region that is far sparser than its neighbour, and is no peak, is that one's background.
    cost -= max(abs(one[TOP] - two[TOP]) - valley + np.log(leak), 0)
    barred = one[KEPT] * two[KEPT] > 0 or one[HOME] != two[HOME]
    return cost - border[VOTE] + FORBIDDEN * (10 * barred - (fewest < least))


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
