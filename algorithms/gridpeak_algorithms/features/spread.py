"""How widely a column's values spread, measured so that clusters and errors do not inflate it."""

from typing import NamedTuple, Self

import numpy as np

from .projection import principal_plane

# How many spreads lie between two levels of a category, or a flag's two values. That is about the
# width of one cluster. With more, every mix of levels would be a cluster of its own.
LEVELS_APART = 0.5
_VALLEY = 5  # a mode ends where values lie this many times further apart than is typical
_WILD = 1000  # a value this many deviations from every mode is an error, not part of a tail
_APART = 3  # Modes that lie apart count for at most this many times their own width.


class Spread(NamedTuple):
    """Of one column, on the scale of a standard deviation."""

    within: float  # inside its modes
    overall: float  # without the outer twentieths
    typical: float  # what scaling makes equal between columns; 0 for a constant
    dense: bool  # many values, none of them in most rows: a yardstick for other columns

    @classmethod
    def of(cls, ordered: np.ndarray) -> Self:
        """From the sorted values."""
        values, counts = np.unique(ordered, return_counts=True)
        if len(values) < 3:
            return cls(0, np.ptp(values), np.ptp(values) / LEVELS_APART, False)
        if len(values) < 5:
            return cls(0, np.ptp(values), _guarded(ordered, values[counts.argmax()]), False)
        dense = 2 * counts.max() <= len(ordered)
        if not dense:
            counts[counts.argmax()] = 1
        overall = float(trimmed_width(np.repeat(values, counts)))
        within, tailed = _within_modes(values, counts)
        median = ordered[len(ordered) // 2]
        if not (dense and overall):
            return cls(within or overall, overall, _guarded(ordered, median), False)
        tame = _tame(ordered - median, overall)
        return cls(within or overall, overall, min(tame.std(), _APART * (tailed or overall)), True)


def leading_spread(points: np.ndarray) -> float:
    """The typical spread of (n, d) points along their first principal axis.

    As in multiple factor analysis, that lets a group of columns count like one column.
    """
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) < 2:
        return 0.0
    return Spread.of(np.sort(principal_plane(points)[0][:, 0])).typical


def trimmed_width(ordered: np.ndarray) -> float:
    """The spread of sorted values without the outer twentieths."""
    trim = max(len(ordered) // 20, int(len(ordered) > 5))
    return (ordered[-1 - trim] - ordered[trim]) / 3.3


def weighted_quantiles(values: np.ndarray, weights: np.ndarray, shares: list[float]) -> np.ndarray:
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")


def _guarded(values: np.ndarray, usual: float) -> float:
    """The deviation, but at least half the way from the usual value to the others. Where those are
    rare, dividing by the deviation alone would make clusters of them."""
    offsets = values - usual
    offsets = _tame(offsets, np.median(abs(offsets[offsets != 0])))
    return float(max(offsets.std(), np.sqrt(np.mean(offsets[offsets != 0] ** 2)) / 2))


def _tame(offsets: np.ndarray, width: float) -> np.ndarray:
    return offsets[abs(offsets) <= _WILD * width]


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
    within = weighted_quantiles(deviation, size * (np.bincount(mode) > 1), [0.5])[0]
    centres = centres[size >= min(size.max(), size.sum() / 100)]
    nearest = np.searchsorted((centres[1:] + centres[:-1]) / 2, values)
    residuals = np.sort(np.repeat(abs(values - centres[nearest]), counts))[:-2]
    return within, max(within, np.sqrt(np.mean(residuals**2, where=residuals <= _WILD * within)))
