import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

from arrays import atlas_of, blobs
from gridpeak_algorithms import fcm
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.errors import InputError
from workloads import gaussians


def naive_fcm(points, centres, m):
    for _ in range(300):
        distance = np.linalg.norm(points[:, None] - centres, axis=2)
        member = 1 / ((distance[:, :, None] / distance[:, None]) ** (2 / (m - 1))).sum(axis=2)
        centres = member.T**m @ points / (member**m).sum(axis=0)[:, None]
    return centres, member


@pytest.mark.parametrize("fuzzifier", [None, 1.3, 3])
def test_the_fit_matches_the_naive_algorithm(fuzzifier):
    points = load_iris().data
    centres, member = naive_fcm(points, points[[0, 60, 120]] + 0.01, fuzzifier or 2)
    rule = fcm.fit(atlas_of(points).cells, k=3, fuzzifier=fuzzifier).rule
    order = np.argsort(rule.centres[:, 0])
    assert rule.centres[order] == pytest.approx(centres, abs=1e-3)
    assert rule.probabilities(points)[:, order] == pytest.approx(member, abs=1e-3)
    assert np.array_equal(rule.labels(points), rule.probabilities(points).argmax(axis=1))


def test_a_row_on_a_centre_belongs_to_it_alone():
    rule = fcm.FuzzyCentres(np.array([[0.0], [4]]), 2.0)
    assert rule.probabilities(np.array([[4.0], [2]])).tolist() == [[0, 1], [0.5, 0.5]]


def test_the_default_fuzzifier_keeps_centres_apart_in_many_dimensions():
    points, truth = gaussians(2000, np.random.default_rng(0), k=10, d=64, span=1.5, seed=0)
    clustering = fcm.fit(Cells.of_points(points), k=10)
    assert clustering.chosen["fuzzifier"] < 2
    assert adjusted_rand_score(clustering.labels, truth) > 0.95


@pytest.mark.parametrize("fuzzifier", [1, 0, np.nan, np.inf])
def test_a_fuzzifier_must_be_above_one(fuzzifier):
    with pytest.raises(InputError, match="above 1"):
        fcm.fit(Cells.of_points(blobs(9)[0]), k=2, fuzzifier=fuzzifier)
