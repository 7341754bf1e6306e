"""Categories as numbers. A code is a hash of the text, so workers need not agree on a list."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.kernels.jit import kernel

MISSING = 0.0  # the code of a missing value


class Frequencies(NamedTuple):
    """A category's commonest values, the commonest first."""

    codes: np.ndarray
    counts: np.ndarray
    texts: Sequence[str | None]  # None for the missing value
    n_rows: int  # with any value, listed or not


@kernel
def hash_texts(offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
    """The (n,) codes of texts whose bytes lie between (n + 1,) offsets: FNV-1a, mixed, in 52 bits.

    Models store codes, so this function must never change.
    """
    codes = np.empty(len(offsets) - 1)
    for i in range(len(codes)):
        h = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[i], offsets[i + 1]):
            h = (h ^ np.uint64(data[np.uint64(at)])) * np.uint64(0x100000001B3)
        h = (h ^ (h >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
        codes[i] = np.int64(h >> np.uint64(12)) + 1
    return codes


@kernel
def count_codes(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first position of each distinct code, and its count. A hash table makes that O(n)."""
    size = 2
    while size < 2 * len(codes):
        size *= 2
    table, used = np.full(size, -1, np.int32), 0
    first, counts = np.empty(len(codes), np.int64), np.empty(len(codes), np.int64)
    for i in range(len(codes)):
        at = np.int64(codes[i]) & (size - 1)
        while table[at] >= 0 and codes[first[table[at]]] != codes[i]:
            at = (at + 1) & (size - 1)
        if table[at] < 0:
            table[at], first[used], counts[used] = used, i, 0
            used += 1
        counts[table[at]] += 1
    return first[:used], counts[:used]


@kernel
def one_hot(codes: np.ndarray, levels: np.ndarray, heights: np.ndarray, out: np.ndarray) -> None:
    """Fill (levels, n) `out` with a level's height where a row has its code, and else with 0."""
    for start in range(0, len(codes), 2048):
        block = codes[start : start + 2048]
        for j in range(len(levels)):
            level, height, axis = levels[j], heights[j], out[j, start : start + 2048]
            for i in range(len(block)):
                axis[i] = height if block[i] == level else 0.0
