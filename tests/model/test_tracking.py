"""Runs that follow one another: lasting ids, update and drift."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import gridpeak
from arrays import blobs
from tables import labels_in, run, write
from workloads import draw

QUIET = {"quiet": True, "report": False}
A, B, C, D = (0, 0), (15, 0), (0, 15), (40, 40)


def day(root, name, centres, previous=None, **options):
    """The id that each centre's blob gets, and the summary."""
    points, truth = blobs(900 * len(centres), centres, seed=ord(name))
    previous = previous and root / f"out-{previous}"
    source = write(root / name, points)
    result, labels = run(source, root / f"out-{name}", previous=previous, **options)
    ids = [int(np.median(labels[truth == label])) for label in range(len(centres))]
    return dict(zip(centres, ids, strict=True)), result.summary


@pytest.mark.parametrize("algorithm", ["gsdpc", "kmeans", "dbscan"])
def test_survivors_keep_their_ids_and_an_absent_cluster_gets_its_own_back(tmp_path, algorithm):
    options = {"algorithm": algorithm} | ({"eps": 1.5} if algorithm == "dbscan" else {})
    first, _ = day(tmp_path, "a", [A, B, C], **options)
    second, summary = day(tmp_path, "b", [D, D, D, C, A], "a", **options)
    third, later = day(tmp_path, "c", [B, A, D, (-30, 0)], "b", **options)
    assert second == {A: first[A], C: first[C], D: 3}
    assert (summary["changes"]["births"], summary["changes"]["deaths"]) == ([3], [first[B]])
    assert third == {A: first[A], D: 3, B: first[B], (-30, 0): 4}
    assert (later["changes"]["returns"], later["changes"]["births"]) == ([first[B]], [4])


def test_splits_and_merges_are_listed(tmp_path):
    first, _ = day(tmp_path, "a", [A, B, D], algorithm="kmeans", k=2)
    second, split = day(tmp_path, "b", [A, B, D], "a", algorithm="kmeans", k=3)
    third, merged = day(tmp_path, "c", [A, B, D], "b", algorithm="kmeans", k=2)
    halves = sorted([second[A], second[B]])
    assert split["changes"]["splits"] == [{"from": first[A], "into": halves}]
    assert merged["changes"]["merges"] == [{"from": halves, "into": third[A]}]
    assert split["changes"]["births"] == merged["changes"]["deaths"] == []


def test_previous_keeps_the_features_and_the_scaling(tmp_path):
    points = blobs(900)[0] * [1e5, 1]
    first, _ = run(write(tmp_path / "a", points), tmp_path / "out")
    source = write(tmp_path / "b", points[:600], more=np.arange(600.0))
    second, _ = run(source, tmp_path / "out", previous=tmp_path / "out", overwrite=True)
    old, new = first.model.reader, second.model.reader
    assert new.features == ("x", "y")
    np.testing.assert_array_equal(new.transform.factor, old.transform.factor)
    with pytest.raises(gridpeak.InputError, match="`previous` keeps its own `features`"):
        run(source, tmp_path / "other", previous=tmp_path / "out", features="x,more")


@pytest.mark.parametrize(
    ("name", "n", "options"),
    [
        ("shapes", 12_000, {}),
        ("shapes", 240_000, {}),
        ("shapes", 240_000, {"max_cells": 4000}),
        ("blobs", 240_000, {"algorithm": "kmeans", "k": 33}),
        ("embed", 120_000, {}),
    ],
)
def test_update_with_a_new_cluster_agrees_with_a_full_refit(tmp_path, name, n, options):
    old, (usual, _) = draw(name, n)[0], draw(name, n // 5, part=1)
    centre = (66, 12) if name == "shapes" else np.full(old.shape[1], 9)
    new = np.vstack([usual, blobs(n // 20, [centre])[0].astype(old.dtype)])
    source = write(tmp_path / "in", old)
    before = run(source, tmp_path / "model", **options)[1]
    write(source, new, first_id=n, name="today")
    result = gridpeak.update(tmp_path / "model", source, tmp_path / "updated", **QUIET)
    labels, refit = labels_in(tmp_path / "updated"), run(source, tmp_path / "refit", **options)[1]
    state = result.model.state
    assert ari(refit[n:], labels) >= 0.98
    assert np.median(labels[len(usual) :]) == before.max() + 1
    assert state.cells.weight.sum() == pytest.approx(n + len(new))
    assert state.grid.size <= options.get("max_cells", 16_384)


def test_update_counts_no_file_twice_and_refuses_a_rewritten_one(tmp_path):
    source, output = write(tmp_path / "in", blobs(300)[0]), tmp_path / "out"
    run(source, output)
    write(source, blobs(90, seed=1)[0], name="today")
    for _ in range(2):
        result = gridpeak.update(output, source, output, overwrite=True, **QUIET)
        assert result.model.state.cells.count.sum() == 390
        assert len(labels_in(output)) == 390
    write(source, blobs(91)[0], name="today")
    with pytest.raises(gridpeak.InputError, match=r"today.*rewritten"):
        gridpeak.update(output, source, output, overwrite=True, **QUIET)


def test_predict_reports_how_far_the_rows_have_drifted(tmp_path):
    points, truth = blobs(9000)
    run(write(tmp_path / "in", points), tmp_path / "fit", algorithm="kmeans", k=3)
    source = write(tmp_path / "new", points[truth > 0] + [1, 1])
    drift = gridpeak.predict(tmp_path / "fit", source, tmp_path / "out", **QUIET).summary["drift"]
    assert drift["share_moved"] == pytest.approx(1 / 3)
    assert drift["centre_shift_in_radii"] == pytest.approx(1, abs=0.03)
