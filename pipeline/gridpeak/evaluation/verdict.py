"""Whether the clusters are in the data, or only cuts through it."""

from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np

from gridpeak.model.model import Model
from gridpeak.steps.label import Labelled
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.kmeans.draw import dequantised, draw_from_cells, without_piles
from gridpeak_algorithms.metrics.valleys import DEEP, SHALLOW, isolated, valley_depths

from .sampled import cells_of, positions, sampled_rows

Verdict = Literal["continuous", "overlapping", "distinct"]
RANKS = {verdict: rank for rank, verdict in enumerate(get_args(Verdict))}

_DISSOLVED = 0.5  # Hennig's bound on the stability of a cluster that resampling does not find again
_NEARLY_ALL, _MANY = 0.8, 1 / 3  # shares of the clustered weight


class Judgement(NamedTuple):
    verdict: Verdict
    valleys: np.ndarray  # (k,) the depth of the valley around each cluster, or 0 for none


def judge(
    model: Model, labelled: Labelled | None, clusters: Cells, stability: Callable[[], np.ndarray]
) -> Judgement:
    """The verdict on `clusters`, which leave out the noise.

    A shallow valley may be chance, so it counts only around a cluster that is stable.
    """
    if len(clusters) < 2:
        return Judgement("continuous", np.zeros(len(clusters)))
    valleys = _valleys(model, labelled, clusters)
    valleys[valleys < SHALLOW] = 0
    if (shallow := (valleys > 0) & (valleys < DEEP)).any():
        valleys[shallow & (stability() < _DISSOLVED)] = 0
    if _share(valleys >= DEEP, clusters.weight) >= _NEARLY_ALL:
        return Judgement("distinct", valleys)
    is_real = _share(valleys > 0, clusters.weight) > _MANY
    return Judgement("overlapping" if is_real else "continuous", valleys)


def _valleys(model: Model, labelled: Labelled | None, clusters: Cells) -> np.ndarray:
    rng, d = np.random.default_rng(model.parameters.get("seed", 0)), model.reader.n_dimensions
    size = int(np.clip(32 * len(clusters), 8192, max(2**22 // d, 16_384)))
    rows, ids = sampled_rows(model, labelled, size)
    if not len(rows):
        return np.zeros(len(clusters))
    index, points, steps = draw_from_cells(without_piles(cells_of(rows)), rng, size)
    for j in np.flatnonzero(steps.any(axis=0)):
        if np.isin(points[:, j], [points[:, j].min(), points[:, j].max()]).all():
            steps[:, j] = 0  # A yes or no is not rounded: the gap between the two is real.
    labels = positions(clusters.key, ids[index])
    depths = valley_depths(dequantised(points, steps, rng), labels, len(clusters))
    rate = np.count_nonzero(labels != NOISE) / clusters.count.sum()
    distinct, step = np.unique(index, return_index=True)[1], np.median(steps.max(axis=1))
    return np.maximum(depths, isolated(clusters, points[distinct], labels[distinct], rate, step))


def _share(chosen: np.ndarray, weight: np.ndarray) -> float:
    """That of the weight in the chosen clusters, with or without the largest, whichever is less.

    Any cut through the thin tail of one mass looks like a valley from its core.
    """
    rest = np.arange(len(weight)) != weight.argmax()
    return min(np.average(chosen, weights=weight), np.average(chosen[rest], weights=weight[rest]))
