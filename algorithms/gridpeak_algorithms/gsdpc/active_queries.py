"""The pairs of rows whose must-link or cannot-link would settle the most doubt in GS-DPC."""

import numpy as np

from gridpeak_algorithms.clustering import NOISE, Clustering

from . import merge
from .knn_graph import KnnGraph
from .merge import PROMINENT

Questions = tuple[np.ndarray, np.ndarray]


def best_questions(graph: KnnGraph, clustering: Clustering, cell: np.ndarray, n: int) -> Questions:
    """At most n pairs (n, 2) of candidate rows, given their (s,) cells, and (n,) falling doubts.

    A doubt estimates the share of all rows whose cluster the answer puts right. Most pairs ask
    whether two neighbouring peaks are one cluster; the rest ask about a row on a border.
    """
    row = np.full(len(graph), -1)
    row[cell] = np.arange(len(cell))
    row[clustering.labels == NOISE] = -1
    asked = _between_peaks(graph, clustering, row, n), _on_borders(graph, clustering, row)
    pairs, doubt = (np.concatenate(parts) for parts in zip(*asked, strict=True))
    best = np.argsort(-doubt, kind="stable")
    best = best[(pairs[best].min(axis=1) >= 0) & (pairs[best, 0] != pairs[best, 1])]
    best = best[np.sort(np.unique(np.sort(pairs[best]), axis=0, return_index=True)[1])][:n]
    return pairs[best], doubt[best] / graph.cells.weight.sum()


def _between_peaks(graph: KnnGraph, clustering: Clustering, row: np.ndarray, n: int) -> Questions:
    """Cut the data into more pieces than clusters, and ask about those that touch.

    The closer their border is to making a cluster, the more doubt. Only a spanning forest is
    asked about, since the other answers mostly follow.
    """
    n_pieces = min(clustering.n_clusters + n, len(graph))
    pieces = merge.merge(graph, graph.links, merge.basins(graph, at_least=n_pieces), n_pieces)
    piece = pieces.labels
    ends = np.sort(piece[graph.links.ends], axis=0)
    cross = ends[0] != ends[1]
    touching, which = np.unique(ends[0, cross] * n_pieces + ends[1, cross], return_inverse=True)
    pairs = np.column_stack(np.divmod(touching, n_pieces))
    flow = np.bincount(which, graph.links.flow[cross], len(pairs))
    crossing = np.log(np.bincount(piece, graph.volume)) - pieces.mixing[pieces.peaks]
    margin = crossing[pairs].min(axis=1) - np.log(flow) - PROMINENT
    weight = np.bincount(piece, graph.cells.weight)
    doubt = weight[pairs].min(axis=1) / (1 + np.exp(np.minimum(np.abs(margin), 50)))
    tree, kept = np.arange(n_pieces), np.zeros(len(pairs), bool)
    for at in np.argsort(-doubt, kind="stable"):
        a, b = tree[pairs[at]]
        if a != b:
            kept[at], tree[tree == a] = True, b
    return _spokesmen(graph, piece, row)[pairs[kept]], doubt[kept]


def _on_borders(graph: KnnGraph, clustering: Clustering, row: np.ndarray) -> Questions:
    """Ask whether a cell with neighbours in other clusters goes with its own cluster's centre."""
    labels = clustering.labels
    around = labels[graph.near[:, : graph.size]]
    foreign = ((around != labels[:, None]) & (around != NOISE)).mean(axis=1)
    cell = np.flatnonzero(foreign)
    centre = _spokesmen(graph, labels + 1, row)[labels[cell] + 1]
    return np.column_stack([row[cell], centre]), (foreign * graph.cells.weight)[cell]


def _spokesmen(graph: KnnGraph, group: np.ndarray, row: np.ndarray) -> np.ndarray:
    """For each group of cells, the candidate in its densest cell that has one, or -1."""
    order = np.lexsort((graph.rank, row < 0))
    present, first = np.unique(group[order], return_index=True)
    chosen = np.full(group.max() + 1, -1)
    chosen[present] = row[order[first]]
    return chosen
