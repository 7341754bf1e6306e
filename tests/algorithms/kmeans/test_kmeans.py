import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris, load_wine

import gridpeak
from arrays import blobs, planted_inertia
from gridpeak_algorithms import fcm, gmm, kmeans
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.spatial.lloyd import hartigan, lloyd
from gridpeak_algorithms.spatial.nearest_centre import nearest
from workloads import draw


def test_one_lloyd_step_matches_the_worked_example():
    points = np.array([[2.0], [4], [10], [12], [20], [22]])
    centres = lloyd(points, np.ones(6), np.array([[3.0], [18]]), 1).centres
    assert centres.ravel() == pytest.approx([16 / 3, 18])


def test_hartigan_moves_on_where_lloyd_rests():
    points, start = np.array([[0.0], [2], [3.1]]), np.array([[1.0], [3.1]])
    assert lloyd(points, np.ones(3), start, 10).inertia == pytest.approx(2)
    assert hartigan(points, np.ones(3), start).inertia == pytest.approx(1.1**2 / 2)


@pytest.mark.parametrize(("load", "k"), [(load_iris, 3), (load_wine, 6), (load_digits, 10)])
def test_inertia_matches_ten_starts_of_scikit_learn(load, k):
    points = load().data
    centres = kmeans.fit(Cells.of_points(points), k=k).rule.centres
    reference = KMeans(k, n_init=10, random_state=0).fit(points).inertia_
    assert nearest(points, centres)[1].sum() <= reference * 1.001


def test_no_seed_ends_a_percent_above_the_planted_inertia():
    points, truth = draw("blobs", 1_000_000)
    planted = planted_inertia(points, truth)
    fitted = gridpeak.KMeans(32, random_state=0).fit(points)
    assert fitted.inertia_ <= 1.01 * planted
    cells = fitted.model_.state.cells
    found = [kmeans.search(cells.mean, cells.weight, 32, seed).inertia for seed in range(60)]
    assert np.ptp(found) <= 0.005 * planted


def test_given_centres_lead_where_they_lead_scikit_learn():
    points = blobs(500)[0]
    weights = np.random.default_rng(0).random(500)
    reference = KMeans(5, init=points[:5], n_init=1, tol=0).fit(points, sample_weight=weights)
    centres = kmeans.fit(Cells.of_points(points, weights), init=points[:5]).rule.centres
    assert centres == pytest.approx(reference.cluster_centers_)


def test_given_centres_must_match_k():
    points = blobs(50)[0]
    with pytest.raises(InputError, match="3 centres of 2 values"):
        kmeans.fit(Cells.of_points(points), k=3, init=points[:2])


@pytest.mark.parametrize("module", [kmeans, fcm, gmm])
def test_a_row_of_next_to_no_weight_gets_no_centre(module):
    cells = Cells.of_points(np.array([[1.0], [5], [100]]), np.array([1e8, 1e8, 1e-8]))
    assert np.sort(module.fit(cells, k=2).rule.centres.ravel()) == pytest.approx([1, 5])


@pytest.mark.parametrize("module", [kmeans, fcm, gmm])
def test_a_chosen_k_spends_no_centre_on_a_far_row(module):
    cells = Cells.of_points(np.vstack([blobs(600)[0], [1e12, 0]]))
    centres = module.fit(cells).rule.centres
    assert sorted(centres.round().tolist()) == [[0, 0], [0, 12], [12, 0]]
