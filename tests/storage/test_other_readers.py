"""What other libraries read from the input, they read from labels/."""

import json

import duckdb
import fastparquet
import geopandas as gpd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gridpeak

N = 40
X = np.arange(N) % 2 * 50 + np.arange(N) / 100


@pytest.fixture
def lake(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def labelled(source, **options):
    options = {"features": "x", "quiet": True, "report": False} | options
    return gridpeak.run(source, source.parent / "out", **options).labels_path


def frame():
    return pd.DataFrame(
        {
            "x": X,
            "user": pd.array([None, *(2**60 + np.arange(N - 1))], "Int64"),
            "flag": pd.array([None, True] * (N // 2), "boolean"),
            "size": pd.Categorical(["s", "l"] * (N // 2), ["s", "m", "l"], ordered=True),
            "at": pd.date_range("2026-01-01", periods=N, tz="Europe/Oslo"),
            "month": pd.period_range("2026-01", periods=N, freq="M"),
        }
    )


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(N),
        pd.RangeIndex(1000, 1000 + 2 * N, 2),
        pd.RangeIndex(N, name="key"),
        pd.RangeIndex(N, name="x"),
        pd.Index(np.arange(N) / 7, name="key"),
        pd.MultiIndex.from_product([["a", "b"], range(N // 2)], names=["g", None]),
    ],
    ids=["plain", "stepped", "named", "named-as-a-column", "stored", "multi"],
)
def test_pandas_gets_its_types_index_and_attributes_back(lake, index):
    given = frame().set_axis(index)
    given.attrs["source"] = "shop"
    given.to_parquet(lake / "a.parquet", row_group_size=7)
    back = pd.read_parquet(labelled(lake))
    pd.testing.assert_frame_equal(back.drop(columns="cluster"), pd.read_parquet(lake))
    assert back.attrs == pd.read_parquet(lake).attrs


def test_a_range_index_follows_its_rows_through_files_and_a_filter(lake):
    given = frame().rename_axis("key")
    for start in (0, N // 2):
        given[start : start + N // 2].to_parquet(lake / f"{start}.parquet")
    result = gridpeak.run(lake, lake.parent / "out", filter="x>9", quiet=True, id="user")
    assert list(pd.read_parquet(result.labels_path).index) == list(given.index[X > 9])
    assert result.summary["features"] == ["x"]


def test_a_nullable_column_in_one_file_is_nullable_in_all(lake):
    pd.DataFrame({"x": X, "n": 2**60 + 1, "m": pd.array([1] * N, "Int32")}).to_parquet(lake / "a")
    pd.DataFrame({"x": X, "n": pd.array([None] * N, "Int64"), "m": 0.5}).to_parquet(lake / "b")
    back = pd.read_parquet(labelled(lake))
    assert (back.n[0], back.m.iloc[-1]) == (2**60 + 1, 0.5)


def test_columns_that_pandas_numbered_can_be_read(lake):
    pq.write_table(pa.Table.from_pandas(pd.DataFrame(np.c_[X, X])), lake / "a.parquet")
    assert list(pd.read_parquet(labelled(lake, features="0,1"))) == ["0", "1", "cluster"]


@pytest.mark.parametrize("engine", ["pyarrow", "fastparquet"])
def test_null_labels_stay_integers(lake, engine):
    pq.write_table(pa.table({"x": [np.nan, *X]}), lake / "a.parquet")
    back = pd.read_parquet(labelled(lake, algorithm="dbscan", add="core"), engine)
    assert list(back.dtypes.astype(str)) == ["float64", "Int32", "Int8"]
    assert list(back.cluster.isna()) == [True] + [False] * N


def test_files_have_the_usual_encodings_and_statistics(lake):
    rng, n = np.random.default_rng(0), 20_000
    given = pd.DataFrame(
        {"id": rng.integers(0, 2**40, n), "x": np.resize(X, n), "y": rng.random(n)}
    )
    given.to_parquet(lake / "a.parquet")
    [file] = (lake.parent / labelled(lake)).iterdir()
    group = pq.read_metadata(file).row_group(0)
    for column in map(group.column, range(4)):
        assert set(column.encodings) <= {"PLAIN", "RLE", "RLE_DICTIONARY"}
        assert column.statistics.has_min_max
    pd.testing.assert_frame_equal(fastparquet.ParquetFile(file).to_pandas(), pd.read_parquet(file))


def test_polars_gets_its_types_back(lake):
    given = pl.DataFrame({"x": X, "n": range(N), "size": ["s", "l"] * (N // 2)}).with_columns(
        tag=pl.col("size").cast(pl.Categorical),
        size=pl.col("size").cast(pl.Enum(["s", "m", "l"])),
        wait=pl.col("n").cast(pl.Duration("ms")),
        pair=pl.concat_arr("n", "n"),
    )
    given.write_parquet(lake / "a.parquet")
    given.drop("n").write_parquet(lake / "b.parquet")
    back = pl.read_parquet(labelled(lake) + "/*.parquet").drop("cluster")
    assert back.schema == given.schema and back[:N].equals(given)


@pytest.mark.parametrize(
    ("value", "options"),
    [
        ("interval (i) day + interval 2 month", ""),
        ("{'waits': [interval (i) day, NULL], 'n': i}", ""),
        ("'12:00:00+00'::TIMETZ", ""),
        ("'POINT(1 2)'::GEOMETRY", ""),
        ("'POINT(1 2)'::GEOMETRY('OGC:CRS84')", ", GEOPARQUET_VERSION 'NONE'"),
        ("['POINT(1 2)'::GEOMETRY]", ", GEOPARQUET_VERSION 'NONE'"),
        ("i::VARIANT", ""),
        ("[uuid()]", ""),
        ("'{}'::JSON", ""),
        ("MAP{'a': 1.5::DECIMAL(4, 2)}", ""),
    ],
)
def test_duckdb_gets_its_types_back(lake, value, options):
    if duckdb.__version__ < "2" and ("GEOMETRY" in value or "VARIANT" in value):
        pytest.skip("needs DuckDB 2")
    wide = ", ".join(f"{j} AS w{j}" for j in range(15))
    rows = f"SELECT i % 2 * 50 + i / 100 AS x, {value} AS v, {wide} FROM range({N}) AS t(i)"
    duckdb.sql(f"COPY ({rows}) TO '{lake}/a.parquet' (FORMAT parquet{options})")
    given, back = (f"FROM '{folder}/*.parquet'" for folder in (lake, labelled(lake)))
    assert duckdb.sql(back).types[:-1] == duckdb.sql(given).types
    spelled = [duckdb.sql(f"SELECT v::VARCHAR {one}").fetchall() for one in (given, back)]
    assert spelled[0] == spelled[1]


def places(crs, shift=0):
    return gpd.GeoDataFrame({"x": X}, geometry=gpd.points_from_xy(X + shift, X), crs=crs)


def test_geopandas_gets_its_geometry_and_reference_system_back(lake):
    for name, shift in ("a", 0), ("b", 1000):
        places(3857, shift).to_parquet(lake / f"{name}.parquet", write_covering_bbox=True)
    labels = labelled(lake)
    back = gpd.read_parquet(labels)
    assert back.crs == "EPSG:3857" and back.geometry.equals(gpd.read_parquet(lake).geometry)
    assert len(gpd.read_parquet(labels, bbox=(999, -1, 2000, 99))) == N
    assert len(gpd.read_parquet(labelled(lake, keep="geometry", overwrite=True))) == 2 * N
    [file] = (lake.parent / labelled(lake, keep="x", overwrite=True)).iterdir()
    assert b"geo" not in pq.read_schema(file).metadata


def test_geometries_in_two_reference_systems_are_not_mixed(lake):
    places(3857).to_parquet(lake / "a.parquet")
    places(4326).to_parquet(lake / "b.parquet")
    with pytest.raises(gridpeak.InputError, match="reference system"):
        labelled(lake)
    assert len(pd.read_parquet(labelled(lake, keep="x"))) == 2 * N


def test_notes_are_kept_unless_they_would_hide_the_labels(lake):
    key, x = "org.apache.spark.sql.parquet.row.metadata", {"name": "x", "type": "double"}
    spark = json.dumps({"type": "struct", "fields": [x, {"name": "y", "type": "double"}]})
    notes = {key: spark, "parquet.avro.schema": "{}", "owner": "Zoë"}
    pq.write_table(pa.table({"x": X, "y": X}).replace_schema_metadata(notes), lake / "a.parquet")
    [file] = (lake.parent / labelled(lake, keep="x")).iterdir()
    kept = pq.read_metadata(file).metadata
    assert kept[b"owner"].decode() == "Zoë" and b"parquet.avro.schema" not in kept
    fields = json.loads(kept[key.encode()])["fields"]
    assert fields[0] == x and (fields[1]["name"], fields[1]["type"]) == ("cluster", "integer")
