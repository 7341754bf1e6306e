"""The statistics of very many wide clusters: each one's mean and spread, and nothing by axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gridpeak_algorithms.cells import Cells, repeated
from gridpeak_algorithms.kernels.arrays import by_row, lent
from gridpeak_algorithms.kernels.jit import summing_kernel


@dataclass(frozen=True, eq=False)
class Offsets:
    """Sums about k centres, which are small enough for the points' own float width."""

    count: np.ndarray  # (k,) int64
    weight: np.ndarray  # (k,)
    squares: np.ndarray  # (k,)
    sums: np.ndarray  # (k, d)

    @classmethod
    def none(cls, centres: np.ndarray) -> Self:
        count, (weight, squares) = np.zeros(len(centres), np.int64), np.zeros((2, len(centres)))
        return cls(count, weight, squares, lent(centres.shape, centres.dtype, 0))

    def add(
        self, points: np.ndarray, weights: np.ndarray, labels: np.ndarray, centres: np.ndarray
    ) -> None:
        totals = self.count, self.weight, self.squares, self.sums
        _add(by_row(points), weights, labels, by_row(centres), *totals)

    @classmethod
    def merge(cls, parts: Sequence[Offsets]) -> Self:
        whole = cls.none(parts[0].sums)
        for part in parts:
            for total, more in zip(vars(whole).values(), vars(part).values(), strict=True):
                total += more
        return whole

    def cells(self, centres: np.ndarray, keys: np.ndarray) -> Cells:
        """The clusters that have rows, under their (k,) `keys`."""
        order = np.argsort(keys)
        order = order[self.count[order] > 0]
        weight, shift = self.weight[order], self.sums[order]
        divisor = np.where(weight > 0, weight, 1)
        shift /= divisor[:, None]
        spread = (self.squares[order] / divisor - np.vecdot(shift, shift)).clip(0)
        mean = np.add(centres[order], shift, dtype=np.float64)
        even, unknown = spread[:, None] / mean.shape[1], np.full((len(mean), 1), np.nan)
        rest = (repeated(one, mean.shape) for one in (even, unknown, unknown))
        return Cells(keys[order].astype(np.int64), self.count[order], weight, mean, *rest)


def pool_around(cells: Cells, labels: np.ndarray, centres: np.ndarray, keys: np.ndarray) -> Cells:
    """`cells.pool(keys[labels])`, with nothing by axis."""
    centres = centres.astype(cells.mean.dtype, copy=False)
    found, k = Offsets.none(centres), len(centres)
    found.add(cells.mean, cells.weight, labels, centres)
    found.count[:] = np.bincount(labels, cells.count, k)
    found.squares[:] += np.bincount(labels, cells.weight * cells.spread, k)
    return found.cells(centres, keys)


@summing_kernel
def _add(
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    count: np.ndarray,
    weight: np.ndarray,
    squares: np.ndarray,
    sums: np.ndarray,
) -> None:
    for i, c in enumerate(labels):
        row, centre, total, w = rows[i], centres[c], sums[c], weights[i]
        square = 0.0
        for j in range(len(row)):
            offset = row[j] - centre[j]
            total[j] += w * offset
            square += offset * offset
        count[c], weight[c], squares[c] = count[c] + 1, weight[c] + w, squares[c] + w * square
