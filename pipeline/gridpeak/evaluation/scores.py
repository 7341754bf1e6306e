"""A model's scores, from its clusters' statistics and a seeded draw of the rows."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gridpeak.model.model import Model
from gridpeak.model.state import State
from gridpeak.steps.label import Labelled
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.metrics import scores
from gridpeak_algorithms.metrics.scores import Draw, Silhouettes
lazy from gridpeak_algorithms.metrics.agreement import agreement

from .sampled import cells_of
from .stability import stabilities
from .verdict import Judgement, judge


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a model is judged on. Noise takes no part."""

    model: Model
    clusters: Cells
    rows: Draw
    members: np.ndarray  # (n,) the position in `clusters` of each row's cluster
    labelled: Labelled | None

    @classmethod
    def of(cls, model: Model, labelled: Labelled | None = None, rows: Draw | None = None) -> Self:
        """`rows` spares drawing again for each of several models of one state."""
        clusters = clusters_of(model, labelled)
        if not (real := (clusters.key != NOISE) & (clusters.weight > 0)).all():
            clusters = clusters.take(real)
        known = None  # the labels that the pass gave its sample, which for DBSCAN no cell can tell
        if labelled and len(sample := labelled.sample):
            rows = scores.draw(cells_of(sample), 4 * len(sample), 0, complete=sample.complete)
            known = sample.ids
        rows = rows or draw_rows(model.state, len(clusters), model.parameters.get("seed", 0))
        ids = model.labels_of(rows.points) if known is None else known[rows.cell]
        kept: Any = np.isin(ids, clusters.key)
        kept = slice(None) if kept.all() else kept  # which copies nothing
        rows = Draw(rows.points[kept], rows.weights[kept], rows.cell[kept], rows.whole)
        return cls(model, clusters, rows, np.searchsorted(clusters.key, ids[kept]), labelled)

    @cached_property
    def silhouettes(self) -> Silhouettes:
        return scores.silhouettes(self.clusters, self.rows, self.members)

    @cached_property
    def stability(self) -> np.ndarray:
        return stabilities(self.model, self.labelled, self.clusters.key)

    @cached_property
    def judgement(self) -> Judgement:
        return judge(self.model, self.labelled, self.clusters, lambda: self.stability)

    def contact(self) -> float:
        return scores.contact(self.rows, self.members)

    def scores(self) -> dict[str, float]:
        """NaN where a score is undefined."""
        model, centres, own = self.model, self.clusters.mean, None
        if model.clustering.rule is not None:
            order = np.argsort(model.ids)
            centres, own = (
                model.centres,
                order[np.searchsorted(model.ids[order], self.clusters.key)],
            )
        return {
            "inertia": scores.inertia(self.clusters, centres, own),
            "silhouette": self.silhouettes.mean,
            "silhouette_se": self.silhouettes.standard_error,
            "davies_bouldin": scores.davies_bouldin(self.clusters, self.rows, self.members),
            "calinski_harabasz": scores.calinski_harabasz(self.clusters),
        }


def clusters_of(model: Model, labelled: Labelled | None) -> Cells:
    """The label pass's clusters, or the fit's with their counts scaled up to all valid rows."""
    if labelled:
        return labelled.clusters
    counts, passed = model.state.counts, np.cumsum(model.clusters.count)
    passed = np.rint(passed * ((counts.n_rows - counts.n_invalid) / passed[-1])).astype(np.int64)
    return replace(model.clusters, count=np.diff(passed, prepend=0))


def draw_rows(state: State, n_clusters: int, seed: int) -> Draw:
    """Enough rows to judge this many clusters on."""
    least = min(max(2**17 // state.reader.n_dimensions, 4096), 16_384)
    size = min(max(32 * n_clusters, least), 4 * least)
    sample = state.survey.sample
    # Any head of a representative sample is one too, and far less to copy.
    rows = state.cells
    if state.survey.representative:
        rows = cells_of(sample if sample.complete else sample.head(size))
    return scores.draw(rows, size, seed, complete=sample.complete and state.drawn == 1)


def truth_scores(contingency: Counter[tuple[int | str, int]]) -> dict[str, float]:
    """ACC, ARI, AMI and NMI, with noise as one more label. Empty without reference labels."""
    if not contingency:
        return {}
    pairs, counts = zip(*contingency.items(), strict=True)
    classes, ids = zip(*pairs, strict=True)
    return agreement(np.array(list(map(str, classes)), object), np.array(ids), np.array(counts))
