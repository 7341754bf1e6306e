"""Piles of equal rows, and lattices, make no false clusters and join no true ones."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

from arrays import blobs, default_labels, n_found
from gridpeak_algorithms.clustering import NOISE
from workloads import purchases


@pytest.mark.parametrize("n", [600, 100_000])
@pytest.mark.parametrize(("pile", "k"), [((0, 0), 3), ((12, 12), 4)])
def test_a_pile_of_equal_rows_hides_no_blob(n, pile, k):
    points, truth = blobs(n)
    labels = default_labels(np.vstack([points, np.tile(pile, (n * 3 // 7, 1))]))
    assert ari(truth, labels[:n]) > 0.98
    assert n_found(labels) == k


@pytest.mark.parametrize("n", [3000, 100_000])
@pytest.mark.parametrize("step", [(1, 1), (0.25, 0.25), (0.01, 0.01), (1, 1e-9)])
def test_rounded_values_give_the_clusters(n, step):
    points, truth = blobs(n)
    labels = default_labels(np.round(points / step) * step)
    assert n_found(labels) == 3
    assert ari(truth, labels) > 0.97


@pytest.mark.parametrize("step", [1, 1.3, 1.6])
@pytest.mark.parametrize("seed", range(4))
def test_the_shells_of_a_lattice_are_no_background(step, seed):
    points = np.round(blobs(100_000, seed=seed)[0] / step) * step
    assert np.mean(default_labels(points) == NOISE) < 0.01


def test_an_even_lattice_is_one_cluster():
    assert not default_labels(np.indices((40, 40)).reshape(2, -1).T).any()


@pytest.mark.parametrize("seed", range(1, 4))
def test_customers_who_buy_nothing_are_a_cluster_of_their_own(seed):
    points, truth = purchases(4000, np.random.default_rng(seed), idle=0.6)
    assert ari(truth, default_labels(points)) > 0.9


@pytest.mark.parametrize("form", [np.asarray, np.log1p])
def test_counts_that_are_mostly_zero_give_their_groups(form):
    points, truth = purchases(4000, np.random.default_rng(1))
    assert ari(truth, default_labels(form(points))) > 0.9


@pytest.mark.parametrize("unrounded", [0.01, 0.1])
def test_a_mostly_rounded_column_makes_no_slices(unrounded):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(20_000, 3)) * [2, 1, 1]
    points[:, 0] = np.where(rng.random(len(points)) < unrounded, points[:, 0], points[:, 0].round())
    assert n_found(default_labels(points)) == 1


def test_copies_that_differ_by_rounding_count_as_one_row():
    points, truth = (np.repeat(part, 20, axis=0) for part in blobs(600))
    points += np.random.default_rng(0).normal(0, 1e-6, points.shape)
    assert ari(truth, default_labels(points)) > 0.98


def test_each_level_of_a_lone_category_is_a_cluster():
    truth = np.repeat(np.arange(3), [500, 300, 100])
    assert ari(truth, default_labels(np.eye(3)[truth])) == 1
