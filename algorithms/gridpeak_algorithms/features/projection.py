"""Flat views of rows that have many features."""

import numpy as np

_TRACKED = 16  # directions that the iteration follows
_FITTED = 4096  # rows


def principal_plane(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, d) points on their first two principal axes, and each axis's share of the variance.

    Subspace iteration takes O(n d) and is exact up to 16 features. The axes are fitted to the
    first 4,096 points.
    """
    centred = points - points[:_FITTED].mean(axis=0, dtype=np.float64)
    some = centred[:_FITTED]
    basis = np.random.default_rng(0).normal(size=(points.shape[1], _TRACKED))
    for _ in range(6):
        basis = np.linalg.qr(some.T @ (some @ basis))[0]
    reduced = some @ basis
    variances, turns = np.linalg.eigh(reduced.T @ reduced)
    axes = basis @ turns[:, :-3:-1]
    axes *= np.sign(axes[abs(axes).argmax(axis=0), range(axes.shape[1])])
    return centred @ axes, variances[:-3:-1].clip(0) / ((some**2).sum() or 1)


def tsne_plane(points: np.ndarray, seed: int) -> np.ndarray:
    """(n, 2) positions that keep neighbours together. It takes seconds for 2,000 points."""
    from sklearn.manifold import TSNE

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
