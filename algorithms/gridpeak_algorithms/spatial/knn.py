"""Exact nearest neighbours among the representatives of cells.

SciPy's k-d tree would do, but importing it takes longer than a job's whole search.
"""

from functools import partial

import numpy as np

from gridpeak_algorithms.kernels.jit import in_threads, kernel

from .kdtree import LEAF_ROWS, Tree

_TREE_FEATURES = 8  # Above this, a k-d tree visits most points anyway.


def neighbours(points: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The (q, k) rising distances and indices of the nearest of (m, d) points to each query.

    `k` is capped at m. A query that is one of the points finds itself first. O(q log m) in few
    dimensions, else O(q m d).
    """
    (m, d), shape = points.shape, (len(queries), min(k, len(points)))
    points, queries = (np.require(one, np.float64, ["C", "W"]) for one in (points, queries))
    squares, index = np.full(shape, np.inf), np.zeros(shape, np.int64)
    if d <= _TREE_FEATURES:
        tree, order = Tree.build(points.T)
        search = partial(_search, tree.columns, tree.nodes, tree.boxes, queries, squares, index)
        in_threads(search, len(queries), 500 * d * k)
        index = order[index].astype(np.int64)
    else:
        centre = np.median(points[:: m // 256 + 1], axis=0)
        centred = points - centre
        halves, step = (centred**2).sum(axis=1) / 2, 2**21 // m + 1
        for start in range(0, len(queries), step):
            block = slice(start, start + step)
            products = (queries[block] - centre) @ centred.T
            _pick(products, halves, points, queries[block], squares[block], index[block])
    return np.sqrt(squares), index


@kernel
def _search(
    columns: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    queries: np.ndarray,
    squares: np.ndarray,
    index: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Depth first, the nearer child first, past any box beyond the farthest neighbour so far."""
    stack, gaps, leaf = np.zeros(len(nodes), np.int64), np.zeros(len(nodes)), np.zeros(LEAF_ROWS)
    for q in range(start, stop):
        heap, names = squares[q], index[q]
        stack[0], gaps[0], top = 0, 0.0, 1
        while top:
            top -= 1
            first, last, child = nodes[stack[top], 0], nodes[stack[top], 1], nodes[stack[top], 2]
            if gaps[top] >= heap[0]:
                continue
            if child:
                left = right = 0.0
                for j in range(len(columns)):
                    x = queries[q, j]
                    a = max(boxes[child, 0, j] - x, x - boxes[child, 1, j], 0.0)
                    b = max(boxes[child + 1, 0, j] - x, x - boxes[child + 1, 1, j], 0.0)
                    left, right = left + a * a, right + b * b
                stack[top], stack[top + 1] = child + (left <= right), child + (left > right)
                gaps[top], gaps[top + 1] = max(left, right), min(left, right)
                top += 2
                continue
            for j in range(len(columns)):
                for i in range(last - first):
                    offset = columns[j, np.uint64(first + i)] - queries[q, j]
                    leaf[i] += offset * offset
            for i in range(last - first):
                if leaf[i] < heap[0]:
                    _sink(heap, names, len(heap), leaf[i], first + i)
                leaf[i] = 0.0
        _sort(heap, names)


@kernel
def _pick(
    products: np.ndarray,
    halves: np.ndarray,
    points: np.ndarray,
    queries: np.ndarray,
    squares: np.ndarray,
    index: np.ndarray,
) -> None:
    """Products are good enough to pick the neighbours, but not to measure close ones."""
    rough = np.zeros(squares.shape[1])
    picked = np.zeros(squares.shape[1], np.int64)
    for q in range(len(queries)):
        for i in range(len(rough)):
            rough[i] = np.inf
        for i in range(len(halves)):
            if halves[i] - products[q, i] < rough[0]:
                _sink(rough, picked, len(rough), halves[i] - products[q, i], i)
        for near in picked:
            square = 0.0
            for j in range(points.shape[1]):
                square += (points[near, j] - queries[q, j]) * (points[near, j] - queries[q, j])
            _sink(squares[q], index[q], len(picked), square, int(near))
        _sort(squares[q], index[q])


@kernel
def _sink(heap: np.ndarray, names: np.ndarray, size: int, value: float, name: int) -> None:
    """Put a named value in place of the largest in a heap of this size."""
    at, child = np.uint64(0), np.uint64(1)
    while child < np.uint64(size):
        other = min(child + np.uint64(1), np.uint64(size - 1))
        child += np.uint64(heap[other] > heap[child])
        if heap[child] <= value:
            break
        heap[at], names[at] = heap[child], names[child]
        at, child = child, np.uint64(2) * child + np.uint64(1)
    heap[at], names[at] = value, name


@kernel
def _sort(heap: np.ndarray, names: np.ndarray) -> None:
    for size in range(len(heap) - 1, 0, -1):
        value, name = heap[size], names[size]
        heap[size], names[size] = heap[0], names[0]
        _sink(heap, names, size, value, name)
