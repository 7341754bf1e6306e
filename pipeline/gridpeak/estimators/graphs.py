"""Estimators that cut a graph or a tree of the cells."""

from typing import Any

import numpy as np

from .base import Clusterer


class SpectralClustering(Clusterer):
    """Spectral clustering on a sparse, self-scaling graph of `n_neighbors`."""

    _algorithms = ("spectral",)

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_neighbors: int | None = None,
        metric: str = "euclidean",
        max_cells: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.max_cells = max_cells
        self.random_state = random_state


class AgglomerativeClustering(Clusterer):
    """Hierarchical clustering, cut at `n_clusters` or at `distance_threshold`."""

    _algorithms = ("hierarchical",)

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        linkage: str = "ward",
        distance_threshold: float | None = None,
        metric: str = "euclidean",
        max_cells: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.metric = metric
        self.max_cells = max_cells
        self.random_state = random_state

    @property
    def linkage_matrix_(self) -> np.ndarray:
        """The tree in SciPy's form. Its leaves are cells; `leaves` gives each row's."""
        matrix = self.model_.clustering.details["linkage"].copy()
        matrix[:, 2] = self.model_.digest.reader.space.from_straight(matrix[:, 2])
        return matrix

    def leaves(self, X: Any) -> Any:
        """The leaf of `linkage_matrix_` that each row belongs to."""
        rows = self._rows(X)
        atlas, leaf = self.model_.digest.atlas, self.model_.clustering.details["leaf"]
        return self._per_row(rows, lambda points: leaf[atlas.locate(points)[0]], leaf[:0])
