"""The register: where the clusters lay that a model no longer has, so that they can return."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.spatial.knn import neighbours

_LANDMARKS = 64
_COVERED = 0.95  # the share of a cluster's weight that lies within reach of its landmarks
MAX_AGE = 400  # fits, so that a nightly job knows a cluster that comes once a year
MAX_FOOTPRINTS = 1000
_MAX_VALUES = 2**22  # in all landmarks together, which is 32 MB


@dataclass(frozen=True, eq=False)
class Footprint:
    """The place of a cluster: all points within `reach` of one of its landmarks."""

    id: int
    n_rows: int
    landmarks: np.ndarray  # (up to 64, d) the means of cells, drawn by their weight
    shares: np.ndarray  # of the cluster's weight that each landmark stands for
    reach: float
    age: int = 0  # fits since the cluster looked like this

    @classmethod
    def of(cls, id: int, n_rows: int, cells: Cells) -> Self:
        """From the cluster's cells. They are in the grid's order, so even steps spread out."""
        passed = np.cumsum(cells.weight) / cells.weight.sum()
        steps = (np.arange(_LANDMARKS) + 0.5) / _LANDMARKS
        drawn, times = np.unique(np.searchsorted(passed, steps), return_counts=True)
        distances = neighbours(cells.mean[drawn], cells.mean, 2)[0]
        distances[drawn, 0] = distances[drawn, -1]  # A landmark says nothing about itself.
        gaps = np.sqrt(distances[:, 0] ** 2 + cells.spread)
        reach = np.quantile(gaps, _COVERED, weights=cells.weight, method="inverted_cdf")
        return cls(id, n_rows, cells.mean[drawn], times / _LANDMARKS, float(reach))

    def distances(self, points: np.ndarray) -> np.ndarray:
        """(n,) from each of the (n, d) points to the nearest landmark; infinite beyond reach."""
        low, high = self.landmarks.min(axis=0), self.landmarks.max(axis=0)
        near = ((points >= low - self.reach) & (points <= high + self.reach)).all(axis=1)
        found = np.full(len(points), np.inf)
        if near.any():
            found[near] = neighbours(self.landmarks, points[near], 1)[0][:, 0]
        return np.where(found <= self.reach, found, np.inf)


def aged(footprints: Iterable[Footprint]) -> tuple[Footprint, ...]:
    """The register one fit later. Beyond its bounds, the oldest and then the smallest are lost."""
    older = (replace(one, age=one.age + 1) for one in footprints if one.age < MAX_AGE)
    kept = sorted(older, key=lambda one: (one.age, -one.n_rows, one.id))[:MAX_FOOTPRINTS]
    sizes = np.cumsum([one.landmarks.size for one in kept])
    return tuple(kept[: np.count_nonzero(sizes <= _MAX_VALUES)])
