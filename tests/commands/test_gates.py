"""`require` stops a bad night, and `allow_empty` lets an empty one pass the model on."""

import json
import pickle
import sys

import numpy as np
import pandas as pd
import pytest

import gridpeak
from arrays import blobs
from gridpeak.cli import execute
from gridpeak.storage.location import Location
from lake import content
from tables import labels_in, write

QUIET = {"quiet": True, "report": False, "overwrite": True}


@pytest.fixture
def lake(tmp_path, monkeypatch):
    """Day 1 has three clusters, and is fitted in `first`. Day 2 has two of them, and 3 no rows."""
    monkeypatch.chdir(tmp_path)
    points, truth = blobs(900)
    write(tmp_path / "lake/day=1", points)
    write(tmp_path / "lake/day=2", points[truth > 0] + 0.01, first_id=900)
    write(tmp_path / "lake/day=3", points[:0])
    (tmp_path / "lake/day=5").mkdir()
    return gridpeak.run("lake", "first", filter="day=1", id="id", **QUIET)


def follow(command, source="lake", output="next", **options):
    if command in ("run", "fit"):
        return getattr(gridpeak, command)(source, output, previous="first", **QUIET | options)
    return getattr(gridpeak, command)("first", source, output, **QUIET | options)


def test_a_failed_condition_exits_with_3_and_leaves_the_earlier_result(lake, monkeypatch, capsys):
    before = content(Location.of("first"), hidden=True)
    line = "gridpeak run lake first --previous first --filter day=2 --overwrite --log-format json"
    required = "n_rows>=1000; noise_share<0.3; id_churn<0.2"
    monkeypatch.setattr(sys, "argv", [*line.split(), "--require", required])
    with pytest.raises(SystemExit) as stop:
        execute()
    said = json.loads(capsys.readouterr().err.splitlines()[-1])
    assert (stop.value.code, said["status"]) == (3, 3)
    assert {one["condition"]: one["value"] for one in said["failed"]} == {
        "n_rows>=1000": 600,
        "id_churn<0.2": 1 / 3,
    }
    assert content(Location.of("first"), hidden=True) == before


@pytest.mark.parametrize("command", ["run", "fit", "predict", "update"])
def test_drift_is_that_of_the_new_rows_in_every_command(lake, tmp_path, command):
    with pytest.raises(gridpeak.RequirementError, match=r"share_moved<0.3 is not met") as error:
        follow(command, filter="day=2", require="n_rows>0;share_moved<0.3")
    [failed] = pickle.loads(pickle.dumps(error.value)).failed
    assert failed["value"] == pytest.approx(1 / 3, abs=0.01)
    assert not (tmp_path / "next").exists()
    passed = follow(command, filter="day=2", require=["drift.share_moved<0.4", "verdict=distinct"])
    assert [one["met"] for one in passed.summary["requirements"]] == [True, True]


def test_a_first_run_has_no_churn_to_check_and_a_null_meets_nothing(lake):
    first = gridpeak.fit("lake", require="id_churn<0.1;n_clusters=3", **QUIET)
    assert [one["met"] for one in first.summary["requirements"]] == [None, True]
    with pytest.raises(gridpeak.RequirementError, match="no value"):
        gridpeak.recut("first", k=1, require="silhouette>-1", **QUIET)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("n_row>1", "did you mean 'n_rows'"),
        ("n_rows>1 and n_noise<2", "cannot read"),
        ("__import__('os').getpid()>0", "cannot read"),
        ("n_rows>nan", "takes a number"),
        ("noise_share<30", "30% as 0.3"),
        ("verdict>distinct", "takes = or !="),
        ("ari>0.5", "truth"),
    ],
)
def test_a_bad_condition_is_refused_before_the_input_is_opened(condition, cause):
    with pytest.raises(gridpeak.InputError, match=cause):
        gridpeak.run("nowhere", require=condition)


@pytest.mark.parametrize("command", ["run", "fit", "predict", "update"])
@pytest.mark.parametrize(
    ("source", "where"),
    [("lake", "day=3"), ("lake", "day=4"), ("lake/day=5", None), ("lake/day=2", "x>99")],
)
def test_an_empty_day_fails_the_gate_unless_it_is_allowed(lake, tmp_path, command, source, where):
    with pytest.raises(gridpeak.RequirementError, match="n_rows>=1 is not met, with 0"):
        follow(command, source, filter=where, require="n_rows>=1")
    result = follow(command, source, filter=where, require="n_rows>=1", allow_empty=True)
    assert (result.summary["n_rows"], result.n_clusters, result.label_files) == (0, 3, ())
    assert (tmp_path / "next/_SUCCESS").exists() and "0 rows" in result._repr_html_()
    assert np.array_equal(gridpeak.load_model("next").cell_labels, lake.model.cell_labels)


def test_an_empty_day_is_not_a_wrong_path_or_a_first_night(lake, tmp_path):
    (tmp_path / "lake/day=5/rows.json").write_text("{}")
    for source in "lakes", "lakes/*", "lake/day=5", ["lake/day=2", "lake/day=6/*"]:
        with pytest.raises(gridpeak.InputError, match="check the path"):
            follow("run", source, allow_empty=True)
    with pytest.raises(gridpeak.InputError, match="no model to pass on"):
        gridpeak.run("lake", filter="day=4", allow_empty=True)


def test_an_empty_update_in_place_keeps_the_labels(lake):
    before = content(Location.of("first"))
    follow("update", "lake/day=2", "first", filter="x>99", allow_empty=True)
    with pytest.raises(gridpeak.RequirementError):
        follow("update", "lake/day=1", "first", require="n_rows>0")
    assert content(Location.of("first")) == before


def test_an_empty_frame_passes_on_a_dbscan_model_with_its_cores(lake, tmp_path):
    gridpeak.run("lake/day=1", "first", algorithm="dbscan", eps=1, **QUIET)
    frame = pd.DataFrame({"x": [], "y": []})
    follow("run", frame, algorithm="dbscan", eps=1, allow_empty=True)
    gridpeak.predict("next", "lake/day=1", "again", **QUIET)
    assert np.array_equal(labels_in(tmp_path / "again"), labels_in(tmp_path / "first"))
