"""Count: find a tile's core rows, and the pieces of clusters that they form within it."""

from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.dbscan.extents import are_near, box_of, rows_near
from gridpeak_algorithms.dbscan.search import link, weigh
from gridpeak_algorithms.spatial.kdtree import Tree

from .tiles import Tiles

MIXED = -2
ALONE = -3  # in place of NOISE, for a row with no other within eps
_ROUNDING = 1e-13  # so that ten weights of 0.1 reach 1 in whatever order they are summed


class Counted(NamedTuple):
    n_pieces: int
    sole: np.ndarray  # (chunks,) the one piece of a chunk's core rows, NOISE if none, or MIXED


def count_tile(tiles: Tiles, min_samples: float, tile: int) -> Counted:
    """Spill each row's piece, numbered within the tile, or below 0 if it is no core row."""
    enough = min_samples * (1 - _ROUNDING)
    tree, weights = tiles.load(tile)
    totals = np.zeros(len(tree))
    weigh(tree, tree, weights, tiles.eps, enough, totals)
    _weigh_around(tiles, tile, tree, enough, totals)
    core = totals >= enough
    cores = tree.subset(core)
    rows = np.arange(len(cores), dtype=np.int32)
    parent = rows.copy()
    link(cores, tiles.eps, parent)
    roots = np.flatnonzero(parent == rows)
    rows[roots] = np.arange(len(roots))
    pieces = np.full(len(tree), NOISE, np.int32)
    pieces[core] = rows.take(parent)
    # With weights, a neighbour may have added nothing.
    alone = (totals == 1) & ~core & (not tiles.weighted)
    tiles.pieces.put(tile, np.where(alone, ALONE, pieces))
    starts = np.arange(0, len(pieces), tiles.chunk_rows)
    highest = np.maximum.reduceat(pieces, starts)
    lowest = np.minimum.reduceat(pieces.view(np.uint32), starts).view(np.int32)  # NOISE is last
    return Counted(len(roots), np.where(lowest == highest, highest, MIXED))


def _weigh_around(tiles: Tiles, tile: int, tree: Tree, enough: float, totals: np.ndarray) -> None:
    """Add the weight in other tiles to the rows that are still short of enough."""
    short = np.flatnonzero(totals < enough)
    columns = tree.columns.take(short, axis=1)
    for other in tiles.around(tile):
        asking = rows_near(columns, tiles.boxes[other], tiles.eps)
        asking = asking[totals[short[asking]] < enough]
        box = box_of(ours := columns.take(asking, axis=1))
        chunks = np.flatnonzero(are_near(tiles.chunks[other], box, tiles.eps))
        if not len(chunks):
            continue
        theirs, weights = tiles.split(tiles.rows.gather(tiles.ranges(other, chunks)))
        near = rows_near(theirs, box, tiles.eps)
        asked, order = Tree.build(theirs.take(near, axis=1))
        queries, turn = Tree.build(ours)
        rows = short[asking[turn]]
        sums = totals[rows]
        weigh(queries, asked, weights[near[order]], tiles.eps, enough, sums)
        totals[rows] = sums
