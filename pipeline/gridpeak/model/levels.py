"""The cluster ids of a model's levels, and how a row gets them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gridpeak_algorithms.clustering import NOISE, Clustering, Constraints


@dataclass(frozen=True, eq=False)
class LevelIds:
    """A table with a line for each level, and a column for each of m cells and of k own labels.

    A row reads its cell's column. If a constraint gave it another label than its cell's, it reads
    that label's column, which is a copy of the centre's. So every row's ids nest.
    """

    table: np.ndarray  # (levels, m + k) int32

    @classmethod
    def of(
        cls,
        clustering: Clustering,
        ids: np.ndarray,
        weight: np.ndarray,
        count: np.ndarray,
        constraints: Constraints | None,
    ) -> Self | None:
        """The own level has the model's (k,) `ids`. The others are numbered by falling weight."""
        if (levels := clustering.levels) is None:
            return None
        own, k = clustering.labels, clustering.n_clusters
        home = _home_cells(clustering)
        weight = np.append(weight, np.zeros(k))
        if constraints is not None and clustering.pinned is not None:
            column = _columns(own, clustering.pinned, constraints.cell)
            each = weight[constraints.cell] / count[constraints.cell]
            np.subtract.at(weight, constraints.cell, each)
            np.add.at(weight, column, each)
        lines = []
        for labels in levels.labels:
            unused = labels.max() + np.cumsum(home < 0)
            line = np.append(labels, np.where(home < 0, unused, labels[home]))
            ranks = ranks_by_weight(np.bincount(line + 1, weight)[1:], weight.sum())
            lines.append(np.append(ranks, NOISE)[line])
        return cls(np.array(lines, np.int32)).with_own_ids(clustering, ids)

    def with_own_ids(self, clustering: Clustering, ids: np.ndarray) -> Self:
        """The same, with these (k,) ids at the clustering's own level."""
        assert clustering.levels is not None
        table, labels = self.table.copy(), np.arange(clustering.n_clusters)
        table[clustering.levels.own] = np.append(ids, NOISE)[np.append(clustering.labels, labels)]
        return replace(self, table=table)

    @property
    def n_clusters(self) -> list[int]:
        return [len(np.unique(line[line != NOISE])) for line in self.table]

    def of_rows(self, cell_labels: np.ndarray, labels: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """(levels, n) ids of rows with these (n,) own labels and cells."""
        found = self.table.take(_columns(cell_labels, labels, cells), axis=1)
        found[:, labels == NOISE] = NOISE
        return found


def ranks_by_weight(weight: np.ndarray, total: float) -> np.ndarray:
    """(k,) int32, 0 for the heaviest. Rounded, so that the order of a sum breaks no tie."""
    order = np.argsort(-np.round(weight / total, 12), kind="stable")
    return np.argsort(order).astype(np.int32)


def _columns(cell_labels: np.ndarray, labels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    moved = (labels != cell_labels[cells]) & (labels != NOISE)
    return np.where(moved, len(cell_labels) + labels, cells)


def _home_cells(clustering: Clustering) -> np.ndarray:
    """(k,) for each own label, its centre, else any of its cells, else -1."""
    labels, home = clustering.labels, np.full(clustering.n_clusters + 1, -1)
    home[labels] = np.arange(len(labels))
    centres = clustering.details.get("centres", home[:0])
    home[labels[centres]] = centres
    return home[:-1]  # The last entry took the noise.
