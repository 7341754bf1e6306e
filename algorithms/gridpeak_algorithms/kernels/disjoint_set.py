"""A union-find forest, in which `parent` leads from each member towards the root of its set."""

import numpy as np

from .jit import strict_kernel


def components(n: int, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(n,) int32: the connected components of these pairs, numbered by their first members."""
    parent = np.arange(n, dtype=np.int32)
    join_pairs(parent, rows.astype(np.int64), others.astype(np.int64))
    flatten(parent)
    return np.unique(parent, return_inverse=True)[1].astype(np.int32)


@strict_kernel
def root_of(parent: np.ndarray, member: int) -> int:
    """It halves the path on its way."""
    while parent[np.uint64(member)] != member:
        above = parent[np.uint64(parent[np.uint64(member)])]
        parent[np.uint64(member)] = member = above
    return member


@strict_kernel
def unite(parent: np.ndarray, a: int, b: int) -> None:
    """The lower of the two roots stays."""
    a, b = root_of(parent, a), root_of(parent, b)
    parent[np.uint64(max(a, b))] = min(a, b)


@strict_kernel
def join_pairs(parent: np.ndarray, rows: np.ndarray, others: np.ndarray) -> None:
    for pair in range(len(rows)):
        unite(parent, rows[pair], others[pair])


@strict_kernel
def flatten(parent: np.ndarray) -> None:
    """Point each member to its root."""
    for row in range(len(parent)):
        parent[row] = parent[np.uint32(parent[row])]
