"""Must-links and cannot-links: their closure, and cheap labels that break none of them."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
lazy from scipy.optimize import linear_sum_assignment

from gridpeak_algorithms.clustering import Constraints
from gridpeak_algorithms.errors import InputError

from . import colouring

_NAMED = 12  # rows that a message lists
_SEARCH_WORK = 2 * 10**8  # steps times nodes, for backtracking in one component
_SWEEPS = 8


def groups(constraints: Constraints) -> np.ndarray:
    """(c,) numbers from 0, shared by the rows that must-links join. O(c + p + q).

    Raises InputError if a cannot-link lies within a group.
    """
    graph = _graph(constraints.must, len(constraints.names))
    group = connected_components(graph, directed=False)[1].astype(np.int64)
    broken = _clashes(constraints.cannot, group)
    if not len(broken):
        return group
    (a, b), names = broken[0], constraints.names
    if a == b:
        raise InputError(f"row {names[a]} is cannot-linked to itself; remove that constraint")
    raise InputError(
        f"rows {names[a]} and {names[b]} are cannot-linked, but must-links join them "
        f"({_listed(names[_path(graph, a, b)], ' - ')}); remove one of these constraints"
    )


def resolve(constraints: Constraints, costs: np.ndarray) -> np.ndarray:
    """(c,) labels that break no constraint, given the (c, k) cost of each label for each row.

    They are the cheapest possible for k = 2, or where no cannot-link is in the way; otherwise no
    swap of two labels along a short chain of cannot-links is cheaper. An infinite cost is a last
    resort, not a ban. Raises InputError if there are no such labels or the search gives up.
    """
    group = groups(constraints)
    if not len(group):
        return group
    costs = _group_costs(costs, group)
    pairs, labels = group[constraints.cannot], costs.argmin(axis=1)
    if len(_clashes(pairs, labels)):
        try:
            labels = (_two_colours if costs.shape[1] == 2 else _many_colours)(pairs, costs)
        except _Stuck as stuck:
            raise InputError(stuck.message(constraints, group, costs.shape[1])) from None
    return labels[group]


class _Stuck(Exception):
    """The groups that could not be coloured, and whether that is proven impossible."""

    def __init__(self, nodes: np.ndarray, proven: bool = True) -> None:
        self.nodes, self.proven = nodes, proven

    def message(self, constraints: Constraints, group: np.ndarray, k: int) -> str:
        links = constraints.cannot
        rows = np.unique(links[np.isin(group[links], self.nodes).all(axis=1)])
        named = f"the cannot-links among rows {_listed(constraints.names[rows], ', ')}"
        if len(rows) > len(self.nodes):
            named += " (some of them joined by must-links)"
        if self.proven:
            return f"{named} are impossible to keep with k={k}; raise k or remove one of them"
        return f"the search gave up on {named} with k={k}; raise k or remove some of them"


def _group_costs(costs: np.ndarray, group: np.ndarray) -> np.ndarray:
    """(groups, k) summed costs, from 0 for a group's best label to at most 1."""
    finite = np.isfinite(costs)
    low, high = (limit(costs, where=finite, initial=0) for limit in (np.min, np.max))
    costs = np.where(finite, costs, high + (high - low + 1) * len(costs))
    total = np.zeros((group.max() + 1, costs.shape[1]))
    np.add.at(total, group, costs - costs.min(axis=1, keepdims=True))
    total -= total.min(axis=1, keepdims=True)
    return total / (total.max() or 1)


def _two_colours(pairs: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Exact. Node v + n c stands for "v has colour c", and is joined to all that this implies."""
    n = len(costs)
    flip = np.array([0, n])
    implied = _graph(np.concatenate([pairs + flip, pairs + flip[::-1]]), 2 * n)
    first, second = connected_components(implied, directed=False)[1].reshape(2, n)
    odd = np.flatnonzero(first == second)
    if len(odd):
        walk = _path(implied, odd[0], odd[0] + n) % n
        # The way to the odd cycle is walked twice, and is not to blame.
        lead = np.argmax(walk != walk[::-1]) - 1
        raise _Stuck(np.unique(walk[lead : len(walk) - lead]))
    total = np.bincount(np.concatenate([first, second]), costs.T.ravel())
    rank = np.argsort(np.argsort(total, kind="stable"))
    return (rank[second] < rank[first]).astype(np.int64)


def _many_colours(pairs: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Repair the cheapest colours locally, backtrack where that fails, then lower the cost."""
    n, k = costs.shape
    if k == 1:
        raise _Stuck(pairs[0])
    graph, colour = _graph(pairs, n), costs.argmin(axis=1)
    draws = np.random.default_rng(0).integers(2**30, size=min(2_000 + 200 * n, 2_000_000))
    moves = colouring.repair(*_arrays(graph), costs, colour, draws)
    if len(_clashes(pairs, colour)):
        easy = colouring.peel(*_arrays(graph), k)
        core = np.setdiff1d(np.arange(n), easy)
        core = core[np.argsort(-moves[core], kind="stable")]
        part = np.full(n, -1)
        part[core] = connected_components(graph[core][:, core], directed=False)[1]
        clashes = _clashes(pairs[(part[pairs] >= 0).all(axis=1)], colour)
        for number in np.unique(part[clashes]):
            nodes = core[part[core] == number]
            colour[nodes] = _search(graph, nodes, costs[nodes], np.intersect1d(clashes, nodes))
        colouring.fill(*_arrays(graph), costs, colour, easy[::-1].copy())
    for _ in range(_SWEEPS):
        if not colouring.improve(*_arrays(graph), costs, colour):
            break
    return colour


def _search(
    graph: csr_array, nodes: np.ndarray, costs: np.ndarray, suspects: np.ndarray
) -> np.ndarray:
    """Colours for one component, by backtracking."""
    k = costs.shape[1]
    steps = _SEARCH_WORK // len(nodes)
    outcome, colour = colouring.backtrack(*_arrays(graph[nodes][:, nodes]), k, steps)
    if outcome == colouring.IMPOSSIBLE:
        raise _Stuck(nodes[colour >= 0])
    if outcome == colouring.GAVE_UP:
        raise _Stuck(suspects, proven=False)
    total = np.zeros((k, k))
    np.add.at(total, colour, costs)
    return linear_sum_assignment(total)[1][colour]


def _graph(pairs: np.ndarray, n: int) -> csr_array:
    ends = np.concatenate([pairs, pairs[:, ::-1]]).T
    return csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(n, n))


def _arrays(graph: csr_array) -> tuple[np.ndarray, np.ndarray]:
    return graph.indptr.astype(np.int64), graph.indices.astype(np.int64)


def _clashes(pairs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return pairs[labels[pairs[:, 0]] == labels[pairs[:, 1]]]


def _path(graph: csr_array, a: int, b: int) -> np.ndarray:
    """The nodes of a shortest path from a to b."""
    towards_b = breadth_first_order(graph, b)[1]
    path = [a]
    while path[-1] != b:
        path.append(towards_b[path[-1]])
    return np.array(path)


def _listed(names: np.ndarray, separator: str) -> str:
    if len(names) <= _NAMED:
        return separator.join(map(str, names))
    shown = [*names[: _NAMED - 1], f"({len(names) - _NAMED} more)", names[-1]]
    return separator.join(map(str, shown))
