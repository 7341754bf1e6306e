"""Agglomerative clustering of weighted cells, cut by a number of clusters or by a distance."""

from functools import lru_cache

import numpy as np

from .cells import Cells
from .choose import find_groups
from .clustering import Clustering, check_k
from .errors import InputError
from .levels import fringe, level_without
from .linkage import LINKAGES, cut, dendrogram
from .nearest import nearest

_LEAVES = 16_384
_WORK = 2**30  # leaves² x (d + 8), where the cells are no single rows anyway


def fit(
    cells: Cells,
    *,
    k: int | None = None,
    linkage: str = "ward",
    distance: float | None = None,
    seed: int = 0,
) -> Clustering:
    """Join the cells' means, or those of a coarser level, into a dendrogram and cut it. O(m² d).

    With `distance`, clusters that are that far apart or further stay apart. The details are
    `linkage`, a SciPy linkage matrix, and `leaf`, the (m,) leaf of each cell.
    """
    _check(cells, k, linkage, distance)
    size = _LEAVES if cells.exact else int(np.sqrt(_WORK / (cells.mean.shape[1] + 8)))
    leaves, leaf, matrix = _tree(cells, linkage, min(max(size, 4 * (k or 0)), _LEAVES), seed)
    if k and k > len(leaves):
        raise InputError(f"k is {k}, but the dendrogram has {len(leaves)} leaves; ask for fewer")
    chosen: dict[str, float] = {}
    if distance is not None:
        k = 1 + int(np.count_nonzero(matrix[:, 2] >= distance))
    elif k is None:
        k = _by_gaps(leaves, matrix) if linkage == "single" else _by_groups(leaves, matrix, seed)
        chosen["k"] = k
    details = {"linkage": matrix, "leaf": leaf}
    return Clustering(cut(matrix, k)[leaf], details=details, chosen=chosen)


@lru_cache(maxsize=1)  # A sweep cuts the same tree for each k.
def _tree(cells: Cells, linkage: str, size: int, seed: int) -> tuple[Cells, np.ndarray, np.ndarray]:
    """The leaves, the leaf of each cell, and the linkage matrix."""
    leaves, leaf = level_without(cells, fringe(cells), size, seed)
    return leaves, leaf, dendrogram(leaves.mean, leaves.weight, linkage)


def _check(cells: Cells, k: int | None, linkage: str, distance: float | None) -> None:
    if linkage not in LINKAGES:
        raise InputError(f"unknown linkage {linkage!r}; use one of {', '.join(LINKAGES)}")
    if k is not None and distance is not None:
        raise InputError("k and a distance both say where to cut the dendrogram; give one of them")
    if distance is not None and not distance >= 0:
        raise InputError(f"the distance must be 0 or more, not {distance}")
    check_k(k or 1, cells)


def _by_groups(leaves: Cells, matrix: np.ndarray, seed: int) -> int:
    """The highest cut with a sizeable cluster for each compact group, or for as many as any has."""
    centres = find_groups(leaves, seed)
    masses = np.bincount(nearest(leaves.mean, centres)[0], leaves.weight)
    children, weight = matrix[:, :2].astype(np.int64), leaves.weight.tolist()
    for a, b in children.tolist():
        weight.append(weight[a] + weight[b])
    sizeable = np.array(weight) >= masses[masses > 0].min() / 2
    gained = sizeable[children].sum(axis=1) - sizeable[len(leaves) :]
    counts = np.cumsum([1, *gained[::-1]])
    return 1 + int(np.argmax(np.minimum(counts, len(centres))))


def _by_gaps(leaves: Cells, matrix: np.ndarray) -> int:
    """The cut below the first join of two sizeable clusters across a gap that dwarfs their own."""
    m, d = leaves.mean.shape
    sizeable = np.append(np.zeros(m, bool), matrix[:, 3] >= max(3, np.sqrt(m) / 2))
    ratio = min(3, 1 + 4 / d)  # Distances even out as d grows.
    inner = np.zeros(2 * m - 1)  # the height at which a cluster's bulk held together
    for step, (a, b) in enumerate(matrix[:, :2].astype(np.int64).tolist()):
        height, bulk = matrix[step, 2], max(inner[a] * sizeable[a], inner[b] * sizeable[b])
        if sizeable[a] and sizeable[b] and height > ratio * bulk:
            return m - step
        inner[m + step] = height if sizeable[a] == sizeable[b] else bulk
    return 1
