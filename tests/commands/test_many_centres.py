"""K-means with so many wide clusters that none is described axis by axis, through each command."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gridpeak
from gridpeak.steps import grid, lloyd, survey
from gridpeak_algorithms.grid.bottom_k import hash_rows
from gridpeak_algorithms.spatial.column_squares import by_differences
from tables import labels_in, run
from workloads import gaussians

K, D = 520, 512
JOB = {"algorithm": "kmeans", "k": K, "features": "embedding"}
QUIET = {"quiet": True, "report": False}


def written(folder, points, first_id=0, **columns):
    folder.mkdir(exist_ok=True)
    for at, rows in enumerate(np.array_split(np.arange(len(points)), 2)):
        lists = pa.FixedSizeListArray.from_arrays(points[rows].ravel(), D)
        more = {name: one[rows] for name, one in columns.items()}
        table = pa.table({"id": first_id + rows, "embedding": lists, **more})
        pq.write_table(table, folder / f"{first_id}-{at}.parquet", use_dictionary=False)
    return folder


def planted(n, seed=0):
    return gaussians(n, np.random.default_rng(seed), k=K, d=D, span=2, seed=0, dtype=np.float32)[0]


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """Few rows then take the way of millions: a guessed end of the sample, and a pass."""
    monkeypatch.setattr(grid, "_SAMPLED_VALUES", 2**20)
    monkeypatch.setattr(lloyd, "FEW_ROWS_EACH", 64)
    monkeypatch.setattr(survey, "_LARGE_SAMPLE", 2**20)


def test_labels_and_figures_are_exact_and_the_model_lives_on(tmp_path):
    points = planted(22_000)
    source, out = written(tmp_path / "in", points), tmp_path / "out"
    result = gridpeak.run(source, out, **JOB, keep="id", add="distance", quiet=True)
    labels, model, summary = labels_in(out), gridpeak.load_model(out), result.summary
    own, squares = by_differences(points, model.centres)
    np.testing.assert_array_equal(labels, model.ids[own])
    assert summary["scores"]["inertia"] == pytest.approx(squares.sum(dtype=float), rel=1e-5)
    assert "lloyd" in summary["timings"] and summary["verdict"] == "distinct"
    first = summary["clusters"][0]
    rows = points[labels == first["id"]].astype(float)
    np.testing.assert_allclose(first["centre"], rows.mean(axis=0), atol=1e-4)
    assert first["radius"] == pytest.approx(np.sqrt(rows.var(axis=0).sum()), rel=1e-4)
    assert first["size"] == len(rows) and "std" not in first

    again = gridpeak.predict(out, source, tmp_path / "again", keep="id", quiet=True)
    np.testing.assert_array_equal(labels_in(tmp_path / "again"), labels)
    assert again.summary["drift"]["centre_shift_in_radii"] < 0.05
    assert gridpeak.recut(out, k=7, **QUIET).n_clusters == 7
    written(source, planted(2000, seed=1), first_id=22_000)
    updated = gridpeak.update(out, source, tmp_path / "next", keep="id", **QUIET)
    assert updated.summary["changes"]["id_churn"] < 0.25
    assert np.mean(updated.model.labels_of(points) == labels) > 0.9


def test_repeats_and_a_far_row_that_the_sample_misses_spoil_nothing(tmp_path):
    points = planted(20_000)
    points = np.vstack([points, points[:9000], np.full((1, D), 1e4, np.float32)])
    seed = next(one for one in range(99) if hash_rows(points[-1:], one)[0] > 0.9 * 2**64)
    result, labels = run(written(tmp_path / "in", points), tmp_path / "out", **JOB, seed=seed)
    sample = result.model.state.survey.sample
    assert len(sample) == 16_384 and sample.points.max() < 100
    assert np.count_nonzero(labels == labels[-1]) == 1
    assert result.summary["scores"]["inertia"] < 1.1 * D * len(points)


def test_centres_for_the_cosine_have_length_one():
    points = planted(4000)
    model = gridpeak.KMeans(300, metric="cosine").fit(points)
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    np.testing.assert_array_equal(model.labels_, (points @ model.cluster_centers_.T).argmax(axis=1))


def test_only_kmeans_goes_past_ten_thousand_clusters(tmp_path):
    source = written(tmp_path / "in", planted(10))
    with pytest.raises(gridpeak.InputError, match=r"over 10000 clusters.*kmeans"):
        gridpeak.run(source, k=10_001, **QUIET)
    with pytest.raises(gridpeak.InputError, match="only 10 distinct rows"):
        gridpeak.run(source, **JOB | {"k": 100_000}, **QUIET)
    with pytest.raises(gridpeak.InputError, match="100000"):
        gridpeak.run(source, **JOB | {"k": 100_001}, **QUIET)
