"""Levels and stability where they meet each command, and on the estimator."""

from itertools import pairwise
from pathlib import Path

import dask.array as da
import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import gridpeak
from arrays import blobs
from gridpeak.cli import cli
from gridpeak.steps.key_cache import CachedKeyFinder
from tables import labels_in, read, run, write

FIXTURES = Path(__file__).parents[1] / "fixtures"
ROWS = FIXTURES / "format-1/rows.parquet"
QUIET = {"quiet": True, "report": False}
# Three families far apart, each of three groups that lie close together.
CENTRES = [
    (x + a, y + b) for x, y in [(0, 0), (90, 0), (0, 90)] for a, b in [(0, 0), (6, 0), (0, 6)]
]


def levels_in(output):
    """The (levels, n) labels of a result, once they are checked against all that they promise."""
    listed = gridpeak.Result.load(output).summary["levels"]
    names = [name for name in read(output).column_names if name.startswith("cluster_level")]
    assert names == [f"cluster_level_{one['level']}" for one in listed]
    levels, cluster = np.array([labels_in(output, name) for name in names]), labels_in(output)
    [own] = [one["level"] for one in listed if one["chosen"]]
    np.testing.assert_array_equal(levels[own], cluster)
    assert ((levels == -1) == (cluster == -1)).all()
    for coarse, fine in pairwise(levels):
        assert np.unique([coarse, fine], axis=1).shape[1] == len(np.unique(fine))
    return levels


def sizes(result):
    return [one["n_clusters"] for one in result.summary["levels"]]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write(tmp_path_factory.mktemp("levels") / "in", blobs(2700, CENTRES)[0], files=2)


@pytest.fixture(scope="module")
def fitted(source):
    return run(source, source.with_name("out"), add="levels", report=True)[0]


@pytest.fixture(scope="module")
def levels(fitted):
    return levels_in(Path(fitted.output))


def test_both_the_families_and_their_groups_are_levels(fitted, levels):
    groups = blobs(2700, CENTRES)[1]
    for truth in groups // 3, groups:
        assert max(ari(truth, labels) for labels in levels) > 0.95
    assert sizes(fitted) == [labels.max() + 1 for labels in levels] == sorted(set(sizes(fitted)))
    for labels in levels:
        assert (np.diff(np.bincount(labels[labels >= 0])) <= 0).all()


def test_the_summary_and_the_report_have_stability_and_levels(fitted):
    assert fitted.clusters["stability"].between(0, 1).all()
    page = Path(fitted.report_path).read_text()
    assert "<th>stability</th>" in page and 'aria-label="Levels"' in page


def test_predict_gives_the_same_levels_without_the_state(fitted, levels, source, tmp_path):
    gridpeak.predict(fitted.output, source, tmp_path / "copy", quiet=True)
    gridpeak.predict(tmp_path / "copy", source, tmp_path / "out", add="levels", quiet=True)
    np.testing.assert_array_equal(levels_in(tmp_path / "out"), levels)


def test_recut_and_run_take_any_level(fitted, levels, source, tmp_path):
    for level, labels in enumerate(levels):
        cut, out = tmp_path / f"cut-{level}", tmp_path / f"out-{level}"
        words = ["recut", fitted.output, str(cut), "--level", str(level), "--quiet"]
        assert not cli.main(words, standalone_mode=False, obj={})
        result = gridpeak.predict(cut, source, out, add="levels", quiet=True)
        np.testing.assert_array_equal(labels_in(out), labels)
        np.testing.assert_array_equal(levels_in(out), levels)
        assert result.summary["parameters"]["level"] == level
    (tmp_path / "job.toml").write_text("level = 0")
    found = run(source, tmp_path / "run", config=tmp_path / "job.toml")[1]
    np.testing.assert_array_equal(found, levels[0])


def test_k_and_level_replace_each_other_in_recut(fitted, tmp_path):
    gridpeak.recut(fitted.output, tmp_path / "coarse", level=0, **QUIET)
    five = gridpeak.recut(tmp_path / "coarse", tmp_path / "five", k=5, **QUIET)
    assert five.n_clusters == 5 and 5 in sizes(five)
    for level, k in enumerate(sizes(five)):
        cut = gridpeak.recut(five.output, tmp_path / str(level), level=level, **QUIET)
        assert cut.n_clusters == k
        if k <= len(CENTRES):  # Finer levels cut through the groups, anywhere.
            assert ari(five.model.clustering.levels.labels[level], cut.model.cell_labels) > 0.95
    with pytest.raises(gridpeak.InputError, match="level"):
        gridpeak.recut(five.output, tmp_path / "past", level=len(sizes(five)), **QUIET)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 99}, "level"),
        ({"level": -1}, "bad value"),
        ({"level": 0, "k": 3}, "leave one out"),
        ({"level": 0, "algorithm": "kmeans"}, "does not use"),
        ({"add": "levels", "algorithm": "kmeans"}, "gives no levels"),
    ],
)
def test_a_level_that_cannot_be_had_is_refused(source, tmp_path, options, message):
    with pytest.raises(gridpeak.InputError, match=message):
        run(source, tmp_path / "out", **options)


def test_an_input_column_is_never_shadowed(tmp_path):
    source = write(tmp_path / "in", blobs(60)[0], cluster_level_1=np.zeros(60))
    with pytest.raises(gridpeak.InputError, match="already has a column"):
        run(source, tmp_path / "out", features="x,y", add="levels")


@pytest.mark.parametrize("points", [[[1.0, 2]], [[1.0, 2]] * 9, [[0.0, 0], [1, 1]]])
def test_the_smallest_inputs_have_a_level(tmp_path, points):
    run(write(tmp_path / "in", np.array(points)), tmp_path / "out", add="levels,outlier")
    assert len(levels_in(tmp_path / "out")) >= 1


@pytest.mark.parametrize("cut", [{}, {"k": 9}])
def test_constrained_rows_nest_too(source, tmp_path, cut):
    """Rows 0 and 3 lie in two families. Rows 1, 10 and 19 lie in one group."""
    pairs = "a,b,type\n0,3,must-link\n1,10,cannot-link\n1,19,cannot-link\n10,19,cannot-link\n"
    (tmp_path / "pairs.csv").write_text(pairs)
    options = {"constraints": tmp_path / "pairs.csv", "add": "levels"}
    result, labels = run(source, tmp_path / "out", **options, **cut)
    assert labels[0] == labels[3] and len(set(labels[[1, 10, 19]])) == 3
    levels = levels_in(tmp_path / "out")
    assert sizes(result) == [len(set(line) - {-1}) for line in levels]
    finest = gridpeak.recut(tmp_path / "out", tmp_path / "cut", level=len(levels) - 1, **QUIET)
    assert finest.n_clusters == sizes(result)[-1]
    met = finest.summary["constraints"]
    assert (met["must_link_met"], met["cannot_link_met"]) == (1, 3)
    (tmp_path / "out/model.gridpeak.state").unlink()
    gridpeak.predict(tmp_path / "out", source, tmp_path / "again", add="levels", quiet=True)
    np.testing.assert_array_equal(levels_in(tmp_path / "again"), levels)


def test_cached_keys_give_the_levels_that_values_give(tmp_path, monkeypatch):
    points, calls, find = blobs(90_000, CENTRES)[0], [], CachedKeyFinder.find
    monkeypatch.setattr(CachedKeyFinder, "find", lambda *given: calls.append(1) or find(*given))
    points[5] = np.nan
    source = write(tmp_path / "in", points, files=2)
    options = {"add": "levels", "keep": "id", "quiet": True}
    run(source, tmp_path / "out", **options)
    gridpeak.predict(tmp_path / "out", source, tmp_path / "again", **options)
    assert calls and read(tmp_path / "out").equals(read(tmp_path / "again"))
    assert read(tmp_path / "out")["cluster_level_0"].null_count == 1


def test_the_chosen_level_has_the_ids_inherited_from_previous(fitted, tmp_path):
    source = write(tmp_path / "in", blobs(1800, CENTRES[3:], seed=1)[0])
    result = run(source, tmp_path / "out", previous=fitted.output, add="levels")[0]
    assert set(result.model.ids) != set(range(result.n_clusters))
    levels_in(tmp_path / "out")
    loaded = gridpeak.GSDPC.load(tmp_path / "out")
    np.testing.assert_array_equal(
        loaded.stability_[result.clusters.index], result.clusters["stability"]
    )


def test_update_stays_at_the_resolution_of_its_level(fitted, tmp_path):
    new = write(tmp_path / "new", blobs(900, CENTRES, seed=1)[0], first_id=2700)
    for k in 3, 9:
        cut, out = tmp_path / f"cut-{k}", tmp_path / f"out-{k}"
        gridpeak.recut(fitted.output, cut, level=sizes(fitted).index(k), **QUIET)
        assert gridpeak.update(cut, new, out, add="levels", **QUIET).n_clusters == k
        assert set(labels_in(out)) - {-1} == set(range(k))
        levels_in(out)


def test_update_does_not_mix_two_numberings_of_a_level(source, tmp_path):
    run(source, tmp_path / "out", add="levels")
    new = write(tmp_path / "new", blobs(90, CENTRES, seed=1)[0], first_id=2700)
    with pytest.raises(gridpeak.InputError, match="an OUTPUT of its own"):
        gridpeak.update(tmp_path / "out", new, tmp_path / "out", add="levels", overwrite=True)
    assert len(read(tmp_path / "out")) == 2700


@pytest.mark.parametrize("version", ["format-1", "format-2"])
def test_an_older_model_gets_levels_from_recut(tmp_path, version):
    old = FIXTURES / version / "gsdpc"
    with pytest.raises(gridpeak.InputError, match="recut"):
        gridpeak.predict(old, ROWS, tmp_path / "out", add="levels", quiet=True)
    assert gridpeak.GSDPC.load(old).levels_ == []
    gridpeak.recut(old, tmp_path / "new", **QUIET)
    result = gridpeak.predict(tmp_path / "new", ROWS, tmp_path / "out", add="levels", quiet=True)
    [own] = [one["level"] for one in result.summary["levels"] if one["chosen"]]
    table = pq.read_table(result.labels_path)
    assert table[f"cluster_level_{own}"].equals(table["cluster"])


def test_the_estimator_has_the_levels_of_the_command(fitted, levels):
    points = blobs(2700, CENTRES)[0]
    model = gridpeak.GSDPC(scale="auto").fit(points)
    assert model.levels_ == fitted.summary["levels"]
    np.testing.assert_array_equal(model.stability_, fitted.clusters["stability"])
    np.testing.assert_array_equal(model.predict_levels(points), levels.T)
    lazy = model.predict_levels(da.from_array(points, (1000, 2)))
    np.testing.assert_array_equal(lazy.compute(), levels.T)
    np.testing.assert_array_equal(model.recut(level=0).predict(points), levels[0])
    coarse = gridpeak.GSDPC(level=0, scale="auto").fit(points)
    np.testing.assert_array_equal(coarse.labels_, levels[0])
    assert coarse.recut().n_clusters_ == model.n_clusters_
    with pytest.raises(gridpeak.InputError, match="paper"):
        gridpeak.GSDPC(variant="paper").fit(points).predict_levels(points)
