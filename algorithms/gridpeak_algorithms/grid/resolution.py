"""Whether a grid is too coarse for the clumps in the data, and how to make it finer.

It is too coarse all over if the clumps are too many for its leaves, which the survey's sample
shows. It is too coarse in places if a small, far group shares a cell with other rows, which the
misfits show.
"""

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.kernels.arrays import column_major
from gridpeak_algorithms.spatial.clumps import FEWEST_ROWS, census, find_clumps
from gridpeak_algorithms.spatial.knn import neighbours

from .accumulate import summarise
from .bottom_k import Sample
from .grid import Grid
from .regrid import Piles, split_leaves, with_unsampled
from .survey import Budget

CLUMP_LEAVES = 16  # for each clump, so that a cell's neighbours lie within its clump
_FEWEST_LEAVES = 8  # With fewer, clumps are lost.
_MIXED = 4  # A cell with this many times the spread of a group in it holds other rows too.
_FAR = 3  # A far group has no other row within this many times its radius.
_LOST = 0.1  # Fewer rows in mixed cells than this, for each in a cell of its own, are a sliver.
_THINNING = 8  # from one search for groups among the misfits to the next


def most_cells(n_features: int) -> int:
    """How far refinement goes by default. A job then takes up to 2 GB, whatever the width."""
    return max(min(2**22 // (n_features + 4), 200_000), Budget.of(n_features).cells)


def count_clumps(sample: Sample, grid: Grid) -> int:
    """About how many clumps the rows form. 0 unless those are the rule and cells join rows."""
    found = census(sample.points, sample.rate) if grid.reach.any() else None
    return found.n_clumps if found else 0


def loses_clumps(grid: Grid, n_clumps: int) -> bool:
    """Whether so many clumps have too few leaves to be told apart."""
    return bool(grid.reach.any()) and grid.size < _FEWEST_LEAVES * n_clumps


def hidden_groups(grid: Grid, cells: Cells, misfits: Sample) -> Piles:
    """The leaves in which a far group shares a cell with other rows, each with its misfits."""
    points = column_major(misfits.points)
    keys = grid.keys(points)
    cell = np.searchsorted(cells.key, keys)
    labels = _far_groups(points, cell, cells.spread > _MIXED * np.median(cells.spread))
    rows = np.flatnonzero(labels >= 0)
    if not len(rows):
        return {}
    groups = summarise(points[rows], np.ones(len(rows)), labels[rows])
    rows = rows[cells.spread[cell[rows]] > _MIXED * groups.spread[labels[rows]]]
    mixed_in = np.bincount(labels[rows], minlength=len(groups))
    rows = rows[(mixed_in > _LOST * _housed(groups, cells))[labels[rows]]]
    leaves, piles = keys % grid.size, {}
    for leaf in np.unique(leaves[rows]).tolist():
        inside = leaves == leaf  # all its misfits, as it may hold more groups than were probed
        wanted = CLUMP_LEAVES * len(np.unique(labels[inside]))
        piles[leaf] = points[inside], 1 + min(wanted, (int(inside.sum()) + 1) // 2)
    return piles


def split(grid: Grid, sample: Sample, piles: Piles, seed: int) -> Grid:
    """The grid with the leaves that `hidden_groups` asked for."""
    points = column_major(sample.points)
    leaves = grid.index.leaves(points)
    whole = {
        leaf: (np.concatenate([pile, points[leaves == leaf]]), size)
        for leaf, (pile, size) in piles.items()
    }
    points = np.concatenate(
        [with_unsampled(points, leaves, grid), *(pile for pile, _ in piles.values())]
    )
    return Grid.around(split_leaves(grid.index, whole, seed), column_major(points))


def _far_groups(points: np.ndarray, cell: np.ndarray, wide: np.ndarray) -> np.ndarray:
    """(n,) the group of each misfit, or -1. They are looked for in the cells that are `wide`.

    A group with too many rows to be a clump becomes one as the rows are thinned.
    """
    labels, rows = np.full(len(points), -1), np.arange(len(points))
    while len(probes := _probes(cell[rows], wide)):
        found = find_clumps(points[rows], probes, FEWEST_ROWS, _FAR)
        labels[rows[found >= 0]] = found[found >= 0] + labels.max() + 1
        rows = rows[found < 0][::_THINNING]
    return labels


def _probes(cell: np.ndarray, wide: np.ndarray) -> np.ndarray:
    """The rows of wide cells that have enough for a group. Cells take turns, fuller ones more."""
    count, rows = np.bincount(cell), np.argsort(cell, kind="stable")
    rows = rows[wide[cell[rows]] & (count[cell[rows]] >= FEWEST_ROWS)]
    turn = 1 + np.arange(len(rows)) - np.searchsorted(cell[rows], cell[rows])
    return rows[np.argsort(turn / count[cell[rows]], kind="stable")]


def _housed(groups: Cells, cells: Cells) -> np.ndarray:
    """The rows in unmixed cells at each group: its own, or those of a cluster around it."""
    distances, near = neighbours(cells.mean, groups.mean, CLUMP_LEAVES)
    widest = _MIXED * groups.spread[:, None]
    own = (cells.spread[near] <= widest) & (distances**2 <= _FAR**2 * widest)
    return (cells.count[near] * own).sum(axis=1)
