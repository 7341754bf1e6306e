"""Estimators that follow density."""

from copy import copy
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import check_is_fitted

from gridpeak_algorithms.errors import InputError

from ..constrained import Pairs
from ..fitting import cut_again
from ..options import SPACE, Options
from .base import Clusterer


class _Peaks(Clusterer):
    @property
    def decision_graph_(self) -> dict[str, np.ndarray]:
        """`rho` and `delta` for each cell, and the cells that are `centres`."""
        return dict(self.model_.clustering.details)


class GSDPC(_Peaks):
    """Density peaks on grid cells. Finds the number of clusters unless `n_clusters` is given.

    `must_link` and `cannot_link`, here or in `fit`, are pairs of row positions, counted from 0.
    `variant="paper"` follows the published method, whose grid has `divisions` cuts on each axis.
    """

    _algorithms = ("gsdpc", "gsdpc-paper")

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_neighbors: int | None = None,
        min_cluster_size: int | None = None,
        noise: bool = True,
        must_link: Any = None,
        cannot_link: Any = None,
        variant: str = "default",
        divisions: int | None = None,
        metric: str = "euclidean",
        max_cells: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.min_cluster_size = min_cluster_size
        self.noise = noise
        self.must_link = must_link
        self.cannot_link = cannot_link
        self.variant = variant
        self.divisions = divisions
        self.metric = metric
        self.max_cells = max_cells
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
        """Cluster the (n, d) rows of X, breaking no constraint."""
        must = _positions(self.must_link if must_link is None else must_link)
        cannot = _positions(self.cannot_link if cannot_link is None else cannot_link)
        a, b = map(pa.array, np.concatenate([must, cannot]).T)
        pairs = Pairs.of(a, b, np.arange(len(a)) < len(must), pa.int64()) if len(a) else None
        return self._fit(X, sample_weight, pairs)

    def strength(self, X: Any) -> Any:
        """How firmly each row is in its cluster, from 0 to 1."""
        rows = self._rows(X)
        if self.model_.clustering.strength is None:
            raise InputError("the paper's variant gives no strength; use the default one")
        return self._extra(rows, "strength", np.zeros(0, np.float32))

    def recut(self, n_clusters: int | None = None, *, centres: Any = None) -> Self:
        """A copy fitted to the same cells with another k, or with `centres` picked among them.

        It reads no rows, so it has no `labels_`: call its `predict`.
        """
        check_is_fitted(self)
        other = copy(self).set_params(n_clusters=n_clusters)
        vars(other).pop("labels_", None)
        cut = Options.parse("recut", {"centres": centres})
        old, own = self.model_, other._options()
        space = {name: old.parameters.get(name, getattr(Options, name)) for name in SPACE}
        other._adopt(cut_again(old, cut.resuming(old.algorithm, own.stored() | space)))
        return other

    def _options(self, **overrides: Any) -> Options:
        if self.variant not in ("default", "paper"):
            raise InputError(f"variant must be 'default' or 'paper', not {self.variant!r}")
        return super()._options(algorithm=self._algorithms[self.variant == "paper"], **overrides)


class DPC(_Peaks):
    """Rodriguez and Laio's density peaks, with a "gaussian" or "cutoff" `kernel`."""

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
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.kernel = kernel
        self.cutoff = cutoff
        self.halo = halo
        self.metric = metric
        self.max_cells = max_cells
        self.random_state = random_state


class DensityGravity(Clusterer):
    """Density gravity on mutual nearest neighbours. `n_neighbors` is chosen when left out."""

    _algorithms = ("gravity",)

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        metric: str = "euclidean",
        max_cells: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.max_cells = max_cells
        self.random_state = random_state


class STING(Clusterer):
    """The connected regions above a `density`, in weight per volume; chosen when left out."""

    _algorithms = ("sting",)

    def __init__(
        self,
        density: float | None = None,
        *,
        min_cluster_size: int | None = None,
        max_cells: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.density = density
        self.min_cluster_size = min_cluster_size
        self.max_cells = max_cells
        self.random_state = random_state


def _positions(pairs: Any) -> np.ndarray:
    positions = np.array([] if pairs is None else list(pairs))
    if positions.size and (positions.shape[1:] != (2,) or positions.dtype.kind not in "iu"):
        raise InputError("must_link and cannot_link are lists of pairs of row positions")
    return positions.astype(np.int64).reshape(-1, 2)
