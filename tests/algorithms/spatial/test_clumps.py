import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

from arrays import scattered_blobs
from gridpeak_algorithms.spatial.clumps import census, find_clumps


@pytest.mark.parametrize("d", [1, 2, 8, 100])
def test_clumps_are_the_planted_blobs(d):
    points, truth = scattered_blobs(400, 20, d)
    labels = find_clumps(points, np.arange(len(points)), 8)
    assert np.mean(labels >= 0) > 0.98
    assert ari(truth[labels >= 0], labels[labels >= 0]) > 0.98
    assert census(points).n_clumps == pytest.approx(400, rel=0.15)


def test_units_and_origin_change_no_clump():
    points = scattered_blobs(100, 20, 3)[0]
    found = [find_clumps(one, np.arange(2000), 8) for one in (points, points * 2.0**-30 + 1)]
    assert np.array_equal(*found)


@pytest.mark.parametrize("d", [1, 2, 8, 64])
@pytest.mark.parametrize("shape", ["normal", "uniform", "standard_cauchy", "lognormal"])
def test_shapeless_data_is_not_clumpy(shape, d):
    assert census(getattr(np.random.default_rng(0), shape)(size=(8000, d)), rate=0.01) is None


def test_a_lattice_is_not_clumpy():
    points = np.indices((20, 20, 20)).reshape(3, -1).T.astype(float)
    assert census(np.random.default_rng(0).permutation(points), rate=0.01) is None


@pytest.mark.parametrize(("repeats", "noise"), [(3, 1e-5), (20, 1e-12)])
def test_near_copies_of_rows_are_no_clumps(repeats, noise):
    rng = np.random.default_rng(0)
    points = rng.permutation(np.repeat(rng.random((500, 2)), repeats, axis=0))
    assert census(points + noise * rng.normal(size=points.shape)) is None


@pytest.mark.parametrize("n", [1, 2, 3])
def test_a_few_rows_have_no_clumps(n):
    assert census(np.arange(n, dtype=float)[:, None], rate=0.01) is None
