"""The level of cells on which a graph or a dendrogram is built."""

import numpy as np

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.spatial.nearest_centre import nearest

from .grid import coarsen


def overflow(cells: Cells) -> np.ndarray:
    """(m,) mask of the cells that hold a few rows beside cells that hold many."""
    return (cells.count < np.median(cells.count) / 10) & (not cells.exact)


def fringe(cells: Cells) -> np.ndarray:
    """(m,) mask of the overflow cells that lie at the edge of a full cell.

    Means of many rows lie closer together than rows do, so these would seem to be outliers.
    """
    mask = overflow(cells)
    full = cells.take(~mask)
    host, squares = nearest(cells.mean[mask], full.mean)
    mask[mask] = squares < 36 * full.spread[host]
    return mask


def level_without(
    cells: Cells, aside: np.ndarray, size: int, seed: int
) -> tuple[Cells, np.ndarray]:
    """A level of at most `size` cells, and the (m,) index in it of each given cell.

    Those under the mask `aside` shape nothing and follow the nearest.
    """
    index = np.zeros(len(cells), np.int64)
    level, index[~aside] = coarsen(cells.take(~aside), size, seed)
    index[aside] = nearest(cells.mean[aside], level.mean)[0]
    return level, index
