"""A union-find forest, in which `parent` leads from each member towards the root of its set."""

import numpy as np

from .jit import strict_kernel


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
