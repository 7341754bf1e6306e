"""Parquet rows stream in bounded blocks, and come out as they went in."""

import datetime as dt
import decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lake import open_input, put, round_trip


def test_a_huge_row_group_streams(tmp_path):
    values = np.random.default_rng(0).random(4_000_000)
    [part] = open_input([put(tmp_path / "a.parquet", len(values), x=values)]).parts
    before = pa.total_allocated_bytes()
    peak = max(pa.total_allocated_bytes() for _ in part.blocks(["x"]))
    assert peak - before < values.nbytes / 4


def test_many_dictionaries_are_not_held_at_once(tmp_path):
    values = np.random.default_rng(0).random((60, 200_000), np.float32)
    table = pa.table({f"x{j}": column for j, column in enumerate(values)})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=100_000)
    (part,), before, start = open_input([tmp_path]).parts, pa.total_allocated_bytes(), 0
    for block in part.blocks(table.schema.names):
        assert pa.total_allocated_bytes() - before < 0.75 * values.nbytes
        assert block.table.equals(table.slice(start, len(block.table)).to_batches()[0])
        start += len(block.table)
    assert start == len(table)


def test_carried_columns_keep_type_and_value(tmp_path):
    columns = {
        "id": [2**53 + 1, -(2**63)],
        "unsigned": pa.array([2**64 - 1, 0], "uint64"),
        "small": pa.array([None, -3], "int8"),
        "half": np.array([1.5, 2], "float16"),
        "price": [decimal.Decimal("1.10"), None],
        "flag": [True, None],
        "at": pa.array([1, 2], pa.timestamp("ns", "Europe/Oslo")),
        "nothing": pa.nulls(2),
        "uuid": pa.array([b"0123456789abcdef", None], pa.uuid()),
        "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "a.b": [0.5, 0.25],
        "a": [{"b": "x"}, None],
    }
    for name, tags in (("a", ["p", "q"]), ("b", ["r", "p"])):
        tags = pa.DictionaryArray.from_arrays(pa.array([0, 1], "int8"), tags, ordered=True)
        put(tmp_path / f"in/{name}.parquet", **columns, tag=tags)
    given, written = (
        pq.read_table(tmp_path / "in"),
        pq.read_table(round_trip(tmp_path / "in", tmp_path)),
    )
    assert written.schema == given.schema
    assert written.to_pylist() == given.to_pylist()


def test_small_dictionaries_of_many_files_can_be_joined(tmp_path):
    for at in range(3):
        tags = pa.array([f"{at}-{i}" for i in range(100)]).cast(pa.dictionary("int8", "string"))
        put(tmp_path / f"in/{at}.parquet", tag=tags)
    written = pq.read_table(round_trip(tmp_path / "in", tmp_path))
    assert written.to_pylist() == pq.read_table(tmp_path / "in").to_pylist()


def test_sparks_timestamps_keep_the_year_9999(tmp_path):
    table = pa.table({"at": [dt.datetime(9999, 12, 31)]})
    with pq.ParquetWriter(
        tmp_path / "a.parquet",
        table.schema,
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    ) as writer:
        writer.write(table)
        writer.add_key_value_metadata({"org.apache.spark.version": "3.5.0"})
    assert pq.read_table(round_trip(tmp_path / "a.parquet", tmp_path)) == table


def test_files_of_other_writers_come_out_as_they_went_in(shared, tmp_path):
    paths = sorted((shared / "parquet").glob("*.parquet"))
    assert paths
    for path in paths:
        given, written = pq.read_table(path), pq.read_table(round_trip(path, tmp_path))
        assert written.schema == given.schema
        assert str(written.to_pylist()) == str(given.to_pylist())  # as text, NaN equals NaN


@pytest.mark.parametrize("year", [1, 9999])
def test_int96_times_of_any_writer_keep_their_year(tmp_path, year):
    times = {"a": dt.datetime(2026, 1, 1), "b": dt.datetime(year, 12, 31)}
    (tmp_path / "in").mkdir()
    for name, time in times.items():
        table = pa.table({"within": [{"at": [time]}]})
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        pq.write_table(table, tmp_path / f"in/{name}.parquet", **options)
    written = pq.read_table(round_trip(tmp_path / "in", tmp_path))["within"].to_pylist()
    assert written == [{"at": [time]} for time in times.values()]


def test_int96_times_keep_their_nanoseconds(tmp_path):
    table = pa.table({"at": pa.array([1_700_000_000_123_456_789], pa.timestamp("ns"))})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table, tmp_path / "a.parquet", **options)
    assert pq.read_table(round_trip(tmp_path / "a.parquet", tmp_path)) == table


@pytest.mark.parametrize("form", ["dictionary", "late", "list", "fixed", "prefixes"])
def test_blocks_of_repeated_long_values_are_bounded_by_their_decoded_bytes(tmp_path, form):
    n, long = 6000, b"ab" * 10_000
    entries = pa.array(
        [long, b"short"] if form != "fixed" else [long] * 2,
        pa.binary(20_000 if form == "fixed" else -1),
    )
    values = entries.take((np.arange(n) < n // 2) * (form == "late") * 1)
    if form == "list":
        values = pa.ListArray.from_arrays(np.arange(0, n + 1, 10, dtype="int32"), values)
    prefixes = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    options = prefixes if form == "prefixes" else {}
    pq.write_table(pa.table({"doc": values}), tmp_path / "a.parquet", **options)
    [part] = open_input([tmp_path]).parts
    sizes = [(len(block.table), block.table.nbytes) for block in part.blocks(["doc"])]
    assert sum(rows for rows, _ in sizes) == len(values)
    assert max(size for _, size in sizes) < 15e6
