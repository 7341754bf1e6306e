"""Unweighted rows that stand for weighted cells, for the tests that choose k.

Those tests take rows to be independent draws from a density. Repeated rows are not independent, and
rounded values leave valleys that the density does not have, so both are undone here.
"""

from dataclasses import replace

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.grid.bottom_k import hash_rows

_FEW = 8  # So few repeats are only a weight, and so few distinct rows are no lattice.
_LATTICE_ROWS = 1024  # drawn even from fewer distinct rows, whose counts then show the density
_WIDEST = 64  # columns that are searched for a lattice
_PILE = 0.01  # the least share of the rows that a pile has
_ROUNDING = 2.0**-20  # of a column's range: values that differ by less are equal
_NEXT_STEP = 1 / 4  # A step reaches as far as this many other rows for each repeat of a value.


def draw_rows(cells: Cells, rng: np.random.Generator, most: int | None = None) -> np.ndarray:
    """(n, d) rows in random order, no more than the cells' counts bear out, and dequantised."""
    return dequantised(*draw_with_steps(cells, rng, most), rng)


def dequantised(points: np.ndarray, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each value moved at random within its step.

    Where the step varies along a column, even noise would leave seams, so there it is triangular.
    """
    if not (rounded := steps.any(axis=0)).any():
        return points
    moved, steps = points.copy(), steps[:, rounded]
    is_even = np.ptp(steps, axis=0) <= 2 * _ROUNDING * np.ptp(points[:, rounded], axis=0)
    second = np.where(is_even, 0.5, rng.random(steps.shape))
    moved[:, rounded] += steps * (rng.random(steps.shape) - second)
    return moved


def draw_with_steps(
    cells: Cells, rng: np.random.Generator, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """(n, d) rows as they are, and the (n, d) step to which each value seems to be rounded."""
    return draw_from_cells(cells, rng, most)[1:]


def draw_from_cells(
    cells: Cells, rng: np.random.Generator, most: int | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (n,) cell that each row was drawn from, and what `draw_with_steps` gives."""
    count = np.minimum(cells.count, 1) if cells.exact and cells.count.max() < _FEW else cells.count
    each = cells.weight / count
    # A few very heavy rows would leave the others without a say.
    shares = count * np.minimum(each, np.quantile(each, 0.99, method="lower"))
    shares /= shares.sum()
    most = most or int(np.clip(2**21 // cells.mean.shape[1], 4096, 65_536))
    n, distinct = min(round(1 / (shares**2 / count).sum()), most), _n_distinct(cells)
    n = min(n, max(distinct, _LATTICE_ROWS))
    index = np.searchsorted(np.cumsum(shares), (rng.permutation(n) + 0.5) / n)
    points = cells.mean[index]
    if cells.low is not cells.high:
        points += np.sqrt(12 * cells.variance[index]) * (rng.random(points.shape) - 0.5)
    steps = np.zeros(points.shape, order="F")
    for j in _widest(points) if distinct > _FEW else ():
        first = _rounded(points[:_LATTICE_ROWS, j])
        if len(np.unique(first)) < (1 - _PILE) * len(first):  # Few columns need the search.
            steps[:, j] = _steps(points[:, j])
    return index, points, steps


def evened(steps: np.ndarray) -> np.ndarray:
    """(n, d) steps, none below what is common in its column, as those of sines and logs can be."""
    return np.maximum(steps, np.quantile(steps, 0.75, axis=0))


def piles(cells: Cells) -> np.ndarray:
    """(m,) mask of the rows that are repeated far more often than others, and much of the table."""
    least = max(_FEW * _usual_count(cells), _PILE * cells.count.sum())
    return (cells.count > least) & (cells.spread == 0)


def without_piles(cells: Cells) -> Cells:
    """The cells, with each pile cut down to the count of other much repeated rows."""
    count = np.where(piles(cells), _usual_count(cells), cells.count)
    return replace(cells, count=count, weight=cells.weight * (count / cells.count))


def copies(cells: Cells) -> np.ndarray:
    """(m,) a number for each cell, which those share whose means differ only by rounding."""
    return np.unique(hash_rows(_rounded(cells.mean), 0), return_inverse=True)[1]


def _widest(points: np.ndarray) -> np.ndarray:
    """The columns that vary most. Among so many, the steps of the others leave no valley."""
    return np.sort(np.argsort(-points[:_LATTICE_ROWS].var(axis=0))[:_WIDEST])


def _usual_count(cells: Cells) -> int:
    return int(np.quantile(cells.count, 0.99, method="lower"))


def _rounded(values: np.ndarray) -> np.ndarray:
    """Along the first axis, whole numbers of the smallest step that counts."""
    low, width = values.min(axis=0), np.ptp(values, axis=0)
    steps = values - low
    steps /= np.where(width > 0, width, 1) * _ROUNDING
    return np.round(steps, out=steps)


def _n_distinct(cells: Cells) -> int:
    """The rows, with those that differ only by rounding as one."""
    single = cells.spread == 0
    return len(np.unique(copies(cells)[single])) + int(cells.count[~single].sum())


def _steps(column: np.ndarray) -> np.ndarray:
    """(n,) the step of the lattice at each value: from one much repeated value to the next."""
    values, which, count = np.unique(_rounded(column), return_inverse=True, return_counts=True)
    repeated, below = np.flatnonzero(count > 1), np.append(0, np.cumsum(count))
    # A lattice has many such values. One that dwarfs the rest, such as 0, counts as the runner-up.
    sought = _NEXT_STEP * np.minimum(count[repeated], np.sort(count)[-2:][0])
    low, high = np.zeros(len(repeated)), np.full(len(repeated), values[-1])
    while np.any(high - low > 1):  # Bisect for the least step that takes in as many other rows.
        step = (low + high) // 2
        inside = below[np.searchsorted(values, values[repeated] + step, "right")]
        inside -= below[np.searchsorted(values, values[repeated] - step)]
        enough = inside - count[repeated] >= sought
        low, high = np.where(enough, low, step), np.where(enough, step, high)
    steps = np.zeros(len(values))
    steps[repeated] = high * _ROUNDING * np.ptp(column)
    return steps[which]
