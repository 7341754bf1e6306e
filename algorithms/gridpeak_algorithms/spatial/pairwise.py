"""All squared distances between two sets of points, by one matrix product."""

from collections.abc import Iterator

import numpy as np

from .leading_axes import few_of


def pairwise_squares(points: np.ndarray) -> np.ndarray:
    """(n, n) among (n, d) points. Good for ranking; close pairs are off by rounding."""
    return next(square_blocks(points, points, len(points)))[1]


def square_blocks(
    points: np.ndarray, others: np.ndarray, step: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """`step` of the (n, d) points at a time, with their (step, m) squares to the (m, d) others."""
    middle = np.median(few_of(others, 1024), axis=0)  # Products far from 0 lose precision.
    others = others - middle
    norms = np.vecdot(others, others)
    for start in range(0, len(points), step):
        some = points[start : start + step] - middle
        squares = norms + (some**2).sum(axis=1)[:, None] - 2 * some @ others.T
        yield slice(start, start + len(some)), np.maximum(squares, 0, out=squares)
