"""How well each cluster survives resampling (Hennig, 2007), for any algorithm."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gridpeak.model.model import Model
from gridpeak.options import Options
from gridpeak.steps.cluster import offered
from gridpeak.steps.label import Labelled
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.metrics.jaccard import best_jaccard
from gridpeak_algorithms.metrics.valleys import nearest_clusters

from .sampled import cells_of, positions, sampled_rows

_RESAMPLES = 3
_ROWS, _ROWS_EACH = 512, 16  # in a resample, and at least for each cluster
_MOST_WORK = 2**23  # rows x clusters x dimensions in a resample that is clustered again


def stabilities(model: Model, labelled: Labelled | None, ids: np.ndarray) -> np.ndarray:
    """For each of the rising cluster `ids`, its mean Jaccard index with its best match in each
    resample. NaN for a cluster that the sample misses. An algorithm may have measured its own."""
    if (own := model.stability) is not None:
        order = np.argsort(model.ids)
        return own[order[np.searchsorted(model.ids, ids, sorter=order)]]
    size = max(_ROWS, _ROWS_EACH * len(ids))
    most = np.clip(2**20 // model.reader.n_dimensions, 4096, 8192)
    sample, found = sampled_rows(model, labelled, min(2 * size, most))
    rows, labels = cells_of(sample), positions(ids, found)
    if len(ids) < 2 or len(rows) < 2:
        return np.ones(len(ids))
    can_refit = model.known_state and not model.method.exact and len(rows) > 2 * len(ids)
    # A rule with a matrix for each cluster costs about d³ to set up.
    d, matrices = model.reader.n_dimensions, getattr(model.clustering.rule, "covariances", ids)
    if can_refit and len(ids) * d * (size + (matrices.ndim == 3) * d * d // 16) <= _MOST_WORK:
        trials = list(_refits(model, rows, size))
    else:
        # The noise counts as one more cluster, so that it can claim rows too.
        trials = [(np.arange(len(rows)), nearest_clusters(rows.mean, labels + 1) - 1)]
    scores = [best_jaccard(labels[at], other, rows.weight[at], len(ids)) for at, other in trials]
    with np.errstate(invalid="ignore"):
        return np.nansum(scores, axis=0) / np.isfinite(scores).sum(axis=0)


def _refits(model: Model, rows: Cells, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some of the rows, and the labels that the algorithm gives them when it sees no others."""
    options = Options().resuming(model.algorithm, model.parameters)
    options = replace(options, init=None, distance=None, min_cluster_size=None)
    given, rng = offered(model.state, options), np.random.default_rng(options.seed)
    k, total = len(model.ids), model.state.survey.weight
    for seed in range(_RESAMPLES):
        at = np.sort(rng.permutation(len(rows))[: min(size, -(-3 * len(rows) // 4))])
        weight = rows.weight[at] * (total / rows.weight[at].sum())
        some = Cells.of_points(rows.mean[at], weight, rows.count[at])
        anew: dict[str, Any] = {
            "rows": some,
            "constraints": None,
            "seed": seed,
            "k": min(k, len(at)),
        }
        yield at, model.method.fit(some, **given | anew).labels
