import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score as ari

from arrays import atlas_of, blobs, default_labels, n_found
from gridpeak.methods import METHODS
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.errors import InputError
from workloads import draw, gaussians

SIZES = [600, 100_000]  # each row a cell, and cells of many rows


@pytest.mark.parametrize("n", [12_000, 40_000, 1_000_000])
def test_shapes_are_found_and_their_background_is_noise(n):
    points, truth = draw("shapes", n)
    labels, planted = default_labels(points), truth >= 0
    assert ari(truth[planted], labels[planted]) >= 0.98
    assert np.mean(labels[~planted] == NOISE) >= 0.6
    assert np.mean(labels[planted] == NOISE) <= 0.02


@pytest.mark.parametrize(("name", "n"), [("blobs", 4000), ("blobs", 100_000), ("embed", 70_000)])
def test_unequal_gaussians_in_many_dimensions_need_no_k(name, n):
    points, truth = draw(name, n)
    assert ari(truth, default_labels(points)) >= 0.95


@pytest.mark.parametrize(("n", "d"), [(100, 2), (300, 1), (100_000, 1), (300, 1000)])
def test_few_rows_and_any_dimension(n, d):
    points, truth = blobs(n, np.outer([0, 1, 2], np.full(d, 12 / d**0.25)))
    assert ari(truth, default_labels(points)) > 0.98


@pytest.mark.parametrize("d", [2, 8])
def test_a_rare_cluster_is_found(d):
    points = blobs(500_000, 12 * np.eye(3, d))[0]
    points[:100] = np.random.default_rng(1).normal(-20, 1, (100, d))
    labels = default_labels(points)
    rare = np.median(labels[:100])
    assert rare != NOISE
    assert np.mean(labels[:100] == rare) > 0.9
    assert np.sum(labels[100:] == rare) < 10  # A few rows of a tail may share its cells.


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("k", [None, 3])
def test_a_far_outlier_is_noise(n, k):
    points, truth = blobs(n)
    labels = default_labels(np.vstack([points, [1e12, 0]]), k=k)
    assert (n_found(labels), labels[-1]) == (3, NOISE)
    assert ari(truth, labels[:-1]) > 0.98


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize(
    "change",
    [
        lambda x: (x + 1e5).astype(np.float32),
        lambda x: x + 1.7e9,
        lambda x: x * 1e-6,
        lambda x: x * 1e6,
        lambda x: np.insert(x, 1, 7.0, axis=1),
    ],
)
def test_shifts_units_and_a_constant_column_change_nothing(n, change):
    points = blobs(n)[0]
    assert ari(default_labels(points), default_labels(change(points))) > 0.995


@pytest.mark.parametrize("total", [1, 1e9])
def test_only_ratios_of_weights_count(total):
    points = draw("shapes", 3000)[0]
    weights = np.random.default_rng(0).uniform(1, 2, len(points))
    scaled = weights * total / weights.sum()
    assert np.array_equal(default_labels(points, weights), default_labels(points, scaled))


def test_weights_set_the_density():
    points = np.random.default_rng(0).uniform(-6, 6, (4000, 2)) * [1, 0.5]
    weights = np.exp(-((np.abs(points) - [3, 0]) ** 2).sum(axis=1) / 2)
    assert ari(points[:, 0] > 0, default_labels(points, weights, noise=False)) > 0.8


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("k", [2, 10])
def test_blobs_in_a_row(n, k):
    points, truth = blobs(n, [(30 * i, 0) for i in range(k)])
    assert ari(truth, default_labels(points)) > 0.98


@pytest.mark.parametrize("n", [1, 50])
def test_equal_rows_are_one_cluster(n):
    assert not default_labels(np.full((n, 2), 3.0)).any()


@pytest.mark.parametrize("n", [2000, 100_000])
@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("kind", ["uniform", "normal"])
def test_data_without_structure_is_one_cluster(n, d, kind):
    labels = default_labels(getattr(np.random.default_rng(0), kind)(size=(n, d)))
    assert n_found(labels) == 1
    assert np.mean(labels == NOISE) < 0.1


@pytest.mark.parametrize("n", [200, 20_000])
def test_crescents_of_unequal_density(n):
    points, truth = make_moons((10 * n, n), noise=0.05, random_state=0)
    labels = default_labels(points)
    assert n_found(labels) == 2
    assert ari(truth, labels) > 0.97


def test_more_clusters_than_distinct_rows_is_an_error():
    with pytest.raises(InputError, match="only 5 distinct"):
        default_labels(np.tile(np.arange(5.0), 20)[:, None], k=8)


@pytest.mark.parametrize("m", [2, 3, 7, 40])
def test_every_k_gives_exactly_k_clusters(m):
    cells = Cells.of_points(blobs(m)[0])
    for k in range(1, m + 1):
        assert n_found(METHODS["gsdpc"].fit(cells, k=k).labels) == k


def test_too_few_peaks_are_split_and_the_notes_say_so():
    cells = Cells.of_points(blobs(600)[0])
    assert "3 clear peaks" in METHODS["gsdpc"].fit(cells, k=5).notes[0]
    assert not METHODS["gsdpc"].fit(cells, k=3).notes


def test_a_small_k_joins_the_closest_clusters():
    points, truth = blobs(600, [(0, 0), (20, 0), (200, 0)])
    assert ari(truth == 2, default_labels(points, k=2)) == 1


def test_noise_can_be_switched_off():
    cells = Cells.of_points(draw("shapes", 6000)[0])
    marked, plain = METHODS["gsdpc"].fit(cells), METHODS["gsdpc"].fit(cells, noise=False)
    assert (marked.marks_noise, plain.marks_noise) == (True, False)
    assert (marked.labels.min(), plain.labels.min()) == (NOISE, 0)


@pytest.mark.parametrize("noise", [True, False])
def test_the_least_cluster_size_counts_rows(noise):
    points, truth = blobs(600)
    cells = Cells.of_points(points, count=np.where(truth == 2, 1, 10))
    assert METHODS["gsdpc"].fit(cells, min_cluster_size=150, noise=noise).n_clusters == 3
    found = METHODS["gsdpc"].fit(cells, min_cluster_size=500, noise=noise)
    assert found.n_clusters == 2
    assert np.all((found.labels[truth == 2] == NOISE) == noise)
    three = METHODS["gsdpc"].fit(cells, k=3, min_cluster_size=500, noise=False)
    assert np.bincount(three.labels, cells.count).min() >= 500
    with pytest.raises(InputError, match="3 clusters of at least 1500 rows"):
        METHODS["gsdpc"].fit(cells, k=3, min_cluster_size=1500)


def test_strength_falls_towards_a_border():
    points = blobs(2000, [(0, 0), (5, 0)])[0]
    strength = METHODS["gsdpc"].fit(Cells.of_points(points)).strength
    assert 0 <= strength.min() <= strength.max() <= 1
    assert strength[np.abs(points[:, 0] - 2.5) < 0.2].mean() < 0.4
    assert strength[np.linalg.norm(points, axis=1) < 0.5].mean() > 0.8


def test_the_decision_graph_matches_its_definition():
    points = blobs(600)[0]
    found = METHODS["gsdpc"].fit(Cells.of_points(points))
    rho, delta, prominence, centres = found.details.values()
    distance = np.linalg.norm(points[:, None] - points, axis=2)
    nearest = np.where(rho > rho[:, None], distance, np.inf).min(axis=1)
    nearest[rho.argmax()] = distance[rho.argmax()].max()
    np.testing.assert_allclose(delta, nearest)
    assert set(np.argsort(-prominence)[:3]) == set(centres)
    assert found.labels[centres].tolist() == [0, 1, 2]


def test_centres_can_be_picked_by_hand():
    points, truth = blobs(600)
    cells = Cells.of_points(points)
    found = METHODS["gsdpc"].fit(cells, centres=[0, 1, 2, 3])
    assert found.labels[:4].tolist() == [0, 1, 2, 3]
    assert ari(truth[truth > 0], found.labels[truth > 0]) == 1
    for centres in ([], [1, 1], [600], [-1]):
        with pytest.raises(InputError, match="centres must be"):
            METHODS["gsdpc"].fit(cells, centres=centres)


def test_the_plain_fit_loads_no_heavy_library():
    script = (
        "import sys, numpy as np; from gridpeak_algorithms import cells, gsdpc;"
        "rows = cells.Cells.of_points(np.random.default_rng(0).random((99, 2)));"
        "gsdpc.Prepared(rows).cut(None);"
        "assert not {'sklearn', 'scipy.stats', 'scipy.spatial'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_embeddings_with_hundreds_of_dimensions_need_no_k():
    points, truth = gaussians(20_000, np.random.default_rng(0), k=50, d=384, span=1, seed=3)
    labels = default_labels(points / np.linalg.norm(points, axis=1, keepdims=True))
    assert ari(truth, labels) >= 0.95


def test_one_gaussian_in_hundreds_of_dimensions_is_one_cluster():
    assert np.mean(default_labels(np.random.default_rng(0).normal(size=(20_000, 768))) == 0) > 0.9


def test_anchors_stay_pure_where_rows_are_nearly_equidistant():
    points, truth = gaussians(20_000, np.random.default_rng(0), k=20, d=768, span=0.5, seed=3)
    cell = atlas_of(points).locate(points)[0]
    table = np.zeros((cell.max() + 1, 20))
    np.add.at(table, (cell, truth), 1)
    assert table.max(axis=1).sum() >= 0.97 * len(truth)


@pytest.mark.parametrize(("d", "apart"), [(3, 300), (16, 6), (64, 2)])
@pytest.mark.parametrize("rows", [10, 16])
def test_hundreds_of_clusters_with_fewer_rows_than_a_neighbourhood(d, apart, rows):
    rng, truth = np.random.default_rng(2), np.arange(300 * rows) % 300
    points = apart * rng.normal(size=(300, d))[truth] + rng.normal(size=(len(truth), d))
    labels = default_labels(points)
    assert ari(truth, labels) > 0.98
