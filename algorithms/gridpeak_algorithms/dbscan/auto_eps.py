"""Choosing eps, and min_samples with it, from the k-distance curve of a sample."""

import numpy as np

from gridpeak_algorithms.grid.bottom_k import Sample
from gridpeak_algorithms.spatial.clumps import census
from gridpeak_algorithms.spatial.knn import neighbours

_QUERIES = 4096
_MOST_NEIGHBOURS = 64
_FEWEST_NEIGHBOURS = 4
_MANY = 256  # clumps. Fewer are large enough for the knee, or the parts of larger clusters.
_RARE = 0.05  # the share of the clumps that may be smaller or looser than the choice allows for
_CORE_SHARE = 1 / 4  # of a small clump's rows: what min_samples asks for
_SURFACE = 64  # Of m rows in a ball, about m ** (1 - 1 / d) are near its surface.
_TAIL = 0.99  # The curve is cut here, so that a few far rows cannot flatten the rest.


def choose(sample: Sample, min_samples: float | None = None) -> tuple[float, float]:
    """eps, and min_samples unless it is given.

    Where the rows form many clumps, each must be able to have core rows, and eps lies midway
    between the steps within them and the gaps around them. The knee would cut off their tails.
    """
    clumps = census(sample.points, sample.rate)
    if clumps is None or clumps.n_clumps < _MANY:
        min_samples = min_samples or choose_min_samples(sample)
        return choose_eps(sample, min_samples), min_samples
    smallest = np.quantile(clumps.size, _RARE) * len(sample) / clumps.n_rows
    min_samples = min_samples or _weight(sample, smallest * _CORE_SHARE)
    midway = np.sqrt(np.quantile(clumps.link, 1 - _RARE) * np.median(clumps.gap))
    return max(choose_eps(sample, min_samples), float(midway)), min_samples


def choose_min_samples(sample: Sample) -> float:
    """The weight of enough typical rows for the sample to show where they are dense.

    A search measures the rows near the surface of a ball. Their number is bounded, so that its cost
    does not grow with the table.
    """
    n, d = sample.points.shape
    k = min(max(np.sqrt(n) / 2, 2 * d, _FEWEST_NEIGHBOURS), _MOST_NEIGHBOURS / 2, n / 4)
    most = max(_SURFACE ** (d / max(d - 1, 0.5)), 2 * d)
    return _weight(sample, min(k, most * sample.rate))


def _weight(sample: Sample, k: float) -> float:
    """Of the typical rows that k sampled ones stand for."""
    weight = float(max(round(k / sample.rate), 1) * np.median(sample.weight))
    return int(weight) if weight.is_integer() and weight < 2**53 else weight


def choose_eps(sample: Sample, min_samples: float) -> float:
    """The knee of the curve of distances within which rows have `min_samples` around them."""
    if len(sample) == 1:
        return 1.0
    # The knee is itself a distance between rows, which rounding must not put out of reach.
    return max(_knee(core_distances(sample, min_samples)) * (1 + 1e-6), 1e-150)


def core_distances(sample: Sample, min_samples: float, n_rows: int = _QUERIES) -> np.ndarray:
    """For the first of two or more sampled rows, about how far each has `min_samples` around it.

    A row's kth neighbour among all rows is about its (k * rate)th in the sample. Where that is
    too close for the sample to show, a further one is scaled down by the rows' own dimension.
    Repeats count once, so that values on a lattice are still joined.
    """
    wanted = max(min_samples / np.median(sample.weight) - 1, 2) * sample.rate
    size = max(int(len(sample) * min(_MOST_NEIGHBOURS / wanted, 1)), _MOST_NEIGHBOURS)
    points = sample.points[:size].astype(np.float64)
    wanted *= len(points) / len(sample)
    k = min(max(round(wanted), 1 if sample.complete else _FEWEST_NEIGHBOURS), len(points) - 1)
    distances = neighbours(points, points[:n_rows], 2 * k + 1)[0]
    if wanted >= k - 0.5:
        return distances[:, k]
    doubling = np.median(distances[:, -1] / distances[:, k].clip(min=1e-300))
    return distances[:, k] * doubling ** np.log2(wanted / k)


def _knee(distances: np.ndarray) -> float:
    """The distance at which the rising curve lies furthest below its chord."""
    curve = np.sort(distances)[: int(_TAIL * (len(distances) - 1)) + 1]
    below = np.linspace(curve[0], curve[-1], len(curve)) - curve
    upper = len(curve) // 2
    return float(curve[upper + below[upper:].argmax()])
