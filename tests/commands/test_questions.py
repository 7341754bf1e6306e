"""Constraints from a file, and what a saved model answers: suggest and query."""

import csv

import numpy as np
import pyarrow as pa
import pytest

import gridpeak
from arrays import blobs
from gridpeak.commands.questions import write_suggestions
from tables import labels_in, read, run, write


def pairs_file(path, *lines):
    path.write_text("\n".join(["a,b,type", *(",".join(map(str, line)) for line in lines)]))
    return path


@pytest.mark.parametrize("algorithm", ["gsdpc", "gsdpc-paper"])
def test_constraints_hold_across_parts_and_under_predict(tmp_path, algorithm):
    points, first = blobs(520_000)[0], 2**53 + 1
    points[519_999] = points[3]
    lines = [(first, first + 400_000, "must-link"), (first + 3, first + 519_999, "cannot-link")]
    source = write(tmp_path / "in", points, files=2, first_id=first)
    options = {"constraints": pairs_file(tmp_path / "pairs.csv", *lines), "algorithm": algorithm}
    labels = run(source, tmp_path / "out", k=3, **options)[1]
    assert labels[0] == labels[400_000] >= 0
    assert 0 <= labels[3] != labels[519_999] >= 0
    gridpeak.predict(tmp_path / "out", source, tmp_path / "again", quiet=True)
    np.testing.assert_array_equal(labels_in(tmp_path / "again"), labels)


def test_a_constrained_id_with_other_values_is_labelled_afresh(tmp_path):
    points = blobs(300)[0]
    pairs = pairs_file(tmp_path / "pairs.csv", (0, 3, "cannot-link"))
    labels = run(write(tmp_path / "in", points), tmp_path / "out", k=3, constraints=pairs)[1]
    source = write(tmp_path / "new", np.tile(points[10], (4, 1)))
    gridpeak.predict(tmp_path / "out", source, tmp_path / "again", quiet=True)
    assert set(labels_in(tmp_path / "again")) == {labels[10]}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([("r1", "zz", "must-link")], "not in the input: 'zz'"),
        ([("r1", "twin", "must-link")], "repeated in the input: 'twin'"),
        ([("r1", "r0", "must-link")], "missing or infinite feature: 'r0'"),
        ([("r1", "r2", "must-link"), ("r2", "r1", "cannot-link")], "r1.*r2"),
        ([(f"r{a}", f"r{a % 3 + 1}", "cannot-link") for a in (1, 2, 3)], "r1.*r2.*r3"),
    ],
)
def test_impossible_constraints_are_errors_that_name_the_rows(tmp_path, lines, message):
    points = blobs(90)[0]
    points[0] = np.nan
    source = write(tmp_path / "in", points, key=[f"r{i}" for i in range(88)] + ["twin"] * 2)
    options = {"id": "key", "features": "x,y", "k": 2}
    with pytest.raises(gridpeak.InputError, match=message):
        run(source, tmp_path / "o", constraints=pairs_file(tmp_path / "p.csv", *lines), **options)


def test_suggestions_once_answered_are_constraints_and_are_not_asked_again(tmp_path):
    points, truth = blobs(900, [(0, 0), (3.5, 0), (0, 9)])
    source, file = write(tmp_path / "in", points), tmp_path / "ask.csv"
    run(source, tmp_path / "first")
    write_suggestions(str(tmp_path / "first"), 10, str(file))
    asked = [(int(row["a"]), int(row["b"])) for row in csv.DictReader(file.read_text().split("\n"))]
    pairs_file(
        file, *((a, b, "must-link" if truth[a] == truth[b] else "cannot-link") for a, b in asked)
    )
    labels = run(source, tmp_path / "second", constraints=file)[1]
    assert len(asked) == 10
    assert all((labels[a] == labels[b]) == (truth[a] == truth[b]) for a, b in asked)
    again = {frozenset(one[:2]) for one in gridpeak.suggest(tmp_path / "second", 10)}
    assert not again & set(map(frozenset, asked))
    with pytest.raises(gridpeak.InputError, match="may hold answers"):
        write_suggestions(str(tmp_path / "first"), 10, str(file))


@pytest.mark.parametrize("units", [(1, 1), (1e4, 1)])
def test_queries_bound_the_truth_in_the_users_units(tmp_path, units):
    points = blobs(150_000)[0] * units
    run(write(tmp_path / "in", points), tmp_path / "out")
    inside = points[
        (points[:, 0] >= -units[0]) & (points[:, 0] <= 5 * units[0]) & (points[:, 1] <= 1)
    ]
    found = gridpeak.query(tmp_path / "out", box=f"x={-units[0]}..{5 * units[0]}, y=..1")
    assert found["count_bounds"][0] <= len(inside) <= found["count_bounds"][1]
    assert found["count"] == pytest.approx(len(inside), rel=0.01)
    assert (
        found["mean_bounds"]["low"]["x"] <= inside[:, 0].mean() <= found["mean_bounds"]["high"]["x"]
    )
    assert found["std"]["x"] == pytest.approx(inside[:, 0].std(), rel=0.02)
    half_of_peak = 50_000 / (4 * np.pi) / units[0]
    regions = gridpeak.query(tmp_path / "out", density=half_of_peak)["regions"]
    assert [region["count"] for region in regions[:3]] == pytest.approx([25_000] * 3, rel=0.1)


def test_ids_of_any_type_can_be_constrained(tmp_path):
    keys = pa.array([f"{i:05}" for i in range(90)]).dictionary_encode()
    pairs = pairs_file(tmp_path / "p.csv", ("00001", "00002", "must-link"))
    source = write(tmp_path / "in", blobs(90)[0], key=keys)
    run(source, tmp_path / "out", id="key", features="x,y", k=3, constraints=pairs)
    labels = read(tmp_path / "out")["cluster"]
    assert labels[1] == labels[2]
