"""The main job, Parquet to Parquet: results, invariances and reads."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import gridpeak
from arrays import blobs, planted_inertia
from gridpeak.methods import METHODS
from gridpeak.storage.parts import FilePart
from tables import labels_in, read, run, write
from workloads import draw

QUIET = {"quiet": True, "report": False}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """600,000 rows, which make several parts, and the labels of a default run."""
    root = tmp_path_factory.mktemp("shapes")
    points, truth = draw("shapes", 600_000, seed=3)
    result, labels = run(write(root / "in", points, files=4), root / "out")
    return root, points, truth, result, labels


def test_shapes_are_found_with_no_options(shapes):
    _, _, truth, result, labels = shapes
    assert result.summary["n_clusters"] == 8
    assert ari(truth[truth >= 0], labels[truth >= 0]) >= 0.98


def test_the_output_has_every_row_in_order_with_exact_sizes(shapes):
    root, points, _, _, labels = shapes
    table, summary = read(root / "out"), json.loads((root / "out/summary.json").read_text())
    assert table.column_names == ["id", "x", "y", "cluster"]
    assert table["cluster"].type == pa.int32()
    np.testing.assert_array_equal(table["x"], points[:, 0])
    sizes = [cluster["size"] for cluster in summary["clusters"]]
    assert sizes == np.bincount(labels[labels >= 0]).tolist() == sorted(sizes, reverse=True)
    assert (summary["n_rows"], summary["n_noise"]) == (len(labels), (labels < 0).sum())
    assert (root / "out/_SUCCESS").exists()


def test_the_number_of_workers_changes_no_label(shapes, tmp_path):
    root, *_, labels = shapes
    np.testing.assert_array_equal(run(root / "in", tmp_path / "out", workers=3)[1], labels)


def test_row_order_and_file_count_do_not_matter(shapes, tmp_path):
    _, points, _, _, labels = shapes
    order = np.argsort(points[:, 0])
    source = write(tmp_path / "in", points[order], files=7)
    assert ari(run(source, tmp_path / "out")[1], labels[order]) >= 0.999


def test_predict_repeats_the_labels_of_the_fit(shapes, tmp_path):
    root, *_, labels = shapes
    result = gridpeak.predict(root / "out", root / "in", tmp_path / "out", **QUIET)
    np.testing.assert_array_equal(labels_in(tmp_path / "out"), labels)
    assert result.summary["drift"]["share_moved"] == pytest.approx(0, abs=1e-9)


def test_a_fit_on_a_draw_still_labels_every_row(shapes, tmp_path):
    root, _, truth, _, _ = shapes
    result, labels = run(root / "in", tmp_path / "out", sample=0.2)
    cells = result.model.state.cells
    assert cells.count.sum() == pytest.approx(0.2 * len(truth), rel=0.02)
    assert cells.weight.sum() == pytest.approx(len(truth), rel=0.02)
    assert ari(truth[truth >= 0], labels[truth >= 0]) >= 0.97


def test_recut_gives_another_k_from_the_model_alone(shapes, tmp_path):
    root = shapes[0]
    assert gridpeak.recut(root / "out", tmp_path / "k", k=5, **QUIET).summary["n_clusters"] == 5
    centres = shapes[3].model.clustering.details["centres"][:3]
    picked = gridpeak.recut(tmp_path / "k", tmp_path / "c", centres=centres, **QUIET)
    assert len(set(picked.model.cell_labels[centres])) == picked.summary["n_clusters"] == 3


@pytest.mark.parametrize(
    ("command", "options", "reads"),
    [
        ("run", {}, 3),
        ("run", {"keep": "id"}, 2),
        ("fit", {}, 2),
        ("run", {"algorithm": "kmeans", "k": 3}, 2),
        ("run", {"max_cells": 50_000, "algorithm": "kmeans", "k": 3, "passes": 5}, 2),
    ],
)
def test_rows_are_read_no_more_than_needed(tmp_path, monkeypatch, command, options, reads):
    seen, blocks = Counter(), FilePart.blocks

    def counting(self, columns):
        seen.update(columns)
        return blocks(self, columns)

    monkeypatch.setattr(FilePart, "blocks", counting)
    source = write(tmp_path / "in", blobs(150_000)[0])
    getattr(gridpeak, command)(source, tmp_path / "out", **options, **QUIET)
    assert seen["x"] == reads


@pytest.mark.parametrize("algorithm", METHODS)
def test_each_algorithm_finds_blobs_and_predict_repeats_it(tmp_path, algorithm):
    points, truth = blobs(90_000)
    options = {"eps": 0.5, "min_samples": 20} if algorithm == "dbscan" else {}
    source = write(tmp_path / "in", points)
    labels = run(source, tmp_path / "fit", algorithm=algorithm, **options)[1]
    gridpeak.predict(tmp_path / "fit/model.gridpeak", source, tmp_path / "again", **QUIET)
    assert ari(truth, labels) >= 0.95
    np.testing.assert_array_equal(labels_in(tmp_path / "again"), labels)


@pytest.mark.parametrize(("name", "k"), [("blobs", 32), ("embed", 100)])
def test_kmeans_reaches_the_planted_inertia(tmp_path, name, k):
    points, truth = draw(name, 200_000, seed=5)
    result, _ = run(write(tmp_path / "in", points), tmp_path / "out", algorithm="kmeans", k=k)
    assert result.summary["scores"]["inertia"] <= 1.01 * planted_inertia(points, truth)


def test_kmeans_sees_a_heavy_point_that_the_sample_missed(tmp_path):
    points = np.vstack([blobs(400_000)[0], np.tile([6.0, 6.5], (100_000, 1))])
    result, labels = run(write(tmp_path / "in", points), tmp_path / "out", algorithm="kmeans", k=4)
    assert result.model.state.survey.sample.count.max() == 1
    np.testing.assert_allclose(
        result.summary["clusters"][labels[-1]]["centre"], [6, 6.5], atol=0.01
    )


def test_lloyd_passes_end_at_the_means_of_all_rows(tmp_path):
    points = blobs(200_000)[0]
    options = {"algorithm": "kmeans", "init": [[1, 1], [9, 1], [1, 9]], "passes": 9}
    result, labels = run(write(tmp_path / "in", points), tmp_path / "out", **options)
    means = np.array([points[labels == label].mean(axis=0) for label in result.model.ids])
    np.testing.assert_allclose(result.model.centres, means, atol=1e-10)


@pytest.mark.parametrize("n", [900, 120_000])
def test_invalid_rows_are_null_and_counted(tmp_path, n):
    points, truth = blobs(n)
    points[:3] = [[np.nan, 0], [0, np.inf], [1e12, 0]]
    result, labels = run(write(tmp_path / "in", points), tmp_path / "out")
    assert (result.summary["n_clusters"], result.summary["n_invalid"]) == (3, 2)
    assert read(tmp_path / "out")["cluster"].is_null().to_pylist() == [True] * 2 + [False] * (n - 2)
    assert ari(truth[3:], labels[3:]) > 0.97


@pytest.mark.parametrize("algorithm", ["gsdpc", "kmeans"])
@pytest.mark.parametrize("n", [900, 120_000])
def test_scaling_all_weights_changes_nothing(tmp_path, algorithm, n):
    points = blobs(n)[0]
    weights = np.random.default_rng(1).uniform(0.5, 2, n)
    source = write(tmp_path / "in", points, a=weights / weights.sum(), b=weights * 1e9)
    options = {"features": "x,y", "algorithm": algorithm}
    small, large = (run(source, tmp_path / w, weight=w, **options)[1] for w in "ab")
    np.testing.assert_array_equal(small, large)


def test_an_integer_weight_equals_copies(tmp_path):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(400, 2)), rng.integers(0, 4, 400)
    options = {"algorithm": "kmeans", "k": 5}
    weighted = run(write(tmp_path / "a", points, w=weights), tmp_path / "wa", weight="w", **options)
    copied = run(write(tmp_path / "b", points.repeat(weights, axis=0)), tmp_path / "wb", **options)
    np.testing.assert_allclose(weighted[0].model.centres, copied[0].model.centres)
    np.testing.assert_array_equal(weighted[1].repeat(weights), copied[1])
    assert weighted[1].min() == 0


@pytest.mark.parametrize("algorithm", ["gsdpc", "kmeans"])
def test_columns_in_different_units_both_count(tmp_path, algorithm):
    points, truth = blobs(3000)
    source = write(tmp_path / "in", points * [1e5, 0.01])
    result, labels = run(source, tmp_path / "out", algorithm=algorithm, k=3)
    centres = np.array([cluster["centre"] for cluster in result.summary["clusters"]])
    assert ari(truth, labels) > 0.97
    np.testing.assert_allclose(centres.max(axis=0), [12e5, 0.12], rtol=0.02)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 24)])
def test_an_embedding_is_clustered_by_direction(tmp_path, kind):
    rng = np.random.default_rng(0)
    points, truth = blobs(900, rng.normal(size=(3, 24)) * 5)
    rows = [*(points * rng.lognormal(0, 2, (900, 1))).tolist(), None, [0] * 24]
    pq.write_table(pa.table({"id": range(902), "e": pa.array(rows, kind)}), tmp_path / "in.parquet")
    options = {"metric": "cosine", "algorithm": "kmeans", "k": 3, "add": "distance"}
    labels = run(tmp_path / "in.parquet", tmp_path / "out", **options)[1]
    assert ari(truth, labels[:900]) == 1
    assert np.isnan(labels[900:]).all()
    assert labels_in(tmp_path / "out", "cluster_distance")[:900].max() < 0.1


def test_default_features_leave_out_ids_roles_and_text(tmp_path):
    points, truth = blobs(1200)
    ticket = np.random.default_rng(0).permutation(10**6)[:1200]
    source = write(tmp_path / "in", points, t=truth, ticket=ticket, text=["a"] * 1200, n=truth * 2)
    result = gridpeak.fit(source, tmp_path / "out", truth="t", **QUIET)
    assert result.summary["features"] == ["x", "y", "n"]
    assert not (tmp_path / "out/labels").exists()


def test_added_columns_match_the_model(tmp_path):
    points = blobs(900, [(0, 0), (3, 0)])[0]
    options = {"algorithm": "gmm", "k": 2, "add": "strength,probabilities,distance", "keep": "id"}
    result, labels = run(write(tmp_path / "in", points), tmp_path / "out", **options)
    _, _, strength, first, second, distance = (c.to_numpy() for c in read(tmp_path / "out").columns)
    centres = result.model.centres[np.argsort(result.model.ids)]
    np.testing.assert_allclose(first + second, 1)
    np.testing.assert_array_equal(second > first, labels)
    np.testing.assert_allclose(strength, np.maximum(first, second), rtol=1e-6)
    np.testing.assert_allclose(distance, np.linalg.norm(points - centres[labels], axis=1))


def test_rows_far_from_the_fit_are_noise_unless_switched_off(tmp_path):
    source, new = write(tmp_path / "in", blobs(900)[0]), np.array([[0.1, 0.1], [500, 500]])
    for noise in True, False:
        run(source, tmp_path / "fit", noise=noise, overwrite=True)
        paths = tmp_path / "fit", write(tmp_path / "new", new), tmp_path / "out"
        gridpeak.predict(*paths, overwrite=True, **QUIET)
        assert (labels_in(tmp_path / "out") < 0).tolist() == [False, noise]


def test_kmeans_leaves_no_cluster_empty(tmp_path):
    points = blobs(100_000, np.random.default_rng(0).uniform(0, 450, (500, 2)))[0]
    labels = run(write(tmp_path / "in", points), tmp_path / "out", algorithm="kmeans", k=500)[1]
    assert len(set(labels)) == 500


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_wide_float32_rows_may_have_any_magnitude(tmp_path, unit):
    points, truth = blobs(900, 12 * np.eye(3, 20))
    source = write(tmp_path / "in", (points * unit).astype(np.float32))
    assert ari(truth, run(source, tmp_path / "out", algorithm="kmeans", k=3)[1]) == 1


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_magnitudes_whose_squares_do_not_fit_are_refused(tmp_path, unit):
    with pytest.raises(gridpeak.InputError, match="rescale"):
        run(write(tmp_path / "in", blobs(90)[0] * unit), tmp_path / "out")
