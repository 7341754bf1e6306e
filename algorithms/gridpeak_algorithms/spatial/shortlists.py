"""About the nearest few of many centres for each point, again and again as the centres move."""

from functools import partial

import numpy as np

from gridpeak_algorithms.kernels.arrays import by_row
from gridpeak_algorithms.kernels.jit import in_threads, kernel

from .byte_codes import ByteCodes, coder_for
from .knn import neighbours
from .leading_axes import axes_for_ranking
from .row_squares import square_between

_TREE_FEATURES = 4  # Up to this, many centres lie closer together than codes can tell.


class Shortlister:
    """For (m, d) row-major points and about k centres among them."""

    def __init__(self, points: np.ndarray, k: int) -> None:
        self.coder = coder_for(points, axes_for_ranking(points, k))

    def __call__(self, points: np.ndarray, centres: np.ndarray, length: int) -> np.ndarray:
        """(n, length) int32: the centres near each of the (n, d) points."""
        lists = np.full((len(points), length), -1, np.int32)
        if points.shape[1] > _TREE_FEATURES:
            lists = ByteCodes(centres, self.coder).shortlists(points, length)
        if len(rest := np.flatnonzero(lists[:, 0] < 0)):
            for some in np.array_split(rest, len(rest) * points.shape[1] // 2**22 + 1):
                found = neighbours(centres, points[some], length)[1]
                lists[some] = found[:, np.arange(length).clip(max=len(centres) - 1)]
        return lists


def near_few(points: np.ndarray, centres: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The (m, n) rising squares to about the nearest of many centres, and those centres."""
    points, centres = by_row(points), by_row(centres.astype(points.dtype, copy=False))
    lists = Shortlister(points, len(centres))(points, centres, 4 * n)
    order = np.argsort(squares := squares_to(points, centres, lists), axis=1)[:, :n]
    return np.take_along_axis(squares, order, 1), np.take_along_axis(lists, order, 1)


def squares_to(points: np.ndarray, centres: np.ndarray, lists: np.ndarray) -> np.ndarray:
    """The squared distance from each row-major point to each centre on its list."""
    squares = np.empty(lists.shape)
    work = partial(_measure, by_row(points), by_row(centres), lists, squares)
    in_threads(work, len(points), 8 * lists.shape[1] * points.shape[1])
    return squares


@kernel
def _measure(
    points: np.ndarray,
    centres: np.ndarray,
    lists: np.ndarray,
    squares: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        for turn in range(lists.shape[1]):
            squares[i, turn] = square_between(points[i], centres[lists[i, turn]])
