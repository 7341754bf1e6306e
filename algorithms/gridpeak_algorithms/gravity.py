"""Density gravity (Wen Xiaofang, Yang Zhichong and Chen Mei, 2018) on weighted cells."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from gridpeak_algorithms.density.knn_density import (
    KnnDensity,
    components,
    rounded,
    without_small,
    working_level,
)
from gridpeak_algorithms.spatial.knn import neighbours

from .cells import Cells
from .clustering import Clustering
from .errors import InputError

_DENSITY_NEIGHBOURS = 5
_LADDER = np.geomspace(_DENSITY_NEIGHBOURS, 600, 22).round().astype(int)
_TRIED_PAIRS = 2**20
_MOST_NEIGHBOURS = 1000  # memory grows with cells x neighbours


def fit(cells: Cells, *, neighbors: int | None = None) -> Clustering:
    """Each cell joins a denser one among its mutual nearest neighbours. O(m neighbors log m).

    A cell with no mutual neighbour is noise. `neighbors` counts cells of the working level; left
    out, it is the one whose clusters agree best with the hills of the density.
    """
    if neighbors is not None and not _LADDER[0] <= neighbors <= _MOST_NEIGHBOURS:
        raise InputError(
            f"neighbors is {neighbors}; give {_LADDER[0]} to {_MOST_NEIGHBOURS} or leave it out"
        )
    level, parents = working_level(cells)
    tried = _LADDER[: np.searchsorted(_LADDER * len(level), _TRIED_PAIRS) + 1].tolist()
    field = _Field.of(level, neighbors or tried[-1])
    chosen: dict[str, float] = {}
    if neighbors is None:
        density = KnnDensity.of(level)
        neighbors = max(tried, key=lambda number: density.agreement(field.labels(number)))
        chosen["neighbors"] = neighbors
    labels = field.labels(neighbors)
    if not level.exact:  # A group with fewer rows than one usual cell is a few outliers.
        labels = without_small(labels, level.count, level.count.mean())
    return Clustering(labels[parents], marks_noise=True, chosen=chosen)


@dataclass(frozen=True, eq=False)
class _Field:
    """All that does not depend on the number of neighbours, up to some largest number."""

    count: np.ndarray  # (m,) rows
    pairs: np.ndarray  # (2, e) mutual neighbours: cell by cell, the nearest first
    needs: np.ndarray  # (e,) the number of neighbours from which a pair is mutual
    uphill: np.ndarray  # (e,) whether the second is denser than the first

    @classmethod
    def of(cls, cells: Cells, most: int) -> Self:
        distance, index = neighbours(cells.mean, cells.mean, most + 1)
        m, size = index.shape
        # Two equally dense cells would join only each other, so the later counts as denser.
        density = np.argsort(np.argsort(_log_density(cells, distance, index), kind="stable"))
        cell, other = np.repeat(np.arange(m), size), index.ravel()
        rank = np.tile(np.arange(size), m)
        back = csr_array((rank, (cell, other)), shape=(m, m))[other, cell]
        mutual = (back > 0) & (cell != other)
        pairs = np.stack([cell[mutual], other[mutual]])
        uphill = density[pairs[1]] > density[pairs[0]]
        return cls(cells.count, pairs, np.maximum(rank, back)[mutual], uphill)

    def labels(self, neighbors: int) -> np.ndarray:
        mutual = self.needs <= neighbors
        pairs, uphill = self.pairs[:, mutual], self.pairs[:, mutual & self.uphill]
        followers, nearest = np.unique(uphill[0], return_index=True)
        links = np.hstack([uphill[:, nearest], pairs[:, ~np.isin(pairs[0], followers)]])
        # The rows of a pile are one another's neighbours.
        kept = (self.count > neighbors * np.median(self.count)) | (len(self.count) == 1)
        kept[pairs[0]] = True
        return components(links, kept)


def _log_density(cells: Cells, distance: np.ndarray, index: np.ndarray) -> np.ndarray:
    """(m,) mean weight of a row and its 5 nearest, over the summed distances to them.

    Up to 5 copies of a row count as rows. More would leave no distance, and count as weight.
    """
    near = slice(_DENSITY_NEIGHBOURS + 1)
    copies = np.where((cells.low == cells.high).all(axis=1), cells.count, 1)
    copies = np.minimum(copies, _DENSITY_NEIGHBOURS)
    taken = np.diff(np.minimum(copies[index[:, near]].cumsum(axis=1), near.stop), prepend=0)
    weight = (cells.weight / cells.weight.max() / copies)[index[:, near]]
    with np.errstate(divide="ignore"):
        return rounded(np.log((taken * weight).sum(axis=1) / (taken * distance[:, near]).sum(1)))
