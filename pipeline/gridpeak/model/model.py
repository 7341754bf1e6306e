"""A fitted model, as plain data: all that it takes to label a row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gridpeak.methods import METHODS, Method
from gridpeak.options import LENGTHS
from gridpeak.rows.constrained import Pins
from gridpeak.rows.reader import Reader
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE, Clustering, reads_rows
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.grid.cell_index import CellIndex
from gridpeak_algorithms.kernels.arrays import column_major, look_up

from .levels import LevelIds
from .register import Footprint
from .state import State


class Facts(NamedTuple):
    """What every summary says about the fit, so that `predict` can say it without the state."""

    chosen: dict[str, Any]  # options set from the data, as a user would give them
    smallest_visible: int
    constraints: dict[str, int] | None  # how many there were, and how many are met


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model, as `Result.model`, `load_model` and an estimator's `model_` give it.

    Pass it to `suggest` or `query`. Attributes other than those below are internal.

    Attributes
    ----------
    algorithm : str
        The algorithm's name, as in the option `algorithm`.
    parameters : dict
        The options of the fit that were not at their defaults, in the user's units.
    ids : numpy.ndarray of shape (n_clusters,)
        The clusters' ids.
    """

    algorithm: str
    parameters: dict[str, Any]
    reader: Reader
    clustering: Clustering
    ids: np.ndarray  # (k,) int32: the id of each of the clustering's own labels
    next_id: int  # ids below this are in use, absent or retired
    inherits_ids: bool  # whether the ids go on from those of an earlier model
    clusters: Cells  # the fit's estimate of each cluster, keyed by id, -1 for noise
    facts: Facts
    index: CellIndex | None  # finds a row's cell, where the cell gives the label
    cell_weights: np.ndarray | None  # (m,) of the index's cells; older model files lack them
    level_ids: LevelIds | None  # where the clustering has levels
    pins: Pins | None  # knows the constrained rows again, whose labels are `clustering.pinned`
    known_state: State | None  # None for a model file that was opened without its state
    register: tuple[Footprint, ...] = ()  # of earlier clusters; it is stored with the state

    def __post_init__(self) -> None:
        clustering, d = self.clustering, self.reader.n_dimensions
        if self.ids.shape[0] < clustering.n_clusters or clustering.labels.min() < NOISE:
            raise ValueError("the labels do not match the ids")
        if self.index and self.index.mean.shape != (*clustering.labels.shape, d):
            raise ValueError("the labels do not match the cells")
        if clustering.rule and clustering.rule.centres.shape[1] != d:
            raise ValueError("the centres do not match the features")
        if self.cell_weights is not None and self.cell_weights.shape != clustering.labels.shape:
            raise ValueError("the weights do not match the cells")
        if clustering.levels and self.level_ids:
            shape = len(clustering.levels.labels), len(clustering.labels) + clustering.n_clusters
            if self.level_ids.table.shape != shape:
                raise ValueError("the levels do not match the cells")

    @classmethod
    def of(
        cls,
        algorithm: str,
        parameters: dict[str, Any],
        state: State,
        clustering: Clustering,
        ids: np.ndarray,
        clusters: Cells,
    ) -> Self:
        """The model of a clustering of the state's cells, with no history."""
        pinned = state.constraints if clustering.pinned is not None else None
        chosen, cells = _chosen(state, clustering, parameters), state.cells
        notes = tuple(dict.fromkeys([*state.notes, *clustering.notes]))
        is_finer = clustering.rule is not None and 4 * len(ids) > len(cells)  # than the cells
        visible = state.smallest_visible(by_cells=not is_finer)
        return cls(
            algorithm=algorithm,
            parameters=parameters,
            reader=state.reader,
            clustering=replace(clustering, notes=notes),
            ids=ids,
            next_id=len(ids),
            inherits_ids=False,
            clusters=clusters,
            facts=Facts(chosen, visible, _constraint_effects(state, clustering)),
            index=None if clustering.rule else state.index,
            cell_weights=None if clustering.rule else cells.weight,
            level_ids=LevelIds.of(clustering, ids, cells.weight, cells.count, pinned),
            pins=Pins.of(pinned.names, pinned.points) if pinned else None,
            known_state=state,
        )

    @property
    def method(self) -> Method:
        return METHODS[self.algorithm]

    @property
    def state(self) -> State:
        return self.require_state()

    def require_state(self) -> State:
        if self.known_state is None:
            raise InputError(
                "this needs the state of the fit, which is not beside the model file; use the "
                "OUTPUT of the fit, or keep the file that ends in .state with the model"
            )
        return self.known_state

    def require_levels(self) -> LevelIds:
        if self.level_ids is None:
            raise _too_old("levels")
        return self.level_ids

    def require_cell_weights(self) -> np.ndarray:
        if self.cell_weights is None:
            raise _too_old("outlier scores")
        return self.cell_weights

    @property
    def stability(self) -> np.ndarray | None:
        """(k,) in the order of `ids`; NaN for a cluster that has only constrained rows."""
        if (known := self.clustering.stability) is None:
            return None
        return np.append(known, np.full(len(self.ids) - len(known), np.nan))

    @property
    def cell_labels(self) -> np.ndarray:
        """(m,) the cluster id of each cell."""
        return to_cluster_ids(self.ids, self.clustering.labels)

    @property
    def centres(self) -> np.ndarray:
        """(k, d) points in the order of `ids`: the rule's centres, else the clusters' means."""
        if self.clustering.rule is not None:
            return self.clustering.rule.centres
        at = np.searchsorted(self.clusters.key, self.ids).clip(max=len(self.clusters) - 1)
        return np.where(
            (self.clusters.key[at] == self.ids)[:, None], self.clusters.mean[at], np.nan
        )

    @property
    def exact_clusters(self) -> Cells | None:
        """`clusters`, if labelling the fitted rows would only count them again."""
        all_counted = self.state.cells.count.sum() == self.state.counts.n_valid
        by_cell = self.clustering.rule is None and self.clustering.pinned is None
        return self.clusters if (all_counted and by_cell) or self.method.exact else None

    def labels_of(self, points: np.ndarray) -> np.ndarray:
        """(n,) cluster ids of (n, d) transformed points, constraints aside."""
        points = np.asarray(points, self.reader.point_dtype)
        points = points if reads_rows(self.clustering.rule) else column_major(points)
        return to_cluster_ids(self.ids, place(self.clustering, self.index, points)[0])

    def sample_labels(self, size: int) -> np.ndarray:
        """The cluster ids of the first rows of the sample. Each is looked up only once."""
        known, points = self._sample_labels, self.state.survey.sample.points
        if len(fresh := points[sum(map(len, known)) : size]):
            known.append(self.labels_of(fresh))
        return np.concatenate(known)[:size]

    @cached_property
    def _sample_labels(self) -> list[np.ndarray]:
        return [np.zeros(0, np.int32)]

    def read_by(self, reader: Reader) -> Self:
        """The same model for columns with other names."""
        return replace(self, reader=reader, known_state=replace(self.state, reader=reader))


def place(
    clustering: Clustering, index: CellIndex | None, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The clustering's own labels for the points, and their cells if those were needed."""
    if clustering.rule is not None:
        return clustering.rule.labels(points), None
    assert index is not None
    cell, far = index.locate(points)
    labels = look_up(clustering.labels, cell)
    if clustering.marks_noise:
        labels[far] = NOISE
    return labels, cell


def to_cluster_ids(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A clustering's own labels as cluster ids. Noise stays noise."""
    return look_up(np.append(ids, np.int32(NOISE)), labels)


def _too_old(what: str) -> InputError:
    return InputError(
        f"this model was fitted before gridpeak had {what}; run `gridpeak recut` on the OUTPUT of "
        "its fit, and use the new model"
    )


def _chosen(state: State, clustering: Clustering, parameters: dict[str, Any]) -> dict[str, Any]:
    transform, chosen = state.reader.transform, dict[str, Any](clustering.chosen)
    for name, value in chosen.items():
        if name in LENGTHS:
            chosen[name] = float(transform.from_straight(np.asarray(value)))
        elif name == "density":
            chosen[name] = float(value * np.exp(state.log_stretch))
        elif name == "min_cluster_size":
            chosen[name] = round(value / state.coverage)
        elif name == "neighbors":
            chosen[name] = int(value)
    if (parameters | chosen).keys() & LENGTHS and transform.is_scaled and "scale" not in parameters:
        return chosen | {"scale": "always"}  # `auto` would take the length in the columns' units.
    return chosen


def _constraint_effects(state: State, clustering: Clustering) -> dict[str, int] | None:
    constraints, pinned = state.constraints, clustering.pinned
    if constraints is None or pinned is None:
        return None
    (a, b), (c, d) = pinned[constraints.must].T, pinned[constraints.cannot].T
    return {
        "n_rows": len(pinned),
        "must_link": len(a),
        "must_link_met": int(np.count_nonzero(a == b)),
        "cannot_link": len(c),
        "cannot_link_met": int(np.count_nonzero((c != d) | (c == NOISE))),
        "n_moved": int(np.count_nonzero(pinned != clustering.labels[constraints.cell])),
    }
