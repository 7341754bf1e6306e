"""Estimators that cut a graph or a tree of the cells."""

from typing import Any

import numpy as np

from .base import Clusterer


class SpectralClustering(Clusterer):
    """Spectral clustering on a sparse, self-scaling graph of nearest neighbours.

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
    >>> gridpeak.SpectralClustering(2).fit_predict(X).tolist()
    [0, 0, 0, 0, 1, 1, 1]
    """

    _algorithms = ("spectral",)

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_neighbors: int | None = None,
        metric: str = "euclidean",
        max_cells: int | None = None,
        scale: str | None = None,
        transforms: Any = None,
        missing: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.max_cells = max_cells
        self.scale = scale
        self.transforms = transforms
        self.missing = missing
        self.random_state = random_state


class AgglomerativeClustering(Clusterer):
    """Hierarchical clustering, cut at `n_clusters` or at `distance_threshold`.

    {input}

    Parameters
    ----------
    {options}

    Attributes
    ----------
    {attributes}
    linkage_matrix_ : ndarray of shape (n_leaves - 1, 4)
        The tree in SciPy's form.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1], [9, 9], [9, 8], [8, 9]]
    >>> gridpeak.AgglomerativeClustering(distance_threshold=5).fit_predict(X).tolist()
    [0, 0, 0, 0, 1, 1, 1]
    """

    _algorithms = ("hierarchical",)

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        linkage: str = "ward",
        distance_threshold: float | None = None,
        metric: str = "euclidean",
        max_cells: int | None = None,
        scale: str | None = None,
        transforms: Any = None,
        missing: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.metric = metric
        self.max_cells = max_cells
        self.scale = scale
        self.transforms = transforms
        self.missing = missing
        self.random_state = random_state

    @property
    def linkage_matrix_(self) -> np.ndarray:
        """The tree in SciPy's form. Its leaves are cells; `leaves` gives each row's."""
        matrix = self.model_.clustering.details["linkage"].copy()
        matrix[:, 2] = self.model_.reader.transform.from_straight(matrix[:, 2])
        return matrix

    def leaves(self, X: Any) -> Any:
        """Find the leaf of `linkage_matrix_` that each row belongs to.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray or Dask collection of shape (n_samples,)
            Numbers of leaves.
        """
        rows = self._rows(X)
        index, leaf = self.model_.index, self.model_.clustering.details["leaf"]
        assert index is not None
        return self._per_row(rows, lambda points: leaf[index.locate(points)[0]], leaf[:0])
