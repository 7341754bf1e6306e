"""STING's region queries (Wang, Yang and Muntz, VLDB 1997), answered from cells alone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.errors import InputError

from .knn_density import KnnDensity, components, n_varying, working_level

_LINKS = 3


@dataclass(frozen=True, eq=False)
class BoxSummary:
    """Estimates for the rows in a box, and bounds that are certain. NaN where there is no row."""

    count: float
    count_bounds: tuple[int, int]
    weight: float
    mean: np.ndarray  # (d,) weighted
    mean_bounds: tuple[np.ndarray, np.ndarray]  # (d,) each; they hold if the box has any row
    spread: np.ndarray  # (d,) weighted standard deviation


def in_box(cells: Cells, low: np.ndarray, high: np.ndarray) -> BoxSummary:
    """The rows with `low <= row <= high`, for (d,) bounds that may be infinite. O(m d log m).

    The estimates take the rows of a cell that the box cuts to be evenly spread.
    """
    low, high = np.asarray(low, float), np.asarray(high, float)
    d = cells.mean.shape[1]
    if low.shape != (d,) or high.shape != (d,):
        raise InputError(f"the box needs a lower and an upper bound for each of {d} features")
    if not np.all(low <= high):
        raise InputError("a lower bound of the box is above its upper bound or is NaN; correct it")
    met = cells.take(np.all((cells.high >= low) & (cells.low <= high), axis=1))
    whole = np.all((met.low >= low) & (met.high <= high), axis=1)
    parts, share = _clipped(met, low, high)
    mean = spread = np.full(d, np.nan)
    if parts.weight.any():
        total = parts.take(parts.weight > 0).total()
        mean, spread = total.mean[0], np.sqrt(total.variance[0])
    return BoxSummary(
        float(share @ met.count),
        (int(met.count[whole].sum()), int(met.count.sum())),
        float(parts.weight.sum()),
        mean,
        (
            _least_mean(met, whole, met.mean, parts.low),
            -_least_mean(met, whole, -met.mean, -parts.high),
        ),
        spread,
    )


@dataclass(frozen=True, eq=False)
class Layers:
    """Two layers of the hierarchy: the working level on top, and the given cells as its leaves."""

    top: KnnDensity
    parents: np.ndarray  # (m,) each leaf's cell in the top layer
    dimension: int  # constant columns have no part in a volume
    top_density: np.ndarray  # log weight per unit volume
    leaf_density: np.ndarray  # (m,) likewise
    links: np.ndarray  # (2, e) adjacent cells of the top layer

    @classmethod
    def of(cls, cells: Cells) -> Self:
        level, parents = working_level(cells)
        top, dimension = KnnDensity.of(level), max(n_varying(cells), 1)
        top_density = top.log_density(level.mean, np.arange(len(level)), dimension)
        leaf_density = top.log_density(cells.mean, parents, dimension)
        return cls(top, parents, dimension, top_density, leaf_density, top.links(_LINKS))

    def top_regions(self, threshold: float) -> np.ndarray:
        """The connected region of each top cell whose log density is that high, or NOISE."""
        return components(self.links, self.top_density >= threshold)

    def regions(self, threshold: float) -> np.ndarray:
        """(m,) from the top down: a leaf is in its parent's region if it is dense enough too."""
        labels = self.top_regions(threshold)[self.parents]
        return np.where(self.leaf_density >= threshold, labels, NOISE)


def dense_regions(cells: Cells, density: float) -> Cells:
    """The connected regions with at least this weight per unit volume, the heaviest first."""
    labels = Layers.of(cells).regions(log_threshold(density))
    regions = cells.take(labels != NOISE).pool(labels[labels != NOISE])
    regions = regions.take(np.argsort(-regions.weight, kind="stable"))
    return replace(regions, key=np.arange(len(regions)))


def log_threshold(density: float) -> float:
    """The logarithm of a density that the user gave."""
    if not 0 <= density < np.inf:
        raise InputError(f"density is {density}; give a weight per unit volume of 0 or more")
    return float(np.log(density)) if density else -np.inf


def _clipped(cells: Cells, low: np.ndarray, high: np.ndarray) -> tuple[Cells, np.ndarray]:
    """The part of each cell that lies in the box, and its (m,) share of the cell."""
    low, high = np.maximum(cells.low, low), np.minimum(cells.high, high)
    width = cells.high - cells.low
    along = np.divide(high - low, width, out=np.ones(width.shape), where=width > 0)
    share = along.prod(axis=1)
    mean, variance = low + (cells.mean - cells.low) * along, cells.variance * along**2
    return Cells(cells.key, cells.count, cells.weight * share, mean, variance, low, high), share


def _least_mean(cells: Cells, whole: np.ndarray, mean: np.ndarray, low: np.ndarray) -> np.ndarray:
    """(d,) the least mean of the whole cells with any part of the others, put at their `low`."""
    if not len(cells):
        return np.full(mean.shape[1], np.nan)
    place = np.where(whole[:, None], mean, low)
    order = np.argsort(np.where(whole[:, None], -np.inf, low), axis=0)
    weight = cells.weight[order]
    moment = np.cumsum(weight * (np.take_along_axis(place, order, axis=0) - place[0]), axis=0)
    running = moment / np.cumsum(weight, axis=0)
    return place[0] + running[max(whole.sum() - 1, 0) :].min(axis=0)
