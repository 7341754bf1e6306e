"""Spectral and hierarchical clustering."""

from typing import get_args
from unittest.mock import patch

import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn.cluster import spectral_clustering
from sklearn.metrics import adjusted_rand_score

from arrays import atlas_of, blobs, row_labels
from gridpeak.methods import METHODS
from gridpeak_algorithms import hierarchical, spectral
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.choices import Linkage
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.hierarchical import linkage
from workloads import draw

POINTS = np.random.default_rng(0).normal(size=(400, 3))
CELLS = Cells.of_points(POINTS)
EACH_LINKAGE = pytest.mark.parametrize("method", get_args(Linkage))


@EACH_LINKAGE
def test_the_dendrogram_and_its_cuts_equal_scipys(method):
    expected = hierarchy.linkage(POINTS, method)
    by_k = METHODS["hierarchical"].fit(CELLS, k=7, linkage=method)
    assert by_k.details["linkage"] == pytest.approx(expected, rel=1e-10)
    assert adjusted_rand_score(by_k.labels, hierarchy.fcluster(expected, 7, "maxclust")) == 1
    by_distance = METHODS["hierarchical"].fit(CELLS, distance=0.7, linkage=method).labels
    assert adjusted_rand_score(by_distance, hierarchy.fcluster(expected, 0.7, "distance")) == 1


@EACH_LINKAGE
def test_weights_give_the_heights_of_copies(method):
    repeats = np.random.default_rng(0).integers(1, 4, len(POINTS))
    expected = hierarchy.linkage(np.repeat(POINTS, repeats, axis=0), method)[1 - len(POINTS) :, 2]
    assert linkage.dendrogram(POINTS, repeats * 1.0, method)[:, 2] == pytest.approx(expected)


@EACH_LINKAGE
def test_tied_distances_give_a_valid_dendrogram(method):
    lattice = np.indices((12, 12)).reshape(2, -1).T / 10
    matrix = linkage.dendrogram(lattice, np.ones(144), method)
    assert hierarchy.is_valid_linkage(matrix)
    assert hierarchy.is_monotonic(matrix)
    assert matrix[-1, 3] == 144


def test_an_input_that_fills_the_table_is_finished_in_half_the_width(monkeypatch):
    points = np.arange(1.0, 201)[:, None] ** 0.7
    monkeypatch.setattr(linkage, "_BYTES", 200 * 100 * 4)
    matrix = linkage.dendrogram(points, np.ones(200), "complete")
    expected = hierarchy.linkage(points, "complete")
    assert matrix == pytest.approx(expected, rel=1e-6)
    assert matrix != pytest.approx(expected, rel=1e-12)


def test_a_coarser_level_maps_each_cell_to_a_leaf(monkeypatch):
    monkeypatch.setattr(hierarchical, "_LEAVES", 50)
    points, truth = blobs(600)
    clustering = METHODS["hierarchical"].fit(Cells.of_points(points), k=3)
    matrix, leaf = clustering.details["linkage"], clustering.details["leaf"]
    assert len(matrix) == leaf.max() < 50
    assert adjusted_rand_score(hierarchy.fcluster(matrix, 3, "maxclust")[leaf], truth) == 1
    assert adjusted_rand_score(clustering.labels, truth) == 1


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (hierarchical, {"k": 2, "distance": 1.0}, "give one"),
        (hierarchical, {"distance": -1.0}, "0 or more"),
        (hierarchical, {"linkage": "median"}, "ward"),
        (spectral, {"neighbors": 0}, "1 or more"),
    ],
)
def test_bad_options_are_refused(module, options, message):
    with pytest.raises(InputError, match=message):
        METHODS[module.__name__.rpartition(".")[2]].fit(CELLS, **options)


@pytest.mark.parametrize("n", [2000, 200_000])
def test_spectral_and_single_linkage_separate_nested_rings(n):
    truth, angle = np.arange(n) % 2, np.random.default_rng(0).uniform(0, 2 * np.pi, n)
    points = (1 + truth[:, None]) * np.column_stack([np.cos(angle), np.sin(angle)])
    atlas = atlas_of(points, max_cells=2000)
    for k in (2, None):
        single = METHODS["hierarchical"].fit(atlas.cells, k=k, linkage="single")
        for clustering in (single, METHODS["spectral"].fit(atlas.cells, k=k)):
            assert adjusted_rand_score(row_labels(atlas, clustering, points), truth) == 1


def test_spectral_cuts_through_background_noise():
    points, truth = draw("shapes", 200_000)
    atlas = atlas_of(points)
    labels = row_labels(atlas, METHODS["spectral"].fit(atlas.cells, k=8), points)
    assert adjusted_rand_score(labels[truth >= 0], truth[truth >= 0]) > 0.98


@pytest.mark.parametrize(("n", "d"), [(200, 2), (1500, 2), (4500, 10)])
def test_each_eigensolver_agrees_with_scikit_learn_on_the_same_graph(n, d):
    cells = Cells.of_points(blobs(n, 5 * np.eye(3, d))[0])
    graph = spectral.similarities(cells, 15)
    graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    solver = "lobpcg" if d > 2 else "arpack"
    expected = spectral_clustering(graph, n_clusters=3, eigen_solver=solver, random_state=0)
    assert (
        adjusted_rand_score(METHODS["spectral"].fit(cells, k=3, neighbors=15).labels, expected)
        > 0.98
    )


@pytest.mark.parametrize(
    ("module", "costly"), [(spectral, "_spectrum"), (hierarchical, "dendrogram")]
)
def test_a_sweep_does_the_costly_half_once(module, costly):
    cells = Cells.of_points(POINTS)
    with patch.object(module, costly, wraps=getattr(module, costly)) as spy:
        prepared = module.Prepared(cells)
        assert [prepared.cut(k).n_clusters for k in range(2, 12)] == list(range(2, 12))
    assert spy.call_count == 1


def test_components_beyond_k_join_the_nearest():
    points, truth = blobs(600, [(0, 0), (100, 0), (130, 0)])
    labels = METHODS["spectral"].fit(Cells.of_points(points, 3.0 - truth), k=2).labels
    assert adjusted_rand_score(labels, truth > 0) == 1


def test_far_rows_take_no_cluster_from_spectral():
    points, truth = blobs(1000, [(0, 0), (6, 0)])
    cells = Cells.of_points(np.vstack([points, points[:3] + 1e12]))
    assert adjusted_rand_score(METHODS["spectral"].fit(cells, k=2).labels[:-3], truth) > 0.95
