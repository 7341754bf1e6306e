"""Density peaks (Rodriguez and Laio, Science 2014) on weighted cells."""

from functools import cache, partial

import numpy as np
from scipy.spatial.distance import pdist

from gridpeak_algorithms.density.decision_graph import DecisionGraph, pair_blocks
from gridpeak_algorithms.density.knn_density import KnnDensity, working_size

from .cells import Cells
from .choices import Kernel, check_choice
from .clustering import NOISE, Clustering, check_k
from .errors import InputError
from .grid.grid import coarsen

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
    return Prepared(cells, kernel=kernel, cutoff=cutoff, halo=halo).cut(k)


class Prepared:
    """Keeps the decision graph, from which any number of centres can be picked."""

    def __init__(
        self,
        cells: Cells,
        *,
        kernel: str = "gaussian",
        cutoff: float | None = None,
        halo: bool = False,
    ) -> None:
        check_choice("kernel", kernel, Kernel)
        if cutoff is not None and not 0 < cutoff < np.inf:
            raise InputError(f"cutoff is {cutoff}; give a positive distance or leave it out")
        self.cells, self.cutoff, self.halo = cells, cutoff, halo
        self.level_of = cache(partial(coarsen, cells))
        self.hills_of = cache(lambda level: KnnDensity.of(level).hills)
        self.cutoff_of = cache(lambda level: cutoff or _usual_cutoff(level))
        self.graph_of = cache(partial(_graph, kernel=kernel))

    def cut(self, k: int | None) -> Clustering:
        check_k(k or 1, self.cells)
        level, parents = self.level_of(working_size(self.cells, k))
        hills = np.zeros(len(level), np.int64) if k and self.cutoff else self.hills_of(level)
        graph = self.graph_of(level, cutoff=(cutoff := self.cutoff_of(level)))
        centres = graph.centres(hills, k)
        chosen = ({} if self.cutoff else {"cutoff": cutoff}) | ({} if k else {"k": len(centres)})
        labels = graph.labels(centres)
        if self.halo:
            labels[graph.rho < _border_density(graph, labels, cutoff)[labels]] = NOISE
        details = graph.details(centres, self.cells, parents)
        return Clustering(labels[parents], marks_noise=self.halo, details=details, chosen=chosen)


def _usual_cutoff(cells: Cells) -> float:
    """The distance within which a row has 2% of the others, and at least a few, on average."""
    if len(cells) == 1:
        return 1.0
    share = min(max(_NEIGHBOUR_SHARE, _LEAST_NEIGHBOURS / len(cells)), 0.25)
    some = cells.take(np.random.default_rng(0).permutation(len(cells))[:_CUTOFF_CELLS])
    weight = some.weight / some.weight.max()
    pairs = np.outer(weight, weight)[np.triu_indices(len(some), 1)]
    return float(np.quantile(pdist(some.mean), share, weights=pairs, method="inverted_cdf")) or 1.0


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
