from typing import get_args

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from arrays import atlas_of, blobs
from gridpeak_algorithms import gmm
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.choices import Covariance
from gridpeak_algorithms.errors import InputError
from workloads import draw


def random_mixture(d, full):
    rng = np.random.default_rng(d)
    roots = rng.normal(size=(5, d, d + 1))
    covariances = roots @ roots.transpose(0, 2, 1) if full else rng.uniform(0.1, 3, (5, d))
    mixture = gmm.Mixture(rng.dirichlet(np.ones(5)), 4 * rng.normal(size=(5, d)), covariances)
    return mixture, 5 * rng.normal(size=(4500, d))


@pytest.mark.parametrize("full", [True, False])
@pytest.mark.parametrize("d", [1, 2, 7, 8, 13])
def test_the_rule_matches_the_textbook_density(d, full):
    mixture, points = random_mixture(d, full)
    normals = map(multivariate_normal, mixture.centres, mixture.covariances, strict=True)
    joint = np.column_stack([normal.logpdf(points) for normal in normals]) + np.log(mixture.weights)
    assert np.array_equal(mixture.labels(points), joint.argmax(axis=1))
    assert np.allclose(mixture.probabilities(points), softmax(joint, axis=1))
    assert np.allclose(mixture.log_likelihood(points), logsumexp(joint, axis=1))


@pytest.mark.parametrize("full", [True, False])
def test_a_rows_result_is_the_same_anywhere_in_a_batch_and_in_either_width(full):
    mixture, points = random_mixture(7, full)
    narrow = np.asfortranarray(points, np.float32)
    order = np.random.default_rng(0).permutation(len(points))[:3001]
    for method in (mixture.labels, mixture.probabilities, mixture.log_likelihood):
        assert np.array_equal(method(narrow)[order], method(narrow[order].astype(float)))
        assert len(method(narrow[:0])) == 0


def test_arrays_that_do_not_match_are_refused():
    with pytest.raises(ValueError, match="shape"):
        gmm.Mixture(np.ones(2) / 2, np.zeros((2, 3)), np.ones((2, 3, 2)))
    with pytest.raises(ValueError, match="do not match"):
        random_mixture(2, True)[0].labels(np.zeros((4, 9)))


@pytest.mark.parametrize("covariance", get_args(Covariance))
def test_the_fit_matches_scikit_learn(covariance):
    points = load_iris().data
    reference = GaussianMixture(3, covariance_type=covariance, tol=1e-8, random_state=0).fit(points)
    rule = gmm.fit(atlas_of(points).cells, k=3, covariance=covariance).rule
    assert rule.log_likelihood(points).mean() == pytest.approx(reference.score(points), rel=1e-4)
    assert adjusted_rand_score(rule.labels(points), reference.predict(points)) == 1


def test_the_spread_inside_cells_counts():
    points = blobs(20_000, [(0, 0)])[0] * [1, 3]
    rule = gmm.fit(atlas_of(points, max_cells=8).cells, k=1, covariance="diag").rule
    assert rule.covariances[0] == pytest.approx(points.var(axis=0), rel=1e-5)


def test_rows_restore_the_correlations_that_cells_hide():
    points = blobs(8000, [(0, 0), (20, 0)])[0] @ [[1, 1], [0, 0.01]]
    cells = atlas_of(points, max_cells=64).cells
    rule = gmm.fit(cells, k=2, rows=Cells.of_points(points)).rule
    reference = GaussianMixture(2, reg_covar=1e-9, random_state=0).fit(points).score(points)
    assert rule.log_likelihood(points).mean() == pytest.approx(reference, abs=0.01)


def test_components_with_few_sampled_rows_still_claim_the_others():
    points, truth = draw("embed", 12_000)
    cells = atlas_of(points[:6000], max_cells=2000).cells
    rule = gmm.fit(cells, k=100, rows=Cells.of_points(points[:6000])).rule
    assert adjusted_rand_score(rule.labels(points[6000:]), truth[6000:]) > 0.9


def test_bic_finds_two_components_about_one_centre():
    points = blobs(2000, [(0, 0)])[0] * np.tile([[5, 0.3], [0.3, 5]], (1000, 1))
    assert gmm.fit(Cells.of_points(points)).chosen == {"k": 2}


def test_an_unknown_covariance_is_refused():
    with pytest.raises(InputError, match="spherical"):
        gmm.fit(Cells.of_points(blobs(9)[0]), covariance="tied")


@pytest.mark.parametrize("full", [False, True])
def test_wide_float32_rows_get_the_labels_and_densities_of_float64(full):
    mixture, points = random_mixture(130, full)
    narrow = points.astype(np.float32)
    np.testing.assert_array_equal(mixture.labels(narrow), mixture.probabilities(points).argmax(1))
    densities = mixture.log_likelihood(narrow), mixture.log_likelihood(points)
    np.testing.assert_allclose(*densities, rtol=1e-4)


def test_wide_full_covariances_give_the_densities_of_scipy():
    mixture, points = random_mixture(259, True)
    parts = zip(mixture.weights, mixture.centres, mixture.covariances, strict=True)
    logs = [np.log(w) + multivariate_normal(mean, cov).logpdf(points) for w, mean, cov in parts]
    np.testing.assert_allclose(mixture.log_likelihood(points), logsumexp(logs, axis=0), rtol=1e-8)
