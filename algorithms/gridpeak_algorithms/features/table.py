"""The transform of a table whose features are not all plain numbers on a straight scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.kernels.arrays import by_column

from .encoders import Encoder
from .transform import Transform


class Span(NamedTuple):
    """An encoder, with the values of a row that it takes and the axes of a point that it gives."""

    encoder: Encoder
    values: slice
    axes: slice


@dataclass(frozen=True, eq=False, kw_only=True)
class TableTransform(Transform):
    """A point is `(axes - offset) * factor`, where each encoder gives some of the axes."""

    offset: np.ndarray
    factor: np.ndarray
    encoders: tuple[Encoder, ...]
    dtype: str = "float64"  # of the points

    is_linear = False

    @cached_property
    def spans(self) -> list[Span]:
        ends = np.cumsum([(0, 0), *(one.shape for one in self.encoders)], axis=0).tolist()
        return [
            Span(encoder, slice(start[0], end[0]), slice(start[1], end[1]))
            for encoder, start, end in zip(self.encoders, ends, ends[1:], strict=False)
        ]

    def unscaled(self) -> Transform:
        return Transform()

    def n_dimensions(self, n_values: int) -> int:
        return len(self.factor)

    def sources(self, n_values: int) -> np.ndarray:
        return np.concatenate(
            [
                np.arange(values.start, values.stop)
                if encoder.is_ordered
                else np.full(encoder.shape[1], values.start)
                for encoder, values, _ in self.spans
            ]
        )

    def scale_bounds(self, rows: np.ndarray) -> np.ndarray:
        points = np.full((len(rows), len(self.factor)), np.nan)
        for encoder, values, axes in self._ordered():
            given = rows[:, values].T
            with np.errstate(all="ignore"):
                points[:, axes] = np.where(np.isinf(given), given, encoder.encode(given)).T
        return (points - self.offset) * self.factor

    def restore(self, points: np.ndarray) -> np.ndarray:
        unscaled = super().restore(points).T
        return np.concatenate([one.decode(unscaled[axes]) for one, _, axes in self.spans]).T

    def restore_bounds(self, points: np.ndarray) -> np.ndarray:
        restored = self.restore(points)
        rows = np.full(restored.shape, np.nan)
        for _, values, _ in self._ordered():
            rows[:, values] = restored[:, values]
        return rows

    def deviations(self, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        """On a curved scale: half the way from one deviation below the mean to one above it."""
        low, high = (self.restore_bounds(means + side * deviations) for side in (-1, 1))
        return (high - low) / 2

    def _ordered(self) -> Iterator[Span]:
        return (span for span in self.spans if span.encoder.is_ordered)

    def _scale(self, rows: np.ndarray) -> np.ndarray:
        columns, points = by_column(rows), np.empty((len(self.factor), len(rows)), self.dtype)
        for encoder, values, axes in self.spans:
            encoder.write(columns[values], self.offset[axes], self.factor[axes], points[axes])
        return points.T
