import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

from arrays import blobs
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.features.projection import in_view, principal_plane
from gridpeak_algorithms.grid.accumulate import summarise
from gridpeak_algorithms.metrics import scores
from gridpeak_algorithms.metrics.agreement import agreement
from gridpeak_algorithms.metrics.scores import elbow, silhouette_values
from gridpeak_algorithms.spatial.nearest_centre import nearest


def agreement_of(first, second):
    pairs, counts = np.unique(np.column_stack([first, second]), axis=0, return_counts=True)
    return agreement(*pairs.T, counts)


def judged(points, label, size=8192):
    """The arguments of the scores, for a function that labels rows."""
    clusters = summarise(points, np.ones(len(points)), label(points))
    rows = scores.draw(Cells.of_points(points), size, 0, complete=True)
    return clusters, rows, np.searchsorted(clusters.key, label(rows.points))


def voronoi(points, k):
    return lambda rows: nearest(rows, points[:k])[0]


def test_the_elbow_of_the_textbook_curve_is_three():
    assert elbow(range(1, 7), [800, 320, 150, 110, 95, 82]) == 3


def test_the_silhouette_of_the_textbook_row():
    points = np.array([0, -2, -3, -5, 6, 7, 8, 9.0])[:, None]
    assert silhouette_values(points, np.repeat([0, 1], 4))[0] == pytest.approx(0.556, abs=5e-4)


@pytest.mark.parametrize(
    ("n", "classes", "clusters"),
    [(12, 3, 4), (200, 2, 1), (200, 1, 1), (300, 40, 7), (50, 50, 3), (60_000, 4, 9)],
)
def test_agreement_matches_scikit_learn(n, classes, clusters):
    rng = np.random.default_rng(n)
    truth = (classes * rng.random(n) ** 2).astype(int)
    found = np.where(rng.random(n) < 0.6, truth % clusters, rng.integers(clusters, size=n)) - 1
    table = metrics.cluster.contingency_matrix(truth, found)
    expected = {
        "acc": table[linear_sum_assignment(table, maximize=True)].sum() / n,
        "ari": metrics.adjusted_rand_score(truth, found),
        "ami": metrics.adjusted_mutual_info_score(truth, found),
        "nmi": metrics.normalized_mutual_info_score(truth, found),
    }
    assert agreement_of(truth, found) == pytest.approx(expected, abs=1e-7)


def test_agreement_of_a_trillion_rows_does_not_overflow():
    first, second = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    found = agreement(first, second, np.array([9, 1, 1, 9]) * 50_000_000_000)
    assert (found["acc"], found["ari"]) == pytest.approx((0.9, 0.64))
    assert found["ami"] == pytest.approx(found["nmi"])


def test_scores_of_few_rows_are_exact():
    points = blobs(500)[0].round(0) + 1e6
    label = voronoi(points, 5)
    clusters, rows, members = judged(points, label)
    labels, near_zero = label(points), points - 1e6
    found = scores.silhouettes(clusters, rows, members)
    assert found.mean == pytest.approx(metrics.silhouette_score(near_zero, labels))
    assert found.standard_error == 0
    assert scores.davies_bouldin(clusters, rows, members) == pytest.approx(
        metrics.davies_bouldin_score(near_zero, labels)
    )
    assert scores.calinski_harabasz(clusters) == pytest.approx(
        metrics.calinski_harabasz_score(near_zero, labels)
    )


@pytest.mark.parametrize(("d", "k"), [(1, 2), (2, 3), (2, 400), (10, 30), (100, 8)])
def test_sampled_scores_are_close_to_scikit_learns(d, k):
    rng = np.random.default_rng(k)
    points = blobs(6000, rng.uniform(-6, 6, (7, d)))[0]
    label = voronoi(points, k)
    clusters, rows, members = judged(points, label, size=4000)
    found = scores.silhouettes(clusters, rows, members)
    assert found.mean == pytest.approx(metrics.silhouette_score(points, label(points)), abs=0.02)
    assert 0 < found.standard_error < 0.01
    assert scores.davies_bouldin(clusters, rows, members) == pytest.approx(
        metrics.davies_bouldin_score(points, label(points)), rel=0.02
    )


def test_the_sampled_silhouette_of_rings_is_close_to_scikit_learns():
    rng = np.random.default_rng(0)
    turn, radius = rng.uniform(0, 2 * np.pi, 6000), rng.integers(1, 8, 6000)
    points = radius[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])
    found = scores.silhouettes(*judged(points, lambda p: np.hypot(*p.T).round().astype(int)))
    assert found.mean == pytest.approx(metrics.silhouette_score(points, radius), abs=0.02)


def test_a_draw_follows_the_weights():
    cells = Cells.of_points(np.arange(4000.0)[:, None], np.repeat([3e-9, 1e-9], 2000))
    assert np.mean(scores.draw(cells, 1000, 0, complete=True).points < 2000) == 0.75


def test_contact_is_zero_across_gaps_only():
    points = blobs(900)[0]
    apart, cut = (judged(points, voronoi(points, k))[1:] for k in (3, 9))
    assert scores.contact(*apart) == 0
    assert scores.contact(*cut) > 0.02


@pytest.mark.parametrize("d", [3, 200])
def test_the_principal_plane_matches_the_singular_vectors(d):
    points = np.random.default_rng(0).normal(size=(500, d)) * np.r_[9, 5, np.ones(d - 2)] + 1e6
    left, values, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    places, shares = principal_plane(points)
    assert abs(places) == pytest.approx(abs(left * values)[:, :2], abs=1e-3)
    assert shares == pytest.approx(values[:2] ** 2 / (values**2).sum())


def test_only_a_far_out_row_is_left_out_of_view():
    points = np.vstack([blobs(300)[0], [1e12, 0]])
    assert np.flatnonzero(~in_view(points)).tolist() == [300]
