"""A fitted model: the rows' summary, its clustering, and how both label a row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from gridpeak_algorithms.atlas import Atlas
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE, Clustering, Constraints
from gridpeak_algorithms.layout import column_major, look_up
from gridpeak_algorithms.survey import Survey

from .arrays import canonical_ids
from .constrained import positions
from .reader import Batch, Reader
from .source import Part
from .steps.counts import RowCounts
from .steps.label import Labeller, Verdict
from .storage.counted import Receipt
from .storage.location import Location


@dataclass(frozen=True, eq=False)
class Digest:
    """All that is kept of the rows. Any number of clusterings can be made from one digest."""

    reader: Reader
    counts: RowCounts
    survey: Survey  # in the reader's space, as is everything below
    atlas: Atlas
    drawn: float  # the share of the rows that `--sample` drew
    from_sample: bool  # whether the cells count only the survey's sample, with weights scaled up
    constraints: Constraints | None = None
    files: dict[str, Receipt] = field(default_factory=dict)  # those counted, by identity

    def __post_init__(self) -> None:
        points = self.atlas.cells.mean, self.survey.sample.points
        if {part.shape[1] for part in points} != {self.reader.n_dimensions}:
            raise ValueError("the cells do not match the features")

    @property
    def coverage(self) -> float:
        """The share of the rows that the cells' `count` has counted."""
        return self.drawn * float(self.atlas.cells.count.sum()) / self.survey.count

    @property
    def log_stretch(self) -> float:
        """The log of the factor by which the scaling multiplies a volume."""
        cells, factor = self.atlas.cells, self.reader.space.factor
        varying = cells.high.max(axis=0) > cells.low.min(axis=0)
        return 0.0 if factor is None else float(np.log(factor[varying]).sum())

    @property
    def smallest_visible(self) -> int:
        """The fewest distinct rows that the sample meets with a chance of 95%.

        A smaller cluster shows only where it lies apart, in overflow cells.
        """
        rate = self.drawn * self.survey.sample.rate
        return 1 if rate == 1 else int(np.ceil(np.log(0.05) / np.log1p(-rate)))

    @cached_property
    def rows(self) -> Cells:
        """The finest stand-in for the rows: the sample if it is representative, else the cells."""
        if not self.survey.representative:
            return self.atlas.cells
        sample = self.survey.sample
        weight = sample.weight * (self.survey.weight / sample.weight.sum())
        return Cells.of_points(sample.points, weight, sample.count)


@dataclass(frozen=True, eq=False)
class Model:
    algorithm: str
    parameters: dict[str, Any]  # the options that were set, in the user's units
    digest: Digest
    clustering: Clustering
    ids: np.ndarray  # (k,) int32: the public id of each of the clustering's clusters
    next_id: int  # ids below this are in use or retired
    clusters: Cells  # the fit's estimate of each cluster, keyed by id, -1 for noise
    inherits_ids: bool = False  # whether the ids go on from those of an earlier model

    def __post_init__(self) -> None:
        clustering = self.clustering
        if (
            clustering.labels.shape != (len(self.digest.atlas.cells),)
            or self.ids.shape[0] < clustering.n_clusters
            or clustering.labels.min() < NOISE
        ):
            raise ValueError("the labels do not match the cells")
        if clustering.rule and clustering.rule.centres.shape[1] != self.digest.reader.n_dimensions:
            raise ValueError("the centres do not match the features")

    @property
    def cell_labels(self) -> np.ndarray:
        """(m,) the cluster id of each cell."""
        return public(self.ids, self.clustering.labels)

    @property
    def centres(self) -> np.ndarray:
        """(k, d) in the reader's space and the order of `ids`: the rule's centres, else means."""
        if self.clustering.rule is not None:
            return self.clustering.rule.centres
        at = np.searchsorted(self.clusters.key, self.ids).clip(max=len(self.clusters) - 1)
        return np.where(
            (self.clusters.key[at] == self.ids)[:, None], self.clusters.mean[at], np.nan
        )

    @property
    def exact_clusters(self) -> Cells | None:
        """`clusters`, if labelling the fitted rows would only count them again."""
        digest = self.digest
        all_counted = digest.atlas.cells.count.sum() == digest.counts.n_valid
        by_cell = self.clustering.rule is None and self.clustering.pinned is None
        return self.clusters if (all_counted and by_cell) or self.algorithm == "dbscan" else None

    def labeller(
        self, reader: Reader, add: Sequence[str] = (), cores: Location | None = None
    ) -> Labeller:
        """What labels new rows. DBSCAN needs the folder of its core rows."""
        if self.algorithm == "dbscan" and cores is not None:
            from .dbscan import core_labeller

            return core_labeller(self, reader, cores, add)
        return ModelLabeller.of(self, reader, add)

    def labels_of(self, points: np.ndarray) -> np.ndarray:
        """(n,) cluster ids of (n, d) points in the reader's space, constraints aside."""
        points = column_major(np.asarray(points, self.digest.reader.dtype))
        return public(self.ids, ModelLabeller.of(self).place(points)[0])


@dataclass(frozen=True, eq=False)
class ModelLabeller:
    """The part of a model that workers need to label rows."""

    reader: Reader
    clustering: Clustering
    ids: np.ndarray
    centres: np.ndarray
    atlas: Atlas | None
    constraints: Constraints | None
    add: Sequence[str]

    @classmethod
    def of(cls, model: Model, reader: Reader | None = None, add: Sequence[str] = ()) -> Self:
        digest, clustering = model.digest, model.clustering
        atlas = None if clustering.rule else digest.atlas
        constraints = None if clustering.pinned is None else digest.constraints
        reader = reader or digest.reader
        return cls(reader, clustering, model.ids, model.centres, atlas, constraints, add)

    @property
    def n_ids(self) -> int:
        return int(self.ids.max(initial=NOISE)) + 1

    def verdicts(self, number: int, part: Part, carry: Sequence[str | None]) -> Iterator[Verdict]:
        id_column = self.reader.id if self.constraints else None
        for batch in self.reader.batches(part, [*carry, id_column]):
            labels, cell = self.place(batch.points)
            pinned = self._pin(batch, id_column, labels)
            extras = self._extras(batch.points, labels, cell, pinned)
            yield Verdict(batch, public(self.ids, labels), extras)

    def place(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The clustering's own labels for the points, and their cells if those were needed."""
        if self.clustering.rule is not None:
            return self.clustering.rule.labels(points), None
        assert self.atlas is not None
        cell, far = self.atlas.locate(points)
        labels = look_up(self.clustering.labels, cell)
        if self.clustering.marks_noise:
            labels[far] = NOISE
        return labels, cell

    def _pin(self, batch: Batch, id_column: str | None, labels: np.ndarray) -> np.ndarray:
        """Give their labels to the rows with a constrained row's id and values; return those."""
        if id_column is None or self.constraints is None or self.clustering.pinned is None:
            return np.zeros(0, np.int64)
        ids = canonical_ids(batch.column(id_column))
        named = positions(ids, pa.array(self.constraints.names))
        rows = np.flatnonzero(named >= 0)
        rows = rows[(batch.points[rows] == self.constraints.points[named[rows]]).all(axis=1)]
        labels[rows] = self.clustering.pinned[named[rows]]
        return rows

    def _extras(
        self, points: np.ndarray, labels: np.ndarray, cell: np.ndarray | None, pinned: np.ndarray
    ) -> dict[str, np.ndarray]:
        extras = {}
        rule: Any = self.clustering.rule
        shares = rule.probabilities(points) if rule and set(self.add) - {"distance"} else None
        if "strength" in self.add:
            if shares is None:
                assert self.clustering.strength is not None
                strength = np.where(labels == NOISE, 0, self.clustering.strength[cell])
                strength[pinned] = 1
            else:
                strength = shares.max(axis=1)
            extras["strength"] = strength.astype(np.float32)
        if "probabilities" in self.add and shares is not None:
            for at in np.argsort(self.ids):
                extras[f"probability_{self.ids[at]}"] = shares[:, at]
        if "distance" in self.add:
            extras["distance"] = self.reader.space.distances(points, self.centres, labels)
        return extras


def public(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A clustering's own labels as public ids. Noise stays noise."""
    return look_up(np.append(ids, np.int32(NOISE)), labels)
