"""The basins of density peaks, merged by how soon a random walk leaves them.

A region's *escape* is the log of the time that the walk needs to reach its best neighbour, and its
*mixing* is the log of the time needed to cross the region itself. A cluster is a region that is
much slower to leave than to cross. That margin is its peak's *prominence*.
"""

from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.clustering import roots
from gridpeak_algorithms.kernels.jit import kernel
from gridpeak_algorithms.spatial.knn import neighbours

from .knn_graph import KnnGraph, Links

PROMINENT = 2.2  # the prominence that makes a cluster
NONE = np.zeros(0, np.int64)

_BASIN_MIXING = 1.0
_LEAK = 0.01  # Finding no link proves little: each region leaks this share of one row's flow.
_FEW_ROWS = 4.5  # the prominence that chance gives, times the root of the rows
_THIN = 1.8  # Along a line there is no way round a chance gap, so it takes more.
_SHELF = 0.6  # A region this far below its highest saddle lies on the flank of another.
_FEW_CELLS = 3.0  # A clump that is less than this over the root of its cells above is suspect.
_MIXING_COUNTS = 0.85
_BALANCE = 0.7  # the power by which a lopsided merge says less about mixing
# With these weights of the valley's depth, mixing and log rows, escape sets the order of merges.
_BY_DEPTH, _BY_MIXING, _BY_ROWS = 0.4, 0.65, 0.35

_FLOW, _SADDLE, _VOTE = range(3)
_VOLUME, _ROWS, _LEVEL, _THINNESS, _CELLS = range(5)


class Regions(NamedTuple):
    """A partition of the cells. Each region is named by its peak."""

    peak: np.ndarray  # (m,) the peak of each cell's region
    mixing: np.ndarray  # (m,) at a peak
    prominence: np.ndarray  # (m,) at a present or former peak, else 0

    @property
    def peaks(self) -> np.ndarray:
        return np.flatnonzero(self.peak == np.arange(len(self.peak)))

    @property
    def labels(self) -> np.ndarray:
        """(m,) the position of each cell's peak among the peaks."""
        return np.searchsorted(self.peaks, self.peak)


def basins(graph: KnnGraph, apart: np.ndarray = NONE, at_least: int = 0) -> Regions:
    """Each cell follows its way uphill, but those in `apart` start basins of their own.

    If that gives fewer than `at_least` basins, every cell is one.
    """
    cell, peak = np.arange(len(graph)), graph.uphill.copy()
    peak[apart] = apart
    peak = cell if np.count_nonzero(peak == cell) < at_least else roots(peak)
    across = np.maximum(np.bincount(peak, minlength=len(graph)) / (4 * graph.size), 1)
    return Regions(peak, _BASIN_MIXING + np.log(across) / graph.dimension, np.zeros(len(graph)))


def merge(
    graph: KnnGraph,
    links: Links,
    regions: Regions,
    k: int = 0,
    least: int = 0,
    keep: np.ndarray = NONE,
) -> Regions:
    """Merge down to k regions or, for k = 0, until all are clusters. About O(e).

    Regions of under `least` rows merge first; for k = 0, those cut off from all others remain.
    The peaks in `keep` stay peaks.
    """
    while True:
        regions = _merge_linked(graph, links, regions, k, least, keep)
        if not k or len(regions.peaks) <= k:
            return regions
        links = bridged(graph, links, regions)


def bridged(graph: KnnGraph, links: Links, regions: Regions) -> Links:
    """The links, with one more from each region to the nearest other."""
    marks = np.union1d(basins(graph).peaks, regions.peaks)
    ends, gaps = [], []
    for peak in regions.peaks:
        inside = regions.peak[marks] == peak
        ours, theirs = marks[inside], marks[~inside]
        distance, found = neighbours(graph.points[theirs], graph.points[ours], 1)
        best = distance.argmin()
        ends.append((ours[best], theirs[found[best, 0]]))
        gaps.append(max(distance[best, 0], 1e-150))
    return links.plus(np.array(ends).T, -np.log(gaps), np.zeros(len(gaps)))


def _merge_linked(
    graph: KnnGraph, links: Links, regions: Regions, k: int, least: int, keep: np.ndarray
) -> Regions:
    peaks = regions.peaks
    order = np.lexsort((graph.rank[peaks], ~np.isin(peaks, keep)))
    peaks, region = peaks[order], np.argsort(order)[regions.labels]
    ends = region[links.ends]
    cross = np.flatnonzero(ends[0] != ends[1])
    border = np.repeat(np.stack([part[cross] for part in links[1:]], axis=1), 2, axis=0)
    count = graph.cells.count
    steadiness = (graph.dimensions / 2) ** 2  # Levels vary less in more dimensions.
    summed = graph.volume, count, count * graph.level, count / graph.dimensions, steadiness
    sums = np.stack([np.bincount(region, values) for values in summed], axis=1)
    state = regions.mixing[peaks], regions.prominence[peaks], np.arange(len(peaks))
    settled = np.arange(len(peaks)) < len(keep)
    _agglomerate(ends[:, cross].T.flatten(), border, sums, *state, settled, int(k), int(least))
    merged = Regions(peaks[state[2]][region], regions.mixing.copy(), regions.prominence.copy())
    merged.mixing[peaks], merged.prominence[peaks] = state[:2]
    return merged


@kernel
def _agglomerate(
    to: np.ndarray,
    border: np.ndarray,
    sums: np.ndarray,
    mixing: np.ndarray,
    prominence: np.ndarray,
    root: np.ndarray,
    settled: np.ndarray,
    k: int,
    least: int,
) -> None:
    """The region with the lowest key joins its best neighbour, unless it settles as a cluster.

    Half-links e and e ^ 1 lead `to` each other's regions, and each region has a chain of its own.
    A key is a lower bound, made exact when its turn comes. Lower numbers are higher peaks.
    """
    n = alive = len(root)
    head, slot, after = np.full(n, -1), np.full(n, -1), np.full(len(to), -1)
    for e in range(len(to)):
        after[e], head[to[e ^ 1]] = head[to[e ^ 1]], e
    key, most, first = np.full(n, -np.inf), np.full(n, -np.inf), np.zeros(2 * n, np.int64)
    for a in range(n):
        first[n + a] = a
        _set_key(first, key, a, np.inf if settled[a] else -np.inf)
    while key[first[1]] < np.inf:
        a = first[1]
        last = _tidy(a, head, after, to, border, root, slot)
        volume, rows = sums[a, _VOLUME], sums[a, _ROWS]
        level = sums[a, _LEVEL] / rows
        e, best, pull, top = head[a], -1, -np.inf, -np.inf
        while e >= 0:
            depth = max(level - border[e, _SADDLE], 0.0) * rows / (rows + 20)
            value = np.log(border[e, _FLOW] / volume + _LEAK / rows) + border[e, _VOTE]
            if best < 0 or value - _BY_DEPTH * depth > pull:
                best, pull = e, value - _BY_DEPTH * depth
            z = to[e]
            top, slot[z] = max(top, border[e, _SADDLE]), -1
            draws = border[e, _FLOW] > most[z] or border[e, _VOTE] > 0
            if draws and key[a] == -np.inf and not settled[z]:  # a has just grown
                _set_key(first, key, z, min(key[z], -1e300))
            e = after[e]
        flow = most[a] = border[best, _FLOW] if best >= 0 else 0.0
        chance = _FEW_ROWS / np.sqrt(rows) + _THIN * max(sums[a, _THINNESS] / rows - 0.5, 0.0)
        margin = -np.log(flow / volume + _LEAK / rows) - _MIXING_COUNTS * mixing[a] - chance
        height = level - top + _SHELF
        margin -= 2.0 * (height < _FEW_CELLS / np.sqrt(sums[a, _CELLS]))
        prominence[a] = max(margin, 0.0) if height > 0 else 0.0
        due = _BY_ROWS * np.log(rows) - _BY_MIXING * mixing[a] - pull - 1e3 * (rows < least)
        if best < 0 or due > key[a]:
            _set_key(first, key, a, due if best >= 0 else np.inf)
        elif alive <= k:
            break
        elif (
            k == 0
            and prominence[a] - border[best, _VOTE] > PROMINENT
            and (rows >= least or flow / volume < _LEAK / rows)
        ):
            settled[a] = True
            _set_key(first, key, a, np.inf)
        else:
            z = to[best]
            high, low = min(a, z), max(a, z)
            mixing[high] = _mixed(mixing[a], mixing[z], volume, sums[z, _VOLUME], flow, rows)
            after[last] = head[z]
            head[high], root[low] = head[a], high
            prominence[high], prominence[low] = prominence[z], prominence[a]
            settled[high], settled[low] = settled[z], True
            for j in range(sums.shape[1]):
                sums[high, j] += sums[low, j]
            _set_key(first, key, low, np.inf)
            _set_key(first, key, high, np.inf if settled[high] else -np.inf)
            alive -= 1
    for a in range(n):
        root[a] = root[root[a]]


@kernel
def _set_key(first: np.ndarray, key: np.ndarray, region: int, value: float) -> None:
    """`first` is a tournament: entry i holds the winner of 2i and 2i + 1, the regions come last."""
    key[region] = value
    i = (region + len(key)) // 2
    while i:
        left, right = first[2 * i], first[2 * i + 1]
        first[i] = left if key[left] <= key[right] else right
        i //= 2


@kernel
def _tidy(
    a: int,
    head: np.ndarray,
    after: np.ndarray,
    to: np.ndarray,
    border: np.ndarray,
    root: np.ndarray,
    slot: np.ndarray,
) -> int:
    """Leave one half-link for each neighbour in a's chain, noted in `slot`. Returns the last."""
    e, last = head[a], -1
    while e >= 0:
        z = to[e]
        while root[z] != z:
            root[z] = root[root[z]]
            z = root[z]
        to[e] = z
        if z != a and slot[z] < 0:
            slot[z] = last = e
        else:
            if z != a:
                border[slot[z], _FLOW] += border[e, _FLOW]
                border[slot[z], _VOTE] += border[e, _VOTE]
                border[slot[z], _SADDLE] = max(border[slot[z], _SADDLE], border[e, _SADDLE])
            if last < 0:
                head[a] = after[e]
            else:
                after[last] = after[e]
        e = after[e]
    return last


@kernel
def _mixed(
    guest: float, host: float, guest_volume: float, host_volume: float, flow: float, rows: float
) -> float:
    """The mixing of two joined regions: the slowest of theirs and of crossing their border."""
    small = min(guest_volume, host_volume)
    crossing = -np.log(flow / small + _LEAK / rows)
    crossing += _BALANCE * np.log(2 * small / (guest_volume + host_volume))
    return max(host, guest + _BALANCE * np.log(small / host_volume), crossing)
