"""GS-DPC as published (Yang Jinrui and Liu Ji, 2024): density peaks on a regular grid."""

from contextlib import suppress
from functools import lru_cache

import numpy as np
from scipy.spatial.distance import cdist

from .cells import Cells
from .clustering import Clustering, Constraints, check_k
from .constraints import groups, resolve
from .decision import DecisionGraph
from .errors import InputError
from .terrain import Terrain, n_varying, working_level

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
    """Cut each axis into `divisions`, and find the density peaks among the boxes that hold rows.

    A box's rho is its weight. Constraints move only the rows that they name. O(boxes^2 d).
    """
    if divisions is not None and not 1 <= divisions <= _MOST_DIVISIONS:
        raise InputError(f"divisions is {divisions}; give a number from 1 to 2**40 or leave it out")
    check_k(k or 1, cells)
    level, parents = working_level(cells, k)
    chosen: dict[str, float] = {}
    if divisions is None:
        divisions = chosen["divisions"] = _usual_divisions(level, k or 1)
    box, hills = _boxes(level, divisions)
    graph = _graph(level, divisions)
    boxes = graph.cells
    if k is not None and k > len(boxes):
        raise InputError(f"k is {k}, but only {len(boxes)} boxes hold rows; raise --divisions")
    box = box[parents]
    centres, pinned = graph.centres(hills, k), None
    if constraints is not None:
        if k is None:
            centres = _enough_centres(graph, hills, constraints)
        start = graph.labels(centres)[box[constraints.cell]]
        pinned = mend(constraints, start, boxes.mean[centres])
    if k is None:
        chosen["k"] = len(centres)
    details = graph.details(centres, cells, box)
    return Clustering(graph.labels(centres)[box], pinned=pinned, details=details, chosen=chosen)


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


def _usual_divisions(cells: Cells, k: int) -> int:
    """The d-th root of the number of cells, raised until 2k boxes keep the hills apart."""
    hills = Terrain.of(cells).hills
    divisions = round(len(cells) ** (1 / max(n_varying(cells), 1)))
    while divisions < _MOST_DIVISIONS // 2:
        box, main_hill = _boxes(cells, divisions)
        outvoted = cells.weight * (main_hill[box] != hills)
        lost = np.bincount(hills, outvoted) / np.bincount(hills, cells.weight)
        if box.max() + 1 >= min(2 * k, len(cells)) and lost.max() <= _MIXED:
            break
        divisions += 1 + divisions // 2
    return divisions


@lru_cache(maxsize=1)
def _graph(cells: Cells, divisions: int) -> DecisionGraph:
    boxes = cells.pool(_boxes(cells, divisions)[0])
    return DecisionGraph.of(boxes, boxes.weight)


@lru_cache(maxsize=8)
def _boxes(cells: Cells, divisions: int) -> tuple[np.ndarray, np.ndarray]:
    """The (m,) box of each cell, and each box's hill. Far outliers do not stretch the grid."""
    first, last = np.quantile(cells.mean, [0.05, 0.95], axis=0, method="nearest")
    reach = _FENCE * (last - first).max()
    bulk = cells.mean.clip(first - reach, last + reach) == cells.mean
    low = cells.mean.min(axis=0, where=bulk, initial=np.inf)
    high = cells.mean.max(axis=0, where=bulk, initial=-np.inf)
    place = np.floor((cells.mean - low) / np.where(high > low, high - low, 1) * divisions)
    place[cells.mean == high] = divisions - 1
    box = np.unique(place, axis=0, return_inverse=True)[1].ravel()
    return box, _main_hill(cells, box, Terrain.of(cells).hills)


def _main_hill(cells: Cells, box: np.ndarray, hills: np.ndarray) -> np.ndarray:
    """The hill with the most weight in each box."""
    n_hills = hills.max() + 1
    parts, part = np.unique(box * n_hills + hills, return_inverse=True)
    parts = parts[np.argsort(-np.bincount(part, cells.weight), kind="stable")]
    return parts[np.unique(parts // n_hills, return_index=True)[1]] % n_hills
