"""Estimators that label a row by its own coordinates."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gridpeak_algorithms.lloyd import assign
from gridpeak_algorithms.space import Space

from ..model import Model, public
from ..options import Options
from ..reader import Reader
from ..source import Part
from ..steps.label import Labeller
from .base import Clusterer, by_id, check_all_placed
from .rows import DaskRows, Rows, array_reader

_NO_VALUES = np.zeros(0)
_Assigned = tuple[list[np.ndarray], float]  # labels block by block, and the inertia


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """K-means: a search on cells, then at most `passes` exact Lloyd passes over all rows.

    `init` is an array of initial centres. Without `n_clusters`, the number is chosen. `inertia_`
    is exact for data in memory; for Dask input it is that of the last pass.
    """

    _algorithms = ("kmeans",)

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        init: Any = None,
        passes: int = 1,
        metric: str = "euclidean",
        max_cells: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.passes = passes
        self.metric = metric
        self.max_cells = max_cells
        self.random_state = random_state

    def distance(self, X: Any) -> Any:
        """Each row's distance to its centre: an anomaly score."""
        return self._extra(self._rows(X), "distance", _NO_VALUES)

    def transform(self, X: Any) -> Any:
        """(n, k) each row's distance to every centre in the metric; infinite for a retired id."""
        rows, model = self._rows(X), self.model_
        distances = partial(_distances, model.digest.reader.space, model.centres, model.ids)
        return self._per_row(rows, distances, np.zeros((0, len(self.cluster_centers_))))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X."""
        return -self._assign(self._rows(X), sample_weight, keep_labels=False)[1]

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        self._n_features_out = len(self.cluster_centers_)
        self.inertia_ = float(model.clusters.weight @ model.clusters.spread)

    def _label_fitted_rows(self, rows: Rows, sample_weight: Any, labeller: Labeller | None) -> None:
        if isinstance(rows, DaskRows):
            super()._label_fitted_rows(rows, sample_weight, labeller)
        else:
            labels, self.inertia_ = self._assign(rows, sample_weight, keep_labels=True)
            self.labels_ = public(self.model_.ids, np.concatenate(labels))
            check_all_placed(len(self.labels_), len(rows.values))

    def _assign(self, rows: Rows, weights: Any, *, keep_labels: bool) -> _Assigned:
        reader = array_reader(self.model_.digest.reader, weights is not None)
        work = partial(_assign_part, reader, self.model_.centres, keep_labels)
        return rows.runner.fold("label", work, rows.source(weights).parts, _merge)


def _distances(
    space: Space, centres: np.ndarray, ids: np.ndarray, points: np.ndarray
) -> np.ndarray:
    return by_id(ids, space.from_straight(cdist(space.project(centres), points)), np.inf).T


def _shares(rule: Any, ids: np.ndarray, points: np.ndarray) -> np.ndarray:
    return by_id(ids, rule.probabilities(points).T.astype(np.float64), 0).T


def _assign_part(
    reader: Reader, centres: np.ndarray, keep_labels: bool, number: int, part: Part
) -> _Assigned:
    """Labels and inertia in one pass."""
    solutions = (assign(batch.points, batch.weights, centres) for batch in reader.batches(part))
    return _merge([([one.labels] if keep_labels else [], one.inertia) for one in solutions])


def _merge(parts: Sequence[_Assigned]) -> _Assigned:
    return [block for blocks, _ in parts for block in blocks], sum(one for _, one in parts)


class _Soft(Clusterer):
    def predict_proba(self, X: Any) -> Any:
        """(n, k) each row's share in every cluster."""
        rows = self._rows(X)
        shares = partial(_shares, self.model_.clustering.rule, self.model_.ids)
        return self._per_row(rows, shares, np.zeros((0, len(self.cluster_centers_))))


class GaussianMixture(_Soft):
    """A Gaussian mixture by EM, with `weights_`, `means_` and `covariances_`.

    `n_components`, scikit-learn's name, stands in where `n_clusters` is not set. Without either,
    BIC chooses.
    """

    _algorithms = ("gmm",)

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_components: int | None = None,
        covariance_type: str = "full",
        max_cells: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.max_cells = max_cells
        self.random_state = random_state

    def score_samples(self, X: Any) -> Any:
        """Each row's log-likelihood."""
        rows = self._rows(X)
        mixture: Any = self.model_.clustering.rule
        return self._per_row(rows, mixture.log_likelihood, _NO_VALUES) + np.log(self._factor).sum()

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood."""
        return float(dask.compute(self.score_samples(X).mean())[0])

    @property
    def _factor(self) -> np.ndarray:
        """The scaling of a model that was loaded from a job's output."""
        factor = self.model_.digest.reader.space.factor
        return np.ones(self.model_.centres.shape[1]) if factor is None else factor

    def _options(self, **overrides: Any) -> Options:
        k = self.n_components if self.n_clusters is None else self.n_clusters
        return super()._options(k=k, **overrides)

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        mixture: Any = model.clustering.rule
        self.weights_, self.means_ = self._by_id(mixture.weights, 0), self.cluster_centers_
        units = np.outer(self._factor, self._factor)
        full = self.covariance_type == "full"
        self.covariances_ = self._by_id(mixture.covariances) / (units if full else units.diagonal())
        if self.covariance_type == "spherical":
            self.covariances_ = self.covariances_.max(axis=1)


class FuzzyCMeans(_Soft):
    """Fuzzy c-means. `predict_proba` gives the memberships; `fuzzifier` is chosen if left out."""

    _algorithms = ("fcm",)

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        fuzzifier: float | None = None,
        metric: str = "euclidean",
        max_cells: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.fuzzifier = fuzzifier
        self.metric = metric
        self.max_cells = max_cells
        self.random_state = random_state
