"""What the estimators share: fitting, predicting, saving and loading."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, ClassVar, Self

import dask
import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gridpeak_algorithms.errors import InputError

from ..columns import reader_of
from ..constrained import Pairs
from ..fitting import fit_model
from ..model import Model
from ..model_file import load_model, save_model
from ..options import DECLARED, Options
from ..reader import Reader
from ..source import Part
from ..steps.label import Labeller
from ..steps.trail import TrailLabeller
from ..storage.location import Location
from .rows import FLOATS, DaskRows, MemoryRows, Rows, array_reader

# Parameters go by scikit-learn's names; these are the ones whose option is called otherwise.
_OPTION_OF = {
    "n_clusters": "k",
    "n_neighbors": "neighbors",
    "random_state": "seed",
    "covariance_type": "covariance",
    "distance_threshold": "distance",
}
NO_LABELS = np.zeros(0, np.int32)


class Clusterer(ClusterMixin, BaseEstimator):
    """Takes NumPy arrays, pandas DataFrames, Dask arrays and Dask DataFrames.

    On Dask input, `labels_` and all that has a value for each row are lazy and aligned with the
    input. Once fitted there are `labels_`, `n_clusters_`, `cluster_centers_` and `model_`.
    """

    _algorithms: ClassVar[tuple[str, ...]]  # the first is the default
    model_: Model

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the (n, d) rows of X."""
        return self._fit(X, sample_weight)

    def predict(self, X: Any) -> Any:
        """The cluster of each row; -1 is noise."""
        return self._labels(self._rows(X))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, which `load` and `gridpeak predict` open."""
        check_is_fitted(self)
        save_model(self.model_, Location.of(path))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """A fitted estimator from a model file or an OUTPUT folder, with its scaling."""
        model = load_model(path)
        if model.algorithm not in cls._algorithms:
            raise InputError(f"that is a {model.algorithm} model, which {cls.__name__} cannot use")
        estimator, reader = cls(), model.digest.reader
        stored = dict(model.parameters, variant=model.algorithm.partition("-")[2] or "default")
        for name in estimator.get_params():
            if _OPTION_OF.get(name, name) in stored:
                setattr(estimator, name, stored[_OPTION_OF.get(name, name)])
        if "metric" in estimator.get_params() and reader.space.metric != "euclidean":
            estimator.set_params(metric=reader.space.metric)
        estimator.n_features_in_ = len(reader.names)
        if not any(reader.widths) and reader.names != _default_names(len(reader.names)):
            estimator.feature_names_in_ = np.array(reader.names, object)
        estimator._adopt(model)
        return estimator

    def _fit(self, X: Any, sample_weight: Any, pairs: Pairs | None = None) -> Self:
        options = self._options()
        rows = self._rows(X, fitting=True)
        named = self._reader(rows, options)
        source = rows.source(sample_weight, positions=pairs is not None)
        reader = array_reader(named, sample_weight is not None)
        if pairs is None:
            reader = replace(reader, id=None)
        with rows.scratch() as scratch:
            model, labeller = fit_model(source, reader, options, rows.runner, pairs, scratch)
            self._adopt(renamed(model, named))
            following = labeller if isinstance(labeller, TrailLabeller) else None
            self._label_fitted_rows(rows, sample_weight, following)
        return self

    def _label_fitted_rows(self, rows: Rows, sample_weight: Any, labeller: Labeller | None) -> None:
        self.labels_ = self._labels(rows, labeller)

    def _options(self, **overrides: Any) -> Options:
        given: dict[str, Any] = {"algorithm": self._algorithms[0], "scale": "none"}
        for name, value in self.get_params(deep=False).items():
            if _OPTION_OF.get(name, name) in DECLARED and value is not None:
                given[_OPTION_OF.get(name, name)] = value
        if given.get("metric") == "geo":
            given |= {"metric": None, "geo": "latitude,longitude"}
        if isinstance(given.get("seed"), np.random.RandomState):
            given["seed"] = check_random_state(given["seed"]).randint(2**31 - 1)
        return Options.parse("fit", given | overrides)

    def _rows(self, X: Any, *, fitting: bool = False) -> Rows:
        if not fitting:
            check_is_fitted(self)
        if not dask.is_dask_collection(X):
            return MemoryRows(validate_data(self, X, dtype=FLOATS, reset=fitting))
        rows = DaskRows(X)
        if X.ndim != 2:
            raise InputError("X must have two dimensions, rows and features; reshape your data")
        empty = X._meta if rows.is_frame else np.zeros((0, X.shape[1]), X.dtype)
        validate_data(self, empty, dtype=FLOATS, reset=fitting, ensure_min_samples=0)
        return rows

    def _reader(self, rows: Rows, options: Options) -> Reader:
        """The reader of a table with this input's columns: the one that the model keeps."""
        names = list(getattr(self, "feature_names_in_", _default_names(self.n_features_in_)))
        narrow = all(dtype == np.float32 for dtype in rows.dtypes)
        return reader_of(names, [0] * len(names), narrow, options)

    def _adopt(self, model: Model) -> None:
        self.model_ = model
        self.n_clusters_ = len(model.ids)
        self.cluster_centers_ = model.digest.reader.space.restore(self._by_id(model.centres))

    def _by_id(self, values: np.ndarray, retired: float = np.nan) -> np.ndarray:
        """Values in the order of the clustering's clusters, indexed by their ids instead."""
        return by_id(self.model_.ids, values, retired)

    def _labeller(self, add: Sequence[str] = ()) -> Labeller:
        return self.model_.labeller(array_reader(self.model_.digest.reader), add)

    def _labels(self, rows: Rows, labeller: Labeller | None = None) -> Any:
        work = partial(_labels_of_part, labeller or self._labeller())
        return rows.map(work, NO_LABELS, positions=self.model_.clustering.pinned is not None)

    def _extra(self, rows: Rows, name: str, like: np.ndarray) -> Any:
        """One of the `--add` columns for each row; `like` is an empty result."""
        work = partial(_extras_of_part, self._labeller([name]), like)
        return rows.map(work, like, positions=self.model_.clustering.pinned is not None)

    def _per_row(self, rows: Rows, function: Callable, like: np.ndarray) -> Any:
        """`function` of the rows' points."""
        work = partial(_function_of_part, array_reader(self.model_.digest.reader), function)
        return rows.map(work, like, positions=False)


def by_id(ids: np.ndarray, values: np.ndarray, retired: float) -> np.ndarray:
    """A row for each id up to the highest. Inherited ids have gaps, which hold `retired`."""
    rows = np.full((ids.max(initial=-1) + 1, *values.shape[1:]), retired, values.dtype)
    rows[ids] = values
    return rows


def renamed(model: Model, named: Reader) -> Model:
    """The model of arrays, as one of a table with named columns."""
    return replace(model, digest=replace(model.digest, reader=named))


def _labels_of_part(labeller: Labeller, number: int, part: Part) -> np.ndarray:
    return _joined(part, [verdict.labels for verdict in labeller.verdicts(number, part, [])])


def _extras_of_part(labeller: Labeller, like: np.ndarray, number: int, part: Part) -> np.ndarray:
    verdicts = labeller.verdicts(number, part, [])
    blocks = [np.column_stack([*one.extras.values()]) for one in verdicts]
    return _joined(part, blocks).reshape(-1, *like.shape[1:]).astype(like.dtype, copy=False)


def _function_of_part(reader: Reader, function: Callable, number: int, part: Part) -> np.ndarray:
    return _joined(part, [function(batch.points) for batch in reader.batches(part)])


def _joined(part: Any, blocks: list[np.ndarray]) -> np.ndarray:
    values = np.concatenate(blocks)
    check_all_placed(len(values), len(getattr(part, "rows", values)))
    return values


def check_all_placed(n_placed: int, n_rows: int) -> None:
    if n_placed != n_rows:
        raise InputError("X has a row of zeros, which has no direction for the cosine; drop it")


def _default_names(n_features: int) -> list[str]:
    return [f"x{j}" for j in range(n_features)]
