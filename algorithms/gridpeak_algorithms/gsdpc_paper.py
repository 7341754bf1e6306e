"""GS-DPC as published (Yang Jinrui and Liu Ji, 2024): density peaks on a regular grid."""

from contextlib import suppress
from functools import cache, partial

import numpy as np
from scipy.spatial.distance import cdist

from gridpeak_algorithms.constraints.solver import groups, resolve
from gridpeak_algorithms.density.decision_graph import DecisionGraph
from gridpeak_algorithms.density.knn_density import KnnDensity, n_varying, working_size

from .cells import Cells
from .clustering import Clustering, Constraints, check_k
from .errors import InputError
from .grid.grid import coarsen

_MOST_DIVISIONS = 2**40
_MIXED = 0.02  # the share of a hill that may lie in boxes of other hills
_FENCE = 10  # widths of the bulk beyond which a row does not stretch the grid
_SPARE_CENTRES = 8


def fit(
    cells: Cells,
    *,
    k: int | None = None,
    divisions: int | None = None,
    constraints: Constraints | None = None,
) -> Clustering:
    """One cut of `Prepared`."""
    return Prepared(cells, divisions=divisions, constraints=constraints).cut(k)


class Prepared:
    """Cuts each axis into `divisions`, and finds the density peaks among the boxes that hold rows.

    A box's rho is its weight. Constraints move only the rows that they name. O(boxes^2 d).
    """

    def __init__(
        self, cells: Cells, *, divisions: int | None = None, constraints: Constraints | None = None
    ) -> None:
        if divisions is not None and not 1 <= divisions <= _MOST_DIVISIONS:
            raise InputError(
                f"divisions is {divisions}; give a number from 1 to 2**40 or leave it out"
            )
        self.cells, self.divisions, self.constraints = cells, divisions, constraints
        self.level_of = cache(partial(coarsen, cells))
        hills_of = self.hills_of = cache(lambda level: KnnDensity.of(level).hills)
        boxes_of = self.boxes_of = cache(lambda level, n: _boxes(level, hills_of(level), n))
        self.graph_of = cache(lambda level, n: _graph(level.pool(boxes_of(level, n)[0])))

    def cut(self, k: int | None) -> Clustering:
        cells, constraints = self.cells, self.constraints
        check_k(k or 1, cells)
        level, parents = self.level_of(working_size(cells, k))
        divisions = self.divisions or self._usual_divisions(level, k or 1)
        (box, hills), graph = self.boxes_of(level, divisions), self.graph_of(level, divisions)
        boxes, box = graph.cells, box[parents]
        if k is not None and k > len(boxes):
            raise InputError(f"k is {k}, but only {len(boxes)} boxes hold rows; raise --divisions")
        centres, pinned = graph.centres(hills, k), None
        if constraints is not None:
            if k is None:
                centres = _enough_centres(graph, hills, constraints)
            start = graph.labels(centres)[box[constraints.cell]]
            pinned = mend(constraints, start, boxes.mean[centres])
        chosen: dict[str, float] = {} if self.divisions else {"divisions": divisions}
        chosen |= {} if k else {"k": len(centres)}
        details = graph.details(centres, cells, box)
        return Clustering(graph.labels(centres)[box], pinned=pinned, details=details, chosen=chosen)

    def _usual_divisions(self, cells: Cells, k: int) -> int:
        """The d-th root of the number of cells, raised until 2k boxes keep the hills apart."""
        hills = self.hills_of(cells)
        divisions = round(len(cells) ** (1 / max(n_varying(cells), 1)))
        while divisions < _MOST_DIVISIONS // 2:
            box, main_hill = self.boxes_of(cells, divisions)
            outvoted = cells.weight * (main_hill[box] != hills)
            lost = np.bincount(hills, outvoted) / np.bincount(hills, cells.weight)
            if box.max() + 1 >= min(2 * k, len(cells)) and lost.max() <= _MIXED:
                break
            divisions += 1 + divisions // 2
        return divisions


def mend(constraints: Constraints, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The (c,) labels of the constrained rows after the paper's rules, for (k, d) centres.

    The rules can undo one another, so `resolve` mends what they leave broken.
    """
    labels, points = labels.copy(), constraints.points
    distance = cdist(points, centres)
    pairs = np.concatenate([constraints.must, constraints.cannot])
    length = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    # Near pairs come last, so a row that is pulled two ways follows its nearer partner.
    order = np.argsort(-length, kind="stable")
    for (a, b), must in zip(pairs[order].tolist(), order < len(constraints.must), strict=True):
        if must and labels[a] != labels[b]:
            both = labels[[a, b]]
            labels[[a, b]] = both[distance[[a, b]][:, both].min(axis=0).argmin()]
        elif not must and labels[a] == labels[b]:
            labels[b] = np.where(np.arange(len(centres)) == labels[a], np.inf, distance[b]).argmin()
    costs = 1 + distance / (distance.max(axis=1, keepdims=True) + np.finfo(float).tiny)
    costs[np.arange(len(labels)), labels] = 0
    return resolve(constraints, costs)


def _enough_centres(
    graph: DecisionGraph, hills: np.ndarray, constraints: Constraints
) -> np.ndarray:
    """A centre for each hill, and a few more if the cannot-links need them."""
    groups(constraints)
    least = len(np.unique(hills))
    for k in range(least, least + _SPARE_CENTRES):
        centres = graph.centres(hills, k)
        with suppress(InputError):
            resolve(constraints, cdist(constraints.points, graph.cells.mean[centres]))
            break
    return centres


def _graph(boxes: Cells) -> DecisionGraph:
    return DecisionGraph.of(boxes, boxes.weight)


def _boxes(cells: Cells, hills: np.ndarray, divisions: int) -> tuple[np.ndarray, np.ndarray]:
    """The (m,) box of each cell, and each box's hill. Far outliers do not stretch the grid."""
    first, last = np.quantile(cells.mean, [0.05, 0.95], axis=0, method="nearest")
    reach = _FENCE * (last - first).max()
    bulk = cells.mean.clip(first - reach, last + reach) == cells.mean
    low = cells.mean.min(axis=0, where=bulk, initial=np.inf)
    high = cells.mean.max(axis=0, where=bulk, initial=-np.inf)
    place = np.floor((cells.mean - low) / np.where(high > low, high - low, 1) * divisions)
    place[cells.mean == high] = divisions - 1
    box = np.unique(place, axis=0, return_inverse=True)[1].ravel()
    return box, _main_hill(cells, box, hills)


def _main_hill(cells: Cells, box: np.ndarray, hills: np.ndarray) -> np.ndarray:
    """The hill with the most weight in each box."""
    n_hills = hills.max() + 1
    parts, part = np.unique(box * n_hills + hills, return_inverse=True)
    parts = parts[np.argsort(-np.bincount(part, cells.weight), kind="stable")]
    return parts[np.unique(parts // n_hills, return_index=True)[1]] % n_hills
