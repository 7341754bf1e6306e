"""Adapting a grid to new rows while its other cells stay where they are."""

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.kernels.arrays import column_major

from .bottom_k import Sample
from .box_tree import BoxTree
from .grid import Grid, coarsen
from .voronoi import Voronoi

Piles = dict[int, tuple[np.ndarray, int]]  # by leaf: points in it, and the leaves that they get

_CROWDED = 3  # times the usual number of sample rows in a leaf


def regrid(old: Grid, sample: Sample, new: Sample, max_cells: int, seed: int) -> Grid:
    """Split the leaves where the `new` rows pile up, and join light ones to stay within budget.

    `sample` is that of the old and the new rows together.
    """
    index, points = old.index, column_major(sample.points)
    leaves = index.leaves(points)
    rows = np.bincount(leaves, minlength=index.size)
    fresh = np.bincount(leaves[np.isin(sample.hashes, new.hashes)], minlength=index.size)
    usual = max(len(points) / index.size, 8)
    crowded = np.flatnonzero((rows > _CROWDED * usual) & (2 * fresh > rows))
    piles = {int(leaf): (points[leaves == leaf], int(rows[leaf] / usual)) for leaf in crowded}
    index = split_leaves(index, piles, seed)
    points = with_unsampled(points, leaves, old)
    if isinstance(index, BoxTree):
        while index.size > max_cells:
            index = _prune(index, _load(index, points), index.size - max_cells)
    else:
        index = _drop_anchors(index, _load(index, points), index.size - max_cells)
    return Grid.around(index, points)


def split_leaves(index: BoxTree | Voronoi, piles: Piles, seed: int) -> BoxTree | Voronoi:
    """The index with each pile's leaf split where its points lie. Leaves are numbered anew."""
    if isinstance(index, BoxTree):
        return _graft(index, {leaf: BoxTree.build(*pile, 2) for leaf, pile in piles.items()})
    return _add_anchors(index, piles, seed)


def with_unsampled(points: np.ndarray, leaves: np.ndarray, grid: Grid) -> np.ndarray:
    """The sample's points, and the centres of the leaves that have none, as of small groups."""
    unsampled = grid.centre[np.bincount(leaves, minlength=grid.size) == 0]
    return column_major(np.concatenate([points, unsampled], dtype=points.dtype))


def _load(index: BoxTree | Voronoi, points: np.ndarray) -> np.ndarray:
    return np.bincount(index.leaves(points), minlength=index.size)


def _graft(boxes: BoxTree, subtrees: dict[int, BoxTree]) -> BoxTree:
    """Put a subtree in the place of each of these leaves."""
    child, axis, split = ([part.copy()] for part in (boxes.child, boxes.axis, boxes.split))
    used, node_of = len(boxes.child), np.argsort(-boxes.child)[-boxes.size :]
    for leaf, tree in subtrees.items():
        node = node_of[leaf]
        links = np.where(tree.child >= 0, tree.child + used - 1, tree.child)
        for arrays, added in (child, links), (axis, tree.axis), (split, tree.split):
            arrays[0][node] = added[0]
            arrays.append(added[1:])
        used += len(links) - 1
    return _renumbered(boxes, *map(np.concatenate, (child, axis, split)))


def _prune(boxes: BoxTree, load: np.ndarray, n: int) -> BoxTree:
    """Join up to n of the lightest pairs of sibling leaves; never more than half of the pairs."""
    child = boxes.child.copy()
    inner = np.flatnonzero(child >= 0)
    twigs = inner[(child[child[inner]] < 0) & (child[child[inner] + 1] < 0)]
    cost = load[~child[child[twigs]]] + load[~child[child[twigs] + 1]]
    cut = twigs[np.argsort(cost, kind="stable")[: min(n, len(twigs) // 2 + 1)]]
    kept = np.setdiff1d(np.arange(len(child)), [child[cut], child[cut] + 1])
    child[cut] = -1
    child = np.where(child >= 0, np.searchsorted(kept, child), child)
    return _renumbered(boxes, child[kept], boxes.axis[kept], boxes.split[kept])


def _renumbered(like: BoxTree, child: np.ndarray, axis: np.ndarray, split: np.ndarray) -> BoxTree:
    child = np.where(child < 0, -np.cumsum(child < 0, dtype=int), child).astype(np.int32)
    return BoxTree(child, axis, split, like.origin, like.step, like.n_features)


def _add_anchors(index: Voronoi, piles: Piles, seed: int) -> Voronoi:
    """Give each pile anchors of its own, beside the one that it fell to."""
    anchors, hubs = [index.anchors], [_hub_of_anchors(index)]
    for leaf, (points, size) in piles.items():
        anchors.append(coarsen(Cells.of_points(points), size, seed)[0].mean)
        hubs.append(np.full(len(anchors[-1]), hubs[0][leaf]))
    return _regrouped(index, np.concatenate(anchors), np.concatenate(hubs))


def _drop_anchors(index: Voronoi, load: np.ndarray, n: int) -> Voronoi:
    """Drop the n lightest anchors, but none that is the heaviest of its hub."""
    hubs = _hub_of_anchors(index)
    heaviest = np.lexsort((-load, hubs))[index.starts[:-1]]
    spare = np.setdiff1d(np.arange(index.size), heaviest)
    dropped = spare[np.argsort(load[spare], kind="stable")[: max(n, 0)]]
    return _regrouped(index, np.delete(index.anchors, dropped, axis=0), np.delete(hubs, dropped))


def _hub_of_anchors(index: Voronoi) -> np.ndarray:
    return np.repeat(np.arange(len(index.hubs)), np.diff(index.starts))


def _regrouped(like: Voronoi, anchors: np.ndarray, hubs: np.ndarray) -> Voronoi:
    starts = np.cumsum([0, *np.bincount(hubs)])
    return Voronoi(like.hubs, anchors[np.argsort(hubs, kind="stable")], starts)
