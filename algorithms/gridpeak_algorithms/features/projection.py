"""Flat views of rows that have many features."""

import numpy as np
lazy from sklearn.manifold import TSNE

_SPARE = 14  # directions that the iteration follows beyond those asked for
_FITTED = 4096  # rows


def principal_plane(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, d) points on their first two principal axes, and each axis's share of the variance.

    Subspace iteration takes O(n d) and is exact up to 16 features. The axes are fitted to the
    first 4,096 points.
    """
    centred = points - points[:_FITTED].mean(axis=0, dtype=np.float64)
    axes, shares = principal_axes(centred[:_FITTED], 2)
    return centred @ axes, shares


def principal_axes(centred: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The first (d, n) principal axes of centred points, and each one's share of the variance."""
    basis = np.random.default_rng(0).normal(size=(centred.shape[1], n + _SPARE))
    for _ in range(6):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    reduced = centred @ basis
    variances, turns = np.linalg.eigh(reduced.T @ reduced)
    axes = basis @ turns[:, : -n - 1 : -1]
    axes *= np.sign(axes[abs(axes).argmax(axis=0), range(axes.shape[1])])
    return axes, variances[: -n - 1 : -1].clip(0) / ((centred**2).sum() or 1)


def tsne_plane(points: np.ndarray, seed: int) -> np.ndarray:
    """(n, 2) positions that keep neighbours together. It takes seconds for 2,000 points."""
    perplexity = min(30, (len(points) - 1) / 3)
    centred = points - points.mean(axis=0)
    return TSNE(perplexity=perplexity, random_state=seed).fit_transform(centred / centred.std())


def in_view(points: np.ndarray) -> np.ndarray:
    """(n,) mask that leaves out the few far-out points that would squeeze the rest into a dot."""
    some = np.sort(points[:_FITTED], axis=0)
    trim = max(len(some) // 500, min(3, len(some) // 10))
    low, high = some[trim], some[-1 - trim]
    reach = (high - low).max() * (0.25 + 1000 / (len(points) + 100)) or np.inf
    return ((points >= low - reach) & (points <= high + reach)).all(axis=1)
