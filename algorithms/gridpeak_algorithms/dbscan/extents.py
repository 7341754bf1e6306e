"""Bounding boxes, (..., 2, d) of lowest and highest values, to rule out rows that are far apart.

These tests may let a far row through, but never drop a near one.
"""

import numpy as np


def box_of(columns: np.ndarray) -> np.ndarray:
    """(2, d) the box of (d, n) rows."""
    return np.array([columns.min(axis=1, initial=np.inf), columns.max(axis=1, initial=-np.inf)])


def chunk_boxes(columns: np.ndarray, size: int) -> np.ndarray:
    """(m, 2, d) the box of each `size` consecutive rows."""
    starts = np.arange(0, columns.shape[1], size)
    ends = [extreme.reduceat(columns, starts, axis=1).T for extreme in (np.minimum, np.maximum)]
    return np.stack(ends, axis=1)


def enclosing(boxes: np.ndarray) -> np.ndarray:
    """(2, d) the box of (m, 2, d) boxes."""
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def are_near(a: np.ndarray, b: np.ndarray, eps: float) -> np.ndarray:
    """Whether boxes come within `eps` of each other. Their leading axes broadcast."""
    with np.errstate(over="ignore"):
        gaps = np.maximum(a[..., 0, :] - b[..., 1, :], b[..., 0, :] - a[..., 1, :]).clip(min=0)
        return np.sqrt(np.einsum("...j,...j", gaps, gaps)) <= _reach(eps)


def separation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How much the corners of boxes differ: low for those most likely to hold neighbours."""
    return abs(a - b).sum(axis=(-2, -1))


def rows_near(columns: np.ndarray, box: np.ndarray, eps: float) -> np.ndarray:
    """The indices of the (d, n) rows that lie within `eps` of a box along every axis."""
    low, high = box[0, :, None] - _reach(eps), box[1, :, None] + _reach(eps)
    return np.flatnonzero(((columns >= low) & (columns <= high)).all(axis=0))


def _reach(eps: float) -> float:
    """A little more than `eps`, to cover rounding and squares that underflow."""
    return min(eps * (1 + 1e-9) + 1e-150, 1e300)
