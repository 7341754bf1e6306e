"""Which cells are noise: a sparse background if there is one, and else only far outliers."""

import numpy as np

from .knn_graph import SURE_ROWS, KnnGraph

_FAR = 6.0  # the depth at which a cell is noise in any case
_BINS = 8  # to one unit of depth
_WINDOW = 6  # bins
_LEVELLING = 0.5  # A Gaussian's rows fall to 0.37 with each unit of depth. Background's do not.
_MOSTLY = 1.25  # Noise starts where rows are at most this many times as common as in background.


def depths(graph: KnnGraph, labels: np.ndarray) -> np.ndarray:
    """(m,) how far each cell's log density lies below the upper quartile of its cluster's rows."""
    level, count = graph.own_level, _rows(graph)
    order, rows = np.lexsort((level, labels)), np.bincount(labels, count)
    quartile = np.searchsorted(np.cumsum(count[order]), np.cumsum(rows) - rows / 4)
    return (level[order[quartile]][labels] - level) * min(graph.dimension, 3)


def is_noise(graph: KnnGraph, depth: np.ndarray, constrained: np.ndarray) -> np.ndarray:
    """(m,) bool. `constrained` has the cell of each row that is known to belong to a cluster.

    If such rows are about as common in the background as other rows are, it is not noise.
    """
    noise, count = depth > _floor(graph, depth), graph.cells.count
    if noise[constrained].sum() > max(5, len(constrained) * count[noise].sum() / count.sum() / 2):
        return depth > _FAR
    return noise


def _rows(graph: KnnGraph) -> np.ndarray:
    """(m,) the rows of each cell, but a pile of equal rows does not outvote all around it."""
    count = graph.cells.count
    return np.minimum(count, 2 * count[graph.near[:, : graph.size]].max(axis=1))


def _floor(graph: KnnGraph, depth: np.ndarray) -> float:
    """The depth at which the number of rows, having fallen steeply, levels off."""
    # Depths part of the way to the neighbours fill the gaps that a lattice leaves.
    steps = depth[graph.near[:, :4]] - depth[:, None]
    between = depth[:, None] + np.hstack([way * steps for way in (0.2, 0.4, 0.6)])
    size = int(_FAR + 2) * _BINS
    bins = np.clip(between * _BINS + _WINDOW / 2, 0, size).astype(np.int64).ravel()
    rows, cells = (
        np.convolve(np.bincount(bins, weights, size + 1)[:size], np.ones(_WINDOW), "valid")
        / between.shape[1]
        for weights in (np.repeat(_rows(graph), between.shape[1]), None)
    )
    here = np.arange(_BINS, int(_FAR) * _BINS)
    error = np.sqrt(1 / (cells[here] + 0.1) + 1 / (cells[here + _BINS] + 0.1))
    kept = (rows[here + _BINS] + 0.5) / (rows[here] + 0.5) * np.exp(-2 * error)
    kept[rows[here] > rows.max() / 5] = 0
    if kept.max() <= _LEVELLING:
        return _FAR
    flat = here[: kept.argmax() + 1]
    # Neighbourhoods blur a cluster's edge outwards, so noise may start a little earlier. A cell of
    # many rows takes the edge along with the background, so there it starts a little later.
    slack, later = (1, 1) if np.median(graph.cells.count) >= SURE_ROWS else (_MOSTLY, 0)
    return (flat[np.argmax(rows[flat] <= slack * rows[flat[-1]])] + later) / _BINS
