"""Frames as the input of the commands, and as their labels."""

import gc
import pickle
from pathlib import Path

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gridpeak
from arrays import blobs

POINTS, TRUTH = blobs(1200)
FRAME = pd.DataFrame(
    {
        "id": np.arange(1200),
        "x": np.where(np.arange(1200) == 7, np.nan, POINTS[:, 0]),
        "y": POINTS[:, 1],
        "shop": np.array(["a", "b", None])[TRUTH],
    }
)
KINDS = {
    "pandas": (lambda one: one, lambda one: one),
    "polars": (pl.from_pandas, pl.DataFrame.to_pandas),
    "lazy polars": (lambda one: pl.from_pandas(one).lazy(), lambda one: one.collect().to_pandas()),
    "arrow": (pa.table, lambda one: one.to_pandas()),
    "dask": (lambda one: dd.from_pandas(one, npartitions=12), lambda one: one.compute()),
}
QUIET = {"quiet": True, "report": False}

pytestmark = pytest.mark.filterwarnings("error::FutureWarning:gridpeak")


@pytest.fixture(scope="module")
def from_file(tmp_path_factory):
    FRAME.to_parquet(path := tmp_path_factory.mktemp("frames") / "rows.parquet")
    return gridpeak.run(path, **QUIET).labels()


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_comes_back_as_its_kind_with_the_labels_of_a_file(kind, from_file):
    to_kind, to_pandas = KINDS[kind]
    labels = gridpeak.run(frame := to_kind(FRAME), **QUIET).labels()
    gc.collect()  # A lazy frame outlives its result.
    assert type(labels) is type(frame)
    pd.testing.assert_frame_equal(
        to_pandas(labels).reset_index(drop=True), from_file, check_dtype=False
    )


@pytest.mark.parametrize("kind", ["pandas", "lazy polars", "dask"])
def test_every_command_takes_a_frame_and_a_result_as_its_model(kind):
    to_kind, to_pandas = KINDS[kind]
    first, second = to_kind(FRAME[:600]), to_kind(FRAME[600:])
    fitted = gridpeak.fit(first, id="id", **QUIET)
    assert gridpeak.sweep(first, k="2..4", **QUIET).summary["best_k"] == 3
    assert gridpeak.compare(first, algorithms="gsdpc,kmeans", **QUIET).verdict == "distinct"
    assert gridpeak.recut(fitted, k=2, **QUIET).n_clusters == 2
    assert len(to_pandas(gridpeak.predict(fitted, second, **QUIET).labels())) == 600
    assert "changes" in gridpeak.run(second, previous=fitted, **QUIET).summary
    updated = gridpeak.update(fitted, second, **QUIET)
    assert gridpeak.query(updated)["count"] == 1199
    assert gridpeak.query(gridpeak.update(updated, second, **QUIET))["count"] == 1199
    assert len(gridpeak.suggest(fitted, 2)) == 2


def test_a_large_frame_has_the_labels_of_its_file(tmp_path):
    frame = pd.DataFrame(blobs(600_000, ((0, 0), (4, 0), (0, 5)))[0], columns=["x", "y"])
    frame.to_parquet(tmp_path / "rows.parquet")
    labels = [gridpeak.run(one, **QUIET).labels() for one in (frame, tmp_path / "rows.parquet")]
    pd.testing.assert_frame_equal(*labels)


def test_any_arrow_stream_and_a_duckdb_query_will_do():
    stream = pa.table(FRAME).to_reader(100)
    assert gridpeak.run(stream, **QUIET).labels().num_rows == 1200
    query = duckdb.from_df(FRAME).filter("id < 900")
    assert gridpeak.run(query, **QUIET).labels().count("cluster").fetchall() == [(899,)]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1200),
        pd.RangeIndex(5, 2405, 2),
        pd.Index(np.arange(1200)[::-1] // 2, name="when"),
        pd.MultiIndex.from_arrays([TRUTH, FRAME.id.astype(str)], names=["a", None]),
    ],
    ids=["plain", "stepped", "repeated", "levels"],
)
def test_pandas_keeps_its_index_and_types(index):
    frame = FRAME.astype({"shop": "category", "y": "float32", "id": "Int32"}).set_axis(index)
    before = frame.copy()
    result = gridpeak.run(frame, **QUIET)
    assert result.summary["features"] == ["x", "y"]
    pd.testing.assert_frame_equal(result.labels().drop(columns="cluster"), before)
    pd.testing.assert_frame_equal(frame, before)
    some = gridpeak.run(frame, filter="id>=100", keep="x", **QUIET).labels()
    assert some.index.equals(index[100:]) and list(some.columns) == ["x", "cluster"]


def test_pandas_columns_that_parquet_cannot_hold_come_back_as_they_were():
    frame = FRAME.assign(
        band=pd.cut(FRAME.y, 2),
        mixed=[1, "a"] * 600,
        month=pd.period_range("2020", periods=1200, freq="M"),
        sparse=pd.arrays.SparseArray(TRUTH),
        store=pd.Categorical(TRUTH),
    ).rename(columns={"shop": 7})
    result = gridpeak.run(frame, features="x,y", add="distance", **QUIET)
    frame["y"] = 0.0  # A new column does not reach the result.
    labels = result.labels()
    assert list(labels.columns) == [*frame.columns, "cluster", "cluster_distance"]
    pd.testing.assert_frame_equal(labels[frame.columns], frame.assign(y=FRAME.y))
    assert result.summary["profiles"]["columns"]["band"] == "category"


def test_partitioned_files_come_back_with_their_keys():
    labels = gridpeak.run(
        Path(__file__).parents[2] / "data/sample", features="x,y", **QUIET
    ).labels()
    assert labels.date.nunique() == 3


def test_a_temporary_output_goes_with_its_result():
    result = gridpeak.run(FRAME, quiet=True)
    folder, copy = Path(result.output), pickle.loads(pickle.dumps(result))
    assert (folder / "report.html").exists() and folder.parent.stat().st_mode & 0o077 == 0
    assert copy.summary["command"] == "gridpeak.run(frame)"
    del result
    gc.collect()
    assert not folder.parent.exists()
    path = gridpeak.run(FRAME, **QUIET).labels_path
    gc.collect()
    assert len(pd.read_parquet(path)) == 1200


def test_a_frame_may_go_to_an_object_store():
    result = gridpeak.run(pl.from_pandas(FRAME), "memory://frames/out", **QUIET, overwrite=True)
    assert result.labels().shape == (1200, 5)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (POINTS, "not ndarray; for an array, use an estimator"),
        (FRAME.x, "a single column"),
        ([FRAME, FRAME], "one pandas, polars, Arrow or Dask table"),
        (FRAME[:0], "the input has no rows, in the frame$"),
        (dict(FRAME), "not dict"),
        (FRAME[["x", "x"]], "two columns of one name"),
        (FRAME.assign(cluster=1), "already has a column 'cluster'"),
    ],
    ids=["array", "series", "two", "empty", "dict", "twice", "taken"],
)
def test_a_bad_frame_gets_a_clear_message(frame, message):
    with pytest.raises(gridpeak.InputError, match=message):
        gridpeak.run(frame, **QUIET)


def test_a_fit_says_how_to_get_labels():
    with pytest.raises(gridpeak.InputError, match=r"use `gridpeak\.run`"):
        gridpeak.fit(FRAME, **QUIET).labels()
