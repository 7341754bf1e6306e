"""`update` counts no row twice, and loses no labelled row."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gridpeak
from arrays import blobs
from gridpeak.storage.location import Location
from tables import read, write

QUIET = {"quiet": True, "report": False, "overwrite": True}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def arrive(root, folder, number, n=300, name="part"):
    points = blobs(n, seed=number)[0]
    return write(root / "lake" / folder, points, first_id=1000 * number, name=name)


def counted(result):
    return round(gridpeak.query(result.model)["count"])


def ids(folder):
    return read(folder)["id"].to_pylist()


@pytest.fixture
def chain(tmp_path):
    """Three days, each folded into the model of the day before, in the outputs 1, 2 and 3."""
    for day in 1, 2, 3:
        arrive(tmp_path, f"day={day}", day)
    gridpeak.run("lake", "1", filter="day=1", id="id", **QUIET)
    for day in 2, 3:
        gridpeak.update(str(day - 1), "lake", str(day), filter=f"day={day}", **QUIET)
    return tmp_path


@pytest.mark.parametrize("late", [0, 99])
@pytest.mark.parametrize(("model", "is_refused"), [("1", False), ("2", False), ("3", True)])
def test_a_rerun_for_an_old_day_keeps_its_rows_or_is_refused(chain, model, is_refused, late):
    before = ids(chain / "2")
    if late:
        arrive(chain, "day=2", 9, late, "second")
    for _ in range(2):
        if is_refused:
            with pytest.raises(gridpeak.InputError, match="would not label"):
                gridpeak.update(model, "lake", "2", filter="day=2", **QUIET)
        else:
            result = gridpeak.update(model, "lake", "2", filter="day=2", **QUIET)
            assert counted(result) == 600 + late
        assert ids(chain / "2") == before + list(range(9000, 9000 + late * (not is_refused)))


def test_labels_of_other_rows_are_never_replaced(chain):
    gridpeak.predict("1", "lake", "predicted", filter="day=2", **QUIET)
    for model, output in ("1", "2"), ("1", "predicted"):
        with pytest.raises(gridpeak.InputError, match="would not label"):
            gridpeak.update(model, "lake", output, filter="day=3", **QUIET)


def test_kept_labels_need_the_same_columns_and_can_be_moved_away(chain):
    with pytest.raises(gridpeak.InputError, match="other columns"):
        gridpeak.update("1", "lake", "1", keep="id", **QUIET)
    shutil.move("1/labels", "archive")
    gridpeak.update("1", "lake", "1", keep="id", **QUIET)
    assert len(ids(chain / "1")) == 600


def test_an_update_that_another_run_has_overtaken_is_refused(chain, monkeypatch):
    target, commit = f"memory://{chain}", gridpeak.storage.output.Output.commit
    gridpeak.run("lake", target, filter="day=1", **QUIET)
    with gridpeak.storage.output.Output(target, overwrite=True) as earlier:
        (earlier.staging / "model.gridpeak").write(b"other")
        monkeypatch.setattr(type(earlier), "commit", lambda own: (commit(earlier), commit(own)))
        with pytest.raises(gridpeak.InputError, match="taken over"):
            gridpeak.update(target, "lake", target, **QUIET)


@pytest.mark.parametrize("how", ["renamed", "lake moved"])
def test_a_moved_file_is_not_counted_again(chain, how):
    if how == "renamed":
        shutil.move("lake/day=1/part-0000.parquet", "lake/day=1/other.parquet")
    else:
        shutil.move("lake", "moved")
    lake = "lake" if how == "renamed" else "moved"
    assert counted(gridpeak.update("2", lake, "a", **QUIET)) == 900
    assert counted(gridpeak.update("a", lake, "b", **QUIET)) == 900
    assert ids(chain / "a") == ids(chain / "3")


@pytest.mark.parametrize("given", ["lake", "lake/**/*.parquet", "lake/both.parquet"])
def test_compacted_files_are_refused(tmp_path, given):
    for number in 1, 2:
        arrive(tmp_path, f"day={number}", number)
    gridpeak.run("lake", "a", **QUIET)
    rows = pq.read_table("lake", partitioning=None)
    shutil.rmtree("lake")
    (tmp_path / "lake").mkdir()
    pq.write_table(rows, "lake/both.parquet")
    with pytest.raises(gridpeak.InputError, match=r"day=1.* is gone.*both\.parquet"):
        gridpeak.update("a", given, "b", **QUIET)


def test_an_expired_partition_is_no_hindrance(chain):
    shutil.rmtree("lake/day=1")
    assert counted(gridpeak.update("2", "lake", "a", **QUIET)) == 900


def test_a_folder_whose_files_come_and_go_needs_an_option(tmp_path):
    gridpeak.run(arrive(tmp_path, "", 1), "a", **QUIET)
    shutil.rmtree("lake")
    arrive(tmp_path, "", 2, name="next")
    with pytest.raises(gridpeak.InputError, match="allow_removed=True"):
        gridpeak.update("a", "lake", "b", **QUIET)
    assert counted(gridpeak.update("a", "lake", "b", allow_removed=True, **QUIET)) == 600


@pytest.mark.parametrize(
    ("old", "new"), [("int", None), (None, "int"), ("int", "text"), ("text", None)]
)
def test_the_id_column_may_come_go_or_change_its_type(tmp_path, old, new):
    for number, (name, kind) in enumerate([("old", old), ("new", new)]):
        x, y = blobs(300, seed=number)[0].T
        keys = np.arange(300) + 300 * number
        more = {"key": keys if kind == "int" else keys.astype(str)} if kind else {}
        pq.write_table(pa.table({"x": x, "y": y, **more}), name)
    gridpeak.run("old", "a", features="x,y", id=old and "key", **QUIET)
    result = gridpeak.update("a", "new", "b", id=new and "key", **QUIET)
    known = range(0 if old else 300, 600 if new else 300)
    asked = gridpeak.suggest("b", 5)
    assert counted(result) == 600 and asked
    assert all(int(one.a) in known and int(one.b) in known for one in asked)


def test_compaction_is_noticed_on_storage_that_belongs_to_an_account(tmp_path):
    """The account is part of each file's identity, as on Azure."""
    options, lake = QUIET | {"storage_options": {"account_name": "a"}}, f"memory://{tmp_path}"
    for number, name in enumerate(["a", "b"]):
        content = next(arrive(tmp_path, name, number).iterdir()).read_bytes()
        Location.of(f"{lake}/{name}.parquet").write(content)
        if not number:
            gridpeak.run(lake, "model", **options)
    assert counted(gridpeak.update("model", f"{lake}/b.parquet", "next", **options)) == 600
    Location.of(f"{lake}/a.parquet").remove()
    with pytest.raises(gridpeak.InputError, match="is gone"):
        gridpeak.update("model", lake, "other", **options)
