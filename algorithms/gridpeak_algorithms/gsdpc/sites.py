"""Where the cells stand in the graph: on few axes, with the marks of rounding taken out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import roots
from gridpeak_algorithms.features.projection import principal_axes
from gridpeak_algorithms.spatial.clumps import census
from gridpeak_algorithms.spatial.knn import neighbours

from .lattice import rounding_steps
from .parameters import Parameters

AXES = 64  # Further principal axes cost time and add only noise to the distances.
_LEADING_AXES = 16  # for covariances, which need far more rows than axes
_PROBES = 128
_NEARLY_ALL = 0.9
_SAME = 1e-3  # Of the spacing of the probes. Cells that are closer are copies of one row.


@dataclass(frozen=True, eq=False)
class Sites:
    """The m distinct places among the cells, each with its j nearest others."""

    of_cell: np.ndarray  # for each cell, its site
    count: np.ndarray  # (m,) rows
    weight: np.ndarray  # (m,)
    plain: np.ndarray  # (m, d) on at most 64 principal axes
    points: np.ndarray  # (m, d) the same, flattened if the rows are wider than that
    spread: np.ndarray  # (m,) the mean squared distance of a site's rows from it
    near: np.ndarray  # (m, j) nearest first
    distance: np.ndarray  # (m, j)
    size: int  # how many of the neighbours make a neighbourhood
    rounded: bool = False  # whether the points were spread over the steps of a lattice

    @classmethod
    def of(cls, cells: Cells, size: int | None, seed: int, parameters: Parameters) -> Self:
        """Costs one search for neighbours, and one more each for copies and for a lattice."""
        rng, of_cell = np.random.default_rng(seed), np.arange(len(cells))
        while True:
            m = len(cells)
            usual = min(parameters.size, round(m**parameters.size_growth))
            usual *= 2 if cells.mean.shape[1] == 1 else 1  # On a line, any chance gap cuts across.
            j = min(max(size or usual, 2), m - 1)
            sites = cls._searched(of_cell, cells, cells.mean, cells.variance, j, parameters)
            tiny = _SAME * _spacing(sites.points)
            group = np.unique(_first_copies(sites, tiny), return_inverse=True)[1]
            if group.max() in (0, m - 1):
                break
            cells, of_cell = cells.pool(group), group[of_cell]
        radius = float(np.median(sites.distance[:, j - 1]))
        below, above = rounding_steps(cells, sites.near[:, :j], radius)
        if not (step := below + above).any():
            sites = replace(sites, spread=sites.spread * (sites.spread > tiny**2))
            return sites if size else sites._within_clumps()
        points = cells.mean - below + step * rng.random(step.shape)
        variance = np.maximum(cells.variance, step.max(axis=0) ** 2 / 12)
        return replace(cls._searched(of_cell, cells, points, variance, j, parameters), rounded=True)

    @classmethod
    def _searched(
        cls,
        of_cell: np.ndarray,
        cells: Cells,
        points: np.ndarray,
        variance: np.ndarray,
        size: int,
        parameters: Parameters,
    ) -> Self:
        varying = cells.high.max(axis=0) > cells.low.min(axis=0)
        plain = points = np.ascontiguousarray(points[:, varying])
        # A pile of equal rows does not make its cell any narrower.
        spread = np.maximum(variance.sum(axis=1), ((cells.high - cells.low) ** 2).mean(axis=1) / 12)
        if points.shape[1] > AXES:
            plain = points = _projected(points, AXES)
            # Points near the middle would be everyone's neighbours, and those far out no one's.
            length = np.linalg.norm(points, axis=1).clip(1e-150)
            factor = (np.median(length) / length) ** parameters.flatten
            points, spread = points * factor[:, None], spread * factor**2
        distance, near = neighbours(points, points, 2 * size + 1)
        distance = np.maximum(distance[:, 1:], 1e-150)
        amounts = cells.count, cells.weight
        return cls(of_cell, *amounts, plain, points, spread, near[:, 1:], distance, size)

    def _within_clumps(self) -> Self:
        """With smaller neighbourhoods, if nearly all sites lie in clumps too small to hold them."""
        m = len(self.points)
        shuffled = self.points[np.random.default_rng(0).permutation(m)]
        found = census(shuffled, m / self.count.sum())
        if not found or found.share < _NEARLY_ALL:
            return self
        size = min(max(int(np.quantile(found.size, 0.25)) // 2, 2), self.size)
        near, distance = (np.array(one[:, : 2 * size]) for one in (self.near, self.distance))
        return replace(self, near=near, distance=distance, size=size)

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
