"""The three searches of DBSCAN: weigh neighbourhoods, link core rows, find the nearest core row.

None keeps lists of neighbours. Each walks a tree for as long as that is cheaper than matrix
products, which then finish it.
"""

from typing import Any

import numpy as np

from gridpeak_algorithms.kernels.disjoint_set import flatten, join_pairs
from gridpeak_algorithms.spatial.kdtree import LEAF_ROWS, Tree

from . import walks
from .pairs import Blocks


def weigh(
    queries: Tree, tree: Tree, weights: np.ndarray, eps: float, enough: float, totals: np.ndarray
) -> None:
    """Add to each query's total the weight of the tree's rows within `eps`, until it has enough."""
    blocks, limit = Blocks(queries.columns, tree.columns, eps), _limit(eps)
    room = _lanes(tree), np.empty(len(tree.nodes) + 1, np.int64)
    mass, waiting = np.empty(len(tree.nodes)), np.ones(len(queries), np.bool_)
    walks.sum_nodes(tree.nodes, weights, mass)
    if queries is tree:
        walks.weigh_crowds(tree.nodes, tree.boxes, mass, limit, float(enough), totals)
    task: list[Any] = [weights, mass, limit, float(enough), blocks.cost, totals, waiting, *room]
    walks.weigh(*_arrays(queries), *_arrays(tree), *task)
    for rows, others in blocks if waiting.any() else ():
        if len(rows := rows[waiting[rows] & (totals[rows] < enough)]):
            i, j = blocks.near_pairs(rows, others, limit)
            totals[rows] += np.bincount(i, weights[others[j]], len(rows))


def link(tree: Tree, eps: float, parent: np.ndarray, *, across: bool = False) -> int:
    """Join the groups of rows within `eps`; with `across`, only between the root's two children.

    `parent` (n,) int32 points each row to itself or to an earlier row of its group, and
    afterwards to the first. Returns the cost of joining the root's children, in tree distances.
    """
    middle = tree.nodes[tree.nodes[0, 2], 1]
    apart = middle if across else 0
    blocks = Blocks(tree.columns[:, : apart or None], tree.columns[:, apart:], eps)
    allowed, limit = blocks.cost * (apart or len(tree)) / 4, _limit(eps)
    whole, stack = np.zeros(len(tree.nodes), bool), np.empty((len(tree.nodes) + 2, 2), np.int64)
    room = whole, _lanes(tree), stack
    work, done = walks.link(*_arrays(tree), limit, across, allowed, parent, *room)
    for rows, others in () if done else blocks:
        theirs = apart + others
        if theirs[0] >= rows[0] and not walks.in_one_group(parent, np.r_[rows, theirs]):
            i, j = blocks.near_pairs(rows, others, limit)
            join_pairs(parent, rows[i], theirs[j])
            work += int((rows < middle).sum() * (theirs >= middle).sum() / blocks.speed)
    flatten(parent)
    return work


class Nearest:
    """The label of the nearest core row within `eps` of each query, among those offered so far.

    Of equally near rows, the one with the lowest coordinates wins, in whatever order they come.
    """

    def __init__(self, columns: np.ndarray, eps: float) -> None:
        self.columns, self.eps = np.ascontiguousarray(columns), eps
        self.squares = np.full(columns.shape[1], _limit(eps))
        self.labels = np.full(columns.shape[1], -1, np.int32)
        self._winners = np.full(columns.shape, np.inf)

    def offer(self, cores: Tree, labels: np.ndarray, rows: np.ndarray) -> None:
        """Try a tree of core rows, with their int32 labels, on the queries at `rows`."""
        state, queries = (self.squares, self.labels, self._winners), self.columns.take(rows, axis=1)
        blocks = Blocks(queries, cores.columns, self.eps)
        stack, gaps = np.empty(len(cores.nodes) + 1, np.int64), np.empty(len(cores.nodes) + 1)
        task: list[Any] = [*_arrays(cores), labels, blocks.cost, np.empty(LEAF_ROWS), stack, gaps]
        done = walks.nearest(self.columns, *state, rows, *task)
        for some, others in blocks if done < len(rows) else ():
            if some[-1] >= done:
                i, j, squares = blocks.nearest_pairs(some, others, _limit(self.eps))
                walks.offer_pairs(*state, rows[some[i]], cores.columns, labels, others[j], squares)


def _arrays(tree: Tree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return tree.columns, tree.nodes, tree.boxes


def _limit(eps: float) -> float:
    """The largest square that counts as near. Finite, so that an empty box is always far."""
    return min(float(eps) * float(eps), 1e308)


def _lanes(tree: Tree) -> np.ndarray:
    """Room for a leaf's d coordinates, then its squared distances, then its totals."""
    return np.zeros((len(tree.columns) + 2, LEAF_ROWS))
