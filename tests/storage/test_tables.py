"""A Delta or Iceberg table gives the rows that its own library gives, or is refused by name."""

import pickle
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import fsspec.config
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.transforms import DayTransform
from pyiceberg.types import LongType

from gridpeak.errors import NoRowsError
from gridpeak.storage.tables.finding import open_if_table
from gridpeak.storage.tables.row_hashes import row_hashes
from gridpeak_algorithms.errors import InputError
from lake import put, read
from lakehouse import Delta, Iceberg, batch, in_order

both = pytest.mark.parametrize("kind", [Delta, Iceberg])
VECTORS = {"delta.enableDeletionVectors": "true"}


def opened(table, **options):
    source = open_if_table([table.path], storage_options=table.s3, **options)
    return pickle.loads(pickle.dumps(source))


def ours(table, **options):
    return in_order(read(opened(table, **options)))


@both
@pytest.mark.parametrize("storage", ["disk", "s3"])
def test_appends_deletes_and_compaction_give_the_librarys_rows(tmp_path, request, kind, storage):
    s3 = request.getfixturevalue("s3") if storage == "s3" else None
    table = kind(tmp_path, batch(0), s3, **VECTORS if kind is Delta else {})
    seen = {}
    for step, n_rows in [
        (lambda: table.mark_deleted([0, 7, 149]), 297),
        (lambda: table.append(batch(1000, days=(2, 3))), 597),
        (lambda: table.delete("id >= 1250"), 547),
        (table.compact, 547),
    ]:
        step()
        seen[snapshot := table.snapshot] = in_order(table.rows())
        source = opened(table)
        assert (in_order(read(source)), source.n_rows) == (seen[snapshot], n_rows)
    for snapshot, rows in list(seen.items())[: 1 if s3 else None]:
        assert ours(table, snapshot=snapshot) == rows
    with pytest.raises(InputError, match="99"):
        opened(table, snapshot="99")


def test_a_delta_table_on_s3_takes_its_access_from_the_environment(tmp_path, s3, monkeypatch):
    table = Delta(tmp_path, batch(0), s3)
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.setenv(name, table.options[name])
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": s3["endpoint_url"]})
    assert open_if_table([table.path]).n_rows == 300


@both
def test_all_passes_read_one_snapshot(tmp_path, kind):
    table = kind(tmp_path, batch(0))
    source, before = opened(table), in_order(table.rows())
    table.append(batch(1000))
    table.delete("id < 100")
    assert in_order(read(source)) == before
    table.vacuum()
    with pytest.raises(InputError, match="changed during the run"):
        read(source)


def test_deleted_rows_are_found_across_row_groups(tmp_path):
    table = Iceberg(tmp_path, batch(0, 3), partition=())
    table.table.transaction().set_properties(
        {"write.parquet.row-group-limit": "100"}
    ).commit_transaction()
    table.append(batch(10, 450))
    table.mark_deleted([5, *range(100, 200), 299, 300, 449])
    assert ours(table) == in_order(table.rows())
    assert sum(len(one.table) for part in opened(table).parts for one in part.blocks([])) == 349


@both
def test_partitions_are_pruned_and_keep_their_types(tmp_path, kind):
    codes, days = ["007", "a b/c%=", None], [date(2026, 1, 1), date(2026, 1, 2)]
    rows = batch(0, 6).drop_columns("day").append_column("zip", [codes * 2])
    table = kind(tmp_path, rows.append_column("date", [days * 3]), partition=("date", "zip"))
    assert ours(table) == in_order(table.rows())
    for file in tmp_path.glob("**/date=2026-01-01/**/*.parquet"):
        file.unlink()
    assert [row["id"] for row in ours(table, filter=["date=2026-01-02", "id>1"])] == [3, 5]
    with pytest.raises(InputError, match="vacuumed"):
        opened(table)


def test_a_hidden_partition_is_pruned(tmp_path):
    times = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=12 * at) for at in range(6)]
    rows = batch(0, 6).append_column("at", [times])
    table = Iceberg(tmp_path, rows, partition=[("at", DayTransform())])
    next(tmp_path.glob("**/*2026-01-01/*.parquet")).unlink()
    assert [row["id"] for row in ours(table, filter=["at>2026-01-02"])] == [3, 4, 5]


def nested(first_id):
    places = [{"lat": 1.0, "lon": 2.0}, None, {"lat": None, "lon": 4.0}]
    rows = batch(first_id, 3).append_column("place", [places])
    return rows.append_column("stops", [[places, [], None]])


def test_iceberg_columns_go_by_their_ids(tmp_path):
    table = Iceberg(tmp_path, nested(0))
    for old, new in ("x", "was_x"), ("y", "x"), ("place.lat", "north"), ("stops.lon", "east"):
        table.table.update_schema().rename_column(old, new).commit()
    table.table.update_schema().delete_column("was_x").delete_column("place.lon").commit()
    table.table.update_schema().add_column("y", LongType()).add_column(
        ("place", "lon"), LongType()
    ).commit()
    rows = ours(table)
    assert rows == in_order(table.rows())
    assert (rows[0]["y"], rows[0]["place"]) == (None, {"north": 1.0, "lon": None})


def test_iceberg_files_without_ids_go_by_the_name_mapping(tmp_path):
    table = Iceberg(tmp_path, nested(0), partition=())
    pq.write_table(nested(10), tmp_path / "plain.parquet")
    table.table.add_files([f"file://{tmp_path}/plain.parquet"])
    table.table.update_schema().rename_column("x", "z").rename_column("stops.lat", "n").commit()
    assert ours(table)[:5] == in_order(table.rows())[:5]  # It gives [] for the last row's null.
    assert ours(table)[3]["stops"][0] == {"n": 1.0, "lon": 2.0}


@pytest.mark.parametrize("mode", ["name", "id"])
def test_delta_columns_go_by_their_mapping(tmp_path, mode):
    table = Delta(tmp_path, nested(0), **{"delta.columnMapping.mode": mode})
    assert ours(table) == in_order(nested(0))


def test_a_column_added_to_a_delta_table_is_null_in_the_older_files(tmp_path):
    table = Delta(tmp_path, batch(0, 3))
    table.append(nested(10), schema_mode="merge")
    assert ours(table) == in_order(table.rows())


def test_features_that_cannot_be_honoured_are_refused_by_name(tmp_path_factory):
    iceberg = Iceberg(tmp_path_factory.mktemp("iceberg"), batch(0))
    iceberg.mark_deleted([1], DataFileContent.EQUALITY_DELETES)
    with pytest.raises(InputError, match="uses equality deletes"):
        opened(iceberg)
    iceberg = Iceberg(tmp_path_factory.mktemp("orc"), batch(0))
    with iceberg.table.transaction() as change, change.update_snapshot().fast_append() as commit:
        file = next(iter(iceberg.table.scan().plan_files())).file
        file[1], file[2] = f"{file.file_path}.orc", FileFormat.ORC
        commit.append_data_file(file)
    with pytest.raises(InputError, match="uses ORC files"):
        opened(iceberg)
    iceberg.table.update_schema().add_column("n", LongType(), default_value=7).commit()
    with pytest.raises(InputError, match="a default value for the column 'n'"):
        opened(iceberg)
    delta = Delta(tmp_path_factory.mktemp("delta"), batch(0))
    features = dict.fromkeys(["readerFeatures", "writerFeatures"], ("teleportation",))
    delta.commit({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(InputError, match="teleportation"):
        opened(delta)


@both
@pytest.mark.filterwarnings("ignore:Delete operation did not match")
def test_a_table_with_no_rows_is_an_empty_day(tmp_path, kind):
    table = kind(tmp_path, batch(0).slice(0, 0))
    with pytest.raises(NoRowsError):
        opened(table)
    table.append(batch(0))
    table.delete("id >= 0")
    with pytest.raises(NoRowsError):
        opened(table)


def test_two_iceberg_commits_of_one_version_need_the_catalog(tmp_path):
    table = Iceberg(tmp_path, batch(0))
    newest = max(tmp_path.glob("table/metadata/*.metadata.json"))
    newest.with_name(f"{newest.name[:5]}-lost.metadata.json").write_bytes(b"{}")
    with pytest.raises(InputError, match="iceberg://CATALOG"):
        opened(table)
    assert open_if_table([newest]).n_rows == 300


def test_a_snapshot_needs_a_table_and_a_table_its_library(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="one Delta or Iceberg table"):
        open_if_table([put(tmp_path / "plain/a.parquet", x=[1])], snapshot="1")
    table = Delta(tmp_path, batch(0))
    monkeypatch.delitem(sys.modules, "gridpeak.storage.tables.delta", raising=False)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"pip install 'gridpeak\[delta\]'"):
        opened(table)


@pytest.mark.parametrize(
    "values",
    [
        pa.array([0, None, 2**63 - 1, 2**63 - 2]),
        pa.array([True, None, False]),
        pa.array(["", None, "a"]),
        pa.array([Decimal("1.5"), None, Decimal("1.6")]),
        pa.array([date(1970, 1, 1), None, date(2026, 1, 1)]),
        pa.array([[1.0, 2.0], [2.0, 1.0], [], None, [None], [0.0]]),
        pa.array([{"a": 1, "b": 2}, {"a": 2, "b": 1}, {"a": None, "b": None}, None]),
        pa.array([[("a", 1)], [("a", 2)], [], None], pa.map_(pa.string(), pa.int8())),
    ],
    ids=lambda values: str(values.type),
)
def test_a_rows_hash_depends_on_its_values_alone(values):
    hashes = row_hashes(pa.record_batch({"a": values}))
    assert len(set(hashes)) == len(values)
    assert list(row_hashes(pa.record_batch({"a": values[1:]}))) == list(hashes[1:])
