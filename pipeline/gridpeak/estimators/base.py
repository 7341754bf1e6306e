"""What the estimators share: fitting, predicting, saving and loading."""

import re
from dataclasses import replace
from functools import partial
from inspect import cleandoc, signature
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gridpeak.commands.invocation import Invocation
from gridpeak.evaluation.findings import Findings
from gridpeak.evaluation.summary import build_summary
from gridpeak.methods import METHODS
from gridpeak.model.format import load_model, save_model
from gridpeak.model.model import Model
from gridpeak.options import DECLARED, Options
from gridpeak.options.python import entry
from gridpeak.rows.constrained import Pairs
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Part
from gridpeak.rows.spelling import spelled
from gridpeak.steps.fit import Workspace, fit_model
from gridpeak.steps.labeller import Finder, Labeller, ValueFinder
from gridpeak.storage.location import Location
from gridpeak_algorithms.choices import Projection
from gridpeak_algorithms.errors import InputError
lazy from gridpeak.report import page

from .inputs import PREPARATION, TableInput, as_parameters, option_of
from .parts import array_reader, joined, table_reader
from .rows import Rows

NO_LABELS = np.zeros(0, np.int32)
_INPUT = """\
Takes NumPy arrays, pandas DataFrames, Dask arrays and Dask DataFrames and, unless it has
`predict_proba`, SciPy sparse matrices. A frame may have categories, times and embeddings. On Dask
input, `labels_` and every other result with a value for each row are lazy and aligned with it."""
_ATTRIBUTES = """\
labels_ : ndarray or Dask collection of shape (n_samples,)
    The cluster of each fitted row; -1 is noise.
n_clusters_ : int
    The number of clusters, without the noise.
cluster_centers_ : ndarray of shape (n_ids, n_features)
    The centre of each cluster, by its id. NaN for an id that a loaded model has retired.
    With categories or times, it holds objects: the commonest value, and the time as text.
model_ : Model
    The fitted model.
n_features_in_ : int
    The number of features.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if the input had any."""


class Clusterer(ClusterMixin, TableInput):
    """A subclass's docstring gets `{input}`, its `{options}` and the shared `{attributes}`."""

    _algorithms: ClassVar[tuple[str, ...]]  # the first is the default
    labels_: Any
    n_clusters_: int
    cluster_centers_: np.ndarray
    model_: Model

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "{options}" in (text := cleandoc(cls.__doc__ or "")):
            options = (
                PREPARATION.get(name) or entry(option, name, parameter.default)
                for name, parameter in signature(cls).parameters.items()
                if (option := option_of(name)) in DECLARED and f"\n{name} :" not in text
            )
            filled = {"input": _INPUT, "options": "\n".join(options), "attributes": _ATTRIBUTES}
            cls.__doc__ = re.sub(
                r"\{(input|options|attributes)\}", lambda one: filled[one[1]], text
            )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows.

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
        self
        """
        with as_parameters():
            return self._fit(X, sample_weight)

    def predict(self, X: Any) -> Any:
        """Label rows, new or fitted.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray or Dask collection of shape (n_samples,)
            Each row's cluster; -1 is noise.
        """
        return self._labels(self._rows(X))

    @available_if(lambda self: "outlier" in METHODS[self._algorithms[0]].outputs)
    def outlier(self, X: Any) -> Any:
        """Say how unusual each row is, whether it is in a cluster or noise.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray or Dask collection of shape (n_samples,)
            The root mean square distance to the nearest fitted rows, after any scaling.
        """
        return self._extra(self._rows(X), "outlier", np.zeros(0))

    def report(self, projection: Projection = "auto") -> str:
        """Judge and describe the clusters. Sizes and profiles are estimates from the fit.

        Parameters
        ----------
        projection : {"auto", "pca", "umap", "tsne"}, default="auto"
            How more than two features are mapped.

        Returns
        -------
        str
            One self-contained HTML page, as the commands write it.
        """
        check_is_fitted(self)
        model = self.model_
        options = Options().resuming(model.algorithm, model.parameters)
        summary = Invocation("fit", options).signed(build_summary(model, None), options)
        return page(Findings(model, summary, ()), projection)

    def save(self, path: str | PathLike[str], *, state: bool = True) -> None:
        """Write the model file, which `load` and `gridpeak.predict` open.

        Parameters
        ----------
        path : str or path-like
            The model file, which holds only what `predict` needs.
        state : bool, default=True
            Also write `<path>.state`, which `recut`, `update`, `suggest` and `query` need. It holds
            sampled rows, so keep it as private as the data.
        """
        check_is_fitted(self)
        save_model(self.model_, Location.of(path), with_state=state)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a saved model as a fitted estimator, with the transform that it was fitted with.

        Parameters
        ----------
        path : str or path-like
            A model file, or the OUTPUT folder of a command.

        Returns
        -------
        estimator
            It has no `labels_`. An array with an entry for each cluster is indexed by its id.
        """
        model = load_model(path)
        if model.algorithm not in cls._algorithms:
            raise InputError(f"that is a {model.algorithm} model, which {cls.__name__} cannot use")
        estimator, reader = cls(), model.reader
        stored = dict(model.parameters, variant=model.algorithm.partition("-")[2] or "default")
        usual = "none" if reader.is_numeric and "transform" not in stored else "auto"
        scale = stored.get("scale", "auto")
        stored["scale"] = None if scale == usual else scale
        for name in estimator.get_params():
            if (option := option_of(name)) in stored:
                setattr(estimator, name, stored[option])
        if "geo" in stored or reader.transform.is_linear:
            estimator.set_params(metric="geo" if "geo" in stored else reader.transform.metric)
        estimator._expect(reader)
        estimator._adopt(model)
        return estimator

    def _fit(self, X: Any, sample_weight: Any, pairs: Pairs | None = None) -> Self:
        rows, named, options = self._fitting(X)
        # `suggest` names rows by their positions, which in a Dask DataFrame cost a pass.
        positions = pairs is not None or (METHODS[options.algorithm].suggests and rows.is_counted)
        source = rows.source(sample_weight, positions=positions)
        reader = array_reader(named, rows, sample_weight is not None)
        if not positions:
            reader = replace(reader, id=None)
        with rows.scratch() as scratch:
            workspace = Workspace(scratch, caches_keys=True)
            model, finder = fit_model(source, reader, options, rows.runner, workspace, pairs)
            self._adopt(model.read_by(table_reader(model.reader)))
            self._label_fitted_rows(rows, sample_weight, finder)
        return self

    def _label_fitted_rows(self, rows: Rows, sample_weight: Any, finder: Finder) -> None:
        self.labels_ = self._labels(rows, finder)

    @property
    def _fitted_reader(self) -> Reader:
        return self.model_.reader

    def _options(self, **overrides: Any) -> Options:
        return super()._options(**{"algorithm": self._algorithms[0]} | overrides)

    def _adopt(self, model: Model) -> None:
        self.model_ = model
        self.n_clusters_ = len(model.ids)
        self.cluster_centers_ = spelled(
            model.reader, model.reader.transform.restore(self._by_id(model.centres))
        )

    def _by_id(self, values: np.ndarray, retired: float = np.nan) -> np.ndarray:
        """Values in the order of the clustering's clusters, indexed by their ids instead."""
        return by_id(self.model_.ids, values, retired)

    def _finder(self) -> Finder:
        return ValueFinder.of(self.model_)

    def _labels(self, rows: Rows, finder: Finder | None = None) -> Any:
        labeller = Labeller(
            self.model_, finder or self._finder(), array_reader(self.model_.reader, rows)
        )
        return rows.map(
            partial(_labels_of_part, labeller), NO_LABELS, positions=bool(self.model_.pins)
        )

    def _extra(self, rows: Rows, name: str, like: np.ndarray) -> Any:
        """What one word of `--add` gives each row; `like` is an empty result."""
        labeller = Labeller(
            self.model_, self._finder(), array_reader(self.model_.reader, rows), [name]
        )
        work = partial(_extra_of_part, labeller, like)
        return rows.map(work, like, positions=bool(self.model_.pins))


def by_id(ids: np.ndarray, values: np.ndarray, retired: float) -> np.ndarray:
    """A row for each id up to the highest. Inherited ids have gaps, which hold `retired`."""
    rows = np.full((ids.max(initial=-1) + 1, *values.shape[1:]), retired, values.dtype)
    rows[ids] = values
    return rows


def _labels_of_part(labeller: Labeller, number: int, part: Part) -> np.ndarray:
    return joined(part, [one.labels for one in labeller.batches(number, part)])


def _extra_of_part(labeller: Labeller, like: np.ndarray, number: int, part: Part) -> np.ndarray:
    blocks = [np.column_stack([*one.extras.values()]) for one in labeller.batches(number, part)]
    return joined(part, blocks).reshape(-1, *like.shape[1:]).astype(like.dtype, copy=False)
