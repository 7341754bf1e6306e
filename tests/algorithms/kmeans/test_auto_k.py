import numpy as np
import pytest
from sklearn.metrics import silhouette_samples

from arrays import blobs, sample_of
from gridpeak_algorithms.kmeans.auto_k import find_groups
from gridpeak_algorithms.metrics.scores import elbow, silhouette_values
from workloads import draw


def chosen(points):
    return len(find_groups(sample_of(points).cells(), 0))


def test_the_elbow_matches_the_worked_example():
    assert elbow(range(1, 7), [800, 320, 150, 110, 95, 82]) == 3
    assert elbow([4], [10]) == 4


def test_the_silhouette_matches_the_worked_example():
    points = np.array([0.0, 2, 3, 5, -6, -7, -8, -9])[:, None]
    assert silhouette_values(points, np.repeat([0, 1], 4))[0] == pytest.approx(0.556, abs=5e-4)


def test_silhouettes_match_scikit_learn_also_far_from_zero():
    points = blobs(1500)[0]
    labels = np.append(9, np.random.default_rng(0).integers(2, size=1499) + 3 * (points[1:, 0] > 6))
    expected = silhouette_samples(points, labels)
    assert silhouette_values(points + 1.7e9, labels) == pytest.approx(expected, abs=1e-5)


def test_weighted_silhouettes_equal_those_of_copies_at_any_scale():
    points, labels = blobs(90)
    repeats = np.random.default_rng(0).integers(1, 4, 90)
    expected = silhouette_samples(np.repeat(points, repeats, axis=0), np.repeat(labels, repeats))
    found = silhouette_values(points, labels, repeats * 1e-9)
    assert np.repeat(found, repeats) == pytest.approx(expected, abs=1e-6)


def test_one_cluster_has_no_silhouette():
    assert not silhouette_values(blobs(9)[0], np.zeros(9, int)).any()


@pytest.mark.parametrize("n", [15, 100, 5000])
def test_three_blobs_are_three_groups(n):
    assert chosen(blobs(n)[0]) == 3


def test_overlapping_blobs_are_groups_too():
    assert chosen(blobs(3000, [(0, 0), (3.5, 0), (0, 3.5)])[0]) == 3


@pytest.mark.parametrize(("name", "k"), [("blobs", 32), ("embed", 100)])
def test_the_workloads_planted_k_is_found(name, k):
    assert chosen(draw(name, 65_536)[0]) == k


@pytest.mark.parametrize("d", [1, 2, 8, 64])
@pytest.mark.parametrize("shape", ["normal", "uniform"])
def test_shapeless_data_is_one_group(shape, d):
    assert chosen(getattr(np.random.default_rng(0), shape)(size=(1000, d))) == 1


def test_one_heavy_row_does_not_hide_the_groups():
    weights = np.append(1e6, np.ones(599))
    assert len(find_groups(sample_of(blobs(600)[0], weights).cells(), 0)) == 3


def test_a_lattice_makes_no_groups():
    assert chosen((blobs(6000)[0] / 2).round()) == 3
