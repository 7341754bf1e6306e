"""GS-DPC: cells climb to density peaks, and peaks merge until each stands clear of the rest.

After Yang and Liu (2024), with cells that adapt to the data, steps only between neighbours, and
centres chosen by prominence. Costs one search for each cell's nearest neighbours, then O(m).
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from . import background, borders, necks, peaks
from .cells import Cells
from .clustering import NOISE, Clustering, Constraints, check_k
from .errors import InputError
from .landscape import Landscape
from .peaks import NONE, Regions


def fit(
    cells: Cells,
    *,
    k: int | None = None,
    neighbors: int | None = None,
    min_cluster_size: int | None = None,
    noise: bool = True,
    centres: Sequence[int] | None = None,
    constraints: Constraints | None = None,
    seed: int = 0,
) -> Clustering:
    """Cluster the cells around their prominent peaks, or k peaks, or the cells in `centres`.

    `details` has the decision graph: (m,) "rho" (1 at the densest cell), "delta" and "prominence",
    and the "centres" of clusters 0, 1, ...
    """
    keep = _picked(centres, k, cells)
    k, least = k or len(keep), min_cluster_size or 0
    check_k(k, cells)
    if len(cells) == 1:
        return _one_cell(k, noise, constraints)
    land, natural = survey_peaks(cells, neighbors, seed)
    regions, outcast = _regions(land, natural, k, least, keep)
    pinned, vouched = None, NONE
    if constraints is None:
        shares = borders.settle(land, regions.labels, regions.peaks)
    else:
        from .guidance import Guide

        guide = Guide(land, natural, constraints, k, least, keep)
        regions, vouched = guide.shape(regions), constraints.cell
        shares = borders.settle(land, regions.labels, regions.peaks)
        shares, pinned = guide.pin(shares, regions.peaks)
    labels = shares.labels.copy()
    if np.bincount(labels, cells.count).min() < least:
        labels = regions.labels
    depth = background.depths(land, labels)
    if noise:
        marked = outcast | background.is_noise(land, depth, vouched)
        marked[regions.peaks] = marked[vouched[cells.spread[vouched] == 0]] = False
        marked &= (np.bincount(labels, cells.count * ~marked) >= least)[labels]
        labels[marked] = NOISE
    strength = np.where(labels == NOISE, 0, shares.lead * np.exp(-np.maximum(depth, 0) / 2))
    details = {
        "rho": np.exp(np.maximum(land.dimension * (land.level - land.level.max()), -700)),
        "delta": land.delta.copy(),
        "prominence": natural.prominence.copy(),
        "centres": regions.peaks,
    }
    chosen = {} if neighbors else {"neighbors": float(land.size)}
    notes = _notes(0 if len(keep) else k, len(natural.peaks))
    return Clustering(labels, None, noise, strength, pinned, details, chosen, notes)


@lru_cache(maxsize=1)
def survey_peaks(cells: Cells, neighbors: int | None, seed: int) -> tuple[Landscape, Regions]:
    """The landscape and its clusters. The last is kept, since a sweep asks again for each k."""
    land = Landscape.of(cells, neighbors, seed)
    return land, necks.confirm(land, peaks.merge(land, land.links, peaks.basins(land)))


def _regions(
    land: Landscape, natural: Regions, k: int, least: int, keep: np.ndarray
) -> tuple[Regions, np.ndarray]:
    """The clusters, and the (m,) mask of the cells in groups that are apart but too small."""
    regions, outcast = natural, np.zeros(len(land), bool)
    if len(keep) or k not in (0, len(natural.peaks)) or (k and least):
        regions = peaks.merge(land, land.links, peaks.basins(land, keep, 2 * k), k, least, keep)
    rows = np.bincount(regions.labels, land.cells.count)
    if rows.min() >= least:
        return regions, outcast
    if k or least > rows.sum():
        raise InputError(
            f"there are not {k or 1} clusters of at least {least} rows; lower --min-cluster-size"
        )
    regions = peaks.merge(land, land.links, regions, 0, least, regions.peaks[rows >= least])
    large = np.bincount(regions.labels, land.cells.count) >= least
    joined = peaks.merge(land, land.links, regions, large.sum() or 1, least, regions.peaks[large])
    return joined, ~large[regions.labels] & large.any()


def _picked(centres: Sequence[int] | None, k: int | None, cells: Cells) -> np.ndarray:
    if centres is None:
        return NONE
    keep = np.unique(np.asarray(centres, np.int64))
    if not len(keep) or len(keep) < len(centres) or keep[0] < 0 or keep[-1] >= len(cells):
        raise InputError(f"centres must be different cells from 0 to {len(cells) - 1}")
    if k and k != len(keep):
        raise InputError(f"k is {k}, but {len(keep)} centres are given; leave k out")
    return keep


def _one_cell(k: int, noise: bool, constraints: Constraints | None) -> Clustering:
    first, pinned = np.zeros(1, np.int64), None
    if constraints is not None:
        from .guidance import pinned_labels

        pinned = pinned_labels(constraints, np.zeros((len(constraints.cell), 1)), may_add=not k)
    graph = {"rho": np.ones(1), "delta": np.zeros(1), "prominence": np.zeros(1), "centres": first}
    return Clustering(first, None, noise, np.ones(1), pinned, graph)


def _notes(k: int, n_prominent: int) -> tuple[str, ...]:
    if k <= n_prominent:
        return ()
    found = "1 clear peak" if n_prominent == 1 else f"{n_prominent} clear peaks"
    return (f"The data has {found}, so clusters were split at their thinnest places to make {k}.",)
