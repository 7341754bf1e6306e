"""Cells and row labels for tests of the algorithms, which need no Dask and no files."""

from types import SimpleNamespace

import numpy as np
from hypothesis import settings, strategies as st

from gridpeak.methods import METHODS
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.grid.bottom_k import Sampler, hash_rows
from gridpeak_algorithms.grid.cell_index import CellIndex
from gridpeak_algorithms.grid.grid import CellAccumulator, Grid
from gridpeak_algorithms.grid.survey import Budget

quick = settings(max_examples=25, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32 - 1)


def sample_of(points, weights=None, size=65_536, seed=0):
    sampler = Sampler(size, points.shape[1], points.dtype)
    weights = np.ones(len(points)) if weights is None else weights
    sampler.add(points, weights, hash_rows(points, seed))
    return sampler.sample()


def atlas_of(points, weights=None, max_cells=None, seed=0):
    points = np.asfortranarray(points, float)
    weights = np.ones(len(points)) if weights is None else np.asarray(weights, float)
    budget = Budget.of(points.shape[1], max_cells)
    grid = Grid.build(sample_of(points, weights, budget.sample, seed), budget.cells, seed)
    summary = CellAccumulator(grid)
    summary.add(points[weights > 0], weights[weights > 0])
    cells = summary.cells()
    return SimpleNamespace(grid=grid, cells=cells, locate=CellIndex.of(grid, cells).locate)


def row_labels(atlas, clustering, points):
    points = np.asfortranarray(points, float)
    if clustering.rule is not None:
        return clustering.rule.labels(points)
    return clustering.labels[atlas.locate(points)[0]]


def default_labels(points, weights=None, **options):
    atlas = atlas_of(points, weights)
    return row_labels(atlas, METHODS["gsdpc"].fit(atlas.cells, **options), points)


def n_found(labels):
    return len(set(labels) - {NOISE})


def planted_inertia(points, truth):
    groups = (points[truth == label].astype(float) for label in np.unique(truth))
    return sum(group.var(axis=0).sum() * len(group) for group in groups)


def blobs(n, centres=((0, 0), (12, 0), (0, 12)), seed=0):
    """Unit Gaussians of equal size, and their labels."""
    truth = np.arange(n) % len(centres)
    noise = np.random.default_rng(seed).normal(size=(n, len(centres[0])))
    return np.asarray(centres)[truth] + noise, truth


def scattered_blobs(k, each, d, seed=0):
    """k unit Gaussians at least 20 apart, with `each` rows in random order, and their labels."""
    rng = np.random.default_rng(seed)
    side = max(int(np.ceil(k ** (1 / d))), 2)
    places = np.arange(k)[:, None] // side ** np.arange(min(d, 16)) % side
    centres = np.pad(places, [(0, 0), (0, d - places.shape[1])]) * 30 + rng.uniform(-5, 5, (k, d))
    truth = rng.permutation(k * each) % k
    return centres[truth] + rng.normal(size=(len(truth), d)), truth


def purity(groups, truth):
    """For each true label, the share of its rows that lie in groups where it is the commonest."""
    pairs, counts = np.unique(np.c_[groups, truth], axis=0, return_counts=True)
    order = np.lexsort((-counts, pairs[:, 0]))
    best = order[np.unique(pairs[order, 0], return_index=True)[1]]
    return np.bincount(pairs[best, 1], counts[best], truth.max() + 1) / np.bincount(truth)
