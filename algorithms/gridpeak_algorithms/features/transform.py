"""The transform from the user's columns to the points that are clustered, and the way back.

Every algorithm measures straight lines between points. A transform places the rows so that those
lines rank distances as the user's metric does. It alone knows the metric and the units.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.kernels.arrays import laid_out
from gridpeak_algorithms.kernels.jit import strict_kernel
from gridpeak_algorithms.spatial.nearest_centre import squared_distances

from .impute import Imputer

EARTH_RADIUS = 6_371_008.8  # metres


@dataclass(frozen=True, eq=False)
class Transform:
    """For the Euclidean metric: a point is `(row - offset) * factor`, or the row itself."""

    offset: np.ndarray | None = None  # (d,)
    factor: np.ndarray | None = None  # (d,)
    imputer: Imputer | None = None

    metric: ClassVar[str] = "euclidean"
    is_per_column: ClassVar[bool] = True  # whether each axis follows from one feature alone
    is_linear: ClassVar[bool] = True  # whether no feature needs more than a shift and a factor
    is_geographic: ClassVar[bool] = False  # whether rows are a latitude and a longitude

    @staticmethod
    def of(metric: str) -> Transform:
        """The transform of a metric, with no scaling."""
        return {kind.metric: kind for kind in (Transform, UnitSphere, Globe)}[metric]()

    @property
    def is_scaled(self) -> bool:
        return self.factor is not None

    def unscaled(self) -> Transform:
        """The part that needs no fitting, which the survey applies unless it must keep gaps."""
        return type(self)()

    def imputing(self, rows: np.ndarray) -> Self:
        """This transform, filling in missing values as the sampled (s, values) rows suggest."""
        return replace(self, imputer=Imputer.fit(self.place(rows)))

    def n_dimensions(self, n_values: int) -> int:
        """Those of the point of a row with this many values."""
        return n_values

    def sources(self, n_values: int) -> np.ndarray:
        """(d,) the first of a row's values that each axis follows from."""
        return np.arange(n_values)

    def stretch(self, n_dimensions: int) -> np.ndarray:
        """(d,) the length on each axis of one of the user's units."""
        return np.ones(n_dimensions) if self.factor is None else self.factor

    def scaling(self) -> dict[str, np.ndarray]:
        """The arrays that make this transform from the one of its metric."""
        if self.offset is None or self.factor is None:
            return {}
        return {"offset": self.offset, "factor": self.factor}

    def place(self, rows: np.ndarray) -> np.ndarray:
        """The (n, d) points of (n, values) rows. A row that has no place comes out not finite."""
        with np.errstate(all="ignore"):
            return self._place(rows)

    def scale(self, points: np.ndarray) -> np.ndarray:
        """Rows as the survey saw them, as points of this transform."""
        return self.place(points)

    def scale_bounds(self, rows: np.ndarray) -> np.ndarray:
        """The same for the corners of a box. NaN on an axis that does not rise with a value."""
        return self._scale(rows)

    def restore(self, points: np.ndarray) -> np.ndarray:
        """(n, d) points as rows in the user's units."""
        if self.offset is None or self.factor is None:
            return points
        return points / self.factor + self.offset

    def restore_bounds(self, points: np.ndarray) -> np.ndarray:
        """The same for the corners of a box. NaN for a value that no axis rises with."""
        return self.restore(points)

    def deviations(self, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        """(n, d) standard deviations around these means, in the user's units."""
        return deviations / self.stretch(means.shape[1])

    def project(self, means: np.ndarray) -> np.ndarray:
        """The nearest points that a row could have. The mean of points on a sphere is inside it."""
        return means

    def to_straight(self, distance: float) -> float:
        """The straight line that matches a distance in the metric."""
        return distance

    def from_straight(self, length: np.ndarray) -> np.ndarray:
        """The inverse of `to_straight`."""
        return length

    def distances(self, points: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(n,) distance in the metric from each point to its centre; NaN for the label -1."""
        centres = np.vstack([self.project(centres), np.full(points.shape[1], np.nan)])
        squares = squared_distances(points, centres, labels.astype(np.int32) % len(centres))
        return self.from_straight(np.sqrt(squares))

    def _place(self, rows: np.ndarray) -> np.ndarray:
        points = self._scale(rows)
        return self.imputer.fill(points) if self.imputer else points

    def _scale(self, rows: np.ndarray) -> np.ndarray:
        if self.offset is None or self.factor is None:
            return rows
        return (rows - self.offset.astype(rows.dtype)) * self.factor.astype(rows.dtype)


class _Sphere(Transform):
    """Gaps are filled in before a row is placed, so with an imputer the survey sees plain rows."""

    radius: ClassVar[float]
    is_per_column = False

    def imputing(self, rows: np.ndarray) -> Self:
        return replace(self, imputer=Imputer.fit(rows))

    def scale(self, points: np.ndarray) -> np.ndarray:
        return self.place(points) if self.imputer else points

    def scale_bounds(self, rows: np.ndarray) -> np.ndarray:
        shape = len(rows), self.n_dimensions(rows.shape[1])
        return np.full(shape, np.nan) if self.imputer else rows

    def project(self, means: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(means, axis=1, keepdims=True)
        return self.radius * means / np.maximum(lengths, 1e-300)


class UnitSphere(_Sphere):
    """For the cosine: rows are scaled to length 1, and distances are 1 - cos."""

    metric, radius = "cosine", 1.0

    def to_straight(self, distance: float) -> float:
        return float(np.sqrt(2 * distance))

    def from_straight(self, length: np.ndarray) -> np.ndarray:
        return length**2 / 2

    def _place(self, rows: np.ndarray) -> np.ndarray:
        if self.imputer:  # A row of zeros has no direction, so it is missing too.
            rows = self.imputer.fill(np.where(rows.any(axis=1, keepdims=True), rows, np.nan))
        # Summed axis by axis, so that a row's length does not depend on the size of its batch.
        _add_squares(rows := laid_out(rows), squares := np.zeros(len(rows)))
        return rows / np.sqrt(squares).astype(rows.dtype)[:, None]


class Globe(_Sphere):
    """Degrees become points in three dimensions, where there is no date line and no pole.

    Distances are in metres along the surface. Past the far side of the globe, as the heights of
    Ward's linkage can be, they grow as straight lines do.
    """

    metric, radius, is_geographic = "geo", EARTH_RADIUS, True

    def n_dimensions(self, n_values: int) -> int:
        return 3

    def restore(self, points: np.ndarray) -> np.ndarray:
        x, y, z = points.T
        return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))

    def to_straight(self, distance: float) -> float:
        diameter, beyond = 2 * self.radius, max(distance - np.pi * self.radius, 0)
        return float(diameter * np.sin((distance - beyond) / diameter) + beyond)

    def from_straight(self, length: np.ndarray) -> np.ndarray:
        diameter = 2 * self.radius
        beyond = np.maximum(length - diameter, 0)
        return diameter * np.arcsin(np.minimum(length / diameter, 1)) + beyond

    def _place(self, rows: np.ndarray) -> np.ndarray:
        limits = ("latitude", -90, 90), ("longitude", -180, 360)
        fixes = "are the two --geo columns swapped?", "give it in degrees"
        for values, (name, low, high), fix in zip(rows.T, limits, fixes, strict=True):
            if len(wrong := values[((values < low) | (values > high)) & np.isfinite(values)]):
                raise InputError(f"{name} {wrong[0]:g} is outside {low} to {high} degrees; {fix}")
        rows = self.imputer.fill(rows) if self.imputer else rows
        latitude, longitude = np.radians(rows.T)
        ring = np.cos(latitude)
        axes = ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)
        return (self.radius * np.array(axes)).T


@strict_kernel
def _add_squares(rows: np.ndarray, squares: np.ndarray) -> None:
    for start in range(0, len(rows) - 3, 4):  # Four sums need not wait for each other.
        a = b = c = e = 0.0
        for j in range(rows.shape[1]):
            a, b = a + np.float64(rows[start, j]) ** 2, b + np.float64(rows[start + 1, j]) ** 2
            c, e = c + np.float64(rows[start + 2, j]) ** 2, e + np.float64(rows[start + 3, j]) ** 2
        squares[start], squares[start + 1], squares[start + 2], squares[start + 3] = a, b, c, e
    for i in range(len(rows) - len(rows) % 4, len(rows)):
        for j in range(rows.shape[1]):
            squares[i] += np.float64(rows[i, j]) ** 2


IDENTITY = Transform()
