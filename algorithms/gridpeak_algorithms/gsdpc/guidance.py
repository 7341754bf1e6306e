"""How constraints shape GS-DPC: they vote on which peaks merge, then hold the borders."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gridpeak_algorithms.clustering import Constraints
from gridpeak_algorithms.constraints.solver import groups, resolve
from gridpeak_algorithms.errors import InputError

from . import propagation
from .agglomerate import FORBIDDEN
from .knn_graph import KnnGraph
from .merge import Tree
from .partition import Partitioner, outflow
from .propagation import Shares
from .regions import basins, renumbered

_VOTES = (2.0, 30.0)  # the log odds of one constraint: a hint, or more than any gap
_DOUBT = 3  # the power of its rows' leads to which a constraint is trusted
_CUT = 40.0  # broken constraints that weigh as much as cutting all of one cluster's flow


@dataclass(frozen=True, eq=False)
class Guide:
    """Constraints on the sites of a graph, for k clusters or, with 0, any number."""

    plain: Partitioner
    constraints: Constraints
    k: int

    @property
    def graph(self) -> KnnGraph:
        return self.plain.graph

    def shape(self, plain: np.ndarray) -> np.ndarray:
        """Of the `plain` labels and those that votes give, the ones that break the least.

        A row on a border may just be on its wrong side, so its constraints count for less.
        """
        group, site = groups(self.constraints), self.constraints.cell
        first = np.unique(group, return_index=True)[1][group]
        must = np.column_stack([first, np.arange(len(site))])[first != np.arange(len(site))]
        ends = site[np.concatenate([must, self.constraints.cannot])]
        joins = np.arange(len(ends)) < len(must)
        shares, n_plain = self._settled(plain), plain.max() + 1
        trust = np.maximum(shares.lead[ends].prod(axis=1) ** _DOUBT, 0.05)

        def fault(labels: np.ndarray) -> float:
            broken = _together(labels, ends) != joins
            return trust[broken].sum() + self._strain(labels, n_plain)

        best, lowest = plain, fault(shares.labels)
        vote = np.where(joins, trust, -trust)
        voted = self._voted(ends, vote) if self.k else self._recut(plain, ends, vote)
        least = self._strain(shares.labels, n_plain)
        while lowest > least + 0.3 and (labels := next(voted, None)) is not None:
            if (found := fault(self._settled(labels).labels)) < lowest - 0.1:
                best, lowest = labels, found
        return best

    def pin(self, shares: Shares, centres: np.ndarray) -> tuple[Shares, np.ndarray]:
        """The (c,) labels of the constrained rows, and the shares with borders drawn round them."""
        site, sites = self.constraints.cell, self.graph.sites
        # One row does not speak for a cell of many different rows.
        speaks = (sites.spread == 0) | (2 * np.bincount(site, None, len(self.graph)) > sites.count)
        speaks[centres] = False
        held = speaks[site]
        pinned, labels = self._resolve(shares, centres), shares.labels.copy()
        held &= pinned < len(centres)
        labels[site[held]] = pinned[held]
        return propagation.settle(self.graph, labels, np.concatenate([centres, site[held]])), pinned

    def _settled(self, labels: np.ndarray) -> Shares:
        return propagation.settle(self.graph, labels, self.graph.peaks(labels))

    def _strain(self, labels: np.ndarray, n_plain: int) -> float:
        """How many broken constraints it is worth to avoid these labels."""
        if not self.k:
            return 0.3 * abs(labels.max() + 1 - n_plain)
        return _CUT * outflow(self.graph, labels).sum()

    def _voted(self, ends: np.ndarray, vote: np.ndarray) -> Iterator[np.ndarray]:
        """Cannot-links vote from the start. Must-links wait until the basins have grown into
        pieces, or each would join only two small basins and leave their clusters apart."""
        k, parts = self.k, vote < 0
        start = self._basins(ends[parts])
        for odds in _VOTES:
            for n_pieces in (2 * k + 1, 4 * k + 2, 8 * k + 4):
                pieces = self.plain.into(n_pieces, start, (ends[parts], vote[parts] * odds))
                yield self.plain.into(k, pieces, (ends, vote * odds))

    def _recut(self, plain: np.ndarray, ends: np.ndarray, vote: np.ndarray) -> Iterator[np.ndarray]:
        """With no k, the plain clusters are pieces, but those with a cannot-link inside are cut."""
        yield self._joined(plain, ends, vote)
        inside = (vote < 0) & _together(plain, ends)
        if inside.any():
            torn = np.isin(plain, plain[ends[inside, 0]])
            start = renumbered(np.where(torn, self._basins(ends[inside]) + len(plain), plain))
            votes = ends[inside], vote[inside] * _VOTES[-1]
            tree = Tree.of(self.graph, start, self.plain.least, votes=votes, home=plain)
            clusters = tree.last(plain.max() + 1)
            undone = clusters | tree.supported(np.where(clusters, -FORBIDDEN, 0))
            yield self._joined(tree.cut(undone), ends, vote)

    def _joined(self, pieces: np.ndarray, ends: np.ndarray, vote: np.ndarray) -> np.ndarray:
        """Pieces join while the votes between them are for it."""
        tree = Tree.of(self.graph, pieces, votes=(ends, vote * _VOTES[-1]))
        return tree.cut(tree.supported(np.where(tree.merges.vote > 0, 0, -2 * FORBIDDEN)))

    def _basins(self, parted: np.ndarray) -> np.ndarray:
        """The basins, with one for each of the sites in the `parted` pairs that would share one."""
        keep = self.plain.keep
        apart = np.union1d(keep, parted[_together(basins(self.graph, keep), parted)])
        return basins(self.graph, apart, 2 * self.k)

    def _resolve(self, shares: Shares, centres: np.ndarray) -> np.ndarray:
        """With no k, rows that fit in no cluster get new ones."""
        cell, points = self.constraints.cell, self.graph.sites.points
        away = np.column_stack([np.linalg.norm(points - points[c], axis=1)[cell] for c in centres])
        likely = np.zeros(away.shape)
        np.add.at(likely, (np.arange(len(cell))[:, None], shares.cluster[cell]), shares.share[cell])
        costs = away / away.max(axis=1, keepdims=True, initial=1e-300) - np.log(likely + 0.01)
        return pinned_labels(self.constraints, costs, may_add=not self.k)


def _together(labels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return labels[pairs[:, 0]] == labels[pairs[:, 1]]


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
