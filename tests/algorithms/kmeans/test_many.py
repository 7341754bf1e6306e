"""K-means with many centres, against planted groups and scikit-learn."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

from arrays import planted_inertia
from gridpeak_algorithms.kernels import jit
from gridpeak_algorithms.kmeans.many import partition
from workloads import gaussians


def inertia(points, weights, found):
    return weights @ ((points - found.means[found.labels]) ** 2).sum(axis=1)


@pytest.mark.parametrize(("d", "span", "unit"), [(3, 200, 1), (16, 8, 1e-120), (160, 2, 1)])
def test_unequal_planted_groups_get_a_centre_each(d, span, unit):
    points, truth = gaussians(12_000, np.random.default_rng(0), k=150, d=d, span=span, seed=1)
    found = partition(points * unit, np.ones(len(points)), 150, 0)
    own = inertia(points * unit, np.ones(len(points)), found) / unit**2
    assert own < 1.015 * planted_inertia(points, truth)


@pytest.mark.parametrize("d", [2, 20])
def test_heavy_tails_and_weights_cost_no_more_than_in_scikit_learn(d):
    rng = np.random.default_rng(0)
    points, weights = rng.lognormal(0, 2, (6000, d)), rng.lognormal(0, 2, 6000)
    found = partition(points, weights, 200, 0)
    sums = np.array([np.bincount(found.labels, weights * column) for column in points.T]).T
    np.testing.assert_allclose(found.means * found.mass[:, None], sums, rtol=1e-6)
    theirs = KMeans(200, random_state=0).fit(points, sample_weight=weights)
    assert inertia(points, weights, found) < theirs.inertia_


@pytest.mark.parametrize("n", [100, 101, 130])
def test_hardly_more_rows_than_centres_leave_none_empty(n):
    points = np.random.default_rng(0).normal(size=(n, 20))
    assert len(np.unique(partition(points, np.ones(n), 100, 0).labels)) == 100


def test_threads_change_no_centre(monkeypatch):
    points, weights = np.random.default_rng(0).normal(size=(3001, 20)), np.ones(3001)
    monkeypatch.setattr(jit, "_THREADS", 1)
    alone = partition(points, weights, 100, 0)
    monkeypatch.setattr(jit, "_THREADS", 5)
    monkeypatch.setattr(jit, "_THREAD_WORK", 1)
    np.testing.assert_equal(partition(points, weights, 100, 0), alone)
