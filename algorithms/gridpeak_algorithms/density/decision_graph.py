"""The decision graph of density peaks: rho, delta, and the centres that they point to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import roots

from .knn_density import rounded

_BLOCK = 2**18  # pairs at a time
_STRAY_ROWS = 5


def pair_blocks(points: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of (m, d) points with their squared distances to all points up to the block's end.

    Each pair comes once: the distance from a point to itself or a later one is infinite.
    """
    step = min(max(1, _BLOCK // len(points)), len(points))
    later = np.triu(np.full((step, step), np.inf))
    for start in range(0, len(points), step):
        block = slice(start, min(start + step, len(points)))
        squares = cdist(points[block], points[: block.stop], "sqeuclidean")
        squares[:, start:] += later[: len(squares), : len(squares)]
        yield block, squares


@dataclass(frozen=True, eq=False)
class DecisionGraph:
    cells: Cells
    rho: np.ndarray  # (m,)
    delta: np.ndarray  # (m,) distance to the leader; for the densest cell, to the farthest
    leader: np.ndarray  # (m,) the nearest denser cell; the densest leads itself
    order: np.ndarray  # (m,) by falling density. Of equals, the earlier counts as denser

    @classmethod
    def of(cls, cells: Cells, rho: np.ndarray) -> Self:
        """O(m^2 d) time in O(m) memory."""
        order = np.argsort(-rounded(rho / rho.max()), kind="stable")
        leader = np.empty(len(cells), np.int64)
        for block, squares in pair_blocks(cells.mean[order]):
            leader[order[block]] = order[squares.argmin(axis=1)]
        delta = np.linalg.norm(cells.mean - cells.mean[leader], axis=1)
        delta[order[0]] = np.linalg.norm(cells.mean - cells.mean[order[0]], axis=1).max()
        return cls(cells, rho, delta, leader, order)

    def centres(self, hills: np.ndarray, k: int | None) -> np.ndarray:
        """The k cells with the largest rho x delta, or one for each of the (m,) hills.

        The best cell of each hill goes first, or a dense cluster would take a sparse one's centre.
        Stray rows go last, since distance alone can give them any product.
        """
        k = k or len(np.unique(hills))
        gamma = rounded(np.log(self.rho / self.rho.max() * self.delta + np.finfo(float).tiny))
        ranked = self.order[np.lexsort((-gamma[self.order], self._strays(k)[self.order]))]
        later = np.ones(len(ranked), bool)
        later[np.unique(hills[ranked], return_index=True)[1]] = False
        return ranked[np.argsort(later, kind="stable")[:k]]

    def labels(self, centres: np.ndarray) -> np.ndarray:
        """(m,) the position in `centres` of the one that each cell's leaders end at."""
        leader, number = self.leader.copy(), np.zeros(len(self.leader), np.int64)
        leader[centres], number[centres] = centres, np.arange(len(centres))
        return number[roots(leader)]

    def details(
        self, centres: np.ndarray, finer: Cells, parents: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The graph for the `finer` cells. The one nearest to its parent's mean stands for it."""
        delta = np.linalg.norm(finer.mean - self.cells.mean[parents], axis=1)
        inmost = np.argsort(delta, kind="stable")
        deputy = inmost[np.unique(parents[inmost], return_index=True)[1]]
        delta[deputy] = self.delta
        return {"rho": self.rho[parents], "delta": delta, "centres": deputy[centres]}

    def _strays(self, k: int) -> np.ndarray:
        """(m,) whether a cell and all its followers weigh only as much as a few rows."""
        led = self.cells.weight / self.cells.weight.sum()
        for cell in self.order[:0:-1]:
            led[self.leader[cell]] += led[cell]
        return led < min((_STRAY_ROWS - 0.5) / self.cells.count.sum(), 0.1 / k)
