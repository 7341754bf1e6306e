"""Whether the rows thin out on the line between the two sides of a merge.

Counting along a line pools all the rows of both sides, so it shows a valley that is too shallow to
see in any one neighbourhood, as between overlapping round groups.
"""

import numpy as np

from gridpeak_algorithms.kernels.jit import kernel

from .knn_graph import KnnGraph

_BINS = 40  # of which the two means are 16 apart
_WINDOW = 5  # bins
_MOST_SITES = 8192  # that are counted for one merge


def dips(graph: KnnGraph, leaf: np.ndarray, children: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """For each `asked` merge, the valley's depth in standard errors; else 0.

    The two halves of a ring also leave the middle of their line empty. So the rows in the valley
    must be sparser as well as fewer.
    """
    size = np.append(np.bincount(leaf), np.zeros(len(children), np.int64))
    start = np.zeros(len(size), np.int64)
    _lay_out(children, size, start)
    order, found = np.argsort(start[leaf], kind="stable"), np.zeros(len(children))
    sides = np.column_stack([start[children], start[children[:, 1]] + size[children[:, 1]]])
    weight = graph.mass * (graph.linked > graph.parameters.leak * graph.hold)  # without outliers
    merges = np.flatnonzero(asked)
    _dips(graph.sites.points, weight, graph.density, order, sides, merges, found)
    return found


@kernel
def _lay_out(children: np.ndarray, size: np.ndarray, start: np.ndarray) -> None:
    """Give each node a run of the sites, made of those of its children."""
    q = len(children) + 1
    for t in range(q - 1):
        size[q + t] = size[children[t, 0]] + size[children[t, 1]]
    for t in range(q - 2, -1, -1):
        start[children[t, 0]] = start[q + t]
        start[children[t, 1]] = start[q + t] + size[children[t, 0]]


@kernel
def _dips(
    points: np.ndarray,
    weight: np.ndarray,
    density: np.ndarray,
    order: np.ndarray,
    sides: np.ndarray,
    merges: np.ndarray,
    found: np.ndarray,
) -> None:
    d = points.shape[1]
    for t in merges:
        first, middle, stop = sides[t, 0], sides[t, 1], sides[t, 2]
        step = (stop - first) // _MOST_SITES + 1
        mean, total = np.zeros((2, d)), np.zeros(2)
        for at in range(first, stop, step):
            i, side = order[at], int(at >= middle)
            total[side] += weight[i]
            for j in range(d):
                mean[side, j] += weight[i] * points[i, j]
        square = 0.0
        for j in range(d):
            mean[0, j] /= total[0]
            mean[1, j] = mean[1, j] / total[1] - mean[0, j]
            square += mean[1, j] * mean[1, j]
        if not square > 0:
            continue
        # For each window: the weight, its square, and the weighted density
        sums = np.zeros((_BINS + _WINDOW, 3))
        for at in range(first, stop, step):
            i, along = order[at], 0.0
            for j in range(d):
                along += (points[i, j] - mean[0, j]) * mean[1, j]
            place = 16 * along / square + 12
            if 0 <= place < _BINS:
                for window in range(int(place), int(place) + _WINDOW):
                    sums[window, 0] += weight[i]
                    sums[window, 1] += weight[i] * weight[i]
                    sums[window, 2] += weight[i] * density[i]
        for low in range(17, 27):
            left, right = 0, low + 3
            for window in range(len(sums)):
                if window < low - 2 and sums[window, 0] > sums[left, 0]:
                    left = window
                if window > low + 2 and sums[window, 0] > sums[right, 0]:
                    right = window
            peak = left if sums[left, 0] < sums[right, 0] else right
            error = np.sqrt(sums[peak, 1] + sums[low, 1]) + 1e-300
            fewer = sums[peak, 0] - sums[low, 0]
            sparser = min(sums[left, 2] / sums[left, 0], sums[right, 2] / sums[right, 0])
            sparser -= sums[low, 2] / sums[low, 0]
            if sparser * sums[low, 0] < fewer:
                fewer = sparser * sums[low, 0]
            found[t] = max(found[t], fewer / error)
