"""STING (Wang, Yang and Muntz, VLDB 1997): the clusters are the connected dense regions."""

import numpy as np

from gridpeak_algorithms.density.knn_density import without_small
from gridpeak_algorithms.density.regions import Layers, log_threshold

from .cells import Cells
from .clustering import NOISE, Clustering
from .errors import InputError

_FAR = 6  # times a peak's spacing between cells
_SPARSE_SHARES = np.concatenate([np.geomspace(0.001, 0.1, 12), np.linspace(0.12, 0.8, 18)])


def fit(
    cells: Cells, *, density: float | None = None, min_cluster_size: int | None = None
) -> Clustering:
    """Regions with at least `density` weight per unit volume and `min_cluster_size` rows.

    All else is noise. Left out, the density is the one whose regions agree best with the hills.
    """
    if min_cluster_size is not None and min_cluster_size < 1:
        raise InputError(f"min_cluster_size is {min_cluster_size}; give 1 or more rows")
    layers = Layers.of(cells)
    threshold = _usual_threshold(layers) if density is None else log_threshold(density)
    labels = layers.regions(threshold)
    chosen: dict[str, float] = {}
    # In hundreds of dimensions, a weight per unit volume can be beyond the range of a float.
    if density is None and abs(threshold) < -np.log(np.finfo(float).tiny):
        chosen["density"] = float(np.exp(threshold))
    if min_cluster_size is None:
        hills = layers.top.hills[layers.parents]
        min_cluster_size = chosen["min_cluster_size"] = _usual_size(labels, cells.count, hills)
    labels = without_small(labels, cells.count, min_cluster_size)
    return Clustering(labels, marks_noise=True, chosen=chosen)


def _usual_threshold(layers: Layers) -> float:
    """The best of the log densities that leave various shares of the weight below them."""
    top, density = layers.top, layers.top_density
    tried = np.quantile(density, _SPARSE_SHARES, weights=top.cells.weight, method="inverted_cdf")
    # However clear the gaps are, what is far sparser than every peak stays noise.
    floor = _highest(density, top.hills).min() - max(layers.dimension, 4) * np.log(_FAR)
    # A little lower, so that the reported density gives the same regions when passed back.
    tried = np.unique(np.maximum([-np.inf, *tried], floor)) - 1e-9
    return max(tried, key=lambda threshold: top.agreement(layers.top_regions(threshold)))


def _usual_size(labels: np.ndarray, count: np.ndarray, hills: np.ndarray) -> int:
    """Half the rows of the smallest region that is the largest on some hill."""
    largest = _highest(np.bincount(labels + 1, count * (labels != NOISE))[labels + 1], hills)
    return int(np.ceil(largest[largest > 0].min() / 2)) if largest.any() else 1


def _highest(values: np.ndarray, hills: np.ndarray) -> np.ndarray:
    highest = np.full(hills.max() + 1, -np.inf)
    np.maximum.at(highest, hills, values)
    return highest
