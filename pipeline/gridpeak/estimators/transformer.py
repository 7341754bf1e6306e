"""The commands' preparation of a table, as a scikit-learn transformer."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from gridpeak.rows.reader import Reader
from gridpeak.rows.spelling import axis_names, spelled
from gridpeak.steps.grid import budget_for
from gridpeak.steps.survey import survey
from gridpeak.steps.transform import prepare

from .inputs import TableInput, as_parameters
from .parts import array_reader, table_reader


class TableTransformer(TransformerMixin, TableInput):
    """Turns a table into the points that `gridpeak.run` would cluster if given all its columns.

    It compresses heavy tails, brings columns to one scale, and encodes categories, times and
    embeddings. It takes the same input as the estimators. A fit reads the rows once, and on Dask
    input the points are lazy.

    Parameters
    ----------
    scale : {"auto", "none", "standard", "robust", "minmax"}, default="auto"
        How columns are brought to one scale, as for `gridpeak.run`.
    transforms : dict or str, optional
        How to prepare single columns, as in `{"spend": "log", "hour": "cyclic:24"}`.
    missing : {"impute"}, optional
        Fill in missing numbers. By default they are refused.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", an embedding is scaled to length 1. Without one, the whole row is.
    geo : str or list of str, optional
        The columns of latitude and longitude, which become three axes in metres.
    random_state : int, optional
        The seed of the sample that the fit looks at.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if the input had any.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"age": [20, 30, 40], "plan": ["free", "free", "paid"]})
    >>> gridpeak.TableTransformer().fit(frame).get_feature_names_out().tolist()
    ['age', 'plan=free', 'plan=paid']
    """

    def __init__(
        self,
        scale: str = "auto",
        *,
        transforms: Any = None,
        missing: str | None = None,
        metric: str = "euclidean",
        geo: Any = None,
        random_state: Any = None,
    ) -> None:
        self.scale = scale
        self.transforms = transforms
        self.missing = missing
        self.metric = metric
        self.geo = geo
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose each column's transform.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.
        y : ignored
            There for scikit-learn's pipelines.

        Returns
        -------
        self
        """
        with as_parameters():
            rows, named, options = self._fitting(X)
            reader, runner = array_reader(named, rows), rows.runner
            size = budget_for(reader, options).sample
            found = survey(rows.source(), reader, options, runner, size)[1]
            fitted = prepare(reader, found.survey, found.vocabularies, options, runner.log)[0]
        self._reader = table_reader(fitted)
        return self

    def transform(self, X: Any) -> Any:
        """Place the rows.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray or Dask collection of shape (n_samples, n_dimensions)
            Points, between which straight lines are the distances that gridpeak clusters by.
        """
        rows = self._rows(X)
        return self._per_row(rows, _as_float64, np.zeros((0, self._reader.n_dimensions)))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Give points, such as the centres of clusters, in the columns' own units.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_dimensions)
            The points.

        Returns
        -------
        ndarray of shape (n_samples, n_values)
            With the columns of `geo` first, and an embedding spread out. With categories or
            times, it holds objects: the nearest category, and the time as text.
        """
        check_is_fitted(self)
        return spelled(self._reader, self._reader.transform.restore(check_array(X, dtype=float)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the axes of the points.

        Parameters
        ----------
        input_features : list of str, optional
            Names for the columns of an array.

        Returns
        -------
        ndarray of shape (n_dimensions,)
            Such as `spend`, `plan=free` and `cos(hour)`.
        """
        check_is_fitted(self)
        reader = self._reader
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise ValueError("input_features should have length equal to n_features_in_")
            if hasattr(self, "feature_names_in_") and list(input_features) != self._names:
                raise ValueError("input_features is not equal to feature_names_in_")
            renamed = dict(zip(self._names, input_features, strict=True))
            reader = replace(reader, features=tuple(renamed.get(a, a) for a in reader.features))
        names = ["x", "y", "z"] if reader.transform.is_geographic else axis_names(reader)
        return np.array(names, object)

    @property
    def _fitted_reader(self) -> Reader:
        return self._reader


def _as_float64(points: np.ndarray) -> np.ndarray:
    return points.astype(np.float64)
