import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score as ari

from arrays import atlas_of, blobs, row_labels
from gridpeak_algorithms import gravity
from gridpeak_algorithms.cells import Cells


def naive(points, k):
    distance = cdist(points, points)
    nearest = distance.argsort(axis=1)[:, 1 : k + 1]
    density = 5 / np.sort(distance)[:, 1:6].sum(axis=1)
    joined = np.zeros(distance.shape, bool)
    for row, near in enumerate(nearest):
        mutual = [other for other in near if row in nearest[other]]
        denser = [other for other in mutual if density[other] >= density[row]]
        joined[row, denser[:1] or mutual] = True
    return np.where(joined.any(axis=1), connected_components(joined, directed=False)[1], -1)


@pytest.mark.parametrize(("d", "k"), [(2, 5), (2, 12), (9, 5), (9, 30)])
def test_gravity_matches_a_naive_oracle(d, k):
    points = blobs(400, 5 * np.eye(3, d))[0]
    labels, expected = gravity.fit(Cells.of_points(points), neighbors=k).labels, naive(points, k)
    assert ari(expected, labels) == 1
    assert np.array_equal(expected < 0, labels < 0)


@pytest.mark.parametrize(
    ("name", "neighbors", "expected"),
    [
        ("aggregation", 37, 0.993),
        ("spiral", 15, 1.0),
        ("r15", 36, 0.993),
        ("ecoli", 49, 0.730),
        ("glass", 19, 0.294),
        ("iris", 16, 0.766),
    ],
)
def test_gravity_on_the_sets_of_its_paper(shared, name, neighbors, expected):
    table = np.loadtxt(shared / "papers" / f"{name}.csv", delimiter=",", skiprows=1)
    points, atlas = table[:, :-1], atlas_of(table[:, :-1])
    labels = row_labels(atlas, gravity.fit(atlas.cells, neighbors=neighbors), points)
    assert ari(table[:, -1], labels) == pytest.approx(expected, abs=0.0005)
