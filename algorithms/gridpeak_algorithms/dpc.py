"""Density peaks (Rodriguez and Laio, Science 2014) on weighted cells."""

from functools import lru_cache

import numpy as np
from scipy.spatial.distance import pdist

from .cells import Cells
from .clustering import NOISE, Clustering, check_k
from .decision import DecisionGraph, pair_blocks
from .errors import InputError
from .terrain import Terrain, working_level

_KERNELS = {
    # The floor keeps exp out of its slow path for results that are all but zero.
    "gaussian": lambda squares, cutoff: np.exp(np.maximum(squares / -(cutoff**2), -100)),
    "cutoff": lambda squares, cutoff: np.sqrt(squares) < cutoff,
}
_NEIGHBOUR_SHARE = 0.02  # the paper's rule of thumb
_LEAST_NEIGHBOURS = 4
_CUTOFF_CELLS = 1024


def fit(
    cells: Cells,
    *,
    k: int | None = None,
    kernel: str = "gaussian",
    cutoff: float | None = None,
    halo: bool = False,
) -> Clustering:
    """Each cell follows its nearest denser cell, up to a centre. O(m^2 d) on the working level.

    rho is the weight around a cell, its own included. With `halo`, what lies below its cluster's
    highest border density is noise. Unless both `k` and `cutoff` are given, the hills of the
    density guide the choice of centres.
    """
    if kernel not in _KERNELS:
        raise InputError(f"there is no kernel {kernel!r}; use {' or '.join(_KERNELS)}")
    if cutoff is not None and not 0 < cutoff < np.inf:
        raise InputError(f"cutoff is {cutoff}; give a positive distance or leave it out")
    check_k(k or 1, cells)
    level, parents = working_level(cells, k)
    hills = np.zeros(len(level), np.int64) if k and cutoff else Terrain.of(level).hills
    chosen: dict[str, float] = {}
    if cutoff is None:
        cutoff = chosen["cutoff"] = _usual_cutoff(level)
    graph = _graph(level, kernel, cutoff)
    centres = graph.centres(hills, k)
    if k is None:
        chosen["k"] = len(centres)
    labels = graph.labels(centres)
    if halo:
        labels[graph.rho < _border_density(graph, labels, cutoff)[labels]] = NOISE
    details = graph.details(centres, cells, parents)
    return Clustering(labels[parents], marks_noise=halo, details=details, chosen=chosen)


@lru_cache(maxsize=1)
def _usual_cutoff(cells: Cells) -> float:
    """The distance within which a row has 2% of the others, and at least a few, on average."""
    if len(cells) == 1:
        return 1.0
    share = min(max(_NEIGHBOUR_SHARE, _LEAST_NEIGHBOURS / len(cells)), 0.25)
    some = cells.take(np.random.default_rng(0).permutation(len(cells))[:_CUTOFF_CELLS])
    weight = some.weight / some.weight.max()
    pairs = np.outer(weight, weight)[np.triu_indices(len(some), 1)]
    return float(np.quantile(pdist(some.mean), share, weights=pairs, method="inverted_cdf")) or 1.0


@lru_cache(maxsize=1)
def _graph(cells: Cells, kernel: str, cutoff: float) -> DecisionGraph:
    rho = cells.weight.copy()
    for block, squares in pair_blocks(cells.mean):
        near = _KERNELS[kernel](squares, cutoff)
        rho[block] += near @ cells.weight[: block.stop]
        rho[: block.stop] += cells.weight[block] @ near
    return DecisionGraph.of(cells, rho)


def _border_density(graph: DecisionGraph, labels: np.ndarray, cutoff: float) -> np.ndarray:
    """(k,) the highest mean rho of a cluster's cell and another's within the cutoff of it."""
    border = np.zeros(labels.max() + 1)
    for block, squares in pair_blocks(graph.cells.mean):
        foreign = labels[block, None] != labels[: block.stop]
        a, b = np.nonzero(foreign & _KERNELS["cutoff"](squares, cutoff))
        a += block.start
        for side in (a, b):
            np.maximum.at(border, labels[side], (graph.rho[a] + graph.rho[b]) / 2)
    return border
