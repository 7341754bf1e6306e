"""What one read of the rows tells: counts, bounds and a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gridpeak_algorithms.features.transform import Transform
from gridpeak_algorithms.kernels.arrays import column_major

from .bottom_k import Sample

USUAL_CELLS = 16_384


class Budget(NamedTuple):
    """How many cells a job may have, and how many rows its sample."""

    cells: int
    sample: int

    @classmethod
    def of(cls, n_features: int, max_cells: int | None = None) -> Self:
        """Wide rows get fewer of both by default, which keeps memory about level."""
        cells = max_cells or min(max(2**21 // n_features, 2048), USUAL_CELLS)
        return cls(cells, max(4 * cells, min(max(2**22 // n_features, 16_384), 65_536)))


@dataclass(frozen=True, eq=False)
class Survey:
    """The rows that shape the fit: those that are valid and have weight."""

    count: int
    weight: float
    low: np.ndarray  # (d,)
    high: np.ndarray  # (d,)
    sample: Sample

    @classmethod
    def merge(cls, parts: Sequence[Survey], sample_size: int) -> Self:
        return cls(
            sum(part.count for part in parts),
            sum(part.weight for part in parts),
            np.min([part.low for part in parts], axis=0),
            np.max([part.high for part in parts], axis=0),
            Sample.merge([part.sample for part in parts], sample_size),
        )

    def scaled(self, transform: Transform) -> Self:
        """The survey of unscaled rows, as if they had been scaled by `transform`."""
        points = transform.scale(self.sample.points)
        low, high = bounds = transform.scale_bounds(np.array([self.low, self.high]))
        if np.isnan(bounds).any():  # On those axes, the sample is all that is known.
            low, high = np.fmin(low, points.min(axis=0)), np.fmax(high, points.max(axis=0))
        return replace(self, low=low, high=high, sample=replace(self.sample, points=points))

    @cached_property
    def representative(self) -> bool:
        """Whether the sample can stand in for the rows in a sum such as the inertia.

        It cannot when a few rows hold much of the weight, or when it missed far-out rows.
        """
        sample = self.sample
        if sample.complete:
            return True
        shares = sample.weight / sample.weight.sum()
        # NumPy is slow on short rows, and long ones are costly to copy.
        points = column_major(sample.points) if len(self.low) < 32 else sample.points
        low, high = points.min(axis=0), points.max(axis=0)
        beyond = np.maximum(low - self.low, self.high - high)
        return bool(
            abs(sample.weight.sum() / sample.rate / self.weight - 1) < 4 / np.sqrt(len(sample))
            and 1 / (shares**2).sum() > len(sample) / 2
            and np.all(beyond <= (high - low) / 2)
        )
