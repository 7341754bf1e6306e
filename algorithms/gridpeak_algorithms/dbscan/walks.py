"""The compiled walks through trees behind DBSCAN's searches.

Squares are summed axis by axis in the same way for rows and for boxes, so a box's distance bounds
those of its rows even after rounding, and the shape of a tree cannot change a result.
"""

import numpy as np

from gridpeak_algorithms.kernels.disjoint_set import root_of, unite
from gridpeak_algorithms.kernels.jit import strict_kernel
from gridpeak_algorithms.kernels.simd import fill, if_less, load, store
from gridpeak_algorithms.spatial.kdtree import LEAF_ROWS

_TRIAL = 64  # queries whose cost a tree may overspend before it gives up
_STRIDE = 16  # Loops over a leaf run to a multiple of this, so that they need no scalar tail.


@strict_kernel
def _span(boxes: np.ndarray, a: int, others: np.ndarray, b: int) -> tuple[float, float]:
    """The least and the greatest squared distance between two boxes."""
    least = greatest = 0.0
    one, other = np.uint64(a), np.uint64(b)
    for j in range(boxes.shape[2]):
        above = boxes[one, 0, j] - others[other, 1, j]
        below = others[other, 0, j] - boxes[one, 1, j]
        gap = above if above > below else below
        gap = gap if gap > 0.0 else 0.0
        far = above if above < below else below
        least += gap * gap
        greatest += far * far
    return least, greatest


@strict_kernel
def _gap(columns: np.ndarray, row: int, boxes: np.ndarray, node: int) -> float:
    """The least squared distance from a row to a box."""
    least, i, at = 0.0, np.uint64(row), np.uint64(node)
    for j in range(len(columns)):
        above, below = columns[j, i] - boxes[at, 1, j], boxes[at, 0, j] - columns[j, i]
        gap = above if above > below else below
        gap = gap if gap > 0.0 else 0.0
        least += gap * gap
    return least


@strict_kernel
def _near_box(
    columns: np.ndarray,
    leaf: np.ndarray,
    boxes: np.ndarray,
    node: int,
    limit: float,
    lanes: np.ndarray,
    near: np.ndarray,
) -> int:
    """List and count the rows of a leaf whose `_gap` to a box is within the limit."""
    (d, n), found = columns.shape, 0
    for first in range(leaf[0], leaf[1], _STRIDE):
        size = min(_STRIDE, leaf[1] - first)
        if first + _STRIDE > n:
            for i in range(size):
                lanes[d, i] = _gap(columns, first + i, boxes, node)
        else:
            least = zero = fill(load(lanes, 0, _STRIDE), 0)
            for j in range(d):
                x = load(columns, j * n + first, _STRIDE)
                low, high = fill(x, boxes[node, 0, j]), fill(x, boxes[node, 1, j])
                gap = max(max(x - high, low - x), zero)
                least = least + gap * gap
            store(lanes, d * LEAF_ROWS, least)
        for i in range(size):
            near[np.uint64(found)] = first + i
            found += lanes[d, i] <= limit
    return found


@strict_kernel
def _load(columns: np.ndarray, start: int, stop: int, lanes: np.ndarray) -> int:
    """Copy a leaf into the lanes. Returns how many lanes to work on."""
    for j in range(len(columns)):
        for i in range(stop - start):
            lanes[j, i] = columns[j, np.uint64(start + i)]
    return (stop - start + _STRIDE - 1) // _STRIDE * _STRIDE


@strict_kernel
def _measure(columns: np.ndarray, row: int, lanes: np.ndarray, width: int) -> None:
    """The squared distances from one row to the leaf in the lanes."""
    d, at = len(columns), np.uint64(row)
    for first in range(0, width, _STRIDE):
        total = fill(load(lanes, 0, _STRIDE), 0)
        for j in range(d):
            gap = load(lanes, j * LEAF_ROWS + first, _STRIDE) - fill(total, columns[j, at])
            total = total + gap * gap
        store(lanes, d * LEAF_ROWS + first, total)


@strict_kernel
def sum_nodes(nodes: np.ndarray, weights: np.ndarray, mass: np.ndarray) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        child, total = nodes[node, 2], 0.0
        if child:
            total = mass[child] + mass[child + 1]
        else:
            for i in range(np.uint64(nodes[node, 0]), np.uint64(nodes[node, 1])):
                total += weights[i]
        mass[node] = total


@strict_kernel
def weigh_crowds(
    nodes: np.ndarray,
    boxes: np.ndarray,
    mass: np.ndarray,
    limit: float,
    enough: float,
    totals: np.ndarray,
) -> None:
    """Where a node has enough weight and its rows are all near each other, they need no walk."""
    for node in range(len(nodes)):
        start, stop = np.uint64(nodes[node, 0]), np.uint64(nodes[node, 1])
        is_open = start < stop and mass[node] >= enough > totals[start]
        if is_open and _span(boxes, node, boxes, node)[1] <= limit:
            for i in range(start, stop):
                totals[i] += mass[node]


@strict_kernel
def weigh(
    queries: np.ndarray,
    query_nodes: np.ndarray,
    query_boxes: np.ndarray,
    columns: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    weights: np.ndarray,
    mass: np.ndarray,
    limit: float,
    enough: float,
    cost: float,
    totals: np.ndarray,
    waiting: np.ndarray,
    lanes: np.ndarray,
    stack: np.ndarray,
) -> None:
    """A leaf of queries walks the tree together, near nodes first, and takes whole nodes in."""
    d, allowed, near = len(columns), _TRIAL * cost, np.empty(LEAF_ROWS + 1, np.int64)
    for leaf in range(len(query_nodes)):
        start, stop = query_nodes[leaf, 0], query_nodes[leaf, 1]
        if query_nodes[leaf, 2]:
            continue
        if allowed < 0:
            break
        width = _load(queries, start, stop, lanes)
        shared, poorest = 0.0, np.inf  # the weight near all of the leaf; the least of the rest
        for i in range(stop - start):
            lanes[d + 1, i] = totals[start + i]
            poorest = min(poorest, totals[start + i])
        stack[0], top = 0, 1
        while top and shared + poorest < enough:
            top -= 1
            node = stack[top]
            child = nodes[node, 2]
            if child:
                first, nearest = top, np.inf
                for side in range(child, child + 2):
                    least, greatest = _span(query_boxes, leaf, boxes, side)
                    if greatest <= limit:
                        shared += mass[side]
                    elif least <= limit:
                        stack[top] = side
                        if least > nearest:
                            stack[top], stack[first] = stack[first], side
                        top, nearest = top + 1, least
                continue
            for row in near[
                : _near_box(columns, nodes[node], query_boxes, leaf, limit, lanes, near)
            ]:
                _measure(columns, row, lanes, width)
                allowed -= width
                for at in range(d * LEAF_ROWS, d * LEAF_ROWS + width, _STRIDE):
                    squares, sums = load(lanes, at, _STRIDE), load(lanes, at + LEAF_ROWS, _STRIDE)
                    more = if_less(
                        fill(sums, limit), squares, fill(sums, 0), fill(sums, weights[row])
                    )
                    store(lanes, at + LEAF_ROWS, sums + more)
            poorest = np.inf
            for i in range(stop - start):
                poorest = lanes[d + 1, i] if lanes[d + 1, i] < poorest else poorest
        for i in range(stop - start):
            totals[start + i], waiting[start + i] = shared + lanes[d + 1, i], False
            allowed += cost


@strict_kernel
def in_one_group(parent: np.ndarray, rows: np.ndarray) -> bool:
    root, at = root_of(parent, rows[0]), 1
    while at < len(rows) and root_of(parent, rows[at]) == root:
        at += 1
    return at == len(rows)


@strict_kernel
def _is_whole(nodes: np.ndarray, node: int, parent: np.ndarray, whole: np.ndarray) -> bool:
    """Whether all the rows of a node are known to be in one group. Remembers a yes."""
    start, stop, child = nodes[node, 0], nodes[node, 1], nodes[node, 2]
    if not whole[node] and (child == 0 or (whole[child] and whole[child + 1])):
        row = max(start + 1, stop - 1 if child else 0)
        while row < stop and root_of(parent, row) == root_of(parent, start):
            row += 1
        whole[node] = row >= stop
    return whole[node]


@strict_kernel
def _link_leaves(
    columns: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    a: int,
    b: int,
    limit: float,
    parent: np.ndarray,
    lanes: np.ndarray,
) -> int:
    """Join the near rows of two leaves. Returns how many distances that took."""
    d, start, stop = len(columns), nodes[a, 0], nodes[a, 1]
    width, work = _load(columns, start, stop, lanes), nodes[b, 1] - nodes[b, 0]
    apart = start + 1  # The rows of `a` before this one are in one group.
    for row in range(nodes[b, 0], nodes[b, 1]):
        root = root_of(parent, start)
        while apart < stop and root_of(parent, apart) == root:
            apart += 1
        if (apart < stop or root_of(parent, row) != root) and _gap(columns, row, boxes, a) <= limit:
            _measure(columns, row, lanes, width)
            work += width
            for i in range(stop - start):
                if lanes[d, i] <= limit:
                    unite(parent, row, start + i)
    return work


@strict_kernel
def link(
    columns: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    limit: float,
    across: bool,
    allowed: float,
    parent: np.ndarray,
    whole: np.ndarray,
    lanes: np.ndarray,
    stack: np.ndarray,
) -> tuple[int, bool]:
    """From the leaves up, join each node's two halves. Pairs already in one group are skipped.

    Returns the distances taken at the root, and whether the `allowed` ones were enough.
    """
    work = 0
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, 2]
        stack[0, 0], stack[0, 1] = child if child else node, child + 1 if child else node
        top, allowed, work = int(node == 0 or not across), allowed - work, 0
        while top:
            if work > allowed:
                return work * (node == 0), False
            top -= 1
            a, b = stack[top, 0], stack[top, 1]
            least, greatest = _span(boxes, a, boxes, b)
            if least > limit:
                continue
            if nodes[a, 2] == 0 or (
                nodes[b, 2] and nodes[b, 1] - nodes[b, 0] > nodes[a, 1] - nodes[a, 0]
            ):
                a, b = b, a  # `a` is the one to split
            start, other = nodes[a, 0], nodes[b, 0]
            both = _is_whole(nodes, a, parent, whole) & _is_whole(nodes, b, parent, whole)
            if both and root_of(parent, start) == root_of(parent, other):
                continue
            if greatest <= limit:
                for side in (a, b):
                    first = nodes[side, 0]
                    for row in range(first, first + 1 if whole[side] else nodes[side, 1]):
                        unite(parent, other, row)
                    whole[side] = True
            elif nodes[a, 2]:
                half = nodes[a, 2]
                if whole[a]:
                    whole[half] = whole[half + 1] = True
                nearer = _span(boxes, half + 1, boxes, b)[1] < _span(boxes, half, boxes, b)[1]
                stack[top, 0], stack[top + 1, 0] = half + 1 - nearer, half + nearer
                stack[top, 1] = stack[top + 1, 1] = b
                top += 2
            else:
                work += _link_leaves(columns, nodes, boxes, a, b, limit, parent, lanes)
        _is_whole(nodes, node, parent, whole)
    return work, True


@strict_kernel
def nearest(
    queries: np.ndarray,
    best: np.ndarray,
    found: np.ndarray,
    winners: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    cost: float,
    squares: np.ndarray,
    stack: np.ndarray,
    gaps: np.ndarray,
) -> int:
    """Returns how many of the rows it has done."""
    d, work = len(columns), 0
    for turn in range(len(rows)):
        if work > cost * (turn + _TRIAL):
            return turn
        query = rows[turn]
        stack[0], gaps[0], top = 0, 0.0, 1
        while top:
            top -= 1
            if gaps[top] > best[query]:
                continue
            node = stack[top]
            start, child = nodes[node, 0], nodes[node, 2]
            size = nodes[node, 1] - start
            j = 0
            while j < d and boxes[node, 0, j] == boxes[node, 1, j]:
                j += 1
            if j == d:  # One row stands for all its repeats.
                size = 1
            elif child:
                one, two = (
                    _gap(queries, query, boxes, child),
                    _gap(queries, query, boxes, child + 1),
                )
                stack[top], stack[top + 1] = child + (one <= two), child + (one > two)
                gaps[top], gaps[top + 1] = max(one, two), min(one, two)
                top += 2
                continue
            work += 2 * LEAF_ROWS  # with the boxes on the way
            for i in range(size):
                squares[i] = 0.0
            for j in range(d):
                value = queries[j, query]
                for i in range(size):
                    offset = columns[j, np.uint64(start + i)] - value
                    squares[i] += offset * offset
            for i in range(size):
                if squares[i] <= best[query]:
                    _offer(best, found, winners, query, columns, labels, start + i, squares[i])
    return len(rows)


@strict_kernel
def offer_pairs(
    best: np.ndarray,
    found: np.ndarray,
    winners: np.ndarray,
    queries: np.ndarray,
    columns: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    squares: np.ndarray,
) -> None:
    for pair, query in enumerate(queries):
        if squares[pair] <= best[query]:
            _offer(best, found, winners, query, columns, labels, rows[pair], squares[pair])


@strict_kernel
def _offer(
    best: np.ndarray,
    found: np.ndarray,
    winners: np.ndarray,
    query: int,
    columns: np.ndarray,
    labels: np.ndarray,
    row: int,
    square: float,
) -> None:
    """Let a row that is at least as near as a query's winner take its place, if it wins the tie."""
    j = 0
    while j < len(columns) - 1 and columns[j, row] == winners[j, query]:
        j += 1
    if square < best[query] or columns[j, row] < winners[j, query]:
        best[query], found[query] = square, labels[row]
        for j in range(len(columns)):
            winners[j, query] = columns[j, row]
