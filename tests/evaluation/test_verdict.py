"""The verdict, the stability of any algorithm's clusters, and the warnings."""

import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.datasets import make_moons

import gridpeak
from arrays import blobs
from gridpeak.cli import cli
from gridpeak.methods import METHODS
from gridpeak_algorithms.metrics.jaccard import best_jaccard
from gridpeak_algorithms.metrics.valleys import valley_depths
from results import job
from verdicts import MASSES, try_case

QUICK = {"report": False}


def with_k(algorithm, k):
    return {"algorithm": algorithm} | ({"k": k} if "k" in METHODS[algorithm].options else {})


@pytest.mark.parametrize("algorithm", METHODS)
def test_every_algorithm_tells_groups_from_one_mass(tmp_path, algorithm):
    rng, options = np.random.default_rng(0), with_k(algorithm, 3) | QUICK
    for name in "gaussian", "uniform", "log-normal", "pareto":
        assert job("run", tmp_path, MASSES[name](rng, 900, 2), **options).verdict != "distinct"
    result = job("run", tmp_path, blobs(900)[0], **options)
    assert result.verdict == "distinct"
    assert (result.clusters.nlargest(3, "size")[["stability", "valley"]] > 0.7).all(axis=None)


def test_the_verdict_is_right_on_random_cases():
    cases = [try_case(np.random.default_rng([7, n]), most=1000) for n in range(40)]
    right = [expected == verdict for _, expected, verdict, _ in filter(None, cases)]
    assert np.mean(right) >= 0.9


@pytest.mark.parametrize("d", [1, 2, 50])
@pytest.mark.parametrize("apart", [3.5, 4, 6])
def test_the_depth_is_that_between_two_gaussians(d, apart):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(30_000, d))
    points[:, 0] += apart * rng.choice([-0.5, 0.5], len(points))
    expected = 1 - 2 * norm.pdf(apart / 2) / norm.pdf(0)
    depths = valley_depths(points, (points[:, 0] > 0).astype(int), 2)
    assert depths == pytest.approx([expected] * 2, abs=0.12)


def test_a_border_counts_only_where_the_valley_is():
    points, truth = make_moons(2000, noise=0.05, random_state=0)
    assert valley_depths(points, truth, 2).min() > 0.9
    assert valley_depths(points, (points[:, 0] > 0.5).astype(int), 2).max() < 0.15


def test_a_thin_gap_is_a_valley_and_a_short_border_is_none():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 6000))
    side = (x > 0.5).astype(int)
    assert valley_depths(np.column_stack([x + 0.04 * side, y]), side, 2).min() > 0.85
    horseshoe = (abs(x - 0.5) > 0.25) | (y < 0.25)
    assert valley_depths(np.column_stack([x, y])[horseshoe], side[horseshoe], 2).max() < 0.5


@pytest.mark.parametrize("n", [150, 3000])
def test_many_dimensions_open_no_false_valley(tmp_path, n):
    points = np.random.default_rng(0).normal(size=(n, 300))
    for k in 2, 15:
        assert job("fit", tmp_path, points, **with_k("kmeans", k), **QUICK).verdict == "continuous"


def test_rounding_and_repeats_open_no_false_valley(tmp_path):
    rng = np.random.default_rng(0)
    for points in rng.poisson(3, (20_000, 2)), np.repeat(rng.normal(size=(300, 40)), 3, axis=0):
        assert job("run", tmp_path, points, **with_k("kmeans", 4), **QUICK).verdict == "continuous"


def test_piles_are_distinct_but_the_points_of_a_lattice_are_not(tmp_path):
    piles = np.repeat([[0, 0], [5, 1], [2, 9]], 300, axis=0)
    assert job("run", tmp_path, piles, **with_k("kmeans", 3), **QUICK).verdict == "distinct"
    lattice = np.random.default_rng(0).normal(0, 4, (40_000, 2)).round()
    result = job("run", tmp_path, lattice, algorithm="dbscan", eps=0.5, **QUICK)
    assert result.n_clusters > 300 and result.verdict == "continuous"


def test_a_far_group_that_the_sample_hardly_meets_is_distinct(tmp_path):
    points = np.random.default_rng(0).normal(size=(300_000, 2))
    points[:40] += 500
    options = {"init": "0,0;500,500", "scale": "none"} | QUICK
    assert job("run", tmp_path, points, algorithm="kmeans", **options).verdict == "distinct"


def test_a_high_silhouette_does_not_make_segments_clusters(tmp_path, capsys):
    points = np.random.default_rng(0).lognormal(0, 1.5, (5000, 2))
    result = job("run", tmp_path, points, **with_k("kmeans", 2), scale="none", quiet=False)
    assert result.scores["silhouette"] > 0.7
    for said in result.report(), capsys.readouterr().err, repr(result):
        assert "2 segments in 5,000 rows" in said
        assert "distinct" not in said


def test_a_group_that_is_cut_in_two_is_named(tmp_path):
    result = job(
        "run", tmp_path, blobs(3000, [(20 * i, 0) for i in range(5)])[0], **with_k("kmeans", 6)
    )
    assert "No valley shows around clusters 4, 5" in result.report()


def test_arbitrary_cuts_are_less_stable_than_groups(tmp_path):
    round_mass = np.random.default_rng(0).normal(size=(3000, 6))
    assert job("fit", tmp_path, round_mass, **with_k("kmeans", 4)).clusters.stability.mean() < 0.6
    assert (
        job("fit", tmp_path, blobs(3000)[0], **with_k("kmeans", 3)).clusters.stability.min() > 0.99
    )


def test_jaccard_of_a_worked_example():
    labels, other = np.array([0, 0, 0, 1, 1, -1]), np.array([5, 5, 2, -1, -1, 5])
    np.testing.assert_allclose(best_jaccard(labels, other, np.ones(6), 3), [0.5, 0, np.nan])


def test_sweep_and_compare_follow_the_verdict(tmp_path):
    points = np.random.default_rng(0).lognormal(size=(2000, 2))
    swept = job("sweep", tmp_path, points, algorithm="kmeans", k="2..5")
    assert {line["verdict"] for line in swept.summary["sweep"]} == {"continuous"}
    assert "No k that was tried gives real groups" in swept.report()
    compared = job("compare", tmp_path, points, algorithms="kmeans,gmm", k=3)
    assert "none finds real groups" in compared.report()
    swept = job("sweep", tmp_path, blobs(900)[0], algorithm="kmeans", k="3..6")
    assert [line["k"] for line in swept.summary["sweep"] if line["verdict"] == "distinct"] == [3]


RNG = np.random.default_rng(1)
TROUBLES = {
    "noise": (
        {"x": RNG.random(2000), "y": RNG.random(2000)},
        {"algorithm": "dbscan", "eps": 0.013},
    ),
    "giant": (
        {"x": RNG.pareto(1, 2000), "y": RNG.pareto(1, 2000)},
        {"algorithm": "kmeans", "k": 3, "scale": "none"},
    ),
    "feature": (
        {"in; come $(x)": RNG.normal(5e4, 1e4, 2000), "age": RNG.normal(40, 9, 2000)},
        {"algorithm": "kmeans", "k": 3, "scale": "none"},
    ),
}


@pytest.mark.parametrize("kind", TROUBLES)
def test_a_warning_comes_first_and_its_command_helps(tmp_path, kind):
    frame, options = pd.DataFrame(TROUBLES[kind][0]), TROUBLES[kind][1]
    frame.to_parquet(tmp_path / "in.parquet")
    result = gridpeak.run(tmp_path / "in.parquet", tmp_path / "o ut", **options, quiet=True)
    found, page = result.summary["warnings"][0], result.report()
    assert found["kind"] == kind
    assert page.index('<p class="warning">') < page.index('<p class="lead">')
    cli.main([*shlex.split(found["command"])[1:], "--quiet"], standalone_mode=False, obj={})
    again = gridpeak.Result.load(tmp_path / "o ut-next")
    call = gridpeak.run(frame, **options, quiet=True).summary["warnings"][0]["command"]
    for one in again, eval(call, {"gridpeak": gridpeak, "frame": frame}):
        assert kind not in [warning["kind"] for warning in one.summary["warnings"]]


def test_clusters_that_are_the_levels_of_a_category_get_a_warning():
    frame = pd.DataFrame({"x": RNG.normal(size=900), "shop": np.resize(["a", "b", "c"], 900)})
    options = {"features": "x,shop", "transform": "shop=category*5"} | with_k("kmeans", 3)
    (found,) = gridpeak.run(frame, **options, quiet=True).summary["warnings"]
    assert found["feature"] == "shop"
    assert "features=['x']" in found["command"] and "transform" not in found["command"]


def test_sound_clusters_get_no_warning(tmp_path):
    assert job("run", tmp_path, blobs(600)[0], **QUICK).summary["warnings"] == []
