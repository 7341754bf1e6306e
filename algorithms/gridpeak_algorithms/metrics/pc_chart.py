"""The PC chart: how the same rows split and recombine as the number of clusters grows."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import Clustering
from gridpeak_algorithms.grid.accumulate import summarise


class PCChart(NamedTuple):
    ks: list[int]  # the columns, from 1
    flows: list[np.ndarray]  # for neighbouring columns, the share of the rows in each two bars

    @classmethod
    def of(cls, ks: Sequence[int], labellings: Sequence[np.ndarray], weights: np.ndarray) -> Self:
        """From the (n,) labels, counted from 0, of each of the rising `ks` above 1.

        A bar stands at the mean position of its rows in the column before, so that clean splits
        never cross.
        """
        shares, before, flows = weights / weights.sum(), np.zeros(len(weights), np.int64), []
        for labels in labellings:
            labels = np.unique(labels, return_inverse=True)[1]
            table = np.zeros((before.max() + 1, labels.max() + 1))
            np.add.at(table, (before, labels), shares)
            place = np.arange(len(table)) @ table / table.sum(axis=0)
            order = np.lexsort((-table.sum(axis=0), place.round(9)))
            flows.append(table[:, order])
            before = np.argsort(order)[labels]
        return cls([1, *ks], flows)

    @classmethod
    def fit(
        cls,
        points: np.ndarray,
        weights: np.ndarray,
        ks: Sequence[int],
        sweep: Callable[[Cells, list[int]], Iterable[Clustering]],
    ) -> Self:
        """Cluster (n, d) points for each k above 1 that their distinct values allow."""
        cells = summarise(points, weights, np.unique(points, axis=0, return_inverse=True)[1])
        ks = [k for k in ks if k <= len(cells)]
        fits = sweep(cells, ks)
        return cls.of(ks, [one.labels for one in fits], cells.weight)

    @property
    def stability(self) -> float:
        """1 if each cluster comes from a single one before it; 0 if it tells nothing of those.

        This is Goodman and Kruskal's lambda, pooled over the steps: of the rows outside a column's
        largest bar, the share that is placed rightly by knowing their next cluster. It gives no
        credit for one huge cluster that stays as it is. NaN with under three columns.
        """
        strayed = sum(1 - flow.max(axis=0).sum() for flow in self.flows[1:])
        at_stake = sum(1 - flow.sum(axis=1).max() for flow in self.flows[1:])
        return float(np.clip(1 - strayed / at_stake, 0, 1)) if at_stake > 1e-12 else np.nan
