"""Labels from cached cell keys equal those found from the rows' values."""

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import gridpeak
from gridpeak.steps.key_cache import KeyCache
from tables import read
from workloads import draw

QUIET = {"quiet": True, "report": False}
N = 300_000


@pytest.fixture
def followed(monkeypatch):
    """The type of the keys of each part whose cached keys were read."""
    kinds, follow = [], KeyCache.read

    def noting(self, *arguments):
        kinds.append(self.dtype)
        return follow(self, *arguments)

    monkeypatch.setattr(KeyCache, "read", noting)
    return kinds


def rows(holes=False):
    points, truth = draw("shapes", N, seed=1)
    if holes:
        points[::97, 0], points[130_000:132_000, 1] = np.nan, np.inf
    ids = np.arange(N)
    columns = {"id": ids, "x": points[:, 0].copy(), "y": points[:, 1].copy(), "truth": truth}
    return pa.table(columns | {"w": ids % 3, "day": ids * 3 // N})


def assert_predict_agrees(source, root, fitting=None, **options):
    fitted = gridpeak.run(source, root / "fit", features="x,y", **fitting or {}, **options, **QUIET)
    again = gridpeak.predict(root / "fit", source, root / "again", **options, **QUIET)
    ours, theirs = (read(root / name).to_pandas() for name in ("fit", "again"))
    assert ours.equals(theirs)
    for name in "n_rows", "n_invalid", "n_noise":
        assert fitted.summary[name] == again.summary[name]
    return fitted, again


@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"keep": "id", "add": "strength"},
        {"keep": "id", "truth": "truth"},
        {"filter": "id >= 20000"},
    ],
)
def test_cached_keys_give_what_predict_gives(tmp_path, followed, holes, options):
    pq.write_table(rows(holes), tmp_path / "in.parquet", row_group_size=70_001)
    fitted, again = assert_predict_agrees(tmp_path / "in.parquet", tmp_path, **options)
    assert set(followed) == {np.dtype("uint32" if holes else "uint16")}
    assert fitted.summary["invalid_by_feature"] == again.summary["invalid_by_feature"]
    assert not (tmp_path / "fit/.gridpeak").exists()


def test_a_key_cache_needs_no_stored_column_to_carry(tmp_path, followed):
    pq.write_to_dataset(rows(holes=True), tmp_path / "in", ["day"])
    gridpeak.run(tmp_path / "in", tmp_path / "fit", features="x,y", keep="day", **QUIET)
    gridpeak.predict(tmp_path / "fit", tmp_path / "in", tmp_path / "again", keep="day", **QUIET)
    ours, theirs = (pq.read_table(tmp_path / name / "labels") for name in ("fit", "again"))
    assert followed and len(ours) == N and ours.equals(theirs)


def test_a_key_cache_serves_text_files(tmp_path, followed):
    pyarrow.csv.write_csv(rows(), tmp_path / "in.csv")
    assert_predict_agrees(tmp_path / "in.csv", tmp_path, keep="id")
    assert followed


@pytest.mark.parametrize(
    ("fitting", "options"),
    [({"weight": "w"}, {}), ({"sample": 0.5}, {}), ({}, {"add": "distance"})],
)
def test_rows_that_need_their_values_are_read_again(tmp_path, followed, fitting, options):
    pq.write_table(rows(), tmp_path / "in.parquet")
    assert_predict_agrees(tmp_path / "in.parquet", tmp_path, fitting, keep="id", **options)
    assert not followed


@pytest.mark.parametrize(("name", "n"), [("shapes", 600_000), ("embed", 90_000)])
def test_an_estimator_follows_a_key_cache_in_memory_and_drops_it(followed, name, n):
    points, store = draw(name, n)[0], fsspec.filesystem("memory")
    before = store.find("/", withdirs=True)
    fitted = gridpeak.GSDPC().fit(points)
    assert followed and store.find("/", withdirs=True) == before
    np.testing.assert_array_equal(fitted.labels_, fitted.predict(points))
