"""The pairs of rows whose must-link or cannot-link would settle the most doubt in GS-DPC."""

import numpy as np

from . import peaks
from .atlas import Atlas
from .clustering import NOISE, Clustering
from .gsdpc import survey_peaks
from .landscape import Landscape
from .peaks import NONE, PROMINENT

_Questions = tuple[np.ndarray, np.ndarray]


def suggest(
    atlas: Atlas,
    clustering: Clustering,
    points: np.ndarray,
    n: int,
    *,
    neighbors: int | None = None,
    seed: int = 0,
) -> _Questions:
    """At most n pairs (n, 2) of the (s, d) candidate points, and their (n,) falling doubts.

    A doubt estimates the share of all rows whose cluster the answer puts right. Most pairs ask
    whether two neighbouring peaks are one cluster; the rest ask about a row on a border.
    `neighbors` and `seed` are those of the fit.
    """
    if len(atlas.cells) < 2 or len(points) < 2:
        return NONE.reshape(0, 2), np.zeros(0)
    land = survey_peaks(atlas.cells, neighbors, seed)[0]
    row = np.full(len(land), -1)
    row[atlas.locate(points)[0]] = np.arange(len(points))
    row[clustering.labels == NOISE] = -1
    asked = _between_peaks(land, clustering, row, n), _on_borders(land, clustering, row)
    pairs, doubt = (np.concatenate(parts) for parts in zip(*asked, strict=True))
    best = np.argsort(-doubt, kind="stable")
    best = best[(pairs[best].min(axis=1) >= 0) & (pairs[best, 0] != pairs[best, 1])]
    best = best[np.sort(np.unique(np.sort(pairs[best]), axis=0, return_index=True)[1])][:n]
    return pairs[best], doubt[best] / land.cells.weight.sum()


def _between_peaks(land: Landscape, clustering: Clustering, row: np.ndarray, n: int) -> _Questions:
    """Cut the data into more pieces than clusters, and ask about those that touch.

    The closer their border is to making a cluster, the more doubt. Only a spanning forest is
    asked about, since the other answers mostly follow.
    """
    n_pieces = min(clustering.n_clusters + n, len(land))
    pieces = peaks.merge(land, land.links, peaks.basins(land, at_least=n_pieces), n_pieces)
    piece = pieces.labels
    ends = np.sort(piece[land.links.ends], axis=0)
    cross = ends[0] != ends[1]
    touching, which = np.unique(ends[0, cross] * n_pieces + ends[1, cross], return_inverse=True)
    pairs = np.column_stack(np.divmod(touching, n_pieces))
    flow = np.bincount(which, land.links.flow[cross], len(pairs))
    crossing = np.log(np.bincount(piece, land.volume)) - pieces.mixing[pieces.peaks]
    margin = crossing[pairs].min(axis=1) - np.log(flow) - PROMINENT
    weight = np.bincount(piece, land.cells.weight)
    doubt = weight[pairs].min(axis=1) / (1 + np.exp(np.minimum(np.abs(margin), 50)))
    tree, kept = np.arange(n_pieces), np.zeros(len(pairs), bool)
    for at in np.argsort(-doubt, kind="stable"):
        a, b = tree[pairs[at]]
        if a != b:
            kept[at], tree[tree == a] = True, b
    return _spokesmen(land, piece, row)[pairs[kept]], doubt[kept]


def _on_borders(land: Landscape, clustering: Clustering, row: np.ndarray) -> _Questions:
    """Ask whether a cell with neighbours in other clusters goes with its own cluster's centre."""
    labels = clustering.labels
    around = labels[land.near[:, : land.size]]
    foreign = ((around != labels[:, None]) & (around != NOISE)).mean(axis=1)
    cell = np.flatnonzero(foreign)
    centre = _spokesmen(land, labels + 1, row)[labels[cell] + 1]
    return np.column_stack([row[cell], centre]), (foreign * land.cells.weight)[cell]


def _spokesmen(land: Landscape, group: np.ndarray, row: np.ndarray) -> np.ndarray:
    """For each group of cells, the candidate in its densest cell that has one, or -1."""
    order = np.lexsort((land.rank, row < 0))
    present, first = np.unique(group[order], return_index=True)
    chosen = np.full(group.max() + 1, -1)
    chosen[present] = row[order[first]]
    return chosen
