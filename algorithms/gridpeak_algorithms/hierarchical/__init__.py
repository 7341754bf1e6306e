"""Agglomerative clustering of weighted cells, cut by a number of clusters or by a distance."""

from functools import cache, partial

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.choices import Linkage, check_choice
from gridpeak_algorithms.clustering import Clustering, check_k
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.transform import IDENTITY, Transform
from gridpeak_algorithms.grid.coarsen import fringe, level_without
from gridpeak_algorithms.kmeans.auto_k import find_groups
from gridpeak_algorithms.spatial.nearest_centre import nearest

from .linkage import cut, dendrogram

_LEAVES = 16_384
_RESOLVED = 0.99  # the share of the weight whose leaves must lie wholly below a cut
# From these heights up, a cut of the leaves has about as many clusters as SciPy's of the rows.
_LEAF_WIDTHS = {"single": 1.0, "average": 1.5, "complete": 2.0}
_WORK = 2**30  # leaves² x (d + 8), where the cells are no single rows anyway


class Prepared:
    """The dendrogram of the cells' means, or of those of a coarser level. O(m² d).

    With `distance`, clusters that are that far apart or further stay apart. A cut's details are
    `linkage`, a SciPy linkage matrix, and `leaf`, the (m,) leaf of each cell.
    """

    def __init__(
        self,
        cells: Cells,
        *,
        linkage: str = "ward",
        distance: float | None = None,
        seed: int = 0,
        transform: Transform = IDENTITY,
    ) -> None:
        check_choice("linkage", linkage, Linkage)
        if distance is not None and not distance >= 0:
            raise InputError(f"the distance must be 0 or more, not {distance}")
        self.cells, self.linkage, self.distance = cells, linkage, distance
        self.seed, self.transform = seed, transform
        self.level_of = cache(partial(level_without, cells, fringe(cells), seed=seed))
        self.tree_of = cache(lambda level: dendrogram(level.mean, level.weight, linkage, transform))

    def cut(self, k: int | None) -> Clustering:
        cells, distance = self.cells, self.distance
        if k is not None and distance is not None:
            raise InputError(
                "k and a distance both say where to cut the dendrogram; give one of them"
            )
        check_k(k or 1, cells)
        size = _LEAVES if cells.exact else int(np.sqrt(_WORK / (cells.mean.shape[1] + 8)))
        leaves, leaf = self.level_of(min(max(size, 4 * (k or 0)), _LEAVES))
        if k and k > len(leaves):
            raise InputError(
                f"k is {k}, but the dendrogram has {len(leaves)} leaves; ask for fewer"
            )
        if distance is not None:
            _check_resolved(leaves, self.linkage, distance, self.transform)
        matrix = self.tree_of(leaves)
        chosen: dict[str, float] = {}
        if distance is not None:
            k = 1 + int(np.count_nonzero(matrix[:, 2] >= distance))
        elif k is None:
            is_single = self.linkage == "single"
            k = _by_gaps(leaves, matrix) if is_single else _by_groups(leaves, matrix, self.seed)
            chosen["k"] = k
        details = {"linkage": matrix, "leaf": leaf}
        return Clustering(cut(matrix, k)[leaf], details=details, chosen=chosen)


def _check_resolved(leaves: Cells, linkage: str, distance: float, transform: Transform) -> None:
    """Refuse a cut so low that it would run through the leaves, whose rows cannot be parted.

    Two rows of a leaf are about the root of twice its spread apart. In few dimensions, the means
    of neighbouring leaves are further apart than that. Ward's heights grow with the weight instead.
    """
    inner = np.sqrt(2 * leaves.spread)
    if linkage == "ward":
        inner *= np.sqrt(leaves.weight)
    else:
        inner *= _LEAF_WIDTHS[linkage] * (1 + 2 / leaves.mean.shape[1])
    least = np.quantile(inner, _RESOLVED, weights=leaves.weight, method="inverted_cdf")
    if distance < least:
        enough = 1.05 * float(transform.from_straight(least))  # which rounding cannot undo
        other = (
            "--algorithm dbscan --min-samples 1, which is exact" if linkage == "single" else "-k"
        )
        raise InputError(
            f"the dendrogram's {len(leaves):,} leaves each hold many rows, so it cannot be cut "
            f"that low; give a --distance of at least {enough:.2g}, or use {other}"
        )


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
