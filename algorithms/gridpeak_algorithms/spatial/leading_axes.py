"""How many principal axes a search among many centres should look at, and which.

Each choice is (p, d) orthonormal axes, or None for all d axes.
"""

import numpy as np

from .pairwise import few_of, product_squares

_SEEN = 1024  # points that give the axes
# In products of bytes, the cost of a product of floats, and of measuring one axis of one centre.
_FLOAT, _MEASURING = 4, 32
_WINDOW = 1.12  # about how far rounding widens the squared distance within which all are measured


def axes_for_ranking(points: np.ndarray, k: int) -> np.ndarray | None:
    """The fewest that hold half of the variance. The nearest of k centres then ranks high."""
    if not len(widths := _widths(k, points.shape[1])):
        return None
    axes, shares = _principal(points, widths[-1])
    enough = widths[np.cumsum(shares)[widths - 1] >= 0.5]
    return _turned(axes, enough[0]) if len(enough) else None


def axes_for_bounds(centres: np.ndarray, points: np.ndarray) -> np.ndarray | None:
    """Those with which an exact search for such points costs least."""
    k, d = centres.shape
    if not len(widths := _widths(k, d)):
        return None
    axes, others = _principal(centres, widths[-1])[0], centres[:: k // 16_384 + 1]
    origin = np.median(few_of(others), axis=0)
    size = max(abs(few_of(others) - origin).max(), 1e-30)
    probes, others = (_narrow(one, origin, size) for one in (few_of(points), others))
    ours, theirs = (one @ axes.astype(np.float32) for one in (probes, others))
    reach, costs = _WINDOW * product_squares(probes, others).min(axis=1, keepdims=True), []
    for p in widths:
        bounds = product_squares(ours[:, :p], theirs[:, :p])
        measured = np.minimum(_MEASURING * np.mean(bounds < reach, axis=1), 1).mean()
        costs.append(p * (_FLOAT * d + k) + measured * k * d)
    return _turned(axes, widths[np.argmin(costs)]) if min(costs) < k * d else None


def _widths(k: int, d: int) -> np.ndarray:
    """Those at which projecting a point costs less than it spares."""
    return np.arange(32, min(int(d / (1 + _FLOAT * d / k)), 256) + 1, 32)


def _principal(points: np.ndarray, n_axes: int) -> tuple[np.ndarray, np.ndarray]:
    """(d, n_axes) by a randomised range finder, and the share of the variance on each."""
    some = few_of(points, _SEEN)
    some -= some.mean(axis=0)
    some /= max(abs(some).max(), 1e-300)
    start = np.random.default_rng(0).normal(size=(len(some), n_axes))
    axes = np.linalg.qr(some.T @ (some @ (some.T @ start)))[0]
    variances, turn = np.linalg.eigh((along := some @ axes).T @ along)
    return axes @ turn[:, ::-1], variances[::-1] / max(np.vdot(some, some), 1e-300)


def _turned(axes: np.ndarray, width: int) -> np.ndarray:
    """A random turn spreads the variance over the axes, so that all can share one scale."""
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width)))[0]
    return turn @ axes[:, :width].T


def _narrow(points: np.ndarray, origin: np.ndarray, size: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        scaled = (points - origin.astype(points.dtype)) / points.dtype.type(size)
    return scaled.clip(-1e9, 1e9, out=scaled).astype(np.float32, copy=False)
