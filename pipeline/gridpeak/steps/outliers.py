"""The column of `--add outlier`, from what a model keeps of the fitted rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridpeak.model.model import Model
from gridpeak_algorithms.density.outliers import Neighbourhoods
from gridpeak_algorithms.features.transform import Transform


@dataclass(frozen=True, eq=False)
class OutlierScore:
    """A row is measured against the rows around its cell or, with no cells, around its centre."""

    neighbourhoods: Neighbourhoods
    transform: Transform

    @classmethod
    def of(cls, model: Model) -> Self:
        if (index := model.index) is None:
            places, clusters = model.centres, model.clusters
            groups = clusters.mean, clusters.spread, clusters.weight
        else:
            places, groups = index.mean, (index.mean, index.spread, model.require_cell_weights())
        around = Neighbourhoods.around(places, *groups, n_cells=len(model.clustering.labels))
        return cls(around, model.reader.transform)

    def of_rows(
        self, points: np.ndarray, labels: np.ndarray, cells: np.ndarray | None
    ) -> np.ndarray:
        """(n,) distances in the metric, for rows with these own labels and cells."""
        lengths = self.neighbourhoods.distances(points, labels if cells is None else cells)
        return self.transform.from_straight(lengths)
