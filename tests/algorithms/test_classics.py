"""What K-means, GMM, FCM, spectral and hierarchical clustering have in common."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from arrays import atlas_of, blobs, row_labels
from gridpeak.methods import METHODS
from gridpeak_algorithms.errors import InputError

VARIANTS = {
    "kmeans": ("kmeans", {}),
    "gmm": ("gmm", {}),
    "gmm-diag": ("gmm", {"covariance": "diag"}),
    "gmm-spherical": ("gmm", {"covariance": "spherical"}),
    "fcm": ("fcm", {}),
    "spectral": ("spectral", {}),
    **{
        name: ("hierarchical", {"linkage": name})
        for name in ("ward", "single", "complete", "average")
    },
}
POINTS, TRUTH = blobs(600)
REPEATS = np.random.default_rng(0).integers(1, 4, len(POINTS))

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=VARIANTS)
def labels_of(request):
    name, options = VARIANTS[request.param]

    def labels_of(points, k=None, weights=None, max_cells=None):
        atlas = atlas_of(points, weights, max_cells)
        clustering = METHODS[name].fit(atlas.cells, k=k, **options)
        assert clustering.chosen.get("k") == (None if k else clustering.n_clusters)
        assert clustering.n_clusters == (k or clustering.n_clusters)
        return row_labels(atlas, clustering, points)

    return labels_of


def same(first, second):
    return adjusted_rand_score(first, second) == 1


DISGUISES = {
    "plain": POINTS,
    "float32 far from zero": (POINTS + 1e5).astype(np.float32),
    "timestamps": POINTS + 1.7e9,
    "tiny": POINTS * 1e-6,
    "huge": POINTS * 1e6,
    "constant column": np.column_stack([POINTS, np.full(len(POINTS), 0.1)]),
    "rounded": POINTS.round(),
}


@pytest.mark.parametrize("k", [3, None])
@pytest.mark.parametrize("name", DISGUISES)
def test_three_blobs_are_found(labels_of, name, k):
    assert same(labels_of(DISGUISES[name], k), TRUTH)


@pytest.mark.parametrize("k", [3, None])
def test_three_blobs_are_found_on_cells_of_many_rows(labels_of, k):
    points, truth = blobs(6000)
    assert adjusted_rand_score(labels_of(points, k, max_cells=300), truth) > 0.999


@pytest.mark.parametrize("k", [10, None])
def test_ten_blobs_in_a_row_are_found(labels_of, k):
    points, truth = blobs(600, [(30 * i, 0) for i in range(10)])
    assert same(labels_of(points, k), truth)


@pytest.mark.parametrize("k", [4, None])
def test_a_far_row_does_not_hide_the_blobs(labels_of, k):
    labels = labels_of(np.vstack([POINTS, [1e12, 0]]), k)
    assert adjusted_rand_score(labels[:-1], TRUTH) > (0.85 if k else 0.9999)


@pytest.mark.parametrize("k", [4, None])
def test_a_heavy_point_does_not_hide_the_blobs(labels_of, k):
    labels = labels_of(np.vstack([POINTS, np.full((260, 2), 12.0)]), k)
    assert same(labels[: len(TRUTH)], TRUTH)


@pytest.mark.parametrize(("n", "k"), [(600, 5), (600, None), (10, None)])
def test_an_integer_weight_equals_copies(labels_of, n, k):
    points, repeats = POINTS[:n], REPEATS[:n]
    copies = labels_of(np.repeat(points, repeats, axis=0), k)
    assert same(copies, np.repeat(labels_of(points, k, repeats), repeats))


@pytest.mark.parametrize("k", [5, None])
def test_scaling_all_weights_changes_nothing(labels_of, k):
    light, heavy = (labels_of(POINTS, k, total * REPEATS / REPEATS.sum()) for total in (1, 1e9))
    assert same(light, heavy)


@pytest.mark.parametrize("k", [1, None])
@pytest.mark.parametrize("n", [1, 50])
def test_equal_rows_are_one_cluster(labels_of, n, k):
    assert labels_of(np.full((n, 3), 0.1), k).tolist() == [0] * n


def test_one_gaussian_is_one_cluster(labels_of):
    assert not labels_of(blobs(1000, [(0, 0)])[0]).any()


@pytest.mark.parametrize("k", [2, 5, 20])
def test_each_distinct_row_can_be_a_cluster(labels_of, k):
    assert same(labels_of(np.repeat(POINTS[:k], 3, axis=0), k), np.repeat(range(k), 3))


@pytest.mark.parametrize("n", [2, 3, 6])
def test_k_is_chosen_for_a_handful_of_rows(labels_of, n):
    assert set(labels_of(POINTS[:n])) <= set(range(n))


def test_more_clusters_than_distinct_rows_are_refused(labels_of):
    with pytest.raises(InputError, match="only 5 distinct"):
        labels_of(np.repeat(POINTS[:5], 3, axis=0), 8)
