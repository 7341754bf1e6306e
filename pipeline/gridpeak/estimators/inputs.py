"""How an estimator takes its input: validation, the kinds of its columns, and the options."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import narwhals as nw
import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
lazy from pandas.api.types import infer_dtype

from gridpeak.commands.columns import pointed_at, reader_of
from gridpeak.options import DECLARED, Options
from gridpeak.options.python import keywords_in_errors
from gridpeak.rows.kinds import is_number, is_text
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Part, Source
from gridpeak_algorithms.errors import InputError

from .parts import array_reader, checks, joined, to_table
from .rows import DaskRows, MemoryRows, Rows

# Parameters go by scikit-learn's names; these are the ones whose option is called otherwise.
_OPTION_OF = {
    "n_clusters": "k",
    "n_neighbors": "neighbors",
    "random_state": "seed",
    "covariance_type": "covariance",
    "distance_threshold": "distance",
    "transforms": "transform",  # which is the name of a method
}
# Around a call, so that its errors name the parameters of an estimator.
as_parameters = partial(keywords_in_errors, {option: name for name, option in _OPTION_OF.items()})
PREPARATION = {
    "metric": """\
metric : {"euclidean", "cosine", "geo"}, default="euclidean"
    With "geo", the first two columns are a latitude and a longitude in degrees, and distances are
    in metres.""",
    "scale": """\
scale : {"auto", "always", "none", "standard", "robust", "minmax"}, optional
    As for `gridpeak.run`. By default "none" for plain numbers, and "auto" with other kinds of
    column or with `transforms`.""",
    "transforms": """\
transforms : dict or str, optional
    How to prepare single columns, as in `{"spend": "log", "hour": "cyclic:24"}`.""",
    "missing": """\
missing : {"impute"}, optional
    Fill in missing numbers. By default they are refused.""",
}


class TableInput(BaseEstimator):
    """A matrix of numbers is read whole. Any other input is read column by column."""

    n_features_in_: int
    feature_names_in_: np.ndarray
    missing: str | None
    _takes_sparse = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    @property
    def _fitted_reader(self) -> Reader:
        raise NotImplementedError

    @property
    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", _default_names(self.n_features_in_)))

    def _options(self, **overrides: Any) -> Options:
        given: dict[str, Any] = {"scale": "none"}
        for name, value in self.get_params(deep=False).items():
            if (option := option_of(name)) in DECLARED and value is not None:
                given[option] = value
        if given.get("metric") == "geo":
            given |= {"metric": None, "geo": "latitude,longitude"}
        if isinstance(given.get("seed"), np.random.RandomState):
            given["seed"] = check_random_state(given["seed"]).randint(2**31 - 1)
        return Options.parse("fit", given | overrides)

    def _fitting(self, X: Any) -> tuple[Rows, Reader, Options]:
        """The rows, the reader of a table with their columns, and the options of the fit."""
        options, X = self._options(), _eager(X)
        is_mixed = _is_mixed(X)
        by_column = is_mixed or any(rule.name == "category" for rule in options.rules().values())
        rows = self._validated(X, by_column, options.missing == "impute", reset=True)
        names = self._names
        if by_column:
            source = rows.first()
        else:
            narrow = all(dtype == np.float32 for dtype in rows.dtypes)
            stored = pa.float32() if narrow else pa.float64()
            source = Source([], pa.schema([(name, stored) for name in names]))
        # pandas says which numbers are categories; a file cannot.
        coded = [
            f"{one.name}=category"
            for one in source.schema
            if pa.types.is_dictionary(one.type) and not is_text(one.type.value_type)
            if one.name not in options.rules()
        ]
        options = replace(options, transform=(*(options.transform or ()), *coded) or None)
        if options.geo:
            geo = options.geo if "geo" in self.get_params() else tuple(names[:2])
            options, names = replace(options, geo=geo), list(dict.fromkeys([*geo, *names]))
        is_plain = not (is_mixed or options.transform or (options.geo and len(names) > 2))
        if self.get_params()["scale"] is None and not is_plain:
            options = replace(options, scale="auto")
        if options.geo and not by_column and names != self._names:
            rows = self._validated(X, True, options.missing == "impute", reset=False)
        return rows, reader_of(source, names, options), options

    def _rows(self, X: Any) -> Rows:
        """Rows for the fitted estimator."""
        check_is_fitted(self)
        reader, X = self._fitted_reader, self._fitted_columns(_eager(X))
        as_matrix = reader.is_numeric and not _is_mixed(X) and reader.names == self._names
        as_matrix |= self.n_features_in_ == len(reader.names) != len(reader.features)
        with as_parameters():
            rows = self._validated(X, not as_matrix, reader.impute, reset=False)
            if isinstance(rows, MemoryRows) and rows.by_column:
                pointed_at(reader, rows.first())
        return rows

    def _fitted_columns(self, X: Any) -> Any:
        """Those columns of a frame that the fit had, if it has them all and more."""
        names, columns = self._names, getattr(X, "column_names", getattr(X, "columns", ()))
        if not (hasattr(self, "feature_names_in_") and set(names) < set(columns)):
            return X
        return X[names] if hasattr(X, "iloc") else nw.from_native(X).select(names).to_native()

    def _expect(self, reader: Reader) -> None:
        """Take the columns of a loaded model as those of the input. An embedding is a matrix."""
        names = reader.names if reader.is_numeric else list(reader.features)
        self.n_features_in_ = len(names)
        if not (reader.is_numeric and any(reader.widths)) and names != _default_names(len(names)):
            self.feature_names_in_ = np.array(names, object)

    def _validated(self, X: Any, by_column: bool, allow_nan: bool, *, reset: bool) -> Rows:
        is_lazy = dask.is_dask_collection(X)
        if (is_lazy or by_column) and len(np.shape(X._meta if is_lazy else X)) != 2:
            raise InputError("X must have two dimensions, rows and features; reshape your data")
        empty = X
        if is_lazy:
            empty = X._meta if hasattr(X, "columns") else np.zeros((0, X.shape[1]), X.dtype)
        if by_column:
            validate_data(self, empty, reset=reset, skip_check_array=True)
            if is_lazy:
                return DaskRows(X, self._names)
            if not len(table := to_table(X, self._names)):
                raise InputError("X has no rows")
            return MemoryRows(table, by_column=True)
        least = 0 if is_lazy else 1
        valid = validate_data(
            self,
            empty,
            reset=reset,
            ensure_min_samples=least,
            **checks(allow_nan, self._takes_sparse),
        )
        return DaskRows(X, allow_nan=allow_nan) if is_lazy else MemoryRows(valid)

    def _per_row(self, rows: Rows, function: Callable, like: np.ndarray) -> Any:
        """`function` of the rows' points."""
        work = partial(_function_of_part, array_reader(self._fitted_reader, rows), function)
        return rows.map(work, like, positions=False)


def option_of(parameter: str) -> str:
    return _OPTION_OF.get(parameter, parameter)


def _function_of_part(reader: Reader, function: Callable, number: int, part: Part) -> np.ndarray:
    return joined(part, [function(batch.points) for batch in reader.batches(part)])


def _eager(X: Any) -> Any:
    """A lazy frame's rows, unless it is Dask's, which stays lazy."""
    frame = X if dask.is_dask_collection(X) else nw.from_native(X, pass_through=True)
    return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else X


def _is_mixed(X: Any) -> bool:
    """Whether it is a frame with a column that is not plain numbers."""
    if not hasattr(X, "columns"):
        return False
    if not hasattr(X, "iloc"):
        return not all(map(is_number, pa.table(X).schema.types))
    numbers = ("floating", "integer", "mixed-integer-float", "decimal")
    return any(
        dtype.kind not in "fiub"
        and (dask.is_dask_collection(X) or infer_dtype(X.iloc[:, j]) not in numbers)
        for j, dtype in enumerate(X.dtypes)
    )


def _default_names(n_features: int) -> list[str]:
    return [f"x{j}" for j in range(n_features)]
