"""Graph colouring with k colours and a cost for each node and colour.

A graph is given in CSR form: the neighbours of node v are `other[start[v] : start[v + 1]]`.
"""

import numpy as np

from gridpeak_algorithms.kernels.jit import kernel

FOUND, IMPOSSIBLE, GAVE_UP = range(3)
_CANDIDATES = 32  # clashing nodes that one step of the repair compares
_STRIDE = 1_000_003  # a prime, since neighbours in the queue tend to share a culprit
_CHAIN_EDGES = 2048  # beyond this, swapping two colours along a chain rarely pays


@kernel
def repair(
    start: np.ndarray, other: np.ndarray, costs: np.ndarray, colour: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """Tabu search (Hertz and de Werra) that changes `colour`, one step for each random draw.

    Fewer clashes come first, and (n, k) costs from 0 to 1 settle ties. Returns how often each node
    moved: the nodes that cannot be satisfied move most.
    """
    n, k = costs.shape
    around, banned = np.zeros((n, k), np.int32), np.zeros((n, k), np.int32)
    for v in range(n):
        for u in other[start[v] : start[v + 1]]:
            around[v, colour[u]] += 1
    queue, queued, size = np.arange(n), np.ones(n, np.bool_), n
    moves = np.zeros(n, np.int64)
    for step, draw in enumerate(draws):
        best, node, new = np.inf, -1, 0
        seen = 0
        while seen < min(size, _CANDIDATES):
            at = (draw + seen * _STRIDE) % size
            v = queue[at]
            if around[v, colour[v]] == 0:
                size -= 1
                queue[at], queued[v] = queue[size], False
                continue
            seen += 1
            now = around[v, colour[v]] + costs[v, colour[v]] / 2
            for c in range(k):
                change = around[v, c] + costs[v, c] / 2 - now
                if change < best and c != colour[v] and banned[v, c] <= step:
                    best, node, new = change, v, c
        if size == 0:
            break
        # Now and then a blind move, or fixed costs would lead round the same cycle for ever.
        if node < 0 or (best > -0.5 and step > n and draw % 16 == 0):
            node, new = queue[draw // 16 % size], draw // 4096 % k
        old, colour[node] = colour[node], new
        banned[node, old] = step + 2 + draw % 10 + seen // 2
        moves[node] += 1
        for u in other[start[node] : start[node + 1]]:
            around[u, old] -= 1
            around[u, new] += 1
            if colour[u] == new and not queued[u]:
                queue[size], queued[u] = u, True
                size += 1
    return moves


@kernel
def peel(start: np.ndarray, other: np.ndarray, k: int) -> np.ndarray:
    """The nodes that can be taken away, in order, each with under k neighbours left."""
    degree = start[1:] - start[:-1]
    order = list(np.flatnonzero(degree < k))
    done = 0
    while done < len(order):
        for u in other[start[order[done]] : start[order[done] + 1]]:
            degree[u] -= 1
            if degree[u] == k - 1:
                order.append(u)
        done += 1
    return np.array(order, np.int64)


@kernel
def fill(
    start: np.ndarray, other: np.ndarray, costs: np.ndarray, colour: np.ndarray, order: np.ndarray
) -> None:
    """Give the nodes in `order` the cheapest colour that their coloured neighbours leave free."""
    for v in order:
        colour[v] = -1
    for v in order:
        offer = costs[v].copy()
        for u in other[start[v] : start[v + 1]]:
            if colour[u] >= 0:
                offer[colour[u]] = np.inf
        colour[v] = offer.argmin()


@kernel
def backtrack(start: np.ndarray, other: np.ndarray, k: int, steps: int) -> tuple[int, np.ndarray]:
    """Brelaz's DSATUR with backtracking, O(n) a step. Earlier nodes win ties.

    Returns the outcome and the colours. If it is IMPOSSIBLE, the nodes with a colour other than -1
    are those that the search reached, and they alone cannot be coloured.
    """
    n = len(start) - 1
    around, blocked = np.zeros((n, k), np.int32), np.zeros(n, np.int64)
    colour, reached = np.full(n, -1), np.full(n, -1)
    path, used = np.zeros(n, np.int64), np.zeros(n + 1, np.int64)
    depth = 0
    for _ in range(steps):
        v = path[depth]
        old = colour[v]
        # Colours that nobody has yet are interchangeable, so only the first is tried.
        new, limit = old + 1, min(k, used[depth] + 1)
        while new < limit and around[v, new]:
            new += 1
        for u in other[start[v] : start[v + 1]]:
            if old >= 0:
                around[u, old] -= 1
                blocked[u] -= around[u, old] == 0
            if new < limit:
                blocked[u] += around[u, new] == 0
                around[u, new] += 1
        colour[v], reached[v] = new if new < limit else -1, 0
        depth += 1 if new < limit else -1
        if depth < 0:
            return IMPOSSIBLE, reached
        if depth == n:
            return FOUND, colour
        if new < limit:
            used[depth], most = max(used[depth - 1], new + 1), -1
            for u in range(n):
                if colour[u] < 0 and blocked[u] > most:
                    path[depth], most = u, blocked[u]
    return GAVE_UP, colour


@kernel
def improve(start: np.ndarray, other: np.ndarray, costs: np.ndarray, colour: np.ndarray) -> int:
    """Swap two colours along each Kempe chain where that is cheaper. Returns the swaps made."""
    n, k = costs.shape
    chain, visit = np.zeros(n, np.int64), np.full(n, -1)
    swaps = 0
    for v in range(n):
        for new in range(k):
            old = colour[v]
            if costs[v, new] >= costs[v, old]:
                continue
            chain[0], visit[v] = v, v * k + new
            size, done, edges, gain = 1, 0, 0, 0.0
            while done < size and edges < _CHAIN_EDGES:
                w = chain[done]
                wanted = old + new - colour[w]
                gain += costs[w, colour[w]] - costs[w, wanted]
                for u in other[start[w] : start[w + 1]]:
                    if colour[u] == wanted and visit[u] != visit[v]:
                        chain[size], visit[u] = u, visit[v]
                        size += 1
                edges += start[w + 1] - start[w]
                done += 1
            if done == size and gain > 0:
                for w in chain[:size]:
                    colour[w] = old + new - colour[w]
                swaps += 1
    return swaps
