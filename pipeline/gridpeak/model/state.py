"""The state of a fit: all that is kept of the rows, from which any clustering can be made."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gridpeak.rows.counts import RowCounts
from gridpeak.rows.reader import Reader
from gridpeak.storage.counted import Receipt, TableReceipt
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import Constraints
from gridpeak_algorithms.grid.cell_index import CellIndex
from gridpeak_algorithms.grid.grid import Grid, sample_keys
from gridpeak_algorithms.grid.resolution import CLUMP_LEAVES
from gridpeak_algorithms.grid.survey import Survey


@dataclass(frozen=True, eq=False)
class State:
    """It holds sampled rows, their ids and the input's paths, so it is as private as the data."""

    reader: Reader
    counts: RowCounts
    survey: Survey  # after the reader's transform, as is everything below
    grid: Grid
    cells: Cells
    drawn: float  # the share of the rows that `--sample` drew
    from_sample: bool  # whether the cells count only the survey's sample, with weights scaled up
    constraints: Constraints | None = None
    files: dict[str, Receipt | TableReceipt] = field(default_factory=dict)  # those counted
    notes: tuple[str, ...] = ()  # sentences on where the cells are known to be too coarse

    def __post_init__(self) -> None:
        points = self.cells.mean, self.survey.sample.points, self.grid.centre
        if {part.shape[1] for part in points} != {self.reader.n_dimensions}:
            raise ValueError("the cells do not match the features")

    @cached_property
    def index(self) -> CellIndex:
        return CellIndex.of(self.grid, self.cells)

    @property
    def coverage(self) -> float:
        """The share of the rows that the cells' `count` has counted."""
        return self.drawn * float(self.cells.count.sum()) / self.survey.count

    @property
    def log_stretch(self) -> float:
        """The log of the factor by which the scaling multiplies a volume."""
        varying = self.cells.high.max(axis=0) > self.cells.low.min(axis=0)
        return float(np.log(self.reader.transform.stretch(len(varying))[varying]).sum())

    def smallest_visible(self, *, by_cells: bool) -> int:
        """The rows of a cluster whose share of the leaves resolves it, and that the sample meets.

        A smaller cluster shows only where it lies well apart.
        """
        rate = self.drawn * self.survey.sample.rate
        met = 1 if rate == 1 else np.log(0.05) / np.log1p(-rate)  # with a chance of 95%
        share = min(CLUMP_LEAVES / self.grid.size, 1) if by_cells and self.grid.reach.any() else 0
        return int(np.ceil(max(met, share * self.survey.count / self.drawn)))

    @cached_property
    def rows(self) -> Cells:
        """The finest stand-in for the rows: the sample if it is representative, else the cells."""
        if not self.survey.representative:
            return self.cells
        rows = self.all_sampled
        return Cells.of_points(rows.mean, rows.weight, rows.count)

    @cached_property
    def all_sampled(self) -> Cells:
        """The sample in its own float width, weighted to stand for all rows.

        If it is not representative, it takes its cells' weights, and the cells that it missed.
        """
        sample, cells = self.survey.sample, self.cells
        if self.survey.representative:
            weight = sample.weight * (self.survey.weight / sample.weight.sum())
            return Cells.of_points(sample.points, weight, sample.count, sample.points.dtype)
        at = np.searchsorted(cells.key, sample_keys(self.grid, sample)).clip(max=len(cells) - 1)
        met = np.bincount(at, sample.weight, len(cells))
        missed, dtype = cells.take(met == 0), sample.points.dtype
        return Cells.of_points(
            np.concatenate([sample.points, missed.mean], dtype=dtype),
            np.append(sample.weight * cells.weight[at] / met[at], missed.weight),
            np.append(sample.count, missed.count),
            dtype,
        )
