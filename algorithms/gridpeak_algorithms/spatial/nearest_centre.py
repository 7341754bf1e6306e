"""The nearest of k centres for each row: the inner loop of K-means and of anchor cells."""

from collections.abc import Sequence

import numpy as np

from gridpeak_algorithms.kernels.arrays import WIDE, by_column, by_row, take_rows

from .byte_codes import ByteCodes, coder_for
from .column_squares import add_squares, by_differences, by_floats, in_fours, nearest_of_fours
from .knn import neighbours
from .leading_axes import axes_for_bounds
from .orchard import Walk, suits_walk
from .row_squares import nearest_in_groups, rounding_of, squares_to_own


def nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (n, d) points, the (n,) int32 nearest centres and squared distances. O(n k d).

    It is as precise as the points' own float width, also far from zero. Ties go to the first.
    """
    if len(centres) < 32 or len(points) * centres.size < 2**22:
        return by_differences(points, centres)
    labels = nearest_labels(points, centres)
    return labels, squared_distances(points, centres, labels)


def nearest_labels(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The labels of `nearest` alone."""
    if suits_codes(centres) and not is_small_search(points, centres):
        return Search(centres, points, len(points)).labels(points)
    return by_floats(points, centres)


class Search:
    """`nearest_labels` for about `n_rows` points like the `probes`, a batch at a time.

    Each way of searching settles what it can, and leaves the other rows to a costlier one.
    """

    def __init__(self, centres: np.ndarray, probes: np.ndarray, n_rows: float = np.inf) -> None:
        self.centres, self._codes = in_fours(centres, centres[-1], probes.dtype), []
        self._by_tree = len(centres) >= 2 ** (centres.shape[1] + 10)
        own = self.centres[: len(centres)]
        self._walk = Walk(own) if suits_walk(centres, n_rows) else None
        if suits_codes(centres) and not self._by_tree and not self._walk:
            axes = axes_for_bounds(centres, probes) if n_rows > 2**15 else None
            self._codes = [] if axes is None else [ByteCodes(own, coder_for(probes, axes))]
            self._codes.append(ByteCodes(own, coder_for(probes)))

    def labels(self, points: np.ndarray) -> np.ndarray:
        if self._walk is None:
            return self._searched(points)
        labels = self._walk.nearest(points)
        if len(rest := np.flatnonzero(labels < 0)):
            labels[rest] = self._searched(take_rows(points, rest))
        return labels

    def _searched(self, points: np.ndarray) -> np.ndarray:
        if self._by_tree:
            distances, near = neighbours(self.centres, points, 2)
            close = distances[:, 1] <= distances[:, 0] * (1 + rounding_of(points))
            near[close, 0] = by_floats(points[close], self.centres)
            return near[:, 0].astype(np.int32)
        if not self._codes or (len(points) < 64 and len(self._codes) < 2):
            return by_floats(points, self.centres)
        labels = self._codes[0].nearest(rows := by_row(points))
        for codes in self._codes[1:]:
            labels[labels < 0] = codes.nearest(rows[labels < 0])
        labels[labels < 0] = by_floats(rows[labels < 0], self.centres)
        return labels


def is_small_search(points: np.ndarray, centres: np.ndarray) -> bool:
    """Whether it is done before a `Search` would be set up."""
    return len(points) < 256 or len(points) * centres.size < 2**24


class Groups:
    """Groups of centres, made ready for many searches by points of one float width."""

    def __init__(self, groups: Sequence[np.ndarray], dtype: np.dtype) -> None:
        self._starts, self._is_wide = np.cumsum([0, *map(len, groups)]), groups[0].shape[1] >= WIDE
        if self._is_wide:
            self._groups = [by_row(np.concatenate(groups, dtype=dtype))]
        else:
            self._groups = [in_fours(centres, centres[-1], dtype) for centres in groups]

    def nearest(self, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """(n,) int32: each point's nearest centre within the group that owns it."""
        order = np.argsort(owners.astype(np.min_scalar_type(len(self._starts))), kind="stable")
        if self._is_wide:
            given = order, owners, self._groups[0], self._starts, rounding_of(points)
            nearest_in_groups(by_row(points), *given, labels := np.empty(len(order), np.int32))
            return labels
        edges = np.searchsorted(owners[order], np.arange(len(self._groups) + 1)).tolist()
        columns, (found, labels) = take_rows(points, order).T, np.empty((2, len(order)), np.int32)
        squares = np.empty(len(order), points.dtype)
        for centres, start, stop in zip(self._groups, edges, edges[1:], strict=False):
            nearest_of_fours(columns, centres, found, squares, start, stop)
        labels[order] = found
        return labels


def squared_distances(points: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n,) squared distance from each point to `centres[labels]`. O(n d)."""
    squares = np.zeros(len(points))
    if points.shape[1] >= WIDE:
        squares_to_own(by_row(points), by_row(centres), labels, squares)
    else:
        add_squares(by_column(points), by_column(centres), labels, squares)
    return squares


def suits_codes(centres: np.ndarray) -> bool:
    """With fewer centres, coding a row costs more than it spares."""
    return len(centres) * min(centres.shape[1], 256) >= 2**13 and len(centres) >= 64
