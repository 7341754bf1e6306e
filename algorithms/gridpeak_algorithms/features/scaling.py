"""Whether plain numbers need rescaling, and the named ways to do it."""

from collections.abc import Sequence

import numpy as np

from .spread import Spread, trimmed_width, weighted_quantiles
from .tails import fit_knee

_PLAINLY = 16  # the ratio of spreads that shows different units
_CROWD = 16  # this many wide columns of one scale are one measurement, such as an image


def differ_in_units(columns: Sequence[np.ndarray]) -> bool:
    """Whether one of these sorted columns is plainly wider than another."""
    widths = np.array([trimmed_width(column) for column in columns])
    if np.count_nonzero(widths > widths.max() / 4) >= max(_CROWD, len(widths) / 4):
        return False
    within, overall, _, dense = map(np.array, zip(*map(Spread.of, columns), strict=True))
    # Separation inflates the overall spread and sharp modes deflate the other. Units move both.
    larger = (within[:, None] > _PLAINLY * within) & (overall[:, None] > _PLAINLY * overall)
    return bool(larger[:, dense].any())


def ruled_by_tails(columns: Sequence[np.ndarray]) -> bool:
    """Whether sorted columns with heavy tails hold most of the variance.

    Signed columns about as wide as the rest do not count: coordinates and principal components
    have tails where a small cluster lies far out.
    """
    trims = [min(len(column) // 200 + 1, (len(column) - 1) // 2) for column in columns]
    variances = np.array(
        [one[n : len(one) - n].var() for one, n in zip(columns, trims, strict=True)]
    )
    heavy, undecided, half = 0.0, variances.sum(), variances.sum() / 2
    for j in np.argsort(-variances):
        if heavy > half or heavy + undecided <= half:
            break
        is_signed = 0.1 < np.mean(columns[j] < 0) < 0.9
        stands_out = variances[j] > _PLAINLY * np.quantile(variances, 0.5, method="lower")
        if (stands_out or not is_signed) and fit_knee(columns[j])[1]:
            heavy += variances[j]
        undecided -= variances[j]
    return bool(heavy > half)


def _standard(column: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    offsets = column - column[0]  # exactly 0 in a constant column
    shift = np.average(offsets, weights=weights)
    return column[0] + shift, np.sqrt(np.average((offsets - shift) ** 2, weights=weights))


def _robust(column: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    low, median, high = weighted_quantiles(column, weights, [0.25, 0.5, 0.75])
    return median, high - low or _standard(column, weights)[1]


def _minmax(column: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    return column.min(), np.ptp(column)


# What each subtracts from a column with these weights, and what it divides by.
MEASURES = {"standard": _standard, "robust": _robust, "minmax": _minmax}
