"""GS-DPC: cells climb to density peaks, and peaks merge until each stands clear of the rest.

After Yang and Liu (2024), with cells that adapt to the data, steps only between neighbours, and
centres chosen by prominence. Costs one search for each cell's nearest neighbours, then O(m).
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE, Clustering, Constraints, check_k
from gridpeak_algorithms.errors import InputError

from . import merge, necks, propagation
from .active_queries import Questions, best_questions
from .knn_graph import KnnGraph
from .merge import NONE, Regions
from .noise import depths, is_noise


class Prepared:
    """The cells' graph and its natural clusters, from which any number of clusters is quick."""

    def __init__(
        self,
        cells: Cells,
        *,
        neighbors: int | None = None,
        min_cluster_size: int | None = None,
        noise: bool = True,
        centres: Sequence[int] | None = None,
        constraints: Constraints | None = None,
        seed: int = 0,
    ) -> None:
        self.cells, self.neighbors, self.least = cells, neighbors, min_cluster_size or 0
        self.marks_noise, self.centres = noise, centres
        self.constraints, self.seed = constraints, seed

    @cached_property
    def graph(self) -> KnnGraph:
        return KnnGraph.of(self.cells, self.neighbors, self.seed)

    @cached_property
    def natural(self) -> Regions:
        """The clusters with no k and no constraints."""
        graph = self.graph
        return necks.confirm(graph, merge.merge(graph, graph.links, merge.basins(graph)))

    def cut(self, k: int | None) -> Clustering:
        """Cluster the cells around their prominent peaks, or k peaks, or the cells in `centres`.

        `details` has the decision graph: (m,) "rho" (1 at the densest cell), "delta" and
        "prominence", and the "centres" of clusters 0, 1, ...
        """
        cells, constraints, least = self.cells, self.constraints, self.least
        keep = _picked(self.centres, k, cells)
        k = k or len(keep)
        check_k(k, cells)
        if len(cells) == 1:
            return _one_cell(k, self.marks_noise, constraints)
        graph, natural = self.graph, self.natural
        regions, outcast = _regions(graph, natural, k, least, keep)
        pinned, constrained = None, NONE
        if constraints is None:
            shares = propagation.settle(graph, regions.labels, regions.peaks)
        else:
            from .guidance import Guide  # It imports SciPy, which is slow to load.

            guide = Guide(graph, natural, constraints, k, least, keep)
            regions, constrained = guide.shape(regions), constraints.cell
            shares = propagation.settle(graph, regions.labels, regions.peaks)
            shares, pinned = guide.pin(shares, regions.peaks)
        labels = shares.labels.copy()
        if np.bincount(labels, cells.count).min() < least:
            labels = regions.labels
        depth = depths(graph, labels)
        if self.marks_noise:
            marked = outcast | is_noise(graph, depth, constrained)
            marked[regions.peaks] = marked[constrained[cells.spread[constrained] == 0]] = False
            marked &= (np.bincount(labels, cells.count * ~marked) >= least)[labels]
            labels[marked] = NOISE
        strength = np.where(labels == NOISE, 0, shares.lead * np.exp(-np.maximum(depth, 0) / 2))
        details = {
            "rho": np.exp(np.maximum(graph.dimension * (graph.level - graph.level.max()), -700)),
            "delta": graph.delta.copy(),
            "prominence": natural.prominence.copy(),
            "centres": regions.peaks,
        }
        chosen: dict[str, float] = {} if self.neighbors else {"neighbors": graph.size}
        notes = _notes(0 if len(keep) else k, len(natural.peaks))
        return Clustering(labels, None, self.marks_noise, strength, pinned, details, chosen, notes)

    def suggest(self, clustering: Clustering, cell: np.ndarray, n: int) -> Questions:
        """The n pairs most worth a constraint, among candidate rows that lie in these cells."""
        if len(self.cells) < 2 or len(cell) < 2:
            return NONE.reshape(0, 2), np.zeros(0)
        return best_questions(self.graph, clustering, cell, n)


def _regions(
    graph: KnnGraph, natural: Regions, k: int, least: int, keep: np.ndarray
) -> tuple[Regions, np.ndarray]:
    """The clusters, and the (m,) mask of the cells in groups that are apart but too small."""
    regions, outcast = natural, np.zeros(len(graph), bool)
    if len(keep) or k not in (0, len(natural.peaks)) or (k and least):
        regions = merge.merge(graph, graph.links, merge.basins(graph, keep, 2 * k), k, least, keep)
    rows = np.bincount(regions.labels, graph.cells.count)
    if rows.min() >= least:
        return regions, outcast
    if k or least > rows.sum():
        raise InputError(
            f"there are not {k or 1} clusters of at least {least} rows; lower --min-cluster-size"
        )
    regions = merge.merge(graph, graph.links, regions, 0, least, regions.peaks[rows >= least])
    large = np.bincount(regions.labels, graph.cells.count) >= least
    joined = merge.merge(graph, graph.links, regions, large.sum() or 1, least, regions.peaks[large])
    return joined, ~large[regions.labels] & large.any()


def _picked(centres: Sequence[int] | None, k: int | None, cells: Cells) -> np.ndarray:
    if centres is None:
        return NONE
    keep = np.unique(np.asarray(centres, np.int64))
    if not len(keep) or len(keep) < len(centres) or keep[0] < 0 or keep[-1] >= len(cells):
        raise InputError(f"centres must be different cells from 0 to {len(cells) - 1}")
    if k and k != len(keep):
        raise InputError(f"k is {k}, but {len(keep)} centres are given; leave k out")
    return keep


def _one_cell(k: int, noise: bool, constraints: Constraints | None) -> Clustering:
    first, pinned = np.zeros(1, np.int64), None
    if constraints is not None:
        from .guidance import pinned_labels

        pinned = pinned_labels(constraints, np.zeros((len(constraints.cell), 1)), may_add=not k)
    graph = {"rho": np.ones(1), "delta": np.zeros(1), "prominence": np.zeros(1), "centres": first}
    return Clustering(first, None, noise, np.ones(1), pinned, graph)


def _notes(k: int, n_prominent: int) -> tuple[str, ...]:
    if k <= n_prominent:
        return ()
    found = "1 clear peak" if n_prominent == 1 else f"{n_prominent} clear peaks"
    return (f"The data has {found}, so clusters were split at their thinnest places to make {k}.",)
