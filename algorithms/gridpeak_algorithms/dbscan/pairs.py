"""Near pairs among wide rows, where a tree rules out little: matrix products of blocks of rows.

Products in float32 settle all but the close calls. Those are measured as in the tree searches.
"""

from collections.abc import Iterator

import numpy as np

from gridpeak_algorithms.kernels.jit import strict_kernel

from .extents import are_near, chunk_boxes, separation

_SPEED = 15  # how much quicker than a tree products compare rows of very many dimensions
_TREE_FEATURES = 8  # Up to this, a tree is always the cheaper.
_BLOCK = 512


class Blocks:
    """The blocks of (d, q) queries and of (d, n) rows, which are best in the order of a tree."""

    def __init__(self, queries: np.ndarray, columns: np.ndarray, eps: float) -> None:
        self.queries, self.columns = queries, columns
        self.size = _BLOCK * (2 if len(columns) > 128 else 1)  # to repay making wide rows ready
        self.near: list[np.ndarray] = []  # for each block of queries, the likeliest first
        self.speed = product_speed(len(columns))
        self.cost = np.inf  # of a query, in a tree's distances
        if len(columns) > _TREE_FEATURES and queries.size and columns.size:
            boxes = chunk_boxes(columns, self.size)
            for box in chunk_boxes(queries, self.size):
                near = np.flatnonzero(are_near(boxes, box, eps))
                self.near.append(near[np.argsort(separation(boxes[near], box), kind="stable")])
            n_near = max(sum(map(len, self.near)) / len(self.near), 1)
            self.cost = n_near * self.size / self.speed

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The indices of each block of queries and of each block of rows that may be near it."""
        asking, asked = (np.arange(one.shape[1]) for one in (self.queries, self.columns))
        for at, near in enumerate(self.near):
            for other in near:
                yield asking[at * self.size :][: self.size], asked[other * self.size :][: self.size]

    def near_pairs(
        self, rows: np.ndarray, others: np.ndarray, limit: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The places in `rows` and `others` of the pairs whose squared distance is in the limit."""
        a, b = _some(self.queries, rows), _some(self.columns, others)
        rough, error = _rough_squares(a, b, limit)
        i, j = _not_above(rough, 1 + error)
        near = rough[i, j] < 1 - error[i]
        near[~near] = _squares(a, b, i[~near], j[~near]) <= limit
        return i[near], j[near]

    def nearest_pairs(
        self, rows: np.ndarray, others: np.ndarray, limit: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs that include each query's nearest rows within the limit, and their squares."""
        a, b = _some(self.queries, rows), _some(self.columns, others)
        rough, error = _rough_squares(a, b, limit)
        with np.errstate(invalid="ignore"):
            i, j = _not_above(rough, np.minimum(rough.min(axis=1) + error, 1) + error)
        return i, j, _squares(a, b, i, j)


def product_speed(d: int) -> float:
    """How much quicker than a tree products compare rows of d dimensions."""
    return _SPEED * (d + 2) / (d + 22) if d > _TREE_FEATURES else 1.0


def _some(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A contiguous copy of the (d, n) rows at rising indices."""
    in_a_run = rows[-1] - rows[0] == len(rows) - 1
    return columns[:, rows[0] : rows[-1] + 1].copy() if in_a_run else columns.take(rows, axis=1)


def _rough_squares(a: np.ndarray, b: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """(q, n) squared distances in units of the limit, and (q,) bounds on their errors.

    Where float32 overflows, the bound is infinite or NaN, and so decides nothing.
    """
    d, origin = len(a), a[:, a.shape[1] // 2].copy()
    left, right = (np.ones((d + 2, one.shape[1]), np.float32) for one in (a, b))
    unit = limit**-0.5 if limit > 1e-280 else np.inf  # Below that, squares underflow unevenly.
    _offsets(a, origin, unit, -2.0, left, left[d])
    _offsets(b, origin, unit, 1.0, right, right[d + 1])
    with np.errstate(all="ignore"):
        error = (8 * (left[d] + right[d + 1].max()) + 8) * np.float32((d + 8) * 2.0**-25)
        return left.T @ right, error


def _not_above(rough: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = np.empty(rough.size + 1, np.int32)
    return np.divmod(places[: _scan(rough, bounds, places)], rough.shape[1])


@strict_kernel
def _scan(rough: np.ndarray, bounds: np.ndarray, places: np.ndarray) -> int:
    """Most rows have no value to report, which a vectorised look shows."""
    n, used = rough.shape[1], 0
    for i in range(len(rough)):
        row, bound, all_above = rough[i], bounds[i], True
        for j in range(n):
            all_above &= row[j] > bound
        for j in range(0 if all_above else n):
            places[np.uint64(used)] = i * n + j
            used += not row[j] > bound
    return used


@strict_kernel
def _offsets(
    columns: np.ndarray,
    origin: np.ndarray,
    unit: float,
    factor: float,
    scaled: np.ndarray,
    norms: np.ndarray,
) -> None:
    for i in range(len(norms)):
        norms[i] = 0
    for j in range(len(columns)):
        for i in range(len(norms)):
            offset = np.float32((columns[j, i] - origin[j]) * unit)
            scaled[j, i] = np.float32(factor) * offset
            norms[i] += offset * offset


@strict_kernel
def _squares(a: np.ndarray, b: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    squares = np.zeros(len(i))
    for axis in range(len(a)):
        for pair in range(len(i)):
            offset = a[axis, np.uint64(i[pair])] - b[axis, np.uint64(j[pair])]
            squares[pair] += offset * offset
    return squares
