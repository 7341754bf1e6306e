"""From one feature's values to its axes, and back. Arrays have a row for each value or axis."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from .categories import one_hot
from .transform import Globe, UnitSphere

_RANKS = 256


@dataclass(frozen=True, eq=False)
class Encoder:
    tag: ClassVar[str]  # its name in summaries
    is_ordered: ClassVar[bool] = False  # whether each axis rises with one value

    @property
    def shape(self) -> tuple[int, int]:
        """The number of values, and of axes."""
        return 1, 1

    def encode(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def decode(self, axes: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def write(
        self, values: np.ndarray, offset: np.ndarray, factor: np.ndarray, out: np.ndarray
    ) -> None:
        """The axes, shifted and scaled."""
        np.multiply(self.encode(values) - offset[:, None], factor[:, None], out=out)


@dataclass(frozen=True, eq=False)
class Linear(Encoder):
    width: int = 1

    tag, is_ordered = "linear", True

    @property
    def shape(self) -> tuple[int, int]:
        return self.width, self.width

    def encode(self, values: np.ndarray) -> np.ndarray:
        return values

    def decode(self, axes: np.ndarray) -> np.ndarray:
        return axes


@dataclass(frozen=True, eq=False)
class Log(Encoder):
    """A logarithm that takes zero and negative values: it is straight below the knee."""

    knee: float

    tag, is_ordered = "log", True

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(np.divide(values, self.knee, dtype=np.float64))

    def decode(self, axes: np.ndarray) -> np.ndarray:
        return np.sinh(axes) * self.knee


@dataclass(frozen=True, eq=False)
class Rank(Encoder):
    """The share of the rows with a smaller value, interpolated between quantiles."""

    knots: np.ndarray
    ranks: np.ndarray

    tag, is_ordered = "rank", True

    @classmethod
    def fit(cls, values: np.ndarray, weights: np.ndarray) -> Self:
        distinct, which = np.unique(values, return_inverse=True)
        shares = np.bincount(which, weights) / weights.sum()
        below = np.cumsum(shares)
        picked = np.searchsorted(below, np.linspace(0, 1, _RANKS)).clip(max=len(below) - 1)
        picked = np.unique(picked)
        return cls(distinct[picked], (below - shares / 2)[picked])

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(values), np.interp(values, self.knots, self.ranks), np.nan)

    def decode(self, axes: np.ndarray) -> np.ndarray:
        return np.interp(axes, self.ranks, self.knots)


@dataclass(frozen=True, eq=False)
class Cyclic(Encoder):
    """A point on a circle, so that the end of the period meets its start."""

    period: float

    tag = "cyclic"

    @property
    def shape(self) -> tuple[int, int]:
        return 1, 2

    def encode(self, values: np.ndarray) -> np.ndarray:
        angles = values[0].astype(np.float64) % self.period * (2 * np.pi / self.period)
        return np.array([np.cos(angles), np.sin(angles)])

    def decode(self, axes: np.ndarray) -> np.ndarray:
        return (np.arctan2(axes[1:], axes[:1]) / (2 * np.pi)).round(12) % 1 * self.period


@dataclass(frozen=True, eq=False)
class Category(Encoder):
    """An axis for each level, a common value. Rare and new values lie at 0 on all of them."""

    codes: np.ndarray
    names: tuple[str | None, ...]  # None for the missing value

    tag = "category"

    @property
    def shape(self) -> tuple[int, int]:
        return 1, len(self.codes)

    def encode(self, values: np.ndarray) -> np.ndarray:
        return (values == self.codes[:, None]).astype(np.float64)

    def decode(self, axes: np.ndarray) -> np.ndarray:
        """The commonest level, or NaN where no row has a level."""
        return np.where(axes.max(axis=0) > 1e-9, self.codes[axes.argmax(axis=0)], np.nan)[None]

    def write(
        self, values: np.ndarray, offset: np.ndarray, factor: np.ndarray, out: np.ndarray
    ) -> None:
        one_hot(values[0], self.codes, factor, out)  # A category has no offset.


@dataclass(frozen=True, eq=False)
class Direction(Encoder):
    """An embedding at length 1, for the cosine. A vector of zeros stays at the origin."""

    width: int

    tag = "direction"

    @property
    def shape(self) -> tuple[int, int]:
        return self.width, self.width

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.where(values.any(axis=0), UnitSphere().place(values.T).T, 0)

    def decode(self, axes: np.ndarray) -> np.ndarray:
        return UnitSphere().project(axes.T).T


@dataclass(frozen=True, eq=False)
class Place(Encoder):
    """A latitude and a longitude, as a point in space, in metres."""

    tag = "place"

    @property
    def shape(self) -> tuple[int, int]:
        return 2, 3

    def encode(self, values: np.ndarray) -> np.ndarray:
        return Globe().place(values.T.astype(np.float64)).T

    def decode(self, axes: np.ndarray) -> np.ndarray:
        return Globe().restore(axes.T).T
