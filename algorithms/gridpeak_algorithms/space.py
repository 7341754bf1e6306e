"""The Euclidean space in which rows are clustered, and the way back to the user's units."""

from dataclasses import dataclass

import numpy as np

from .errors import InputError
from .nearest import squared_distances

EARTH_RADIUS = 6_371_008.8  # metres
_DIAMETER = 2 * EARTH_RADIUS


@dataclass(frozen=True, eq=False)
class Space:
    """Places rows so that straight lines rank distances as the metric does.

    For `cosine` that is the unit sphere. For `geo` it is the globe in three dimensions, which has
    no date line and no poles.
    """

    metric: str = "euclidean"  # or "cosine" or "geo"
    offset: np.ndarray | None = None  # (d,) the scaling is (row - offset) * factor
    factor: np.ndarray | None = None

    def place(self, rows: np.ndarray) -> np.ndarray:
        """The points of (n, features) rows. A row that has no place comes out not finite."""
        with np.errstate(all="ignore"):
            if self.metric == "geo":
                return _on_globe(rows)
            if self.metric == "cosine":
                return _on_unit_sphere(rows)
            return self.scale(rows)

    def scale(self, points: np.ndarray) -> np.ndarray:
        """Unscaled points in this space, in their own float width."""
        if self.offset is None or self.factor is None:
            return points
        return (points - self.offset.astype(points.dtype)) * self.factor.astype(points.dtype)

    def restore(self, points: np.ndarray) -> np.ndarray:
        """(n, d) points in the user's units; for `geo`, the latitude and longitude above them."""
        if self.metric == "geo":
            x, y, z = points.T
            return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))
        if self.offset is None or self.factor is None:
            return points
        return points / self.factor + self.offset

    def to_straight(self, distance: float) -> float:
        """The straight line that matches a distance in the metric (metres, or 1 - cosine).

        Past the far side of the globe, as Ward's heights can be, both grow alike.
        """
        if self.metric == "geo":
            beyond = max(distance - np.pi * EARTH_RADIUS, 0)
            return float(_DIAMETER * np.sin((distance - beyond) / _DIAMETER) + beyond)
        return float(np.sqrt(2 * distance)) if self.metric == "cosine" else distance

    def from_straight(self, length: np.ndarray) -> np.ndarray:
        """The inverse of `to_straight`."""
        if self.metric == "geo":
            beyond = np.maximum(length - _DIAMETER, 0)
            return _DIAMETER * np.arcsin(np.minimum(length / _DIAMETER, 1)) + beyond
        return length**2 / 2 if self.metric == "cosine" else length

    def distances(self, points: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(n,) distance in the metric from each point to its centre; NaN for the label -1."""
        centres = np.vstack([self.project(centres), np.full(points.shape[1], np.nan)])
        squares = squared_distances(points, centres, labels.astype(np.int32) % len(centres))
        return self.from_straight(np.sqrt(squares))

    def project(self, means: np.ndarray) -> np.ndarray:
        """Means of points on a sphere lie inside it: this lifts them back to its surface."""
        if self.metric == "euclidean":
            return means
        radius = EARTH_RADIUS if self.metric == "geo" else 1
        return radius * means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-300)


EUCLIDEAN = Space()


def _on_unit_sphere(rows: np.ndarray) -> np.ndarray:
    # Summed axis by axis, so that a row's length does not depend on the size of its batch.
    squares = np.zeros(len(rows))
    for column in rows.T:
        squares += np.square(column, dtype=np.float64)
    return rows / np.sqrt(squares).astype(rows.dtype)[:, None]


def _on_globe(rows: np.ndarray) -> np.ndarray:
    fixes = "are the two --geo columns swapped?", "subtract 360 from longitudes above 180"
    for values, name, limit, fix in zip(
        rows.T, ("latitude", "longitude"), (90, 180), fixes, strict=True
    ):
        wrong = values[(abs(values) > limit) & np.isfinite(values)]
        if len(wrong):
            raise InputError(f"{name} {wrong[0]:g} is outside -{limit} to {limit} degrees; {fix}")
    latitude, longitude = np.radians(rows.T)
    ring = np.cos(latitude)
    axes = ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)
    return (EARTH_RADIUS * np.array(axes)).T
