"""All squared distances between two sets of points, by one matrix product."""

from collections.abc import Iterator

import numpy as np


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
        yield slice(start, start + len(some)), product_squares(some, others, norms)


def product_squares(
    points: np.ndarray, others: np.ndarray, norms: np.ndarray | None = None
) -> np.ndarray:
    """(n, m) for points that lie around zero. `norms` are the others' squared lengths."""
    squares = (-2 * points) @ others.T
    squares += np.vecdot(others, others) if norms is None else norms
    squares += np.vecdot(points, points)[:, None]
    return np.maximum(squares, 0, out=squares)


def few_of(points: np.ndarray, most: int = 128) -> np.ndarray:
    """Evenly spaced points, in float64."""
    return points[:: len(points) // most + 1].astype(np.float64)
