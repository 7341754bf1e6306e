"""Whether a column has a heavy tail, as money and counts do, and where to start compressing it.

The curve is `arcsinh(x / knee)`: straight near zero and a logarithm beyond the knee, for either
sign. As with Box and Cox, it is judged by how much likelier it makes the values.
"""

import numpy as np

_KNEES = (0.1, 0.25, 0.5, 0.75)  # the quantiles of the magnitudes that are tried
_GAIN = 0.25  # nats a row; a log-normal column gains that from a sigma of about 0.75
_MODES = 4
_FEWEST = 10  # distinct values that can show a tail


def fit_knee(ordered: np.ndarray) -> tuple[float, bool]:
    """The best knee for a column's sorted values, and whether their tail is heavy.

    Far clusters look like a tail to one Gaussian, but not to several of one width, so the curve
    must do better under both. Zeros and the outermost values have no say.
    """
    values = ordered[ordered != 0]
    if np.count_nonzero(np.diff(values)) < _FEWEST:
        return float(abs(values).min()) if len(values) else 1.0, False
    trim = len(values) // 200 + 1
    values = values[trim:-trim]
    knees = np.quantile(abs(values), _KNEES, method="lower")[:, None]
    curved = np.arcsinh(values / knees)
    slopes = np.log(np.hypot(values, knees)).mean(axis=1)
    best = np.argmin(np.log(curved.std(axis=1)) + slopes)
    straight, bent, slope = values, curved[best], slopes[best]
    is_heavy = (
        np.log(straight.std() / bent.std()) - slope > _GAIN
        and _cost_in_modes(straight) > _cost_in_modes(bent) + slope
    )
    return float(knees[best, 0]), bool(is_heavy)


def _cost_in_modes(ordered: np.ndarray) -> float:
    """Nats a row, up to a constant, under the best of two K-means fits with modes of one width."""
    starts = (
        np.unique(np.quantile(ordered, (np.arange(_MODES) + 0.5) / _MODES)),
        np.linspace(ordered[0], ordered[-1], _MODES),
    )
    costs = []
    for centres in starts:
        for _ in range(10):
            mode = np.searchsorted((centres[1:] + centres[:-1]) / 2, ordered)
            sizes = np.bincount(mode)
            means = np.bincount(mode, ordered) / np.maximum(sizes, 1)
            centres, shares = means[sizes > 0], sizes[sizes > 0] / len(ordered)
        costs.append(np.log((ordered - means[mode]).std()) - shares @ np.log(shares))
    return min(costs)
