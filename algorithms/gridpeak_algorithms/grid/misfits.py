"""A second sample, of the rows that the grid fits worst.

As in k-means++, a row's chance grows with its squared distance from its leaf's centre. So a far
group is sampled whole, however small a share of the table it is. This is priority sampling: it
keeps the rows with the least hash over that square. These priorities stand in for the hashes of a
`Sample`, which therefore merges as the survey's does.
"""

from typing import NamedTuple, Self

import numpy as np

from gridpeak_algorithms.kernels.arrays import column_major, laid_out
from gridpeak_algorithms.kernels.jit import kernel

from .bottom_k import Sample, Sampler, hash_rows
from .grid import CellAccumulator, Grid

_SAMPLE_PER_MISFIT = 8  # rows of the survey's sample for each of this one


class MisfitDraw(NamedTuple):
    """How every part of a table draws its misfits."""

    size: int
    limit: float  # No row of a higher priority is likely to be kept, so no part collects any.
    seed: int

    @classmethod
    def of(cls, grid: Grid, sample: Sample, n_rows: int, seed: int) -> Self:
        """For a table of `n_rows`, with a grid that was built on this sample."""
        size = max(len(sample) // _SAMPLE_PER_MISFIT, 1)
        typical = float(np.median(grid.place(column_major(sample.points[:1024]))[1]))
        limit = size / n_rows / max(typical, np.finfo(np.float64).tiny * size)
        return cls(size, limit, seed + 1)  # The survey's seed would favour the survey's rows.


class MisfitAccumulator(CellAccumulator):
    """The cells of a stream of batches, and their misfits."""

    def __init__(
        self, grid: Grid, draw: MisfitDraw, dtype: np.dtype, weighted: bool = True
    ) -> None:
        super().__init__(grid, np.float64 if weighted else dtype)  # Weights may have any size.
        self.seed, limit = draw.seed, np.float64(draw.limit).view(np.uint64)
        self.sampler = Sampler(draw.size, grid.index.n_features, dtype, limit)

    def add(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        keys, squares = self.grid.place(points := laid_out(points))
        self.ledger.add(points, weights, keys)
        priorities = hash_rows(points, self.seed)
        _divide(priorities, squares, priorities.view(np.float64))
        self.sampler.add(points, weights, priorities)  # Positive floats sort as their bits do.
        return keys

    def misfits(self) -> Sample:
        return self.sampler.sample()


@kernel
def _divide(hashes: np.ndarray, squares: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(hashes)):
        out[i] = (np.int64(hashes[i] >> np.uint64(1)) + 0.5) * 2.0**-63 / squares[i]
