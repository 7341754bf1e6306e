"""The STING hierarchy: axis-aligned boxes, split where a sample has mass."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gridpeak_algorithms.kernels.arrays import by_column
from gridpeak_algorithms.kernels.jit import kernel

_TABLE_BITS = 18
_TABLE_FEATURES = 3  # With more axes, a table of this size resolves too few levels to pay.


@dataclass(frozen=True, eq=False)
class BoxTree:
    """A binary tree of boxes that covers all space. Parents come before their children.

    The first axes also carry a regular mesh. Most splits lie on its lines, so a look-up table
    over the mesh takes most rows straight to their leaf.
    """

    child: np.ndarray  # (nodes,) int32: the lower child, next to the upper; ~number for a leaf
    axis: np.ndarray  # (nodes,) int32
    split: np.ndarray  # (nodes,) values at or above this go to the upper child
    origin: np.ndarray  # (mesh axes,) where the mesh starts, in steps
    step: np.ndarray  # (mesh axes,) powers of two, so that finding a row's bin is exact
    n_features: int

    def __post_init__(self) -> None:
        nodes = np.arange(len(self.child))
        inner = self.child >= 0
        if not (
            self.child.shape == self.axis.shape == self.split.shape == (2 * inner.sum() + 1,)
            and np.all((self.child > nodes) & (self.child < len(nodes) - 1), where=inner)
            and np.all(~self.child < self.size, where=~inner)
            and np.all((self.axis >= 0) & (self.axis < self.n_features))
            and self.origin.shape == self.step.shape
            and len(self.step) <= min(self.n_features, _TABLE_FEATURES)
        ):
            raise ValueError("the boxes do not form a tree")

    @classmethod
    def build(cls, points: np.ndarray, size: int, min_rows: int) -> Self:
        """At most `size` leaves, splitting only boxes with `min_rows` of the (s, d) points."""
        origin, step = _mesh(points)
        capacity = 2 * len(points)
        child, axis = np.full(capacity, -1, np.int32), np.zeros(capacity, np.int32)
        split, urgency = np.zeros(capacity), np.full(capacity, np.inf)
        rows = np.array(points, np.float64, order="C")
        _grow(rows, step, min_rows, child, axis, split, urgency)
        # No child is more urgent than its parent, so the most urgent splits form a tree.
        inner = np.flatnonzero(child >= 0)
        inner = inner[np.argsort(-urgency[inner], kind="stable")[: size - 1]]
        nodes = np.sort(np.concatenate([[0], child[inner], child[inner] + 1]))
        leaf = ~np.isin(nodes, inner)
        links = np.where(
            leaf, -np.cumsum(leaf, dtype=np.int64), np.searchsorted(nodes, child[nodes])
        )
        return cls(links.astype(np.int32), axis[nodes], split[nodes], origin, step, rows.shape[1])

    @property
    def size(self) -> int:
        """The number of leaves."""
        return (len(self.child) + 1) // 2

    def leaves(self, points: np.ndarray) -> np.ndarray:
        """(n,) int32: the leaf that holds each of the (n, d) points."""
        leaves = np.empty(len(points), np.int32)
        mesh = self.origin, 1 / self.step, self._bins, self._table
        _descend(by_column(points), self.child, self.axis, self.split, *mesh, leaves)
        return leaves

    @property
    def _bins(self) -> int:
        return 2 ** (_TABLE_BITS // max(len(self.step), 1))

    @cached_property
    def _table(self) -> np.ndarray:
        table = np.empty(self._bins ** len(self.step), np.int32)
        _tabulate(self.child, self.axis, self.split, self.origin, self.step, self._bins, table)
        return table


def _mesh(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    d = points.shape[1]
    if d > _TABLE_FEATURES or len(points) < 20_000:
        return np.zeros(0), np.zeros(0)
    bins = 2 ** (_TABLE_BITS // d)
    low, high = np.sort(points[:: len(points) // 2000].astype(np.float64), axis=0)[[10, -10]]
    finest = np.maximum(np.maximum(abs(low), abs(high)) * 2.0**-40, 2.0**-200)
    step = 2.0 ** np.ceil(np.log2(np.maximum((high - low) / bins, finest)))
    return np.floor((low + high) / 2 / step) - bins // 2, step


@kernel
def _grow(
    rows: np.ndarray,
    step: np.ndarray,
    min_rows: int,
    child: np.ndarray,
    axis: np.ndarray,
    split: np.ndarray,
    urgency: np.ndarray,
) -> None:
    """Split each box near the mean of its widest axis, reordering `rows`. O(s d log s)."""
    d = rows.shape[1]
    edges = np.zeros((len(child), 2), np.int64)
    sums = np.zeros((2, d))
    edges[0, 1] = len(rows)
    node, used = -1, 1
    while node + 1 < used:
        node += 1
        start, stop = edges[node, 0], edges[node, 1]
        n = stop - start
        if n < min_rows:
            continue
        box = rows[start:stop]
        for j in range(d):
            sums[0, j] = sums[1, j] = 0.0
        for i in range(n):
            for j in range(d):
                offset = box[i, j] - box[0, j]
                sums[0, j] += offset
                sums[1, j] += offset * offset
        widest, variance = 0, 0.0
        for j in range(d):
            along = sums[1, j] / n - (sums[0, j] / n) * (sums[0, j] / n)
            if along > variance:
                widest, variance = j, along
        if variance == 0:
            continue
        low = high = box[0, widest]
        for i in range(n):
            low, high = min(low, box[i, widest]), max(high, box[i, widest])
        cut = box[0, widest] + sums[0, widest] / n
        if widest < len(step):
            line = np.floor(cut / step[widest] + 0.5) * step[widest]
            if low < line <= high and (line - cut) * (line - cut) < 0.5 * variance:
                cut = line
        if not low < cut <= high:
            cut = high
        below = 0
        for i in range(n):
            lower = box[i, widest] < cut
            for j in range(d):
                box[i, j], box[below, j] = box[below, j], box[i, j]
            below += lower
        child[node], axis[node], split[node] = used, widest, cut
        # By mass times width, so that sparse regions and the edges of clusters get cells too.
        urgency[node] = min(urgency[node], n * np.sqrt(variance))
        urgency[used] = urgency[used + 1] = urgency[node]
        edges[used, 0], edges[used, 1] = start, start + below
        edges[used + 1, 0], edges[used + 1, 1] = start + below, stop
        used += 2


@kernel
def _tabulate(
    child: np.ndarray,
    axis: np.ndarray,
    split: np.ndarray,
    origin: np.ndarray,
    step: np.ndarray,
    bins: int,
    table: np.ndarray,
) -> None:
    """For each bin, ~leaf or else the deepest node that holds it. Outer bins have no far end."""
    spare = 3 - len(step)  # The mesh has three axes here, of which the first may have one bin.
    first, stop = np.zeros((len(child), 3), np.int64), np.zeros((len(child), 3), np.int64)
    for j in range(3):
        stop[0, j] = 1 if j < spare else bins
    for node in range(len(child)):  # Each fills the bins that lie wholly in it, after its parent.
        lower, j = child[node], axis[node]
        for x in range(first[node, 0], stop[node, 0]):
            for y in range(first[node, 1], stop[node, 1]):
                row = table[(x * bins + y) * bins :][first[node, 2] : stop[node, 2]]
                for z in range(len(row)):
                    row[z] = node if lower >= 0 else lower
        if lower >= 0 and j < len(step):
            for side in range(lower, lower + 2):
                for other in range(3):
                    first[side, other], stop[side, other] = first[node, other], stop[node, other]
            line, at = split[node] / step[j], spare + j
            below = min(max(np.floor(line) - origin[j], 0.0), bins - 1.0)
            above = min(max(np.ceil(line) - origin[j], 1.0), float(bins))
            stop[lower, at] = min(stop[node, at], int(below))
            first[lower + 1, at] = max(first[node, at], int(above))


@kernel
def _descend(
    columns: np.ndarray,
    child: np.ndarray,
    axis: np.ndarray,
    split: np.ndarray,
    origin: np.ndarray,
    per_step: np.ndarray,
    bins: int,
    table: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """A block of rows moves down one level at a time, which leaves no branch to mispredict."""
    moving = np.zeros(512, np.uint32)
    for start in range(0, len(leaves), 512):
        at = leaves[start : start + 512]
        for i in range(len(at)):
            at[i] = 0
        for j in range(len(origin)):
            column, scale, first = columns[j, start : start + 512], per_step[j], origin[j]
            for i in range(len(at)):
                place = np.floor(column[i] * scale) - first
                place = place if place > 0.0 else 0.0
                at[i] = at[i] * bins + np.int32(place if place < bins - 1.0 else bins - 1.0)
        left = np.uint64(0)
        for i in range(len(at)):
            at[i] = table[np.uint32(at[i])]
            moving[left] = i
            left += np.uint64(at[i] >= 0)
        while left:
            todo, left = left, np.uint64(0)
            for turn in range(todo):
                row = moving[turn]
                node = np.uint32(at[row])
                upper = columns[np.uint32(axis[node]), np.uint64(start + row)] >= split[node]
                node = np.uint32(child[node] + upper)
                link = child[node]
                at[row] = np.int32(node) if link >= 0 else link
                moving[left] = row
                left += np.uint64(link >= 0)
        for i in range(len(at)):
            at[i] = ~at[i]
