import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from arrays import blobs, sample_of
from exact import assert_as_scikit_learn, fit, nearest_core_labels
from gridpeak.dbscan import cost
from gridpeak.dbscan.shuffle import Spill
from gridpeak.dbscan.spill import SpillFiles
from gridpeak.execution.runner import ThreadRunner
from gridpeak_algorithms.dbscan import pairs
from gridpeak_algorithms.dbscan.auto_eps import choose_min_samples
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.transform import EARTH_RADIUS


def random_case(seed):
    """Points of any dimension from 1 to 10, with an eps near their spacing, and a partitioning."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(30, 700), seed % 10 + 1
    centres = rng.uniform(-6, 6, (rng.integers(1, 8), d))
    points = centres[rng.integers(len(centres), size=n)] + rng.normal(size=(n, d))
    if rng.random() < 0.3:  # repeats, and distances of exactly eps
        points = np.round(points)
    if rng.random() < 0.3:
        points[rng.integers(n, size=2)] = rng.choice([-1e12, 1e12], (2, d))
    spacing = np.sort(np.linalg.norm(points[:20, None] - points, axis=2))[:, rng.integers(1, 25)]
    eps = max(np.median(spacing), 0.01) * rng.choice([0.5, 1, 1, 1, 3])
    eps = float(np.ceil(eps) if (points == np.round(points)).all() else eps * 1.001)
    weights = [None, rng.integers(0, 4, n), rng.exponential(size=n)][rng.integers(3)]
    layout = {
        "cuts": rng.integers(n, size=rng.integers(4)),
        "tile": int(rng.integers(n // 5, 3 * n)),
    }
    return points, {"eps": eps, "min_samples": int(rng.integers(1, 20)), "weights": weights}, layout


@pytest.mark.parametrize("seed", range(60))
def test_cores_noise_and_clusters_are_those_of_scikit_learn(seed):
    points, settings, layout = random_case(seed)
    fitted = fit(points, **settings, **layout)
    assert_as_scikit_learn(fitted, points, **settings)
    nearest = nearest_core_labels(fitted, points, points, settings["eps"])
    np.testing.assert_array_equal(fitted.labels, nearest)
    np.testing.assert_array_equal(fitted.predicted, fitted.labels)


@pytest.mark.parametrize("seed", range(100, 110))
def test_row_order_parts_and_tiles_change_no_label(seed):
    points, settings, layout = random_case(seed)
    order = np.random.default_rng(seed).permutation(len(points))
    whole, weights = fit(points, **settings), settings["weights"]
    shuffled = settings | {"weights": None if weights is None else weights[order]}
    np.testing.assert_array_equal(
        fit(points[order], **shuffled, **layout).labels, whole.labels[order]
    )


@pytest.mark.parametrize("seed", range(200, 210))
def test_a_new_row_takes_the_cluster_of_its_nearest_core_row(seed):
    points, settings, layout = random_case(seed)
    shift = np.random.default_rng(seed).normal(size=points.shape) / np.sqrt(points.shape[1])
    new = points + shift * settings["eps"]
    fitted = fit(points, new=new, **settings, **layout)
    nearest = nearest_core_labels(fitted, points, new, settings["eps"])
    np.testing.assert_array_equal(fitted.predicted, nearest)


def test_clusters_that_snake_through_many_tiles_stay_whole_and_apart():
    angle = np.sqrt(np.linspace(10, 3600, 3000))
    arm = np.column_stack([angle * np.cos(angle), angle * np.sin(angle)])
    order = np.random.default_rng(0).permutation(6000)
    points = np.vstack([arm, -arm])[order]
    fitted = fit(points, eps=1.0, min_samples=3, tile=300, cuts=[1000, 1001])
    assert len(fitted.model.clustering.details["core_counts"]) > 50
    assert adjusted_rand_score(order < 3000, fitted.labels) == 1


@pytest.mark.parametrize("eps", [1e-200, 1e-9, 0.05, 0.6, 9, 1e13, 1e200])
def test_any_eps_is_exact(eps):
    points = np.repeat(blobs(1000)[0], np.arange(1000) % 4, axis=0)
    points[0] = 1e12
    fitted = fit(points, eps=eps, min_samples=3, tile=400)
    assert_as_scikit_learn(fitted, points, min(eps, 1e100), 3)


@pytest.mark.parametrize("eps", [0.1, 0.2, 0.5])
def test_distances_of_exactly_eps_round_as_in_scikit_learn(eps):
    points = np.random.default_rng(0).integers(0, int(250 * eps), (900, 2)) * 0.1
    assert_as_scikit_learn(fit(points, eps=eps, min_samples=5, tile=300), points, eps, 5)


@pytest.mark.parametrize("seed", range(300, 330))
def test_products_give_the_labels_of_the_trees(seed, monkeypatch):
    points, settings, layout = random_case(seed)
    settings["eps"] *= [1, 1, 1, 1, 1e-200, 1e200][seed % 6]
    new = np.vstack([points + 0.5, points[:3] * 1e100])
    monkeypatch.setattr(pairs, "_TREE_FEATURES", 99)
    by_tree = fit(points, new=new, **settings, **layout)
    monkeypatch.setattr(pairs, "_TREE_FEATURES", 0)
    monkeypatch.setattr(pairs, "_BLOCK", 50)
    monkeypatch.setattr(pairs, "_SPEED", [1e9, 1e9, 100, 30, 10][seed % 5])  # when trees stop
    by_products = fit(points, new=new, **settings, **layout)
    for name in "labels", "core", "predicted":
        np.testing.assert_array_equal(getattr(by_products, name), getattr(by_tree, name))


def test_wide_rows_are_exact():
    points, _ = blobs(600, np.random.default_rng(0).normal(0, 2, (4, 100)))
    fitted = fit(points, eps=12.5, min_samples=10, tile=200)
    assert 0 < fitted.core.sum() < 600
    assert_as_scikit_learn(fitted, points, 12.5, 10)


def test_cosine_is_that_of_scikit_learn():
    points, _ = blobs(900, [(5, 0, 0, 1), (0, 5, 0, 1), (-5, 0, 0, 1)])
    fitted = fit(points, metric="cosine", eps=0.005, min_samples=6, tile=300)
    assert 0 < fitted.core.sum() < 900
    assert_as_scikit_learn(fitted, points, 0.005, 6, metric="cosine")


@pytest.mark.parametrize("metres", [100, 30_000, 2e6, 3e7])
def test_geo_is_the_haversine_of_scikit_learn(metres):
    rng = np.random.default_rng(0)
    towns = np.array([[0, 180], [90, 0], [-90, 0], [65, -179.9], [10, 10]])
    spread = np.degrees(min(metres, 5e6) / EARTH_RADIUS) * 3
    points = towns[np.arange(1000) % 5] + rng.normal(0, spread, (1000, 2))
    points = np.column_stack([points[:, 0].clip(-90, 90), (points[:, 1] + 180) % 360 - 180])
    fitted = fit(points, metric="geo", eps=metres, min_samples=6, tile=300)
    angle = metres / EARTH_RADIUS
    assert_as_scikit_learn(fitted, np.radians(points), min(angle, np.pi), 6, metric="haversine")


def test_a_row_without_weight_can_be_a_core_row_that_joins_clusters():
    points, weights = np.array([[0.0], [1], [2], [9]]), [2, 0, 2, 0]
    assert fit(points, weights=weights, eps=1, min_samples=2).labels.tolist() == [0, 0, 0, -1]


def test_fractional_weights_reach_their_sum_despite_rounding():
    fitted = fit(np.arange(10.0)[:, None], weights=[0.1] * 10, eps=20, min_samples=1)
    assert fitted.core.all()


def test_clusters_are_numbered_by_falling_weight_with_exact_statistics():
    points, _ = blobs(3000)
    weights = np.random.default_rng(0).integers(0, 5, 3000)
    fitted = fit(points, weights=weights, eps=0.15, min_samples=9, tile=500)
    clusters, labels = fitted.model.clusters, fitted.labels + 1
    np.testing.assert_array_equal(clusters.count, np.bincount(labels))
    np.testing.assert_array_equal(clusters.weight, np.bincount(labels, weights))
    sums = np.bincount(labels, weights * points[:, 0])
    np.testing.assert_allclose(clusters.mean[:, 0] * clusters.weight, sums, atol=1e-8)
    assert (np.diff(clusters.weight[1:]) <= 0).all()


@pytest.mark.parametrize("eps", [0.01, 1000])
def test_no_task_holds_more_than_a_tile_when_one_ball_holds_most_rows(eps, monkeypatch):
    points, sizes = blobs(4000)[0], []
    points[:3000] = 0
    gather = SpillFiles.gather

    def recording(self, ranges):
        sizes.append(sum(stop - start for _, start, stop in ranges))
        return gather(self, ranges)

    monkeypatch.setattr(SpillFiles, "gather", recording)
    fitted = fit(points, eps=eps, min_samples=2500, tile=500)
    assert max(sizes) <= 500
    assert_as_scikit_learn(fitted, points, eps, 2500)


def test_tasks_may_run_twice():
    class Twice(ThreadRunner):
        def fold(self, step, work, *rest):
            return super().fold(step, lambda *task: [work(*task), work(*task)][1], *rest)

    points, settings, layout = random_case(1)
    twice = fit(points, runner=Twice(), **settings, **layout)
    np.testing.assert_array_equal(twice.labels, fit(points, **settings).labels)


def test_a_job_that_cannot_finish_is_refused_with_an_estimate(monkeypatch):
    monkeypatch.setattr(cost, "_TERMS_PER_HOUR", 1e7 / sum(ThreadRunner().threads()))
    points = np.random.default_rng(0).normal(size=(4000, 40))
    with pytest.raises(InputError, match=r"would take about \de\+0[67] distances.*hours.*gsdpc"):
        fit(points, eps=3, tile=2**14)
    assert fit(points, eps=100, tile=2**14).core.all()


def test_a_hopeless_job_is_refused_before_any_row_is_spilled(monkeypatch):
    monkeypatch.setattr(cost, "_TERMS_PER_HOUR", 1e5 / sum(ThreadRunner().threads()))
    monkeypatch.delattr(Spill, "write")
    with pytest.raises(InputError, match="would take about"):
        fit(np.random.default_rng(0).normal(size=(4000, 40)))


def test_the_chosen_min_samples_stops_growing_with_the_rows():
    rng = np.random.default_rng(0)
    small, large = (sample_of(rng.normal(size=(n, 8)), size=1000) for n in (10_000, 100_000))
    assert choose_min_samples(small) == choose_min_samples(large) < 128


@pytest.mark.parametrize("n", [600, 150_000])
@pytest.mark.parametrize("min_samples", [None, 20])
def test_the_chosen_eps_finds_blobs(n, min_samples):
    points, truth = blobs(n)
    points[0] = 1e12
    fitted = fit(points, min_samples=min_samples, new=points[:1])
    assert adjusted_rand_score(truth, fitted.labels) > 0.8
    assert "eps" in fitted.model.clustering.chosen


def test_the_choice_ignores_the_unit_of_the_weights():
    points, weights = blobs(900)[0], np.random.default_rng(0).uniform(1, 2, 900)
    small, large = (fit(points, weights=weights * unit).labels for unit in (1e-9, 1e9))
    np.testing.assert_array_equal(small, large)
    assert small.max() == 2


def test_the_chosen_eps_joins_values_on_a_lattice():
    points, truth = blobs(30_000)
    assert adjusted_rand_score(truth, fit(np.round(points)).labels) > 0.95


@pytest.mark.parametrize("n", [1, 50])
def test_equal_rows_are_one_cluster(n):
    assert (fit(np.ones((n, 3))).labels == 0).all()
