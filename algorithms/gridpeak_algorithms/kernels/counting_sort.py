"""Sorting rows by small integer keys."""

import numpy as np

from .arrays import by_column
from .jit import kernel


def sort_rows(
    columns: np.ndarray, keys: np.ndarray, n_keys: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A stable sort of (d, n) columns by int32 keys. O(n d).

    Returns the (n, d) sorted rows, the (n,) place that each came from, and each key's count.
    """
    rows, order = np.empty(columns.shape[::-1]), np.empty(len(keys), np.int32)
    counts = np.zeros(n_keys, np.int32)
    _sort_rows(by_column(columns.T), keys, counts, rows, order)
    return rows, order, counts


@kernel
def _sort_rows(
    columns: np.ndarray, keys: np.ndarray, counts: np.ndarray, rows: np.ndarray, order: np.ndarray
) -> None:
    for key in keys:
        counts[np.uint32(key)] += 1
    free = np.zeros(len(counts), np.uint32)
    for key in range(1, len(counts)):
        free[key] = free[key - 1] + counts[key - 1]
    for i in range(len(keys)):
        at = free[np.uint32(keys[i])]
        free[np.uint32(keys[i])], order[at] = at + 1, i
        for j in range(len(columns)):
            rows[at, j] = columns[j, i]
