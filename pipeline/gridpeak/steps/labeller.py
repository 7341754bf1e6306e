"""How a row gets its label. A finder gives the clustering's own, and `Labeller` does the rest.

There are three finders: from the row's values, from its cached cell key, and DBSCAN's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from gridpeak.model.model import Model, place, to_cluster_ids
from gridpeak.rows.constrained import Pins
from gridpeak.rows.reader import Batch, Reader
from gridpeak.rows.source import Part
from gridpeak_algorithms.cells import MANY_VALUES
from gridpeak_algorithms.clustering import NOISE, Clustering, reads_rows
from gridpeak_algorithms.grid.cell_index import CellIndex
from gridpeak_algorithms.kernels.arrays import WIDE

from .outliers import OutlierScore

Carry = Sequence[str | None]  # the columns that a batch's block must have besides the features


class Found(NamedTuple):
    """What a finder knows of a batch's n valid rows."""

    batch: Batch
    labels: np.ndarray  # (n,) the clustering's own labels, or NOISE
    cells: np.ndarray | None = None  # (n,) where the labels are those of cells
    pinned: np.ndarray | None = None  # the positions of the rows that constraints label
    core: np.ndarray | None = None  # (n,) 1 for a core row of DBSCAN


class Finder(Protocol):
    def find(self, reader: Reader, number: int, part: Part, carry: Carry) -> Iterator[Found]:
        """Every batch of the part with this number, in order."""


@dataclass(frozen=True, eq=False)
class ValueFinder:
    """Places each row by its values: at its nearest centre, or in its cell."""

    clustering: Clustering
    index: CellIndex | None
    pins: Pins | None

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(model.clustering, model.index, model.pins)

    def find(self, reader: Reader, number: int, part: Part, carry: Carry) -> Iterator[Found]:
        id_column = reader.id if self.pins else None
        rule = self.clustering.rule
        by_row = reads_rows(rule) if rule else reader.n_dimensions >= WIDE
        for batch in reader.batches(part, [*carry, id_column], by_row=by_row):
            labels, cells = place(self.clustering, self.index, batch.points)
            rows = None
            if id_column and self.pins and self.clustering.pinned is not None:
                rows, which = self.pins.among(batch.column(id_column), batch.points)
                labels[rows] = self.clustering.pinned[which]
            yield Found(batch, labels, cells, rows)


class LabelledBatch(NamedTuple):
    batch: Batch
    labels: np.ndarray  # (n,) int32 cluster ids, -1 for noise
    extras: dict[str, np.ndarray]  # (n,) each, by the ending of the column's name
    cells: np.ndarray | None  # (n,) where the labels are those of cells
    own: np.ndarray  # (n,) the clustering's own labels


class Labeller:
    """Turns a finder's labels into cluster ids, and works out the columns of `--add`.

    It goes to the workers, so it keeps no more of the model than it uses.
    """

    def __init__(
        self,
        model: Model,
        finder: Finder | None = None,
        reader: Reader | None = None,
        add: Sequence[str] = (),
    ) -> None:
        self.finder, self.reader = finder or ValueFinder.of(model), reader or model.reader
        self.ids, self.add = model.ids, add
        rule = model.clustering.rule
        # These clusters are too many to describe axis by axis.
        is_many = rule is not None and rule.centres.size > MANY_VALUES
        self.many_centres = model.centres.astype(self.reader.point_dtype) if is_many else None
        self.centres = model.centres if "distance" in add else None
        self.strength = model.clustering.strength if "strength" in add else None
        self.outlier = OutlierScore.of(model) if "outlier" in add else None
        self.levels = model.require_levels() if "levels" in add else None
        self.cell_labels = model.clustering.labels if self.levels else None
        is_soft = {"strength", "probabilities"} & set(add)
        self.soft_rule: Any = model.clustering.rule if is_soft else None

    @property
    def n_ids(self) -> int:
        """One more than the largest cluster id."""
        return int(self.ids.max(initial=NOISE)) + 1

    def batches(self, number: int, part: Part, carry: Carry = ()) -> Iterator[LabelledBatch]:
        for found in self.finder.find(self.reader, number, part, carry):
            labels = to_cluster_ids(self.ids, found.labels)
            yield LabelledBatch(found.batch, labels, self._extras(found), found.cells, found.labels)

    def _extras(self, found: Found) -> dict[str, np.ndarray]:
        extras, points = {}, found.batch.points
        if self.strength is not None:
            strength = np.where(found.labels == NOISE, 0, self.strength[found.cells])
            if found.pinned is not None:
                strength[found.pinned] = 1
            extras["strength"] = strength.astype(np.float32)
        if self.soft_rule:
            shares = self.soft_rule.probabilities(points)
            if "strength" in self.add:
                extras["strength"] = shares.max(axis=1).astype(np.float32)
            for at in np.argsort(self.ids) if "probabilities" in self.add else ():
                extras[f"probability_{self.ids[at]}"] = shares[:, at]
        if self.centres is not None:
            extras["distance"] = self.reader.transform.distances(points, self.centres, found.labels)
        if self.outlier:
            extras["outlier"] = self.outlier.of_rows(points, found.labels, found.cells)
        if self.levels and self.cell_labels is not None and found.cells is not None:
            by_level = self.levels.of_rows(self.cell_labels, found.labels, found.cells)
            extras |= {f"level_{level}": ids for level, ids in enumerate(by_level)}
        if "core" in self.add and found.core is not None:
            extras["core"] = found.core.astype(np.int8)
        return extras
