import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

import gridpeak
from arrays import blobs
from gridpeak.evaluation.summary import build_summary
from gridpeak.log import Log
from gridpeak.steps.label import Labelled
from gridpeak.text.console import announce
from gridpeak_algorithms.cells import Cells
from results import job, labels_of


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    points, truth = blobs(7000, ((0, 0), (4, 0), (0, 5)))
    folder = tmp_path_factory.mktemp("judged")
    columns = {"truth": np.array(["a", "b", "c"])[truth]}
    result = job("run", folder, points, None, columns, algorithm="kmeans", k=4, max_cells=256)
    return points, truth, result


def test_scores_match_scikit_learn(judged):
    points, truth, result = judged
    labels, found = labels_of(result), result.scores
    centres = result.model.centres[np.argsort(result.model.ids)]
    assert found["inertia"] == pytest.approx(((points - centres[labels]) ** 2).sum())
    assert found["silhouette"] == pytest.approx(metrics.silhouette_score(points, labels), abs=0.02)
    for name, score in (
        ("davies_bouldin", metrics.davies_bouldin_score),
        ("calinski_harabasz", metrics.calinski_harabasz_score),
    ):
        assert found[name] == pytest.approx(score(points, labels))
    assert found["ari"] == pytest.approx(metrics.adjusted_rand_score(truth, labels))
    assert found["ami"] == pytest.approx(metrics.adjusted_mutual_info_score(truth, labels))


def test_cluster_statistics_are_exact_and_in_the_users_units(tmp_path):
    points = blobs(900)[0] * [1e4, 0.01] + [5e6, 0]
    result = job("run", tmp_path, points, algorithm="kmeans", k=3, scale="standard")
    labels = labels_of(result)
    assert result.summary["scaling"]["factor"] == pytest.approx(1 / points.std(axis=0))
    assert [cluster["id"] for cluster in result.summary["clusters"]] == [0, 1, 2]
    for cluster in result.summary["clusters"]:
        rows = points[labels == cluster["id"]]
        assert cluster["size"] == cluster["weight"] == len(rows)
        assert cluster["radius"] == pytest.approx(np.sqrt(rows.var(axis=0).sum()))
        for name, how in (("centre", np.mean), ("std", np.std), ("min", np.min), ("max", np.max)):
            assert cluster[name] == pytest.approx(how(rows, axis=0))


def test_a_cluster_on_the_date_line_has_its_centre_there_and_a_radius_in_metres(tmp_path):
    points = [[0, 179.999], [0, -179.999]] * 10
    result = job("run", tmp_path, points, geo="x0,x1", algorithm="dpc", k=1, cutoff=500)
    (cluster,) = result.summary["clusters"]
    assert np.abs(cluster["centre"]) == pytest.approx([0, 180])
    assert cluster["radius"] == pytest.approx(111.195, rel=1e-4)


def test_a_chosen_length_is_given_in_the_metric(tmp_path):
    points = blobs(300, ((9, 0), (0, 9)))[0]
    result = job("fit", tmp_path, points, metric="cosine", algorithm="dpc")
    straight = result.model.clustering.chosen["cutoff"]
    assert result.summary["parameters"]["cutoff"] == pytest.approx(straight**2 / 2)
    assert "cutoff" in result.summary["chosen"]


def test_whole_weights_score_like_copies(tmp_path):
    points, copies = blobs(200)[0], np.arange(200) % 4 + 1
    options = {"algorithm": "kmeans", "k": 3, "report": False}
    weighted = job("run", tmp_path, points, None, {"weight": copies}, **options).scores
    repeated = job("run", tmp_path, np.repeat(points, copies, axis=0), **options).scores
    for name in ("inertia", "silhouette", "davies_bouldin"):
        assert weighted[name] == pytest.approx(repeated[name])


def test_estimates_are_marked_and_add_up_to_the_valid_rows(tmp_path):
    points, truth = blobs(9001)
    points[:7, 1] = np.nan
    summary = job("fit", tmp_path, points, algorithm="kmeans", k=3, sample=0.3).summary
    assert summary["estimated"]
    assert summary["invalid_by_feature"] == {"x1": 7}
    assert sum(cluster["size"] for cluster in summary["clusters"]) == 8994
    assert summary["scores"]["inertia"] == pytest.approx(2 * 8994, rel=0.1)
    exact = metrics.calinski_harabasz_score(points[7:], truth[7:])
    assert summary["scores"]["calinski_harabasz"] == pytest.approx(exact, rel=0.1)


def test_the_silhouette_of_dbscan_rests_on_exact_labels(tmp_path):
    points = np.random.default_rng(0).random((6000, 2))
    result = job("run", tmp_path, points, algorithm="dbscan", eps=0.011, max_cells=256)
    labels = labels_of(result)
    expected = metrics.silhouette_score(points[labels >= 0], labels[labels >= 0])
    assert result.scores["silhouette"] == pytest.approx(expected, abs=0.02)


def test_undefined_scores_are_null(tmp_path):
    scores = job("run", tmp_path, blobs(50)[0], algorithm="kmeans", k=1).scores
    assert [name for name, value in scores.items() if value is not None] == ["inertia"]


def test_the_summary_stays_small_with_a_million_clusters(judged):
    model = judged[2].model
    n = 1_000_000
    model = replace(
        model,
        ids=np.arange(n, dtype=np.int32),
        clustering=replace(model.clustering, rule=None),
        index=model.state.index,
    )
    clusters = Cells.of_points(np.random.default_rng(0).random((n, 2)))
    counts = replace(model.state.counts, n_rows=n)
    summary = build_summary(
        model, Labelled(counts, clusters, {}, model.state.survey.sample.head(0))
    )
    assert (summary["n_clusters"], len(summary["clusters"])) == (n, 1000)
    assert len(json.dumps(summary, allow_nan=False)) < 500_000


def test_constraint_effects_are_counted_and_reported(tmp_path):
    (tmp_path / "pairs.csv").write_text("a,b,type\n0,3,must-link\n1,2,cannot-link\n4,5,cannot-link")
    options = {"constraints": tmp_path / "pairs.csv", "k": 3}
    result = job("run", tmp_path, blobs(300)[0], None, {"id": np.arange(300)}, **options)
    effects = result.summary["constraints"]
    assert (effects["must_link_met"], effects["cannot_link_met"], effects["n_rows"]) == (1, 2, 6)
    assert "2 of 2 cannot-link pairs" in result.report()


def test_a_result_loads_from_its_folder(judged):
    loaded = gridpeak.Result.load(judged[2].output)
    assert loaded.summary == judged[2].summary
    assert loaded.clusters["size"].sum() == 7000
    assert loaded.clusters.loc[2, "centre_x1"] == loaded.summary["clusters"][2]["centre"][1]
    assert repr(loaded).startswith("<Result: 4 clusters in 7,000 rows")


def test_the_closing_lines_are_text_json_or_nothing(judged, capsys):
    result = judged[2]
    announce(result.summary, result.output, Log(quiet=True))
    assert capsys.readouterr() == ("", "")
    announce(result.summary, result.output, Log())
    assert f"{result.summary['clusters'][0]['size']:,}" in capsys.readouterr().err
    announce(result.summary, result.output, Log("json"))
    *clusters, done = map(json.loads, capsys.readouterr().err.splitlines())
    assert [line["id"] for line in clusters] == [0, 1, 2, 3]
    assert done["scores"] == result.scores


def test_a_name_cannot_drive_the_terminal(tmp_path, capsys, monkeypatch):
    result = job("fit", tmp_path, blobs(60)[0], ["[/red]", "\x1b[2J"], algorithm="kmeans", k=3)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    announce(result.summary, result.output, Log())
    shown = capsys.readouterr().err
    assert "─" in shown
    assert "[/red]" in shown
    assert "\x1b[2J" not in shown
