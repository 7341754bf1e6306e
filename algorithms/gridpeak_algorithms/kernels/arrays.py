"""Most kernels run along columns, and some along wide rows. These functions lay points out so."""

import math

import numpy as np
from numpy.typing import DTypeLike

from .jit import kernel
from .simd import transpose_tile

WIDE = 128  # dimensions from which kernels that visit each row's own cell run along rows


def by_column(points: np.ndarray) -> np.ndarray:
    """(n, d) points as a contiguous (d, n) array. Free for batches, which are column-major."""
    if points.size < 2**16 or points.flags.f_contiguous or not points.flags.c_contiguous:
        return np.require(points.T, requirements=["C", "W"])
    columns = np.empty(points.shape[::-1], points.dtype)
    transpose(points, columns)
    return columns


def by_row(points: np.ndarray) -> np.ndarray:
    """The same (n, d) points with each row in one piece, and read-only as Arrow's are."""
    return read_only(points if points.flags.c_contiguous else by_column(points.T))


def laid_out(points: np.ndarray) -> np.ndarray:
    """The same (n, d) points, row-major if they are wide, else column-major."""
    return by_row(points) if points.shape[1] >= WIDE else column_major(points)


def column_major(points: np.ndarray) -> np.ndarray:
    """The same (n, d) points, laid out so that `by_column` is free from now on."""
    return by_column(points).T


def take_rows(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The given rows of `points`, column-major."""
    if points.flags.c_contiguous:
        return column_major(points.take(rows, axis=0))
    return points.T.take(rows, axis=1).T


def rows_at(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`take_rows` in whichever layout costs less. Many wide rows are turned first."""
    is_dense = 8 * len(rows) > len(points) and points.shape[1] >= WIDE
    if is_dense or points.flags.c_contiguous:
        return by_row(points)[rows]
    return take_rows(points, rows)


def transpose(rows: np.ndarray, columns: np.ndarray) -> None:
    """`columns[:] = rows.T`."""
    is_plain = rows.dtype == columns.dtype and rows.flags.c_contiguous & columns.flags.c_contiguous
    if is_plain and rows.size >= 2**16:
        transpose_plain(read_only(rows), columns)
    else:
        columns[:] = rows.T


def lent(shape: tuple[int, ...], dtype: DTypeLike, value: float | None = None) -> np.ndarray:
    """A new array whose memory, if it is large, goes back to the system when it is freed.

    The C library keeps blocks under 32 MB for the thread that had them. Unused pages cost nothing.
    """
    size, each = math.prod(shape), np.dtype(dtype).itemsize
    array = np.empty(max(size, 2**25 // each * (size * each > 2**22)), dtype)[:size].reshape(shape)
    if value is not None:
        array.fill(value)
    return array


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that cannot be written to, like Arrow's, so that a kernel is compiled for one kind."""
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def transpose_plain(rows: np.ndarray, columns: np.ndarray) -> None:
    """`transpose` between contiguous arrays of one type, in squares that stay in the cache."""
    n, d = rows.shape
    whole_n, whole_d = n - n % 8, d - d % 8
    for top in range(0, whole_n, 64):
        for j in range(0, whole_d, 8):
            for i in range(top, min(top + 64, whole_n), 8):
                transpose_tile(rows, i * d + j, columns, j * n + i)
        for j in range(whole_d, d):
            for i in range(top, min(top + 64, whole_n)):
                columns[j, np.uint64(i)] = rows[np.uint64(i), j]
    for i in range(whole_n, n):
        for j in range(d):
            columns[j, i] = rows[i, j]


def all_finite(points: np.ndarray) -> bool:
    """`np.isfinite(points).all()`, with no mask to write."""
    return _all_finite(read_only(points.ravel("K")))


@kernel
def _all_finite(values: np.ndarray) -> bool:
    finite = True
    for i in range(len(values)):
        finite &= values[i] - values[i] == 0
    return finite


@kernel
def copy_finite(values: np.ndarray, out: np.ndarray) -> bool:
    """`out[:] = values`, and whether all are finite."""
    finite = True
    for i in range(len(values)):
        out[i] = values[i]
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
