"""Logs beside or above the input: a table's bare files are refused, and Spark's is followed."""

import json

import deltalake
import pyarrow as pa
import pytest

from gridpeak_algorithms.errors import InputError
from lake import open_input, put, read

LOGS = {
    "Delta": f"_delta_log/{0:020}.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/00001-6f1c.metadata.json",
}


def xs(path):
    return read(open_input([path]))["x"].to_pylist()


@pytest.mark.parametrize("table", LOGS)
@pytest.mark.parametrize(
    "given",
    ["lake", "lake/t/data/day=1", "lake/t/data/day=1/a.parquet", "*/*/*/*/*", "links"],
)
def test_a_table_is_refused_however_its_files_are_reached(tmp_path, table, given):
    file = put(tmp_path / "lake/t/data/day=1/a.parquet", x=[1])
    (log := tmp_path / "lake/t" / LOGS[table]).parent.mkdir()
    log.write_text("{}")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.parquet").symlink_to(file)
    with pytest.raises(InputError, match=f"{table} table {tmp_path}/lake/t,"):
        open_input([tmp_path / given])


def test_a_partition_of_a_real_delta_table_is_refused(tmp_path):
    rows = pa.table({"x": [1, 2], "day": ["a", "a"]})
    deltalake.write_deltalake(tmp_path, rows, partition_by=["day"])
    deltalake.DeltaTable(tmp_path).delete("x = 2")
    with pytest.raises(InputError, match="Delta"):
        open_input([tmp_path / "day=a"])


def test_a_table_beside_the_input_and_a_plain_metadata_folder_are_no_hindrance(tmp_path):
    put(tmp_path / "plain/a.parquet", x=[1])
    deltalake.write_deltalake(tmp_path / "delta", pa.table({"x": [2]}))
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata/sales.metadata.json").write_text("{}")
    assert xs(tmp_path / "plain") == xs(tmp_path / "*/a.parquet") == [1]


def test_only_what_a_spark_stream_has_committed_is_read(tmp_path):
    names = ["day=1/a", "day=1/b c", "day=2/a", "day=1/orphan", "day=3/a"]
    for x, name in enumerate(names):
        put(tmp_path / f"{name}.parquet", x=[x])
    batches = {"8": ["day=1/orphan"], "9.compact": ["day=1/a", "day=1/b%20c"], "10": ["day=2/a"]}
    (tmp_path / "_spark_metadata").mkdir()
    for batch, files in (batches | {".11.tmp": ["day=3/a"]}).items():
        lines = [
            json.dumps({"path": f"hdfs://nn/sink/{one}.parquet", "action": "add"}) for one in files
        ]
        (tmp_path / "_spark_metadata" / batch).write_text("\n".join(["v1", *lines]))
    assert xs(tmp_path) == xs(tmp_path / "*/*.parquet") == [0, 1, 2]
    assert xs(tmp_path / "day=1") == [0, 1]
