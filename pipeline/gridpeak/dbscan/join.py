"""Join: link a tile's pieces to those of other tiles, and give border rows their pieces."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gridpeak.storage.location import Location
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.dbscan.extents import are_near, box_of, rows_near, separation
from gridpeak_algorithms.dbscan.search import Nearest, link
from gridpeak_algorithms.grid.accumulate import Ledger
from gridpeak_algorithms.spatial.kdtree import Tree

from .codes import encode
from .cores import write_cores
from .count import ALONE, MIXED, Counted
from .spill import SpillFiles
from .tiles import Tiles


class Joined(NamedTuple):
    links: np.ndarray  # (l, 2) pieces that are in one cluster
    n_cores: int
    core_box: np.ndarray  # (2, d)
    checksum: int  # of the core rows' pieces
    probes: np.ndarray  # (p,) the probes that have one of this tile's core rows within eps
    probe_squares: np.ndarray  # (p,) the squared distance to the nearest
    probe_pieces: np.ndarray  # (p,) and its piece


class Join:
    """The task of one tile. Pieces are numbered across all tiles from here on."""

    def __init__(
        self,
        tiles: Tiles,
        counted: Sequence[Counted],
        probes: np.ndarray,  # (d, p) further points to label
        scratch: Location,
        cores: Location | None,
        waits_for_sync: bool,
    ) -> None:
        self.waits_for_sync = waits_for_sync
        self.tiles, self.probes, self.cores = tiles, probes, cores
        self.first = np.cumsum([0, *(one.n_pieces for one in counted)]).tolist()
        self.sole = [self._numbered(tile, one.sole) for tile, one in enumerate(counted)]
        self.codes = SpillFiles(scratch / "labels", np.int32)
        self._statistics = SpillFiles(tiles.folder / "statistics", np.float64, 3 + 4 * tiles.d)

    def __call__(self, tile: int) -> Joined:
        tiles = self.tiles
        tree, weights = tiles.load(tile)
        pieces = self._numbered(tile, tiles.pieces.get(tile))
        core = pieces >= 0
        cores, core_pieces, rest = tree.subset(core), pieces[core], np.flatnonzero(pieces == NOISE)
        pieces[pieces == ALONE] = NOISE
        if self.cores and len(cores):
            write_cores(self.cores, tile, cores.columns, core_pieces, wait=self.waits_for_sync)
        border, probes = Nearest(tree.columns[:, rest], tiles.eps), Nearest(self.probes, tiles.eps)
        for nearest in (border, probes):
            nearest.offer(cores, core_pieces, rows_near(nearest.columns, cores.boxes[0], tiles.eps))
        links = [np.zeros((0, 2), np.int32)]
        for other in tiles.around(tile):
            self._offer(other, border)
            if other > tile:
                links += self._link(tile, other)
        pieces[rest] = border.labels
        codes = np.empty(len(tree), np.int32)
        codes[tiles.order.get(tile)] = encode(pieces, core)
        self.codes.put(tile, codes)
        self._tally(tile, tree.columns, weights, pieces)
        met = np.flatnonzero(probes.labels >= 0)
        found = met, probes.squares[met], probes.labels[met]
        box = cores.boxes[0].copy()
        return Joined(np.concatenate(links), len(cores), box, zlib.crc32(core_pieces.data), *found)

    def statistics(self, tile: int) -> Cells:
        """A joined tile's rows by piece. They are spilled: a worker could not hold them all."""
        table = self._statistics.get(tile)
        key, count = table[:, :2].T.astype(np.int64)
        return Cells(key, count, table[:, 2], *np.split(table[:, 3:], 4, axis=1))

    def _tally(
        self, tile: int, columns: np.ndarray, weights: np.ndarray, pieces: np.ndarray
    ) -> None:
        # Turning the numbers round puts this tile's own pieces first, where keys are cheap.
        first, size = self.first[tile], self.first[-1]
        keys = pieces - np.int32(first - 1)
        keys[keys <= 0] += size
        keys[pieces == NOISE] = 0
        ledger = Ledger(self.first[tile + 1] - first + 1, len(columns))
        ledger.add(columns.T, weights, keys)
        cells = ledger.cells()
        key = np.where(cells.key > 0, (cells.key + first - 1) % max(size, 1), NOISE)
        self._statistics.put(tile, np.column_stack([*vars(replace(cells, key=key)).values()]))

    def _numbered(self, tile: int, pieces: np.ndarray) -> np.ndarray:
        return pieces + (pieces >= 0) * np.int32(self.first[tile])

    def _cores(
        self, tile: int, chunks: np.ndarray, box: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The columns and pieces of the core rows in a tile's chunks that are near a box."""
        ranges = self.tiles.ranges(tile, chunks)
        columns = self.tiles.split(self.tiles.rows.gather(ranges))[0]
        pieces = self.tiles.pieces.gather(ranges)
        near = rows_near(columns, box, self.tiles.eps)
        near = near[pieces[near] >= 0]
        return columns.take(near, axis=1), self._numbered(tile, pieces[near])

    def _offer(self, other: int, border: Nearest) -> None:
        """Offer another tile's core rows to the rows that are not core."""
        tiles = self.tiles
        asking = rows_near(border.columns, tiles.boxes[other], tiles.eps)
        box = box_of(border.columns.take(asking, axis=1))
        near = are_near(tiles.chunks[other], box, tiles.eps) & (self.sole[other] != NOISE)
        if near.any():
            columns, pieces = self._cores(other, np.flatnonzero(near), box)
            tree, order = Tree.build(columns)
            border.offer(tree, pieces[order], asking)

    def _link(self, tile: int, other: int) -> list[np.ndarray]:
        """The links between two tiles.

        The closest pair of chunks goes first. Where eps is large, its link mostly settles all
        the other pairs, which then are never read.
        """
        tiles = self.tiles
        ours, theirs = self._facing(tile, other), self._facing(other, tile)
        boxes = tiles.chunks[tile][ours], tiles.chunks[other][theirs]
        near = np.array([are_near(box, boxes[1], tiles.eps) for box in boxes[0]])
        if not near.any():
            return []
        a, b = near.nonzero()
        # Any pair is correct here, so a few axes will do to pick one.
        closest = separation(boxes[0][a, :, :8], boxes[1][b, :, :8]).argmin()
        a, b = ours[a], theirs[b]
        links = self._link_chunks(tile, a[[closest]], other, b[[closest]])
        soles = self.sole[tile][a], self.sole[other][b]
        open_ = np.arange(len(a)) != closest
        if len(links) and MIXED not in (soles[0][closest], soles[1][closest]):
            open_ &= (soles[0] != soles[0][closest]) | (soles[1] != soles[1][closest])
        if not open_.any():
            return [links]
        return [links, self._link_chunks(tile, np.unique(a[open_]), other, np.unique(b[open_]))]

    def _facing(self, tile: int, other: int) -> np.ndarray:
        """The chunks of a tile that have core rows and lie within reach of another tile."""
        near = are_near(self.tiles.chunks[tile], self.tiles.boxes[other], self.tiles.eps)
        return np.flatnonzero(near & (self.sole[tile] != NOISE))

    def _link_chunks(self, tile: int, a: np.ndarray, other: int, b: np.ndarray) -> np.ndarray:
        ours, our_pieces = self._cores(tile, a, self.tiles.boxes[other])
        theirs, their_pieces = self._cores(other, b, box_of(ours))
        if not len(their_pieces):
            return np.zeros((0, 2), np.int32)
        tree, order = Tree.build(np.hstack([ours, theirs]), apart=len(our_pieces))
        pieces = np.concatenate([our_pieces, their_pieces])[order]
        _, first, which = np.unique(pieces, return_index=True, return_inverse=True)
        parent = first.astype(np.int32)[which]
        link(tree, self.tiles.eps, parent, across=True)
        moved = first[parent[first] != first]
        return np.column_stack([pieces[moved], pieces[parent[moved]]])
