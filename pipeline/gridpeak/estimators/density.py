"""Estimators that follow density."""

from copy import copy
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import check_is_fitted

from gridpeak.evaluation.summary import listed_levels
from gridpeak.model.model import Model
from gridpeak.options import TRANSFORM_OPTIONS, Options
from gridpeak.rows.constrained import Pairs
from gridpeak.steps.cluster import cut_again
from gridpeak_algorithms.errors import InputError

from .base import Clusterer, as_parameters


class _Peaks(Clusterer):
    @property
    def decision_graph_(self) -> dict[str, np.ndarray]:
        """`rho` and `delta` for each cell, and the cells that are `centres`."""
        return dict(self.model_.clustering.details)


class GSDPC(_Peaks):
    """Density peaks on grid cells. It finds any number of clusters of any shape, and marks noise.

    {input}

    Parameters
    ----------
    {options}
    must_link, cannot_link : list of pairs of int, optional
        Rows, by their positions from 0, that must be or cannot be in one cluster.
    variant : {"default", "paper"}, default="default"
        "paper" follows the method as it was published.

    Attributes
    ----------
    {attributes}
    decision_graph_ : dict of ndarray
        `rho` and `delta` for each cell, and the cells that are `centres`.
    levels_ : list of dict
        The nested clusterings, the coarsest first: `level`, `n_clusters`, `persistence`, and
        `chosen` for the one that gives `labels_`. The paper's variant has none.
    stability_ : ndarray of shape (n_ids,)
        How well each cluster survives resampling, from 0 to 1. NaN where that is not known.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1], [9, 9], [9, 8], [8, 9]]
    >>> gridpeak.GSDPC(2).fit_predict(X).tolist()
    [0, 0, 0, 0, 1, 1, 1]
    """

    _algorithms = ("gsdpc", "gsdpc-paper")
    levels_: list[dict[str, Any]]
    stability_: np.ndarray

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        level: int | None = None,
        n_neighbors: int | None = None,
        min_cluster_size: int | None = None,
        noise: bool = True,
        must_link: Any = None,
        cannot_link: Any = None,
        variant: str = "default",
        divisions: int | None = None,
        metric: str = "euclidean",
        max_cells: int | None = None,
        scale: str | None = None,
        transforms: Any = None,
        missing: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.level = level
        self.n_neighbors = n_neighbors
        self.min_cluster_size = min_cluster_size
        self.noise = noise
        self.must_link = must_link
        self.cannot_link = cannot_link
        self.variant = variant
        self.divisions = divisions
        self.metric = metric
        self.max_cells = max_cells
        self.scale = scale
        self.transforms = transforms
        self.missing = missing
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        must_link: Any = None,
        cannot_link: Any = None,
    ) -> Self:
        """Cluster the rows, breaking no constraint.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.
        y : ignored
            There for scikit-learn's pipelines.
        sample_weight : array-like or Dask collection of shape (n_samples,), optional
            How much each row counts. Rows of weight 0 are labelled, but shape nothing.
        must_link, cannot_link : list of pairs of int, optional
            These replace those given to the constructor.

        Returns
        -------
        self
        """
        must = _positions(self.must_link if must_link is None else must_link)
        cannot = _positions(self.cannot_link if cannot_link is None else cannot_link)
        a, b = map(pa.array, np.concatenate([must, cannot]).T)
        pairs = Pairs.of(a, b, np.arange(len(a)) < len(must), pa.int64()) if len(a) else None
        with as_parameters():
            return self._fit(X, sample_weight, pairs)

    def strength(self, X: Any) -> Any:
        """Say how firmly each row is in its cluster.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray or Dask collection of shape (n_samples,)
            From 0, for noise or a border, to 1 in the core.
        """
        rows = self._rows(X)
        if self.model_.clustering.strength is None:
            raise InputError("the paper's variant gives no strength; use the default one")
        return self._extra(rows, "strength", np.zeros(0, np.float32))

    def predict_levels(self, X: Any) -> Any:
        """Label rows at each of `levels_`.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray or Dask collection of shape (n_samples, n_levels)
            Nested labels, the coarsest first. The chosen level's column is that of `predict`.
        """
        rows = self._rows(X)
        if "levels" not in self.model_.method.outputs:
            raise InputError("the paper's variant has no levels; use the default one")
        return self._extra(rows, "levels", np.zeros((0, len(self.levels_)), np.int32))

    @as_parameters()
    def recut(
        self, n_clusters: int | None = None, *, level: int | None = None, centres: Any = None
    ) -> Self:
        """Cluster the same cells again. No rows are read.

        Parameters
        ----------
        n_clusters : int, optional
            The new number of clusters. Default: chosen.
        level : int, optional
            One of `levels_` to take instead.
        centres : list of int, optional
            Cells of `decision_graph_` to use as centres instead.

        Returns
        -------
        GSDPC
            A fitted copy. It has no `labels_`, so call its `predict`.
        """
        check_is_fitted(self)
        other = copy(self).set_params(n_clusters=n_clusters, level=level)
        vars(other).pop("labels_", None)
        cut = Options.parse("recut", {"centres": centres, "level": level})
        old, own = self.model_, other._options()
        transform = {
            name: old.parameters.get(name, getattr(Options, name)) for name in TRANSFORM_OPTIONS
        }
        other._adopt(cut_again(old, cut.resuming(old.algorithm, own.stored() | transform)))
        if level is not None and "level" not in (stored := other.model_.parameters):
            other.set_params(n_clusters=stored.get("k"), level=None)  # It was cut anew.
        return other

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        unknown = np.full(len(model.ids), np.nan)
        self.stability_ = self._by_id(unknown if model.stability is None else model.stability)
        self.levels_ = listed_levels(model)

    def _options(self, **overrides: Any) -> Options:
        if self.variant not in ("default", "paper"):
            raise InputError(f"variant must be 'default' or 'paper', not {self.variant!r}")
        return super()._options(algorithm=self._algorithms[self.variant == "paper"], **overrides)


class DPC(_Peaks):
    """Rodriguez and Laio's density peaks.

    {input}

    Parameters
    ----------
    {options}

    Attributes
    ----------
    {attributes}
    decision_graph_ : dict of ndarray
        `rho` and `delta` for each cell, and the cells that are `centres`.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1], [9, 9], [9, 8], [8, 9]]
    >>> gridpeak.DPC(2).fit_predict(X).tolist()
    [0, 0, 0, 0, 1, 1, 1]
    """

    _algorithms = ("dpc",)

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        kernel: str = "gaussian",
        cutoff: float | None = None,
        halo: bool = False,
        metric: str = "euclidean",
        max_cells: int | None = None,
        scale: str | None = None,
        transforms: Any = None,
        missing: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.kernel = kernel
        self.cutoff = cutoff
        self.halo = halo
        self.metric = metric
        self.max_cells = max_cells
        self.scale = scale
        self.transforms = transforms
        self.missing = missing
        self.random_state = random_state


class DensityGravity(Clusterer):
    """Density gravity: each cell joins a denser one among its mutual nearest neighbours.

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
    >>> gridpeak.DensityGravity().fit_predict(X).shape
    (7,)
    """

    _algorithms = ("gravity",)

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        metric: str = "euclidean",
        max_cells: int | None = None,
        scale: str | None = None,
        transforms: Any = None,
        missing: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.max_cells = max_cells
        self.scale = scale
        self.transforms = transforms
        self.missing = missing
        self.random_state = random_state


class STING(Clusterer):
    """The connected regions whose density is above a threshold. All else is noise.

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
    >>> gridpeak.STING().fit_predict(X).shape
    (7,)
    """

    _algorithms = ("sting",)

    def __init__(
        self,
        density: float | None = None,
        *,
        min_cluster_size: int | None = None,
        metric: str = "euclidean",
        max_cells: int | None = None,
        scale: str | None = None,
        transforms: Any = None,
        missing: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.density = density
        self.min_cluster_size = min_cluster_size
        self.metric = metric
        self.max_cells = max_cells
        self.scale = scale
        self.transforms = transforms
        self.missing = missing
        self.random_state = random_state


def _positions(pairs: Any) -> np.ndarray:
    positions = np.array([] if pairs is None else list(pairs))
    if positions.size and (positions.shape[1:] != (2,) or positions.dtype.kind not in "iu"):
        raise InputError("must_link and cannot_link are lists of pairs of row positions")
    return positions.astype(np.int64).reshape(-1, 2)
