"""The outlier score against its definition."""

import numpy as np
from scipy.spatial.distance import cdist

from gridpeak_algorithms.density import outliers
from gridpeak_algorithms.density.outliers import NEAR_CELLS, Neighbourhoods


def scores(points, weight=None, spread=None):
    weight = np.ones(len(points)) if weight is None else weight
    spread = np.zeros(len(points)) if spread is None else spread
    around = Neighbourhoods.around(points, points, spread, weight, len(points))
    return around.distances(points, np.arange(len(points)))


def test_on_single_rows_it_is_the_root_mean_square_distance_to_the_nearest(monkeypatch):
    monkeypatch.setattr(outliers, "_BLOCK", 70)
    for d in 2, 20:
        points = 1e6 + np.random.default_rng(d).normal(size=(300, d))
        nearest = np.sort(cdist(points, points, "sqeuclidean"))[:, :NEAR_CELLS]
        np.testing.assert_allclose(scores(points), np.sqrt(nearest.mean(axis=1)), rtol=1e-6)


def test_a_cell_counts_with_its_weight_and_its_spread():
    """A tenth of the weight is 2: the first cell's one row, and one of the second's."""
    points, weight = np.array([[0.0], [3.0], [50.0]]), np.array([1.0, 9, 10])
    found = scores(points, weight, np.array([0.0, 4, 1]))
    np.testing.assert_allclose(found, np.sqrt([(0 + 9 + 4) / 2, 4, 1]))


def test_a_cell_of_scattered_rows_does_not_make_its_neighbours_unusual():
    points = np.random.default_rng(0).normal(size=(200, 2))
    spread = np.append(1e6, np.zeros(199))
    assert scores(points, spread=spread).max() < 3
