"""GS-DPC: cells climb to density peaks, and peaks merge until each stands clear of the rest.

After Yang and Liu (2024), with cells that adapt to the data, steps only between neighbours, and
centres chosen from a merge tree. Costs one search for each cell's nearest neighbours, then about
O(m log m). docs/equations.md has the equations.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE, Clustering, Constraints, Levels, check_k
from gridpeak_algorithms.errors import InputError

from . import propagation
from .active_queries import Questions, best_questions
from .knn_graph import KnnGraph
from .levels import levels_around
from .mixture import better_mixture, mixture_labels
from .noise import depths, is_noise
from .parameters import DEFAULTS, Parameters
from .partition import Partitioner
from .regions import NONE
from .sites import Sites
from .stability import stability
lazy from .guidance import Guide, pinned_labels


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
        level: int | None = None,
        constraints: Constraints | None = None,
        previous: np.ndarray | None = None,
        seed: int = 0,
        parameters: Parameters = DEFAULTS,
    ) -> None:
        self.cells, self.neighbors, self.least = cells, neighbors, min_cluster_size or 0
        self.marks_noise, self.centres, self.level = noise, centres, level
        self.constraints, self.seed, self.parameters = constraints, seed, parameters
        self.previous = previous  # for each cell, its label in an earlier run

    @cached_property
    def graph(self) -> KnnGraph:
        sites = Sites.of(self.cells, self.neighbors, self.seed, self.parameters)
        return KnnGraph.of(sites, self.seed, self.parameters)

    @cached_property
    def plain(self) -> Partitioner:
        sites = self.graph.sites
        previous = None if self.previous is None else self.previous[sites.first].astype(np.int64)
        keep = sites.of_cell[_picked(self.centres, self.cells)]
        return Partitioner(self.graph, self.least, keep, previous)

    def cut(self, k: int | None) -> Clustering:
        """Cluster the cells around their prominent peaks, or k peaks, or the cells in `centres`.

        `details` has the decision graph: (m,) "rho" (1 at the densest cell), "delta" and
        "prominence", and the "centres" of clusters 0, 1, ...
        """
        k = self._checked(k)
        if len(self.cells) == 1:
            return _one_cell(k, self.marks_noise, self.constraints)
        graph, plain = self.graph, self.plain
        if k > len(graph):
            raise InputError(f"k is {k}, but only {len(graph)} rows differ by more than rounding")
        rough, guide = plain.cut(k), self._guide(plain, k)
        if np.bincount(rough, graph.sites.count).min() < self.least:
            raise InputError(
                f"there are not {k or 1} clusters of at least {self.least} rows; "
                "lower --min-cluster-size"
            )
        mixture = better_mixture(plain, rough, k)
        rough = rough if mixture is None else mixture
        rough = guide.shape(rough) if guide else rough
        rough, centres = _by_centre(plain, rough)
        shares, pinned = propagation.settle(graph, rough, centres), None
        if guide:
            shares, pinned = guide.pin(shares, centres)
        labels = shares.labels.copy()
        if np.bincount(labels, graph.sites.count).min() < self.least:
            labels = rough
        levels = levels_around(graph, plain.tree.leaf, labels)
        depth = depths(graph, labels)
        noise = self._noise(labels, depth, centres, plain.outcasts() & (not k))
        if self.level is not None and self.level != levels.own:
            levels = _at_level(levels, self.level, guide is not None)
            labels = levels.labels[levels.own].astype(np.int64)
            centres = graph.peaks(labels)
            noise[centres] = False
            shares = propagation.settle(graph, labels, centres)
        n = len(centres) if guide or self.level is not None else k

        def cut_again(other: KnnGraph) -> np.ndarray:
            if mixture is not None:
                return mixture_labels(other, k)
            return replace(plain, graph=other, previous=None).cut(n)

        site = graph.sites.of_cell
        strength = np.where(noise, 0, shares.lead * np.exp(-np.maximum(depth, 0) / 2))
        return Clustering(
            labels=np.where(noise, NOISE, labels)[site],
            marks_noise=self.marks_noise,
            strength=strength[site],
            pinned=pinned,
            details=_decision_graph(plain, centres),
            chosen={} if self.neighbors else {"neighbors": graph.sites.size},
            notes=_notes(0 if len(plain.keep) else k, len(plain.large)),
            stability=stability(graph, labels, cut_again),
            levels=replace(levels, labels=np.where(noise, NOISE, levels.labels)[:, site]),
        )

    def suggest(self, clustering: Clustering, cell: np.ndarray, n: int) -> Questions:
        """The n pairs most worth a constraint, among candidate rows that lie in these cells."""
        if len(self.cells) < 2 or len(cell) < 2:
            return NONE.reshape(0, 2), np.zeros(0)
        sites = self.graph.sites
        return best_questions(self.graph, clustering.labels[sites.first], sites.of_cell[cell], n)

    def _checked(self, k: int | None) -> int:
        """The number of clusters asked for, or 0."""
        picked = len(_picked(self.centres, self.cells))
        if k and picked and k != picked:
            raise InputError(f"k is {k}, but {picked} centres are given; leave k out")
        if self.level is not None and (k or picked):
            raise InputError("a level sets the clusters by itself; leave out k and the centres")
        check_k(k or picked, self.cells)
        return k or picked

    def _guide(self, plain: Partitioner, k: int) -> Guide | None:
        if self.constraints is None:
            return None
        site = self.graph.sites.of_cell[self.constraints.cell]
        return Guide(plain, replace(self.constraints, cell=site), k)

    def _noise(
        self, labels: np.ndarray, depth: np.ndarray, centres: np.ndarray, outcast: np.ndarray
    ) -> np.ndarray:
        sites = self.graph.sites
        if not self.marks_noise:
            return np.zeros(len(labels), bool)
        constrained = sites.of_cell[self.constraints.cell] if self.constraints else NONE
        noise = outcast | is_noise(self.graph, depth, constrained)
        noise[centres] = noise[constrained[sites.spread[constrained] == 0]] = False
        return noise & (np.bincount(labels, sites.count * ~noise) >= self.least)[labels]


def _by_centre(plain: Partitioner, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels in the order of their clusters' centres, and those."""
    centres = plain.graph.peaks(labels)
    centres[labels[plain.keep]] = plain.keep
    return np.argsort(np.argsort(centres))[labels], np.sort(centres)


def _at_level(levels: Levels, level: int, constrained: bool) -> Levels:
    if not 0 <= level < len(levels.labels):
        raise InputError(f"level is {level}, but the levels are 0 to {len(levels.labels) - 1}")
    if constrained:
        raise InputError(f"the constraints hold only at level {levels.own}; give k instead")
    return replace(levels, own=level)


def _decision_graph(plain: Partitioner, centres: np.ndarray) -> dict[str, np.ndarray]:
    """Of cells that are copies of one row, the first stands for all."""
    graph, sites = plain.graph, plain.graph.sites
    delta, prominence = np.zeros((2, len(sites.of_cell)))
    delta[sites.first], prominence[sites.first] = graph.delta, plain.prominence
    rho = np.exp(np.maximum(graph.density - graph.density.max(), -700))[sites.of_cell]
    return {"rho": rho, "delta": delta, "prominence": prominence, "centres": sites.first[centres]}


def _picked(centres: Sequence[int] | None, cells: Cells) -> np.ndarray:
    if centres is None:
        return NONE
    keep = np.unique(np.asarray(centres, np.int64))
    if not len(keep) or len(keep) < len(centres) or keep[0] < 0 or keep[-1] >= len(cells):
        raise InputError(f"centres must be different cells from 0 to {len(cells) - 1}")
    return keep


def _one_cell(k: int, noise: bool, constraints: Constraints | None) -> Clustering:
    first, pinned = np.zeros(1, np.int64), None
    if constraints is not None:
        pinned = pinned_labels(constraints, np.zeros((len(constraints.cell), 1)), may_add=not k)
    graph = {"rho": np.ones(1), "delta": np.zeros(1), "prominence": np.zeros(1), "centres": first}
    levels = Levels(first[None].astype(np.int32), np.ones(1), 0)
    return Clustering(first, None, noise, np.ones(1), pinned, graph, {}, (), np.ones(1), levels)


def _notes(k: int, n_prominent: int) -> tuple[str, ...]:
    if k <= n_prominent:
        return ()
    found = "1 clear peak" if n_prominent == 1 else f"{n_prominent} clear peaks"
    return (f"The data has {found}, so clusters were split at their thinnest places to make {k}.",)
