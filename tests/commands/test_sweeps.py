from itertools import pairwise

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import make_circles

import gridpeak
from arrays import blobs
from gridpeak.execution.runner import Runner
from gridpeak_algorithms import kmeans
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.kmeans.path import kmeans_path
from gridpeak_algorithms.metrics.pc_chart import PCChart
from gridpeak_algorithms.spatial.lloyd import Solution, assign
from results import job

BALLS = ((0, 0), (8, 0.5), (16, 0), (24, 0.5))


@pytest.mark.parametrize("algorithm", ["kmeans", "gsdpc"])
def test_a_sweep_recommends_and_saves_the_planted_k(tmp_path, algorithm):
    # The silhouette alone would take the close pair for one cluster.
    points, truth = blobs(3000, ((0, 0), (9, 0), (80, 0), (0, 80), (80, 80)))
    result = job("sweep", tmp_path, points, None, {"truth": truth}, algorithm=algorithm, k="2..8")
    assert result.summary["best_k"] == result.n_clusters == 5
    assert [row["k"] for row in result.summary["sweep"]] == list(range(2, 9))
    assert result.scores["ari"] > 0.95
    assert len(gridpeak.load_model(result.output).ids) == 5


def test_a_sweep_takes_the_most_real_clusters_outside_the_natural_k(tmp_path):
    points = blobs(600, ((0, 0), (12, 0), (80, 0), (92, 0)))[0]
    result = job("sweep", tmp_path, points, algorithm="kmeans", k=[3, 2, 3])
    assert (result.summary["best_k"], result.summary["natural_k"]) == (3, 4)
    assert result.summary["silhouette_k"] == 2
    assert "Widen the sweep" in result.report()


@pytest.mark.parametrize("command", ["sweep", "compare"])
def test_rows_are_read_no_more_often_than_by_one_fit(tmp_path, monkeypatch, command):
    passes, fold = [], Runner.fold
    monkeypatch.setattr(Runner, "fold", lambda *args: passes.append(args[1]) or fold(*args))
    points, options = blobs(80_000)[0], {"max_cells": 256, "report": False}
    job("fit", tmp_path, points, **options)
    once = passes.copy()
    job(command, tmp_path, points, k=3, **options)
    assert once and passes == once * 2


def test_inertia_never_rises_even_when_the_search_is_poor(monkeypatch):
    def crowded(points, weights, k, seed, patience=0):
        return Solution(points[np.argsort(points[:, 0] * (-1) ** k)[:k]], None, None, 0)

    monkeypatch.setattr(kmeans, "search", crowded)
    cells = Cells.of_points(blobs(2000, np.random.default_rng(0).uniform(0, 200, (20, 2)))[0])
    ladder = kmeans_path(cells, range(1, 21))
    inertias = [assign(cells.mean, cells.weight, one.rule.centres).inertia for one in ladder]
    assert all(a >= b for a, b in pairwise(inertias))


def test_the_default_range_stops_at_the_distinct_rows(tmp_path):
    summary = job("sweep", tmp_path, [[0], [1], [5]] * 4, algorithm="kmeans").summary
    assert [row["k"] for row in summary["sweep"]] == [2, 3]


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("sweep", {"algorithm": "gravity"}, "takes no number of clusters"),
        ("sweep", {"algorithm": "dbscan"}, "takes no number of clusters"),
        ("sweep", {"algorithm": "kmeans", "passes": 2}, "does not use `passes`"),
        ("sweep", {"algorithm": "kmeans", "k": "2..40"}, "only 30 distinct rows"),
        ("sweep", {"k": ""}, "`k` is empty"),
        ("sweep", {"chart_features": "x0;z"}, "'z', which is not among the features"),
        ("compare", {"algorithms": []}, "`algorithms` is empty"),
    ],
)
def test_bad_options_are_refused(tmp_path, command, options, message):
    with pytest.raises(gridpeak.InputError, match=message):
        job(command, tmp_path, blobs(30)[0], **options)


def test_nested_splits_are_stable_and_never_cross():
    rng = np.random.default_rng(0)
    labellings = [rng.permutation(8)[np.arange(800) * k // 800] for k in (2, 4, 8)]
    chart = PCChart.of([2, 4, 8], labellings, rng.random(800))
    assert chart.stability == pytest.approx(1)
    for flow in chart.flows:
        assert flow.sum() == pytest.approx(1)
        assert np.all(np.diff(flow.argmax(axis=0)) >= 0)


def test_the_stability_of_a_worked_example():
    # Halves, then thirds: a sixth of the rows strays, of the half that could.
    chart = PCChart.of([2, 3], [np.arange(6) // 3, np.arange(6) // 2], np.ones(6))
    assert chart.stability == pytest.approx(1 - (1 / 6) / (1 / 2))


@pytest.mark.parametrize("algorithm", ["kmeans", "spectral", "gsdpc"])
def test_the_pc_chart_ranks_the_separating_feature_first(tmp_path, algorithm):
    points = blobs(800, BALLS)[0]
    points = np.column_stack([points[:, 0] > 12, points[:, ::-1]])
    options = {"algorithm": algorithm, "k": "2..7", "chart_features": "each", "scale": "none"}
    result = job("sweep", tmp_path, points, ["flag", "y", "x"], **options)
    x, y, flag = result.summary["feature_charts"]
    assert (x["features"], y["features"], flag["ks"]) == (["x"], ["y"], [1, 2])
    assert x["stability"] > y["stability"] + 0.1


def test_a_comparison_scores_each_algorithm_exactly_against_the_truth(tmp_path):
    points, truth = make_circles(1200, noise=0.04, factor=0.4, random_state=0)
    options = {"algorithms": "kmeans,hierarchical,gravity", "k": 2, "linkage": "single"}
    result = job("compare", tmp_path, points, None, {"truth": truth}, **options)
    for line, model in zip(result.summary["comparison"], result.compared, strict=True):
        assert line["ari"] == pytest.approx(
            metrics.adjusted_rand_score(truth, model.labels_of(points))
        )
    assert result.summary["best_algorithm"] == result.model.algorithm == "hierarchical"
    assert "linkage" not in result.compared[0].parameters
    assert "kmeans: 2 clusters" in result.report()


def test_a_comparison_without_truth_prefers_rings_to_round_slices(tmp_path):
    points = make_circles(2000, noise=0.04, factor=0.4, random_state=0)[0]
    result = job("compare", tmp_path, points, algorithms="kmeans,spectral", k=2)
    slices, rings = result.summary["comparison"]
    assert slices["silhouette"] > rings["silhouette"]
    assert result.summary["best_algorithm"] == "spectral"
    assert (slices["verdict"], rings["verdict"]) == ("continuous", "distinct")
    assert "Gaps or deep valleys surround the clusters" in result.report()
