"""How to bring columns to one scale, and whether they need it."""

from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.choices import Scaling, check_choice

_PLAINLY = 16  # the ratio of spreads that shows different units
_ALIKE = 2  # a column within this ratio of the reference keeps its scale
_CROWD = 16  # this many wide columns of one scale are one measurement, such as an image
_VALLEY = 5  # a mode ends where values lie this many times further apart than is typical
_WILD = 1000  # a value this many deviations from every mode is an error, not part of a tail


class _Spread(NamedTuple):
    """Of one column, on the scale of a standard deviation."""

    within: float  # inside its modes
    tailed: float  # the same with the modes' tails, which would otherwise outweigh other columns
    overall: float
    dense: bool  # many values, none of them in most rows: a yardstick for other columns


def fit_scaling(
    points: np.ndarray, weights: np.ndarray, method: str
) -> tuple[np.ndarray, np.ndarray] | None:
    """The (d,) offset and factor of `(x - offset) * factor`, or None to leave the rows as they are.

    `points` are (s, d) distinct rows in random order. `auto` reads only the first 2,048, and no
    weights: how often a row occurs says nothing about units.
    """
    check_choice("scale", method, Scaling)
    if method == "none":
        return None
    if method == "auto":
        return _auto(points[: np.clip(2**18 // points.shape[1], 256, 2048)].astype(np.float64))
    measure = {"standard": _standard, "robust": _robust, "minmax": _minmax}[method]
    shares = weights / weights.max()
    offset, width = np.array([measure(column.astype(np.float64), shares) for column in points.T]).T
    return offset, 1 / np.where(width > np.finfo(float).tiny, width, 1)


def _standard(column: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    offsets = column - column[0]  # exactly 0 in a constant column
    shift = np.average(offsets, weights=weights)
    return column[0] + shift, np.sqrt(np.average((offsets - shift) ** 2, weights=weights))


def _robust(column: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    low, median, high = _quantiles(column, weights, [0.25, 0.5, 0.75])
    return median, high - low or _standard(column, weights)[1]


def _minmax(column: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    return column.min(), np.ptp(column)


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: list[float]) -> np.ndarray:
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")


def _auto(points: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    columns = np.sort(np.ascontiguousarray(points.T))
    widths = _width(columns)
    if np.count_nonzero(widths > widths.max() / 4) >= max(_CROWD, len(widths) / 4):
        return None
    within, spread, overall, dense = map(np.array, zip(*map(_spread, columns), strict=True))
    # Separation inflates the overall spread and sharp modes deflate the other. Units move both.
    larger = (within[:, None] > _PLAINLY * within) & (overall[:, None] > _PLAINLY * overall)
    if not larger[:, dense].any():
        return None
    reference = np.quantile(spread[dense], 0.5, method="lower")
    # Stretching a flag or a mostly constant column would make clusters of its rare values.
    change = (spread > _ALIKE * reference) | (dense & (spread < reference / _ALIKE))
    offset = np.where(change, columns[:, len(points) // 2], 0)
    return offset, reference / np.where(change, spread, reference)


def _width(ordered: np.ndarray) -> np.ndarray:
    """The spread of sorted values along the last axis, without the outer twentieths."""
    n = ordered.shape[-1]
    trim = max(n // 20, int(n > 5))
    return (ordered[..., -1 - trim] - ordered[..., trim]) / 3.3


def _spread(ordered: np.ndarray) -> _Spread:
    values, counts = np.unique(ordered, return_counts=True)
    if len(values) < 5:
        return _Spread(0, np.ptp(values), np.ptp(values), False)
    dense = 2 * counts.max() <= len(ordered)
    if not dense:
        counts[counts.argmax()] = 1
    overall = float(_width(np.repeat(values, counts)))
    within, tailed = _within_modes(values, counts)
    return _Spread(within or overall, tailed or overall, overall, dense and overall > 0)


def _within_modes(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The deviation in the typical row's mode, a run of closely spaced values; and with tails."""
    window = max(2, round(np.sqrt(len(values)) / 3))
    spans = values[window:] - values[:-window]
    close = spans <= _VALLEY * np.quantile(spans, 0.4)
    breaks = np.convolve(close, np.ones(window)) == 0
    mode = np.concatenate([[0], np.cumsum(breaks)])
    size = np.bincount(mode, counts)
    centres = np.bincount(mode, counts * values) / size
    deviation = np.sqrt(np.bincount(mode, counts * (values - centres[mode]) ** 2) / size)
    within = _quantiles(deviation, size * (np.bincount(mode) > 1), [0.5])[0]
    centres = centres[size >= min(size.max(), size.sum() / 100)]
    nearest = np.searchsorted((centres[1:] + centres[:-1]) / 2, values)
    residuals = np.sort(np.repeat(abs(values - centres[nearest]), counts))[:-2]
    return within, max(within, np.sqrt(np.mean(residuals**2, where=residuals <= _WILD * within)))
