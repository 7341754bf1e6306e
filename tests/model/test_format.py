"""The model file: old ones open, new ones hold no rows, and damaged ones are refused."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import gridpeak
from arrays import blobs
from gridpeak.model import upgrades
from tables import labels_in, run, write

FIXTURES = Path(__file__).parents[1] / "fixtures"
ROWS = FIXTURES / "format-1/rows.parquet"  # the input of every stored output
OUTPUTS = sorted(FIXTURES.glob("format-*/*/"))
QUIET = {"quiet": True, "report": False}
each_output = pytest.mark.parametrize(
    "folder", OUTPUTS, ids=lambda one: f"{one.parent.name}-{one.name}"
)


def stored_bytes(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = tmp_path_factory.mktemp("model")
    run(write(root / "in", blobs(60)[0]), root / "out")
    return root / "out" / "model.gridpeak"


@each_output
def test_a_stored_model_gives_the_labels_and_summary_that_it_did(folder, tmp_path):
    stored = json.loads((folder / "summary.json").read_text())
    result = gridpeak.predict(folder, ROWS, tmp_path / "out", quiet=True)
    np.testing.assert_array_equal(labels_in(tmp_path / "out"), labels_in(folder))
    assert stored.keys() <= result.summary.keys()
    assert [one["size"] for one in result.summary["clusters"]] == [
        one["size"] for one in stored["clusters"]
    ]
    if not result.model.method.exact:  # The copy is in today's format, and has no state.
        again = gridpeak.predict(tmp_path / "out", ROWS, tmp_path / "again", quiet=True)
        np.testing.assert_array_equal(labels_in(tmp_path / "again"), labels_in(folder))
        assert again.summary | {"command": 0, "timings": 0} == result.summary | {
            "command": 0,
            "timings": 0,
        }


@each_output
def test_a_stored_model_goes_through_every_command(folder, tmp_path):
    stored, rows = gridpeak.Result.load(folder), pq.read_table(ROWS)
    model, n_valid = stored.model, stored.summary["n_rows"] - stored.summary["n_invalid"]
    assert "cluster" in stored.report() and gridpeak.query(folder)["count"] == n_valid
    if model.method.supports("suggest"):
        assert {pair.a for pair in gridpeak.suggest(folder, 3)} <= set(rows["key"].to_pylist())
    if model.method.supports("update"):
        assert gridpeak.recut(folder, tmp_path / "recut", k=4, **QUIET).n_clusters == 4
        pq.write_table(rows.slice(0, 50), tmp_path / "new.parquet")
        updated = gridpeak.update(folder, tmp_path / "new.parquet", tmp_path / "out", **QUIET)
        assert (
            gridpeak.query(updated.output)["count"] == n_valid + 50 - updated.summary["n_invalid"]
        )
        assert set(updated.model.ids) == set(model.ids)


@pytest.mark.parametrize(
    ("text", "stamp", "conditions"),
    [
        ("12-1767.5", "12-1767.5", ""),
        ("12-9f3a x>1 y=a b", "12-9f3a", "x>1 y=a b"),
        ("12-2026-01-02 03:04:05+00:00 x>1", "12-2026-01-02 03:04:05+00:00", "x>1"),
    ],
)
def test_the_counted_files_of_version_1_are_still_known(text, stamp, conditions):
    assert upgrades._receipt(text) == {"stamp": stamp, "conditions": conditions, "fingerprint": ""}


@pytest.mark.parametrize("algorithm", ["kmeans", "gmm", "fcm", "gsdpc", "hierarchical"])
def test_the_model_file_holds_no_row_no_id_and_no_path(tmp_path, algorithm):
    """Past 16,384 distinct rows, cells hold several. One that holds a single row has its value."""
    points, first = blobs(200_000)[0], 7_000_000_000
    (tmp_path / "pairs.csv").write_text(f"a,b,type\n{first},{first + 1},must-link\n")
    guided = {"constraints": tmp_path / "pairs.csv"} if algorithm == "gsdpc" else {}
    source = write(tmp_path / "secret-lake", points, first_id=first)
    result, labels = run(source, tmp_path / "out", algorithm=algorithm, k=3, **guided)
    content = stored_bytes(tmp_path / "out/model.gridpeak")
    words = np.concatenate(
        [np.frombuffer(content, "u8", len(content) // 8 - 1, at) for at in range(8)]
    )
    cells = result.model.state.cells
    allowed = 0 if result.model.method.centre_based else 2 * (cells.count < 4).sum()
    assert np.isin(points[:, 0].copy().view("u8"), words).sum() <= allowed < 2000
    assert not np.isin(first + np.arange(len(points)), words).any()
    assert b"secret-lake" not in content and b"7000000" not in content
    (tmp_path / "out/model.gridpeak").rename(tmp_path / "alone")
    gridpeak.predict(tmp_path / "alone", source, tmp_path / "again", **QUIET)
    np.testing.assert_array_equal(labels_in(tmp_path / "again"), labels)
    assert "Result" in repr(gridpeak.Result.load(tmp_path / "again"))
    assert "3 clusters" in gridpeak.Result.load(tmp_path / "again")._repr_html_()
    assert not (tmp_path / "again/model.gridpeak.state").exists()


@pytest.mark.parametrize("state", ["absent", "foreign", "damaged"])
def test_without_its_own_state_a_model_predicts_and_says_what_else_it_lacks(tmp_path, state):
    points, path = blobs(300)[0], tmp_path / "model"
    source = write(tmp_path / "in", points, x0=points[:, 0], x1=points[:, 1])
    fitted = gridpeak.GSDPC().fit(points)
    fitted.save(path)
    assert gridpeak.GSDPC.load(path).recut(2).n_clusters_ == 2
    fitted.save(path, state=False)
    assert sorted(one.name for one in tmp_path.iterdir()) == ["in", "model"]
    if state != "absent":
        gridpeak.GSDPC().fit(points + 1).save(tmp_path / "other")
        content = (tmp_path / "other.state").read_bytes()
        (tmp_path / "model.state").write_bytes(content if state == "foreign" else content[:999])
    np.testing.assert_array_equal(gridpeak.GSDPC.load(path).predict(points), fitted.labels_)
    for call in (
        lambda: gridpeak.update(path, source, tmp_path / "out"),
        lambda: gridpeak.recut(path, tmp_path / "out"),
        lambda: gridpeak.run(source, tmp_path / "out", previous=path),
        lambda: gridpeak.suggest(path),
        lambda: gridpeak.query(path),
    ):
        with pytest.raises(gridpeak.InputError, match="needs the state"):
            call()


def test_the_file_opens_without_pickle(model):
    with np.load(model, allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind in "biuf" for name in arrays)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    np.savez(tmp_path / "new.npz", header=np.frombuffer(b'{"format_version": 3}', np.uint8))
    with pytest.raises(gridpeak.InputError, match="upgrade"):
        gridpeak.load_model(tmp_path / "new.npz")


@pytest.mark.parametrize("tag", ["errors:InputError", "gridpeak:Result", "Result"])
def test_a_file_cannot_name_a_class_of_its_choice(model, tmp_path, tag):
    with np.load(model) as stored:
        arrays = dict(stored)
    header = json.loads(arrays["header"].tobytes())
    header["record"]["rule"] = {"tag": tag}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(tmp_path / "odd.npz", **arrays)
    with pytest.raises(gridpeak.InputError, match="not a gridpeak model") as caught:
        gridpeak.load_model(tmp_path / "odd.npz")
    assert repr(caught.value.__cause__) == f"KeyError({tag!r})"  # before any class is looked up


def test_damage_is_a_clean_error_or_harmless(model, tmp_path):
    content, rng, points = model.read_bytes(), np.random.default_rng(0), blobs(60)[0]
    expected, refused = gridpeak.load_model(model).labels_of(points), 0
    for _ in range(300):
        at, length = rng.integers(len(content)), rng.integers(1, 9)
        end = content[at + length :] if rng.random() < 0.8 else b""
        (tmp_path / "file").write_bytes(content[:at] + rng.bytes(length) + end)
        try:
            labels = gridpeak.load_model(tmp_path / "file").labels_of(points)
        except gridpeak.InputError:
            refused += 1
        else:
            np.testing.assert_array_equal(labels, expected)
    assert refused > 200
