"""Estimators that label a row by its own coordinates."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gridpeak.model.model import Model, to_cluster_ids
from gridpeak.options import Options
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Part
from gridpeak.steps.labeller import Finder
from gridpeak_algorithms.clustering import reads_rows
from gridpeak_algorithms.features.transform import Transform
from gridpeak_algorithms.gmm import free_values
from gridpeak_algorithms.spatial.nearest_centre import squared_distances

from .base import Clusterer, by_id
from .parts import array_reader, check_all_placed
from .rows import DaskRows, Rows

_NO_VALUES = np.zeros(0)
_Assigned = tuple[list[np.ndarray], float]  # labels block by block, and the inertia


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """K-means: a search on cells, then exact Lloyd passes over all rows.

    {input}

    Parameters
    ----------
    {options}

    Attributes
    ----------
    {attributes}
    inertia_ : float
        The weighted sum of squared straight-line distances to the centres. For Dask input, it is
        that of the last pass.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1], [9, 9], [9, 8], [8, 9]]
    >>> gridpeak.KMeans(2).fit_predict(X).tolist()
    [0, 0, 0, 0, 1, 1, 1]
    """

    _algorithms = ("kmeans",)
    inertia_: float

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        init: Any = None,
        passes: int = 1,
        metric: str = "euclidean",
        max_cells: int | None = None,
        scale: str | None = None,
        transforms: Any = None,
        missing: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.passes = passes
        self.metric = metric
        self.max_cells = max_cells
        self.scale = scale
        self.transforms = transforms
        self.missing = missing
        self.random_state = random_state

    def distance(self, X: Any) -> Any:
        """Measure each row's distance to its own centre, which serves as an anomaly score.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray or Dask collection of shape (n_samples,)
            Distances in the metric.
        """
        return self._extra(self._rows(X), "distance", _NO_VALUES)

    def transform(self, X: Any) -> Any:
        """Measure each row's distance to every centre.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray or Dask collection of shape (n_samples, n_ids)
            Distances in the metric; infinite for a retired id.
        """
        rows, model = self._rows(X), self.model_
        distances = partial(_distances, model.reader.transform, model.centres, model.ids)
        return self._per_row(rows, distances, np.zeros((0, len(self.cluster_centers_))))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Score the fit on these rows. Higher is better.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.
        y : ignored
            There for scikit-learn's pipelines.
        sample_weight : array-like or Dask collection of shape (n_samples,), optional
            How much each row counts. Rows of weight 0 are labelled, but shape nothing.

        Returns
        -------
        float
            Minus the inertia.
        """
        return -self._assign(self._rows(X), sample_weight, keep_labels=False)[1]

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        self._n_features_out = len(self.cluster_centers_)
        self.inertia_ = float(model.clusters.weight @ model.clusters.spread)

    def _label_fitted_rows(self, rows: Rows, sample_weight: Any, finder: Finder) -> None:
        if isinstance(rows, DaskRows):
            super()._label_fitted_rows(rows, sample_weight, finder)
        else:
            labels, self.inertia_ = self._assign(rows, sample_weight, keep_labels=True)
            self.labels_ = to_cluster_ids(self.model_.ids, np.concatenate(labels))
            check_all_placed(len(self.labels_), len(rows))

    def _assign(self, rows: Rows, weights: Any, *, keep_labels: bool) -> _Assigned:
        reader = array_reader(self.model_.reader, rows, weights is not None)
        work = partial(_assign_part, reader, self.model_.clustering.rule, keep_labels)
        return rows.runner.fold("label", work, rows.source(weights).parts, _merge)


def _distances(
    transform: Transform, centres: np.ndarray, ids: np.ndarray, points: np.ndarray
) -> np.ndarray:
    return by_id(ids, transform.from_straight(cdist(transform.project(centres), points)), np.inf).T


def _shares(rule: Any, ids: np.ndarray, points: np.ndarray) -> np.ndarray:
    return by_id(ids, rule.probabilities(points).T.astype(np.float64), 0).T


def _assign_part(
    reader: Reader, rule: Any, keep_labels: bool, number: int, part: Part
) -> _Assigned:
    """Labels and inertia in one pass."""
    found: list[_Assigned] = []
    for batch in reader.batches(part, by_row=reads_rows(rule)):
        squares = squared_distances(batch.points, rule.centres, labels := rule.labels(batch.points))
        found.append(([labels] if keep_labels else [], float((batch.weights * squares).sum())))
    return _merge(found)


def _merge(parts: Sequence[_Assigned]) -> _Assigned:
    return [block for blocks, _ in parts for block in blocks], sum(one for _, one in parts)


class _Soft(Clusterer):
    _takes_sparse = False  # as scikit-learn's own mixture does not

    def predict_proba(self, X: Any) -> Any:
        """Give each row's share in every cluster.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray or Dask collection of shape (n_samples, n_ids)
            Shares that sum to 1 in each row.
        """
        rows = self._rows(X)
        shares = partial(_shares, self.model_.clustering.rule, self.model_.ids)
        return self._per_row(rows, shares, np.zeros((0, len(self.cluster_centers_))))


class GaussianMixture(_Soft):
    """A mixture of Gaussians, fitted by EM. Without a number of clusters, BIC chooses it.

    {input}

    Parameters
    ----------
    {options}
    n_components : int, optional
        scikit-learn's name for `n_clusters`, which wins if both are given.

    Attributes
    ----------
    {attributes}
    weights_ : ndarray of shape (n_ids,)
        The share of each component.
    means_ : ndarray of shape (n_ids, n_features)
        The same as `cluster_centers_`.
    covariances_ : ndarray
        For each component a matrix, its diagonal or one variance, by `covariance_type`.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1], [9, 9], [9, 8], [8, 9]]
    >>> gridpeak.GaussianMixture(2).fit_predict(X).tolist()
    [0, 0, 0, 0, 1, 1, 1]
    """

    _algorithms = ("gmm",)
    weights_: np.ndarray
    means_: np.ndarray
    covariances_: np.ndarray

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_components: int | None = None,
        covariance_type: str = "full",
        metric: str = "euclidean",
        max_cells: int | None = None,
        scale: str | None = None,
        transforms: Any = None,
        missing: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.metric = metric
        self.max_cells = max_cells
        self.scale = scale
        self.transforms = transforms
        self.missing = missing
        self.random_state = random_state

    def score_samples(self, X: Any) -> Any:
        """Give the log of the density of the mixture at each row.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray or Dask collection of shape (n_samples,)
            Log-likelihoods.
        """
        rows = self._rows(X)
        mixture: Any = self.model_.clustering.rule
        return self._per_row(rows, mixture.log_likelihood, _NO_VALUES) + np.log(self._factor).sum()

    def score(self, X: Any, y: Any = None) -> float:
        """Score the fit on these rows. Higher is better.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.
        y : ignored
            There for scikit-learn's pipelines.

        Returns
        -------
        float
            The mean log-likelihood.
        """
        return float(dask.compute(self.score_samples(X).mean())[0])

    def bic(self, X: Any) -> float:
        """Give the Bayesian information criterion of the mixture on these rows. Lower is better.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        float
            The number of free parameters times the log of that of the rows, less twice the
            log-likelihood.
        """
        likelihoods = self.score_samples(X)
        total, n_rows = dask.compute(likelihoods.sum(), (likelihoods <= np.inf).sum())
        k, d = self.model_.centres.shape
        return float((k * free_values(self.covariance_type, d) - 1) * np.log(n_rows) - 2 * total)

    @property
    def _factor(self) -> np.ndarray:
        """The scaling of a model that was loaded from a job's output."""
        return self.model_.reader.transform.stretch(self.model_.reader.n_dimensions)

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
    """Fuzzy c-means, in which a row belongs to every cluster by degrees.

    {input}

    Parameters
    ----------
    {options}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1], [9, 9], [9, 8], [8, 9]]
    >>> gridpeak.FuzzyCMeans(2).fit(X).predict_proba([[0, 0]]).round(1).tolist()
    [[1.0, 0.0]]
    """

    _algorithms = ("fcm",)

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        fuzzifier: float | None = None,
        metric: str = "euclidean",
        max_cells: int | None = None,
        scale: str | None = None,
        transforms: Any = None,
        missing: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.fuzzifier = fuzzifier
        self.metric = metric
        self.max_cells = max_cells
        self.scale = scale
        self.transforms = transforms
        self.missing = missing
        self.random_state = random_state
