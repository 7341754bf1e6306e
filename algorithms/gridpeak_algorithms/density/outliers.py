"""An outlier score: the root mean square distance from a row to the rows nearest to it.

That is the distance to a measure (Chazal, Cohen-Steiner and Mérigot, 2011). A row borrows the
nearest rows of its cell's mean, as in the witnessed k-distance (Guibas, Mérigot and Morozov, 2011).
The mean square distance to a set of rows is the square distance to their mean plus their spread,
so a row costs O(d) and no search.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridpeak_algorithms.kernels.arrays import column_major
from gridpeak_algorithms.spatial.knn import neighbours
from gridpeak_algorithms.spatial.nearest_centre import squared_distances

NEAR_CELLS = 8  # A neighbourhood weighs as much as this many average cells,
MAX_SHARE = 0.1  # and at most this share of all rows.
_CANDIDATES = 4  # Cells are light where rows are sparse, so this many times more are searched.
_BLOCK = 16_384  # cells whose candidates are held at once


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """The rows nearest to each of q places."""

    mean: np.ndarray  # (q, d)
    spread: np.ndarray  # (q,) their mean square distance from that mean

    @classmethod
    def around(
        cls,
        places: np.ndarray,
        mean: np.ndarray,
        spread: np.ndarray,
        weight: np.ndarray,
        n_cells: int,
    ) -> Self:
        """For (q, d) places, among groups of rows with (m, d) means, (m,) spreads and weights.

        The groups are the `n_cells` cells of a fit, or clusters of them.
        """
        mass = weight.sum() * min(NEAR_CELLS / n_cells, MAX_SHARE)
        blocks = np.split(places, range(_BLOCK, len(places), _BLOCK))
        means, spreads = zip(*(_pool(b, mean, spread, weight, mass) for b in blocks), strict=True)
        return cls(column_major(np.concatenate(means)), np.concatenate(spreads))

    def distances(self, points: np.ndarray, place: np.ndarray) -> np.ndarray:
        """(n,) root mean square distance from (n, d) points to the rows around their places."""
        squares = squared_distances(points, self.mean, place.astype(np.int32, copy=False))
        return np.sqrt(squares + self.spread[place])


def _pool(
    places: np.ndarray, mean: np.ndarray, spread: np.ndarray, weight: np.ndarray, mass: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and spread of the nearest `mass` of rows. The last group counts only in part."""
    distance, near = neighbours(mean, places, _CANDIDATES * NEAR_CELLS)
    # By the distance to a group's rows: scattered outliers may have their mean inside a cluster.
    squares = distance**2 + spread[near]
    order = np.argsort(squares, axis=1, kind="stable")
    squares, near = (np.take_along_axis(one, order, axis=1) for one in (squares, near))
    shares = np.diff(np.minimum(np.cumsum(weight[near], axis=1), mass), axis=1, prepend=0)
    shares /= shares.sum(axis=1, keepdims=True)
    shift = np.zeros(places.shape)
    for share, group in zip(shares.T, near.T, strict=True):
        at = np.flatnonzero(share)
        shift[at] += share[at, None] * (mean[group[at]] - places[at])
    return places + shift, np.maximum((shares * squares).sum(axis=1) - (shift**2).sum(axis=1), 0)
