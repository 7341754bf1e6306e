"""A k-d tree with the bounds of each node, for exact searches."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gridpeak_algorithms.kernels.arrays import transpose
from gridpeak_algorithms.kernels.jit import kernel

LEAF_ROWS = 32
_PROBES = 12  # rows that choose a node's cut


@dataclass(frozen=True, eq=False)
class Tree:
    """Rows in an order where each node is a range of them. Parents come before their children."""

    columns: np.ndarray  # (d, n)
    nodes: np.ndarray  # (m, 3) int64: start, stop, and the first of two children or 0 for a leaf

    @classmethod
    def build(cls, columns: np.ndarray, apart: int = 0) -> tuple[Self, np.ndarray]:
        """The tree, and the (n,) int32 place in `columns` of each of its rows. O(n d log n).

        With `apart`, the root's children are that many first rows and all the others.
        """
        given, columns = columns, np.empty(columns.shape)
        transpose(given.T, columns)
        n = columns.shape[1]
        order, nodes = np.arange(n, dtype=np.int32), np.empty((2 * n + 3, 3), np.int64)
        used = _grow(columns, order, apart, nodes, np.empty((3, n + 2), np.uint32))
        return cls(columns, nodes[:used].copy()), order

    def __len__(self) -> int:
        return self.columns.shape[1]

    def subset(self, keep: np.ndarray) -> Self:
        """The same tree with only the rows of an (n,) mask. Nodes may be left empty. O(n d)."""
        columns, nodes = np.empty((len(self.columns), np.count_nonzero(keep))), self.nodes.copy()
        _compress(self.columns, keep, np.empty(len(keep) + 1, np.uint32), columns, nodes)
        return type(self)(columns, nodes)

    @cached_property
    def boxes(self) -> np.ndarray:
        """(m, 2, d) the lowest and highest values of each node's rows; inf and -inf if empty."""
        boxes = np.empty((len(self.nodes), 2, len(self.columns)))
        _bound(self.columns, self.nodes, boxes)
        return boxes


@kernel
def _grow(
    columns: np.ndarray, order: np.ndarray, apart: int, nodes: np.ndarray, spare: np.ndarray
) -> int:
    """Halve each node's widest side, reordering `columns` and `order`. Returns the nodes used."""
    stack, lefts, rights = spare[0], spare[1], spare[2]
    nodes[0, 0], nodes[0, 1], stack[0] = 0, len(order), 0
    used = top = 1
    while top:
        top -= 1
        node = stack[top]
        start, stop = nodes[node, 0], nodes[node, 1]
        nodes[node, 2] = 0
        if node == 0 and apart:
            middle = apart
        elif stop - start <= LEAF_ROWS:
            continue
        else:
            for probes in (_PROBES, stop - start):
                axis, cut = _cut(columns, start, stop, (stop - start) // probes)
                if axis >= 0:
                    break
            middle = (start + stop) // 2
            if axis >= 0:
                middle = _partition(columns, order, start, stop, axis, cut, lefts, rights)
        nodes[node, 2] = used
        nodes[used, 0], nodes[used, 1] = start, middle
        nodes[used + 1, 0], nodes[used + 1, 1] = middle, stop
        stack[top], stack[top + 1] = used + 1, used
        used, top = used + 2, top + 2
    return used


@kernel
def _cut(columns: np.ndarray, start: int, stop: int, step: int) -> tuple[int, float]:
    """The widest axis of every `step`th row and a value that parts them; -1 if they are equal."""
    axis, widest, cut = -1, 0.0, 0.0
    for j in range(len(columns)):
        low = high = columns[j, start]
        i = start
        while i < stop:
            value = columns[j, np.uint64(i)]
            low, high = value if value < low else low, value if value > high else high
            i += step
        if high - low > widest:
            axis, widest, cut = j, high - low, low / 2 + high / 2
            cut = cut if low < cut <= high else high
    return axis, cut


@kernel
def _partition(
    columns: np.ndarray,
    order: np.ndarray,
    start: int,
    stop: int,
    axis: int,
    cut: float,
    lefts: np.ndarray,
    rights: np.ndarray,
) -> int:
    """Move the rows below `cut` to the front. Listing the misplaced rows first needs no branch."""
    middle = start
    for i in range(np.uint64(start), np.uint64(stop)):
        middle += columns[axis, i] < cut
    misplaced = np.uint64(0)
    for i in range(np.uint64(start), np.uint64(middle)):
        lefts[misplaced] = i
        misplaced += np.uint64(columns[axis, i] >= cut)
    misplaced = np.uint64(0)
    for i in range(np.uint64(middle), np.uint64(stop)):
        rights[misplaced] = i
        misplaced += np.uint64(columns[axis, i] < cut)
    for j in range(len(columns)):
        for k in range(misplaced):
            a, b = lefts[k], rights[k]
            columns[j, a], columns[j, b] = columns[j, b], columns[j, a]
    for k in range(misplaced):
        a, b = lefts[k], rights[k]
        order[a], order[b] = order[b], order[a]
    return middle


@kernel
def _compress(
    columns: np.ndarray, keep: np.ndarray, before: np.ndarray, kept: np.ndarray, nodes: np.ndarray
) -> None:
    before[0] = n = 0
    for i in range(len(keep)):
        n += keep[i]
        before[i + 1] = n
    for j in range(len(columns)):
        for i in range(len(keep)):
            if keep[i]:
                kept[j, before[i]] = columns[j, i]
    for node in range(len(nodes)):
        nodes[node, 0], nodes[node, 1] = before[nodes[node, 0]], before[nodes[node, 1]]


@kernel
def _bound(columns: np.ndarray, nodes: np.ndarray, boxes: np.ndarray) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, 2]
        for j in range(len(columns)):
            low, high = np.inf, -np.inf
            if child:
                low = min(boxes[child, 0, j], boxes[child + 1, 0, j])
                high = max(boxes[child, 1, j], boxes[child + 1, 1, j])
            else:
                for i in range(np.uint64(nodes[node, 0]), np.uint64(nodes[node, 1])):
                    value = columns[j, i]
                    low, high = value if value < low else low, value if value > high else high
            boxes[node, 0, j], boxes[node, 1, j] = low, high
