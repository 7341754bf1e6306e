"""How constraints shape GS-DPC: they vote on which peaks merge, then hold the borders."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridpeak_algorithms.clustering import Constraints
from gridpeak_algorithms.constraints.solver import groups, resolve
from gridpeak_algorithms.errors import InputError

from . import merge, propagation
from .knn_graph import KnnGraph, Links
from .merge import Regions
from .propagation import Shares

_VOTES = (2.0, 30.0)  # the log odds of one constraint: a hint, or more than any gap
_DOUBT = 3  # the power of its rows' leads to which a constraint is trusted
_CUT = 40.0  # broken constraints that weigh as much as cutting all of one cluster's flow


@dataclass(frozen=True, eq=False)
class Guide:
    """Constraints on the graph, with the `k`, `least` and `keep` of `merge.merge`."""

    graph: KnnGraph
    natural: Regions  # the clusters with no k and no constraints
    constraints: Constraints
    k: int
    least: int
    keep: np.ndarray

    def shape(self, plain: Regions) -> Regions:
        """Of the `plain` regions and those that votes give, the ones that break the least.

        A row on a border may just be on its wrong side, so its constraints count for less.
        """
        group, cell = groups(self.constraints), self.constraints.cell
        first = np.unique(group, return_index=True)[1][group]
        must = np.column_stack([first, np.arange(len(cell))])[first != np.arange(len(cell))]
        ends = cell[np.concatenate([must, self.constraints.cannot])].T
        joins = np.arange(ends.shape[1]) < len(must)
        shares = propagation.settle(self.graph, plain.labels, plain.peaks)
        trust = np.maximum(shares.lead[ends].prod(axis=0) ** _DOUBT, 0.05)

        def fault(labels: np.ndarray) -> float:
            broken = (labels[ends[0]] == labels[ends[1]]) != joins
            return trust[broken].sum() + self._strain(labels, len(plain.peaks))

        best, lowest = plain, fault(shares.labels)
        voted = self._voted(plain, ends, np.where(joins, trust, -trust))
        least = self._strain(shares.labels, len(plain.peaks))
        while lowest > least + 0.3 and (regions := next(voted, None)):
            found = fault(propagation.settle(self.graph, regions.labels, regions.peaks).labels)
            if found < lowest - 0.1:
                best, lowest = regions, found
        return best

    def pin(self, shares: Shares, centres: np.ndarray) -> tuple[Shares, np.ndarray]:
        """The (c,) labels of the constrained rows, and the shares with borders drawn round them."""
        cell, cells = self.constraints.cell, self.graph.cells
        # One row does not speak for a cell of many different rows.
        speaks = (cells.spread == 0) | (2 * np.bincount(cell, minlength=len(cells)) > cells.count)
        speaks[centres] = False
        held = speaks[cell]
        pinned, labels = self._resolve(shares, centres), shares.labels.copy()
        held &= pinned < len(centres)
        labels[cell[held]] = pinned[held]
        return propagation.settle(self.graph, labels, np.concatenate([centres, cell[held]])), pinned

    def _strain(self, labels: np.ndarray, n_plain: int) -> float:
        """How many broken constraints it is worth to avoid these labels."""
        if not self.k:
            return 0.3 * abs(labels.max() + 1 - n_plain)
        ends, flow = self.graph.links[:2]
        sides = labels[ends]
        cut = sum(np.bincount(side, flow * (sides[0] != sides[1]), self.k) for side in sides)
        return _CUT * (cut / np.bincount(labels, self.graph.volume)).sum()

    def _voted(self, plain: Regions, ends: np.ndarray, vote: np.ndarray) -> Iterator[Regions]:
        """Cannot-links vote from the start. Must-links wait until the basins have grown into
        pieces, or each would join only two small basins and leave their clusters apart."""
        graph, k = self.graph, self.k
        parts, basin = vote < 0, merge.basins(graph, self.keep).peak
        together = ends[:, parts & (basin[ends[0]] == basin[ends[1]])]
        start = merge.basins(graph, np.union1d(self.keep, together), 2 * k)
        if not k:
            yield from self._recut(plain, start, ends, vote)
            return
        for odds in _VOTES:
            every = self._links(ends, vote * odds)
            parting = self._links(ends[:, parts], vote[parts] * odds)
            for n_pieces in (2 * k + 1, 4 * k + 2, 8 * k + 4):
                pieces = merge.merge(graph, parting, start, n_pieces, self.least, self.keep)
                yield merge.merge(graph, every, pieces, k, self.least, self.keep)

    def _recut(
        self, plain: Regions, basins: Regions, ends: np.ndarray, vote: np.ndarray
    ) -> Iterator[Regions]:
        """With no k, the plain clusters are pieces, but those with a cannot-link inside are cut."""
        graph, parts, sides = self.graph, vote < 0, plain.peak[ends]
        yield self._joined(plain, ends, vote)
        torn = np.isin(plain.peak, sides[0, parts & (sides[0] == sides[1])])
        if torn.any():
            start = Regions(*(np.where(torn, *pair) for pair in zip(basins, plain, strict=True)))
            links = self._links(ends[:, parts], vote[parts] * _VOTES[-1])
            pieces = merge.merge(
                graph, links, start, 0, self.least, plain.peaks[~torn[plain.peaks]]
            )
            yield self._joined(pieces, ends, vote)

    def _joined(self, pieces: Regions, ends: np.ndarray, vote: np.ndarray) -> Regions:
        """Pieces without a must-link to another stay as they are."""
        sides = pieces.peak[ends]
        alone = np.setdiff1d(pieces.peaks, sides[:, (vote > 0) & (sides[0] != sides[1])])
        links = self._links(ends, vote * _VOTES[-1])
        return merge.merge(self.graph, links, pieces, 0, self.least, alone)

    def _links(self, ends: np.ndarray, vote: np.ndarray) -> Links:
        return self._bridged.plus(ends, self.graph.level[ends].min(axis=0) - 3, vote)

    @cached_property
    def _bridged(self) -> Links:
        """Links with a way out for a cluster that may not join its only neighbour."""
        if not self.k or len(self.natural.peaks) == 1:
            return self.graph.links
        return merge.bridged(self.graph, self.graph.links, self.natural)

    def _resolve(self, shares: Shares, centres: np.ndarray) -> np.ndarray:
        """With no k, rows that fit in no cluster get new ones."""
        cell, points = self.constraints.cell, self.graph.points
        away = np.column_stack([np.linalg.norm(points - points[c], axis=1)[cell] for c in centres])
        likely = np.zeros(away.shape)
        np.add.at(likely, (np.arange(len(cell))[:, None], shares.cluster[cell]), shares.share[cell])
        costs = away / away.max(axis=1, keepdims=True, initial=1e-300) - np.log(likely + 0.01)
        return pinned_labels(self.constraints, costs, may_add=not self.k)


def pinned_labels(constraints: Constraints, costs: np.ndarray, may_add: bool) -> np.ndarray:
    """As `resolve`, but it may add as many labels as the cannot-links need."""
    groups(constraints)  # No number of labels mends a contradiction.
    k, spare = costs.shape[1], 0
    while True:
        dearer = np.broadcast_to(costs.max(initial=0) + 10 + np.arange(spare), (len(costs), spare))
        try:
            labels = resolve(constraints, np.hstack([costs, dearer]))
        except InputError:
            if not may_add:
                raise
            spare = 2 * spare + 1
        else:
            return np.searchsorted(np.union1d(np.arange(k), labels), labels)
