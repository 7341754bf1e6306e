"""Where the cells stand in the graph: on few axes, with the marks of rounding taken out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import roots
from gridpeak_algorithms.features.projection import principal_axes
from gridpeak_algorithms.spatial.knn import neighbours

from .parameters import Parameters

AXES = 64  # Further principal axes cost time and add only noise to the distances.
_LEADING_AXES = 16  # for covariances, which need far more rows than axes
_PROBES = 128
_SAME = 1e-3  # Of the spacing of the probes. Cells that are closer are copies of one row.


@dataclass(frozen=True, eq=False)
class Sites:
    """The m distinct places among the cells, each with its j nearest others."""

    of_cell: np.ndarray  # for each cell, its site
    count: np.ndarray  # (m,) rows
    weight: np.ndarray  # (m,)
    points: np.ndarray  # (m, d)
    spread: np.ndarray  # (m,) the mean squared distance of a site's rows from it
    near: np.ndarray  # (m, j) nearest first
    distance: np.ndarray  # (m, j)
    size: int  # how many of the neighbours make a neighbourhood

    @classmethod
    def of(cls, cells: Cells, size: int | None, seed: int, parameters: Parameters) -> Self:
        """Costs one search for neighbours, and one more each for copies and for a lattice."""
        rng, of_cell = np.random.default_rng(seed), np.arange(len(cells))
        while True:
            m = len(cells)
            usual = round(parameters.size * min(m / 2000, 1) ** parameters.size_growth)
            j = min(max(size or usual, 2), m - 1)
            sites = cls._searched(of_cell, cells, cells.mean, cells.variance, j)
            tiny = _SAME * _spacing(sites.points)
            first = _first_copies(sites, tiny)
            if np.array_equal(first, np.arange(m)):
                break
            group = np.unique(first, return_inverse=True)[1]
            cells, of_cell = cells.pool(group), group[of_cell]
        low, high = _rounded_from(cells, sites.near[:, :j])
        if np.array_equal(low, high):
            return replace(sites, spread=sites.spread * (sites.spread > tiny**2))
        points = low + (high - low) * rng.random(low.shape)
        variance = np.maximum(cells.variance, ((high - low) ** 2).max(axis=0) / 12)
        return cls._searched(of_cell, cells, points, variance, j)

    @classmethod
    def _searched(
        cls, of_cell: np.ndarray, cells: Cells, points: np.ndarray, variance: np.ndarray, size: int
    ) -> Self:
        varying = cells.high.max(axis=0) > cells.low.min(axis=0)
        points = np.ascontiguousarray(points[:, varying])
        # A pile of equal rows does not make its cell any narrower.
        spread = np.maximum(variance.sum(axis=1), ((cells.high - cells.low) ** 2).mean(axis=1) / 12)
        if points.shape[1] > AXES:
            spread *= AXES / points.shape[1]
            points = _projected(points, AXES)
        distance, near = neighbours(points, points, 2 * size + 1)
        distance = np.maximum(distance[:, 1:], 1e-150)
        return cls(of_cell, cells.count, cells.weight, points, spread, near[:, 1:], distance, size)

    @cached_property
    def first(self) -> np.ndarray:
        """(m,) the first cell of each site."""
        return np.unique(self.of_cell, return_index=True)[1]

    @cached_property
    def leading(self) -> np.ndarray:
        """(m, a) the points on their first few principal axes."""
        wide = self.points.shape[1] > _LEADING_AXES
        return _projected(self.points, _LEADING_AXES) if wide else self.points


def _projected(points: np.ndarray, n_axes: int) -> np.ndarray:
    """Far points are pulled in for the fit, so that a few of them do not take all the axes."""
    centred = points - np.median(points[:: len(points) // _PROBES + 1], axis=0)
    some = centred[:: len(centred) // 4096 + 1]
    length = np.linalg.norm(some, axis=1, keepdims=True).clip(1e-150)
    some = some * np.minimum(1, np.quantile(length, 0.9) / length)
    return centred @ principal_axes(some - some.mean(axis=0), n_axes)[0]


def _spacing(points: np.ndarray) -> float:
    """The usual width of a thirtieth of the points."""
    probes = points[:: len(points) // _PROBES + 1]
    return float(np.median(neighbours(probes, probes, len(probes) // 32 + 2)[0][:, -1]))


def _first_copies(sites: Sites, tiny: float) -> np.ndarray:
    """(m,) the first of the sites that are no more than a `tiny` way from each."""
    site, same = np.arange(len(sites.points)), sites.distance <= tiny
    return roots(np.minimum(site, np.where(same, sites.near, len(site)).min(axis=1)))


def _rounded_from(cells: Cells, near: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (m, d) bounds of the values that each mean may have had before it was rounded.

    They differ only in columns with so few common values that they cut the cells into slices. A
    common value stands for all that lies nearer to it than to the next, so steps may be uneven, as
    in the logs of counts. A step far longer than the one before it is a real gap.
    """
    low, high = cells.mean, cells.mean
    probe = slice(None, None, len(cells) // _PROBES + 1)
    flat = cells.low[probe] == cells.high[probe]
    alike = (cells.mean[near[probe]] == cells.mean[probe, None]).mean(axis=1)
    for axis in np.flatnonzero(((alike > 0.5) & flat).mean(axis=0) > 0.25):
        column = cells.mean[:, axis]
        flat = cells.low[:, axis] == cells.high[:, axis]
        values, times = np.unique(column[flat], return_counts=True)
        values = values[times > np.convolve(times, np.ones(21))[10:-10] / 21 / 2]
        if len(values) < 3:
            continue
        gaps = np.diff(values)
        below, above = np.append(gaps[0], gaps), np.append(gaps, gaps[-1])
        longest = 2 * np.minimum(
            np.minimum(below, above),
            np.minimum(np.append(gaps[1::-1], gaps[:-1]), np.append(gaps[1:], gaps[:-3:-1])) * 2,
        )
        below, above = np.minimum(below, longest) / 2, np.minimum(above, longest) / 2
        at = np.searchsorted(values[:-1] + gaps / 2, column)
        inside = (values[at] - below[at] <= column) & (column <= values[at] + above[at])
        if low is high:
            low, high = low.copy(), high.copy()
        low[inside, axis], high[inside, axis] = (
            (values - below)[at[inside]],
            (values + above)[at[inside]],
        )
    return low, high
