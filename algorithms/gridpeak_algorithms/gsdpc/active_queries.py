"""The pairs of rows whose must-link or cannot-link would settle the most doubt in GS-DPC."""

import numpy as np

from gridpeak_algorithms.clustering import NOISE

from .knn_graph import KnnGraph
from .merge import Tree
from .regions import basins

Questions = tuple[np.ndarray, np.ndarray]


def best_questions(graph: KnnGraph, labels: np.ndarray, site: np.ndarray, n: int) -> Questions:
    """At most n pairs (n, 2) of candidate rows, given their (s,) sites, and (n,) falling doubts.

    A doubt estimates the share of all rows whose cluster the answer puts right. Most pairs ask
    whether two neighbouring peaks are one cluster; the rest ask about a row on a border.
    """
    row = np.full(len(graph), -1)
    row[site] = np.arange(len(site))
    row[labels == NOISE] = -1
    asked = _between_peaks(graph, labels.max() + 1 + n, row), _on_borders(graph, labels, row)
    pairs, doubt = (np.concatenate(parts) for parts in zip(*asked, strict=True))
    best = np.argsort(-doubt, kind="stable")
    best = best[(pairs[best].min(axis=1) >= 0) & (pairs[best, 0] != pairs[best, 1])]
    best = best[np.sort(np.unique(np.sort(pairs[best]), axis=0, return_index=True)[1])][:n]
    return pairs[best], doubt[best]


def _between_peaks(graph: KnnGraph, n_pieces: int, row: np.ndarray) -> Questions:
    """For each merge, ask about the peaks of its two sides. The closer its evidence is to 0, the
    more doubt."""
    tree = Tree.of(graph, basins(graph, at_least=n_pieces))
    spokesmen = _spokesmen(graph, tree.leaf, row)
    rank = np.argsort(np.lexsort((graph.rank[graph.peaks(tree.leaf)], spokesmen < 0)))
    doubt = tree.merges.weight.min(axis=1) / (1 + np.exp(np.minimum(np.abs(tree.evidence), 50)))
    return spokesmen[tree.contests(rank)], doubt


def _on_borders(graph: KnnGraph, labels: np.ndarray, row: np.ndarray) -> Questions:
    """Ask whether a site with neighbours in other clusters goes with its own cluster's centre."""
    sites = graph.sites
    around = labels[sites.near[:, : sites.size]]
    foreign = ((around != labels[:, None]) & (around != NOISE)).mean(axis=1)
    site = np.flatnonzero(foreign)
    centre = _spokesmen(graph, labels + 1, row)[labels[site] + 1]
    return np.column_stack([row[site], centre]), (foreign * sites.weight / sites.weight.sum())[site]


def _spokesmen(graph: KnnGraph, group: np.ndarray, row: np.ndarray) -> np.ndarray:
    """For each group of sites, the candidate in its densest site that has one, or -1."""
    order = np.lexsort((graph.rank, row < 0))
    present, first = np.unique(group[order], return_index=True)
    chosen = np.full(group.max() + 1, -1)
    chosen[present] = row[order[first]]
    return chosen
