"""The grid: which cell a row belongs to."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.kernels.arrays import column_major, laid_out
from gridpeak_algorithms.kernels.jit import kernel
from gridpeak_algorithms.spatial.nearest_centre import squared_distances

from .accumulate import Ledger, Tally
from .bottom_k import Sample
from .box_tree import BoxTree
from .voronoi import Voronoi

RINGS = 8
BOX_FEATURES = 8  # Above this, boxes cut across clusters.


@dataclass(frozen=True, eq=False)
class Grid:
    """Leaves that cover all space, each with a core and overflow rings around it.

    A row within its leaf's reach has the leaf's number as its key. Any other row is a stray: it
    falls in ring r = 1, 2, ..., each four times as wide as the last, with key `r * size + leaf`.
    So what the sample missed, an outlier or a rare cluster, gets cells of its own.
    """

    index: BoxTree | Voronoi
    centre: np.ndarray  # (size, d) the mean of each leaf's sample rows
    reach: np.ndarray  # (size,) squared; 0 where each distinct row is a leaf

    def __post_init__(self) -> None:
        shape = self.index.size, self.index.n_features
        if self.centre.shape != shape or self.reach.shape != shape[:1]:
            raise ValueError("the grid does not match its index")
        object.__setattr__(self, "centre", laid_out(self.centre))

    @classmethod
    def build(cls, sample: Sample, max_cells: int, seed: int, *, fine: bool = False) -> Self:
        """A grid with at most `max_cells` leaves: one for each distinct row if they fit.

        A leaf has several sampled rows. In a `fine` grid a single row that lies apart will do.
        """
        points = column_major(sample.points)
        if sample.complete and len(sample) <= max_cells:
            boxes = BoxTree.build(points, len(points), 2)
            centre = np.zeros((boxes.size, boxes.n_features), order="F")
            centre[boxes.leaves(points)] = points
            return cls(boxes, centre, np.zeros(boxes.size))
        rows_per_leaf = 1 if fine else 4 if sample.complete else 8
        return cls.around(_index(points, max_cells, rows_per_leaf, seed), points)

    @classmethod
    def around(cls, index: BoxTree | Voronoi, points: np.ndarray) -> Self:
        """The grid whose cores take in the (s, d) sample `points`, with room to spare."""
        leaves = index.leaves(points)
        tally = Tally(index.size, index.n_features)
        tally.add(points, np.ones(len(points)), leaves)
        cores = tally.cells()
        centre = np.tile(cores.mean[0], (index.size, 1))
        centre[cores.key] = cores.mean
        radius = np.zeros(index.size)
        np.maximum.at(radius, leaves, squared_distances(points, centre, leaves))
        # One row says nothing about the size of its leaf, and two or three say little.
        typical = np.median(radius[radius > 0]) if radius.any() else 0.0
        radius = np.where(tally.count < 4, np.maximum(radius, typical), radius)
        return cls(index, centre, radius * margin(index.n_features) ** 2)

    @property
    def size(self) -> int:
        return len(self.reach)

    def keys(self, points: np.ndarray) -> np.ndarray:
        """(n,) int32: the cell key of each of the (n, d) points."""
        return self.place(points)[0]

    def place(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `keys`, and the (n,) squared distances to the centres of the points' leaves."""
        keys = self.index.leaves(points := laid_out(points))
        squares = squared_distances(points, self.centre, keys)
        _add_rings(squares, self.reach, keys)
        return keys, squares


class CellAccumulator:
    """The cells of a stream of batches on one grid."""

    def __init__(self, grid: Grid, dtype: DTypeLike = np.float64) -> None:
        self.grid = grid
        self.ledger = Ledger(grid.size, grid.index.n_features, dtype)

    def add(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Count (n, d) points with weights above zero. Returns their (n,) keys."""
        keys = self.grid.keys(points)
        self.ledger.add(points, weights, keys)
        return keys

    def cells(self) -> Cells:
        return self.ledger.cells()


def sample_cells(grid: Grid, sample: Sample) -> Cells:
    """The cells of the sampled rows alone: exact if the sample is complete."""
    return sample.cells(sample.points.dtype).pool(sample_keys(grid, sample))


def sample_keys(grid: Grid, sample: Sample) -> np.ndarray:
    pieces = np.array_split(sample.points, sample.points.size // 2**22 + 1)
    return np.concatenate([grid.keys(piece) for piece in pieces])


def coarsen(cells: Cells, size: int, seed: int = 0) -> tuple[Cells, np.ndarray]:
    """A coarser level of at most `size` cells, and the (m,) index in it of each given cell."""
    if len(cells) <= size:
        return cells, np.arange(len(cells))
    shuffled = cells.mean[np.random.default_rng(seed).permutation(len(cells))]
    leaves = _index(shuffled, size, 1, seed).leaves(cells.mean)
    parents = np.unique(leaves, return_inverse=True)[1]
    return cells.pool(parents), parents


def margin(n_features: int) -> float:
    """How far past its known rows a cell still counts as near. Distances even out as d grows."""
    return 1 + 3 / np.sqrt(n_features)


def _index(points: np.ndarray, size: int, rows_per_leaf: int, seed: int) -> BoxTree | Voronoi:
    if np.count_nonzero((points != points[0]).any(axis=0)) <= BOX_FEATURES:
        # A wide box may be split with fewer rows than usual, which sharpens the edges of clusters.
        min_rows = min(rows_per_leaf, 4) + 1
        return BoxTree.build(points, min(size, len(points) // rows_per_leaf), min_rows)
    # An anchor wants more rows than a box, unless that would leave too few for many clusters.
    wanted = max(len(points) // (2 * rows_per_leaf - 1), min(len(points) // 2, 8192), 1)
    return Voronoi.build(points[: 16 * size], min(size, wanted), seed)


@kernel
def _add_rings(squares: np.ndarray, reach: np.ndarray, keys: np.ndarray) -> None:
    """Turn each row's leaf into its key."""
    for i in range(len(keys)):
        edge, ring = reach[np.uint32(keys[i])], 0
        while squares[i] > edge and ring < RINGS - 1:
            edge, ring = 16 * edge, ring + 1
        keys[i] += ring * len(reach)
