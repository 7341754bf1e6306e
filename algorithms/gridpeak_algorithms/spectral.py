"""Spectral clustering (Ng, Jordan, Weiss) on a self-scaling graph (Zelnik-Manor, Perona)."""

from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from gridpeak_algorithms import kmeans
from gridpeak_algorithms.grid.coarsen import level_without, overflow
from gridpeak_algorithms.kernels.arrays import column_major
from gridpeak_algorithms.kmeans.auto_k import parted_groups, strays
from gridpeak_algorithms.kmeans.draw import copies, dequantised, draw_rows, draw_with_steps, evened
from gridpeak_algorithms.spatial.knn import neighbours
from gridpeak_algorithms.spatial.nearest_centre import nearest

from .cells import Cells
from .clustering import Clustering, check_k
from .errors import InputError

_NODES = 8192  # where the cells are no single rows anyway
_FAINT = 1e-6  # a similarity below this is no edge
_MOST = 24  # eigenvalues of a component in which a gap is looked for
_GAP = 4.5  # a ratio of neighbouring eigenvalues that suggests a k; a ring or a band has 4
_LOW = 0.02  # if the smaller is below this
_CLEAN = 0.15  # a clean cut costs at most its eigenvalues over this


@dataclass(frozen=True, eq=False)
class _Part:
    """A connected component."""

    nodes: np.ndarray
    cells: Cells
    graph: sparse.csr_array
    solved: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def spectrum(self, wanted: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """At least `wanted` eigenpairs, in round numbers so that a sweep over k solves once."""
        key = 1 if wanted == 1 else wanted + -wanted % _MOST, seed
        if key not in self.solved:
            self.solved[key] = _spectrum(self.graph, *key)
        return self.solved[key]


class Prepared:
    """K-means on the Laplacian's eigenvectors, in each connected component by itself.

    Strays, and components beyond the k heaviest, join the nearest cluster.
    """

    def __init__(self, cells: Cells, *, neighbors: int | None = None, seed: int = 0) -> None:
        if neighbors is not None and neighbors < 1:
            raise InputError(f"neighbors must be 1 or more, not {neighbors}")
        self.cells, self.neighbors, self.seed = cells, neighbors, seed
        aside = strays(cells) | overflow(cells)
        self.level_of = cache(partial(level_without, cells, aside, seed=seed))
        self.components_of = cache(_components)

    def cut(self, k: int | None) -> Clustering:
        cells, neighbors, seed = self.cells, self.neighbors, self.seed
        check_k(k or 1, cells)
        level, node = self.level_of(len(cells) if cells.exact else max(_NODES, 4 * (k or 1)))
        if k and k > len(level):
            level, node = cells, np.arange(len(cells))
        if not k and (smooth := _smoothed(level, seed)):
            level, node = smooth, nearest(cells.mean, smooth.mean)[0]
        reach = neighbors or _reach(level, k)
        parts = self.components_of(level, reach)
        divisions = _by_k(parts[:k], k, seed) if k else [_by_gaps(part, seed) for part in parts]
        labels, used = np.full(len(level), -1, np.int32), 0
        for part, division in zip(parts, divisions, strict=False):
            names, inverse = np.unique(division, return_inverse=True)
            labels[part.nodes], used = used + inverse, used + len(names)
        _attach(level.mean, labels, [part.nodes for part in parts[len(divisions) :]])
        chosen: dict[str, float] = {} if k else {"k": used}
        return Clustering(labels[node], chosen=chosen | ({} if neighbors else {"neighbors": reach}))


def similarities(cells: Cells, reach: int) -> sparse.csr_array:
    """The symmetric (m, m) graph that links each cell to its `reach` nearest others."""
    m = len(cells)
    distances, index = neighbours(cells.mean, cells.mean, reach + 1)
    scale = distances[:, distances.shape[1] // 2]
    with np.errstate(divide="ignore", invalid="ignore"):
        similarity = np.exp(
            -np.nan_to_num((distances / scale[:, None]) * (distances / scale[index]))
        )
    rows, at = np.nonzero((similarity > _FAINT) & (index != np.arange(m)[:, None]))
    # Self-scaling hides density. Weaker edges where it is low let cuts run through the background.
    sparseness = np.maximum(scale / (np.median(scale) or 1), 1)
    root = np.sqrt(cells.weight / cells.weight.max()) / sparseness
    strength = similarity[rows, at] * root[rows] * root[index[rows, at]]
    graph = sparse.csr_array((strength, (rows, index[rows, at])), shape=(m, m))
    # The rows of an unusually heavy cell are each other's neighbours, so it can stand alone.
    excess = np.maximum(cells.weight - 2 * np.median(cells.weight), 0) / cells.weight.max()
    return (graph + graph.T) / 2 + sparse.diags_array(excess)


def _smoothed(level: Cells, seed: int) -> Cells | None:
    """A stand-in for a level whose graph would follow its lattice or its copies of rows."""
    rng, groups = np.random.default_rng(seed), copies(level)
    points, steps = draw_with_steps(level, rng, _NODES)
    spacing = neighbours(points, points[:256], 5)[0][:, -1]
    if np.median(steps[:256].max(axis=1) - spacing) > 0:
        return Cells.of_points(dequantised(points, evened(steps), rng))
    return level.pool(groups) if 2 * groups.max() < len(level) - 2 else None


def _reach(level: Cells, k: int | None) -> int:
    """Ten neighbours, or fewer than a cluster has. Many single rows leave chance gaps to span."""
    usual = max(10, 3 * len(level).bit_length() - 20) if level.exact else 10
    return max(2, min(usual, len(level) // (2 * (k or 3))))


def _components(level: Cells, reach: int) -> list[_Part]:
    """The connected components of the graph, the heaviest first."""
    graph = similarities(level, reach)
    part = csgraph.connected_components(graph, directed=False)[1]
    members = np.split(np.argsort(part, kind="stable"), np.cumsum(np.bincount(part))[:-1])
    parts = [_Part(nodes, level.take(nodes), graph[nodes][:, nodes]) for nodes in members]
    return [parts[p] for p in np.argsort(-np.bincount(part, level.weight), kind="stable")]


def _spectrum(graph: sparse.csr_array, wanted: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The smallest eigenvalues of a connected graph's normalised Laplacian, and their vectors."""
    n = graph.shape[0]
    if min(wanted, n) == 1:
        return np.zeros(1), np.ones((n, 1))
    norm = sparse.diags_array(graph.sum(axis=1) ** -0.5)
    walk = sparse.csr_array(norm @ graph @ norm)
    laplacian = sparse.csr_array(sparse.eye_array(n) - walk)
    solve = partial(linalg.eigsh, k=wanted, v0=np.random.default_rng(seed).random(n))
    if n <= max(256, 4 * wanted):
        values, vectors = np.linalg.eigh(laplacian.toarray())
    elif _thin(laplacian):
        values, vectors = solve(laplacian.tocsc(), sigma=-1e-9, tol=1e-8)
    else:
        values, vectors = solve(walk, which="LA", ncv=max(3 * wanted, 40), tol=1e-8)
        values = 1 - values
    order = np.argsort(values)[:wanted]
    return values[order], vectors[:, order]


def _thin(laplacian: sparse.csr_array) -> bool:
    """Whether factoring is cheap. Where it is not, the graph mixes fast and Lanczos does well."""
    rank = np.argsort(csgraph.reverse_cuthill_mckee(laplacian, symmetric_mode=True))
    band = rank - np.minimum.reduceat(rank[laplacian.indices], laplacian.indptr[:-1])
    return bool(band @ band < 2e5 * len(rank))


def _by_k(parts: list[_Part], k: int, seed: int) -> list[np.ndarray]:
    """Each component gets a cluster for each of the k smallest eigenvalues that is its own."""
    spectra = [part.spectrum(k - len(parts) + 1, seed) for part in parts]
    values = np.concatenate([np.append(-np.inf, values[1:]) for values, _ in spectra])
    owner = np.repeat(np.arange(len(parts)), [len(values) for values, _ in spectra])
    shares = np.bincount(owner[np.argsort(values, kind="stable")[:k]])
    return [
        _divide(vectors[:, :share], part.cells.weight, seed)
        for part, (_, vectors), share in zip(parts, spectra, shares, strict=True)
    ]


def _by_gaps(part: _Part, seed: int) -> np.ndarray:
    """The finest clean division among those that the eigengaps and the density's valleys suggest.

    A cut through a neck costs little more than its eigenvalues; across a ring or band, far more.
    """
    rng = np.random.default_rng(seed)
    groups = len(parted_groups(draw_rows(part.cells, rng)[: 4 * len(part.cells)], rng))
    values, vectors = part.spectrum(max(_MOST, groups), seed)
    values = np.maximum(values, 1e-12)
    jumps = 2 + np.flatnonzero((values[2:] > _GAP * values[1:-1]) & (values[1:-1] < _LOW))
    edges = part.graph.tocoo()
    for k in sorted({min(groups, len(values)), *jumps.tolist()} - {1}, reverse=True):
        labels = _divide(vectors[:, :k], part.cells.weight, seed)
        own = labels[edges.row]
        leaving = edges.data * (own != labels[edges.col]) / np.bincount(own, edges.data)[own]
        if values[:k].sum() > _CLEAN * leaving.sum():
            return labels
    return np.zeros(len(part.cells), np.int32)


def _divide(vectors: np.ndarray, weights: np.ndarray, seed: int) -> np.ndarray:
    """K-means on the directions of the rows of (n, k) eigenvectors."""
    directions = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
    return kmeans.search(column_major(directions), weights, vectors.shape[1], seed).labels


def _attach(points: np.ndarray, labels: np.ndarray, parts: list[np.ndarray]) -> None:
    """Give each of the `parts` the label of the labelled point that comes closest to it."""
    if not parts:
        return
    known, gap, found = np.flatnonzero(labels >= 0), np.zeros(len(labels)), labels.copy()
    index, gap[labels < 0] = nearest(points[labels < 0], points[known])
    found[labels < 0] = labels[known[index]]
    for nodes in parts:
        labels[nodes] = found[nodes[gap[nodes].argmin()]]
