"""What must not depend on the seed, and what `stability` says of the rest."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score as ari

from arrays import atlas_of, blobs, default_labels, row_labels
from gridpeak.methods import METHODS
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE
from quality_peers import prepared


def fit(points, seed, **options):
    atlas = atlas_of(points, seed=seed)
    found = METHODS["gsdpc"].fit(atlas.cells, seed=seed, **options)
    return row_labels(atlas, found, points), found.stability


def survival(labels, other):
    """Each cluster's Jaccard index with its best match."""
    both = np.zeros((labels.max() + 2, other.max() + 2))
    np.add.at(both, (labels + 1, other + 1), 1)
    either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
    return (both / np.maximum(either, 1))[1:, 1:].max(axis=1)


def test_stability_predicts_survival_under_another_seed(shared):
    points = prepared(shared / "labelled" / "text_banking77.parquet")
    labels, stability = fit(points, 0)
    survived = np.mean([survival(labels, fit(points, seed)[0]) for seed in (1, 2)], axis=0)
    assert spearmanr(stability, survived).statistic > 0.6


def test_clear_clusters_are_stable_and_the_pieces_of_one_mass_are_not():
    assert fit(blobs(3000)[0], 0)[1].min() > 0.98
    assert fit(np.random.default_rng(0).normal(size=(3000, 2)), 0, k=5)[1].mean() < 0.8


@pytest.mark.parametrize("seed", range(4))
def test_background_is_noise_and_never_a_cluster(seed):
    rng = np.random.default_rng(seed)
    points, truth = blobs(100_000, [(0, 0), (15, 0), (0, 15), (45, -20)], seed)
    background = rng.random(len(points)) < 0.03
    points[background] = rng.uniform(-30, 70, (background.sum(), 2))
    labels = fit(points, seed)[0]
    assert np.mean(labels[background] == NOISE) > 0.8
    assert np.mean(labels[~background] == NOISE) < 0.02
    assert labels.max() == truth.max()


def test_the_noise_grows_with_the_background_without_a_jump():
    rng = np.random.default_rng(0)
    points, scattered = blobs(20_000)[0], rng.uniform(-10, 22, (2400, 2))
    sizes = np.arange(0, 2401, 300)
    noise = [np.sum(default_labels(np.vstack([points, scattered[:n]])) == NOISE) for n in sizes]
    assert np.abs(np.diff(noise)).max() < 900
    assert noise[-1] > 1200


def test_an_earlier_run_decides_only_where_the_evidence_does_not():
    points, truth = blobs(2400, [(0, 0), (20, 0), (40, 0), (60, 0)])
    cut_in_two = np.where(points[:, 1] > 0, 7, 8)
    previous = np.choose(truth, [3, 3, cut_in_two, NOISE])
    found = METHODS["gsdpc"].fit(Cells.of_points(points), previous=previous, noise=False)
    assert ari(truth, found.labels) == 1
