"""Undoing rounding so coarse that it cuts the cells into slices, which would pass for clusters."""

import numpy as np

from gridpeak_algorithms.cells import Cells

_PROBES = 128
_AROUND = 10  # values on either side, among which one must be common


def rounding_steps(cells: Cells, near: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """(m, d) how far below and above each mean its rows may have lain before they were rounded.

    Both are 0 but in sliced columns: those in which many cells have one value, and share it with
    most of their (m, j) neighbours, who lie within about `radius`.
    """
    below, above = np.zeros((2, *cells.mean.shape))
    probe = slice(None, None, len(cells) // _PROBES + 1)
    alike = (cells.mean[near[probe]] == cells.mean[probe, None]).mean(axis=1) > 0.5
    sliced = (alike & (cells.low[probe] == cells.high[probe])).mean(axis=0) > 0.25
    for axis in np.flatnonzero(sliced & (np.ptp(cells.mean, axis=0) > radius)):
        column = cells.mean[:, axis]
        values = _common(column[cells.low[:, axis] == cells.high[:, axis]])
        if len(values) > 2:  # Two values are a yes or a no.
            down, up = _half_steps(values)
            at = np.searchsorted((values[1:] + values[:-1]) / 2, column)
            down, up = column - (values - down)[at], (values + up)[at] - column
            inside = (down >= 0) & (up >= 0)
            below[inside, axis], above[inside, axis] = down[inside], up[inside]
    return below, above


def _common(column: np.ndarray) -> np.ndarray:
    """The rising values that are not rare beside those around them, as unrounded ones are."""
    values, times = np.unique(column, return_counts=True)
    values, times = values[times > 1], times[times > 1]
    window = np.full(2 * _AROUND + 1, 1 / (2 * _AROUND + 1))
    around = np.convolve(np.append(times, 0), window)[_AROUND : _AROUND + len(times)]
    return values[times > np.minimum(around / 2, _between(times) / 5)]


def _between(times: np.ndarray) -> np.ndarray:
    """For each value, how often the commonest on each side of it occurs, at least."""
    return np.minimum(np.maximum.accumulate(times), np.maximum.accumulate(times[::-1])[::-1])


def _half_steps(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far down and up each value reaches: halfway to the next, so steps may be uneven, as in
    the logs of counts. But a step far longer than one beside it is a real gap."""
    steps = np.pad(np.diff(values), 2, "reflect")
    steps = np.minimum(steps[1:-1], 2 * np.minimum(steps[:-2], steps[2:]))
    return steps[:-1] / 2, steps[1:] / 2
