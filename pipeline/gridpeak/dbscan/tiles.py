"""The spilled tiles: each in its tree's order, so that others can read just its near chunks."""

from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import Any

import numpy as np

from gridpeak.execution.runner import Runner
from gridpeak.storage.location import Location
from gridpeak_algorithms.dbscan.extents import are_near, chunk_boxes, enclosing, separation
from gridpeak_algorithms.kernels.arrays import transpose
from gridpeak_algorithms.spatial.kdtree import Tree

from .shuffle import Layout, Spill, joined
from .spill import Range, SpillFiles

_CHUNKS = 256  # in a tile of the largest size; fewer for wide rows, whose boxes are large


class Tiles:
    """A task holds its own tile and part of one other at a time, however far `eps` reaches."""

    def __init__(self, scratch: Location, spill: Spill, layout: Layout, eps: float) -> None:
        self.eps, self.d = eps, spill.reader.n_dimensions
        self.weighted = bool(spill.reader.weight)
        self.sizes = np.diff(layout.tile_edges)
        self.chunk_rows = max(spill.most_rows // _CHUNKS, isqrt(spill.most_rows))
        self.folder = scratch / "tiles"
        self.rows = SpillFiles(self.folder / "rows", np.float64, spill.width)
        self.nodes = SpillFiles(self.folder / "nodes", np.int64, 3)
        self.order = SpillFiles(self.folder / "order", np.int32)
        self.pieces = SpillFiles(self.folder / "pieces", np.int32)
        self.chunks: list[np.ndarray] = []  # (chunks, 2, d) boxes for each tile, once indexed
        self.boxes = np.zeros((0, 2, self.d))  # (tiles, 2, d)

    def index(self, spill: Spill, layout: Layout, runner: Runner) -> None:
        """Gather each tile from the runs, and sort it into a tree."""
        self.chunks = self.each("index", partial(self._index, spill, layout), runner)
        self.boxes = np.array([enclosing(boxes) for boxes in self.chunks])

    def each(self, step: str, work: Callable[[int], Any], runner: Runner) -> list[Any]:
        """The results of `work(tile)`, one task for each tile."""
        return runner.fold(step, partial(_listed, work), [None] * len(self.sizes), joined)

    def load(self, tile: int) -> tuple[Tree, np.ndarray]:
        """A tile's tree and weights."""
        columns, weights = self.split(self.rows.get(tile))
        return Tree(columns, self.nodes.get(tile).copy()), weights

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Shelved rows as (d, n) columns and (n,) weights."""
        weights = rows[:, -1].copy() if self.weighted else np.ones(len(rows))
        transpose(rows[:, : self.d], columns := np.empty((self.d, len(rows))))
        return columns, weights

    def around(self, tile: int) -> np.ndarray:
        """The other tiles within reach of this one, nearest first."""
        near = np.flatnonzero(are_near(self.boxes, self.boxes[tile], self.eps))
        near = near[near != tile]
        return near[np.argsort(separation(self.boxes[near], self.boxes[tile]), kind="stable")]

    def ranges(self, tile: int, chunks: np.ndarray) -> list[Range]:
        """The rows of a tile's chunks, given in rising order. Adjacent chunks make one range."""
        groups = np.split(chunks, np.flatnonzero(np.diff(chunks) > 1) + 1)
        size, end = self.chunk_rows, self.sizes[tile]
        return [(tile, group[0] * size, min((group[-1] + 1) * size, end)) for group in groups]

    def _index(self, spill: Spill, layout: Layout, tile: int) -> np.ndarray:
        rows = spill.rows.gather(layout.tile_ranges(tile))
        tree, order = Tree.build(rows[:, : self.d].T)
        weights = rows[:, self.d :].T.take(order, axis=1)
        self.rows.put(tile, np.stack([*tree.columns, *weights], axis=1))
        self.nodes.put(tile, tree.nodes)
        self.order.put(tile, order)
        return chunk_boxes(tree.columns, self.chunk_rows)


def _listed(work: Callable[[int], Any], tile: int, _: object) -> list[Any]:
    return [work(tile)]
