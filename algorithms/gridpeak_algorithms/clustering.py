"""What goes into an algorithm besides cells, and what comes out of every one."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from .cells import Cells
from .errors import InputError

NOISE = -1


class Rule(Protocol):
    """Labels a row by its own coordinates. A soft rule also has `probabilities(points)`: (n, k)."""

    @property
    def centres(self) -> np.ndarray:
        """(k, d)"""

    def labels(self, points: np.ndarray) -> np.ndarray:
        """(n,) int32 for (n, d) points."""


@dataclass(frozen=True, eq=False)
class Constraints:
    """Pairwise constraints among c named rows."""

    names: np.ndarray  # (c,) the rows' ids, for messages
    points: np.ndarray  # (c, d)
    cell: np.ndarray  # (c,) the index of each row's cell
    must: np.ndarray  # (p, 2) indices into the c rows
    cannot: np.ndarray  # (q, 2)


@dataclass(frozen=True, eq=False)
class Levels:
    """Nested clusterings of the cells, the coarsest first. Noise is the same at every level."""

    labels: np.ndarray  # (levels, m) each numbered from 0, or NOISE
    persistence: np.ndarray  # (levels,) the range of thresholds over which each is the best cut
    own: int  # the level that equals the clustering's own labels


@dataclass(frozen=True, eq=False)
class Clustering:
    """An algorithm's result. Clusters are numbered from 0 in any order; the model ranks them."""

    labels: np.ndarray  # (m,) the cluster of each cell, or NOISE
    rule: Rule | None = None  # where given, it labels the rows and their cells do not
    marks_noise: bool = False  # whether a new row far from all cells is noise
    strength: np.ndarray | None = None  # (m,) from 0 to 1: how firmly a cell is in its cluster
    pinned: np.ndarray | None = None  # (c,) the cluster of each constrained row
    details: dict[str, np.ndarray] = field(default_factory=dict)  # such as the decision graph
    chosen: dict[str, float] = field(default_factory=dict)  # options set from the data
    notes: tuple[str, ...] = ()  # sentences for the user
    stability: np.ndarray | None = None  # (k,) from 0 to 1: how well a cluster survives resampling
    levels: Levels | None = None
    of_rows: np.ndarray | None = None  # about the rule's labels of `rows`, if the fit has them

    @property
    def n_clusters(self) -> int:
        if self.rule is not None:
            return len(self.rule.centres)
        pinned = NOISE if self.pinned is None else self.pinned.max(initial=NOISE)
        return int(max(self.labels.max(), pinned)) + 1


def reads_rows(rule: Rule | None) -> bool:
    """Whether it says that it is quickest on row-major points."""
    return getattr(rule, "reads_rows", False)


def check_k(k: int, cells: Cells) -> None:
    """Refuse more clusters than there are cells to fill them."""
    if k <= len(cells):
        return
    if cells.exact:
        raise InputError(
            f"k is {k}, but there are only {len(cells)} distinct rows (n_samples={len(cells)}); "
            "ask for fewer clusters"
        )
    raise InputError(f"k is {k}, but there are only {len(cells)} cells; raise --max-cells")


def roots(parent: np.ndarray) -> np.ndarray:
    """Where each chain of (m,) parents ends: at an entry that is its own parent."""
    while not np.array_equal(above := parent[parent], parent):
        parent = above
    return parent
