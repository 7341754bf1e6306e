"""Kernels run along columns. These functions bring rows into that layout and keep them in it."""

import numpy as np

from .jit import kernel


def by_column(points: np.ndarray) -> np.ndarray:
    """(n, d) points as a contiguous (d, n) array. Free for batches, which are column-major."""
    if points.size < 2**16 or points.flags.f_contiguous or not points.flags.c_contiguous:
        return np.require(points.T, requirements=["C", "W"])
    columns = np.empty(points.shape[::-1], points.dtype)
    transpose(points, columns)
    return columns


def column_major(points: np.ndarray) -> np.ndarray:
    """The same (n, d) points, laid out so that `by_column` is free from now on."""
    return by_column(points).T


def take_rows(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The given rows of `points`, column-major."""
    if points.flags.c_contiguous:
        return column_major(points.take(rows, axis=0))
    return points.T.take(rows, axis=1).T


@kernel
def transpose(rows: np.ndarray, columns: np.ndarray) -> None:
    """`columns[:] = rows.T`, a few rows at a time, so that they stay in the cache."""
    for start in range(0, len(rows), 32):
        some = rows[start : start + 32]
        for j in range(len(columns)):
            for i in range(len(some)):
                columns[j, np.uint64(start + i)] = some[i, j]


@kernel
def all_finite(columns: np.ndarray) -> bool:
    """`np.isfinite(columns).all()` of a contiguous array, with no mask to write."""
    values, finite = columns.reshape(-1), True
    for i in range(len(values)):
        finite &= values[i] - values[i] == 0
    return finite


@kernel
def look_up(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`table[keys]`, where NumPy would first widen the keys."""
    values = np.empty(len(keys), table.dtype)
    for i in range(len(keys)):
        at = np.uint64(keys[i] + len(table) if keys[i] < 0 else keys[i])
        if at >= np.uint64(len(table)):
            raise IndexError("a key is out of range")
        values[i] = table[at]
    return values
