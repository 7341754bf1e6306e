"""Jobs on Delta and Iceberg tables. `update` counts each row once, however files are rewritten."""

import json
import random
import shlex
import shutil

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import StringType

import gridpeak
from gridpeak.storage.tables import changes
from gridpeak.storage.tables.finding import open_if_table
from lake import KEY, SECRET, open_input, read
from lakehouse import Delta, Iceberg, batch

QUIET = {"quiet": True, "report": False, "overwrite": True}
pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")
both = pytest.mark.parametrize("kind", [Delta, Iceberg])


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ids(rows):
    return sorted(rows["id"].to_pylist())


def labelled(result):
    return ids(read(open_input(result.label_files))) if result.label_files else []


def fitted(table, **options):
    return gridpeak.run(table.path, "fit", features="x,y", **QUIET, **options)


def updated(model, table, output=None, **options):
    return gridpeak.update(model, table.path, output, **QUIET | options)


@both
@pytest.mark.parametrize("seed", range(2))
def test_any_history_gives_each_live_row_once(tmp_path, kind, seed):
    """The oracle is the ids that the library shows at each update."""
    rng = random.Random(seed)
    table = kind(tmp_path, batch(0, 40), partition=("day",) if seed else ())
    source, counted = open_if_table([table.path]), set(range(40))
    for turn in range(1, 6):
        for step in rng.sample(["append", "append", "delete", "compact"], 3):
            first = 100 * rng.randrange(turn + 1) + rng.randrange(30)
            if step == "append":
                table.append(batch(max(ids(table.rows())) // 50 * 50 + 50, 40, (turn, 1)))
            elif step == "delete":
                table.delete(f"id >= {first} and id < {first + 7}")
            else:
                table.compact()
        rows = table.rows()
        day = rng.choice([None, 1]) if seed and turn < 5 else None
        wanted = {row["id"] for row in rows.to_pylist() if day in (None, row["day"])}
        source = open_if_table([table.path], skip=source.files, filter=day and ["day=1"])
        assert (ids(read(source)) if source.parts else []) == sorted(wanted - counted)
        assert source.snapshot["n_rows_deleted"] == len(counted - set(ids(rows)))
        counted |= wanted


@both
def test_on_s3_appends_count_once_and_deletes_are_reported(tmp_path, s3, capsys, kind):
    table = kind(tmp_path, batch(0), s3)
    first = fitted(table, storage_options=s3)
    assert first.summary["snapshot"]["id"] == table.snapshot
    assert shlex.split(first.summary["command"]).count(table.snapshot) == 1
    table.append(batch(1000))
    table.compact()
    table.delete("id < 10 or id >= 1290")
    second = updated(first, table, "next", storage_options=s3, quiet=False)
    assert labelled(second) == list(range(1000, 1290))
    assert second.model.state.cells.count.sum() == 590
    assert second.summary["snapshot"]["n_rows_deleted"] == 10
    said = capsys.readouterr().err
    assert "still counts 10 rows" in said and "--previous" in said
    written = said + json.dumps(second.summary) + str(second.model.state.files)
    assert KEY not in written and SECRET not in written
    retry = updated(first, table, "next", storage_options=s3)
    assert labelled(retry) == list(range(1000, 1290))
    with pytest.raises(gridpeak.RequirementError):
        updated(second, table, storage_options=s3, require="n_rows_deleted<5", allow_empty=True)
    refit = gridpeak.run(table.path, previous=second, storage_options=s3, **QUIET)
    assert labelled(refit) == ids(table.rows())


@both
def test_compaction_counts_not_at_all_even_after_a_vacuum(tmp_path, kind):
    table = kind(tmp_path, batch(0))
    table.append(batch(1000))
    fitted(table)
    table.compact()
    table.vacuum()
    assert updated("fit", table, "fit").summary["n_rows_kept"] == 600
    table.append(batch(2000))
    result = updated("fit", table, "fit")
    assert (result.summary["n_rows"], labelled(result)) == (300, ids(table.rows()))


@both
def test_rows_that_cannot_be_told_apart_are_refused(tmp_path, kind, monkeypatch):
    table = kind(tmp_path, batch(0))
    first = fitted(table)
    table.append(batch(1000))
    appended = table.snapshot
    table.compact()
    with monkeypatch.context() as patch:
        patch.setattr(changes, "MAX_COMPARED", 100)
        with pytest.raises(gridpeak.InputError, match="above the limit"):
            updated(first, table)
        last = updated(updated(first, table, snapshot=appended), table)
    assert (last.summary["n_rows"], last.model.state.counts.n_rows) == (0, 600)
    with pytest.raises(gridpeak.InputError, match="later snapshot"):
        updated(last, table, snapshot=appended)
    table.vacuum()
    with pytest.raises(gridpeak.InputError, match="vacuumed"):
        updated(first, table)


@both
def test_equal_rows_and_marked_deletes_are_counted_right(tmp_path, kind):
    settings = {"delta.enableDeletionVectors": "true"} if kind is Delta else {}
    table = kind(tmp_path, batch(0), **settings)
    first = fitted(table)
    table.mark_deleted([1, 2, 3])
    assert updated(first, table).summary["snapshot"]["n_rows_deleted"] == 3
    table.append(table.rows().slice(0, 20).cast(batch(0).schema))
    twins = updated(first, table)
    table.compact()
    assert len(labelled(twins)) == 20 and labelled(updated(first, table)) == labelled(twins)


def test_rows_are_known_again_under_other_partitions_and_columns(tmp_path):
    table = Iceberg(tmp_path, batch(0), partition=())
    first = fitted(table)
    table.table.update_spec().add_identity("day").commit()
    table.append(batch(1000))
    table.table.update_schema().add_column("note", StringType()).commit()
    table.table.overwrite(table.rows())
    result = updated(first, table)
    assert labelled(result) == list(range(1000, 1300))
    assert result.summary["snapshot"]["n_rows_deleted"] == 0


def test_a_merge_gives_its_inserted_and_its_changed_rows(tmp_path):
    table = Delta(tmp_path, batch(0))
    first = fitted(table)
    merge = table.table.merge(batch(290, 30), "s.id = t.id", source_alias="s", target_alias="t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    result = updated(first, table)
    assert labelled(result) == list(range(290, 320))
    assert result.summary["snapshot"]["n_rows_deleted"] == 10


def test_texts_keep_their_values_through_a_rewrite_and_a_filter(tmp_path):
    """deltalake rewrites texts as views, which Arrow cannot filter."""

    def rows(first_id):
        names = [f"row {first_id + at}" for at in range(300)]
        return (
            batch(first_id)
            .append_column("name", [names])
            .append_column("tags", [[[one] for one in names]])
        )

    table = Delta(tmp_path, rows(0))
    first = fitted(table)
    table.append(rows(1000))
    table.compact()
    table.delete("id = 1000")
    found = updated(first, table).labels().sort_values("id")
    assert (
        list(found["name"])
        == [one[0] for one in found["tags"]]
        == [f"row {at}" for at in range(1001, 1300)]
    )
    pq.write_table(table.rows(), "views.parquet")
    assert pq.read_schema("views.parquet").field("name").type == pa.string_view()
    assert gridpeak.predict(first, "views.parquet", filter="id<10", **QUIET).summary["n_rows"] == 10


def test_labels_of_other_partitions_are_never_replaced(tmp_path):
    table = Delta(tmp_path, batch(0, 900, (1, 2, 3)))
    first = fitted(table, filter="day=1")
    updated(first, table, "next", filter="day=2")
    with pytest.raises(gridpeak.InputError, match="would not label"):
        updated(first, table, "next", filter="day=3")
    assert [one.name for one in (tmp_path / "next/labels").iterdir()] == ["day=2"]


def test_a_table_may_move_but_not_be_made_anew(tmp_path):
    table = Delta(tmp_path, batch(0))
    first = fitted(table)
    shutil.move(table.path, "moved")
    assert gridpeak.update(first, "moved", **QUIET).summary["n_rows"] == 0
    with pytest.raises(gridpeak.InputError, match="may count twice"):
        updated(first, Delta(tmp_path, batch(0)))
    pq.write_to_dataset(batch(0), "plain")
    plain = gridpeak.fit("plain", features="x,y", **QUIET)
    deltalake.convert_to_deltalake("plain")
    with pytest.raises(gridpeak.InputError, match="may count twice"):
        gridpeak.update(plain, "plain", **QUIET)


def test_an_iceberg_table_is_found_in_its_catalog_and_by_a_tag(tmp_path, monkeypatch):
    table = Iceberg(tmp_path, batch(0))
    table.table.manage_snapshots().create_tag(int(table.snapshot), "audited").commit()
    table.append(pa.concat_tables([batch(1000), batch(2000)]))
    catalogs = {"catalog": {"main": {"type": "sql", "uri": table.uri}}}
    monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG.config", catalogs)
    for snapshot, n_rows in (None, 900), ("audited", 300):
        result = gridpeak.run("iceberg://main/db.events", "out", snapshot=snapshot, **QUIET)
        assert result.summary["n_rows"] == n_rows
    with pytest.raises(gridpeak.InputError, match="cannot find iceberg://main/db"):
        gridpeak.run("iceberg://main/db.other")
