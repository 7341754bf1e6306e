"""`--add outlier`, through the commands and the estimators."""

import shutil
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import gridpeak
from arrays import blobs
from gridpeak.methods import METHODS
from tables import labels_in, read, run, write

FIXTURES = Path(__file__).parents[1] / "fixtures"
ROWS = FIXTURES / "format-1/rows.parquet"
STRAYS = np.array([[-8.0, -8], [-16, -16], [-40, -40], [-400, -400]])


def scores_in(output):
    return labels_in(output, "cluster_outlier")


def with_strays(n):
    return np.vstack([blobs(n)[0], STRAYS])


@pytest.mark.parametrize("algorithm", [name for name, one in METHODS.items() if not one.exact])
def test_strays_rank_by_their_distance_and_predict_agrees(tmp_path, algorithm):
    source = write(tmp_path / "in", with_strays(600))
    k = {"k": 3} if "k" in METHODS[algorithm].options else {}
    run(source, tmp_path / "out", algorithm=algorithm, add="outlier", scale="none", **k)
    scores = scores_in(tmp_path / "out")
    assert np.argsort(scores)[-4:].tolist() == [600, 601, 602, 603]
    (tmp_path / "out/model.gridpeak.state").unlink()
    gridpeak.predict(tmp_path / "out", source, tmp_path / "again", add="outlier", quiet=True)
    np.testing.assert_array_equal(scores_in(tmp_path / "again"), scores)


def test_where_cells_hold_many_rows_each_row_has_its_own_score(tmp_path):
    """Such a run would take its labels from the cached cell keys, which have no values."""
    source = write(tmp_path / "in", with_strays(90_000), files=3)
    result, labels = run(source, tmp_path / "out", add="outlier", scale="none")
    scores = scores_in(tmp_path / "out")
    assert len(np.unique(scores)) > 0.99 * len(scores) > result.summary["n_cells"]
    assert np.argsort(scores)[-4:].tolist() == list(range(90_000, 90_004))
    np.testing.assert_array_equal(labels, run(source, tmp_path / "plain", scale="none")[1])
    gridpeak.predict(tmp_path / "out", source, tmp_path / "again", add="outlier", quiet=True)
    np.testing.assert_array_equal(scores_in(tmp_path / "again"), scores)


@pytest.mark.parametrize(("n", "d"), [(90, 2), (2000, 50), (20_000, 12)])
def test_planted_outliers_are_ranked_first(n, d):
    rng = np.random.default_rng(0)
    points = blobs(n, rng.uniform(-20, 20, (3, d)))[0]
    planted = np.arange(n) % 30 == 0
    points[planted] += rng.choice([-4, 4], (planted.sum(), d))
    assert roc_auc_score(planted, gridpeak.GSDPC().fit(points).outlier(points)) > 0.98


def test_scores_are_in_metres_on_the_globe_and_null_for_an_invalid_row(tmp_path):
    places = np.append(np.random.default_rng(0).normal(0, 1e-4, (200, 2)), [[1, 0], [np.nan, 0]], 0)
    run(write(tmp_path / "in", places), tmp_path / "out", geo="x,y", add="outlier")
    *_, far, invalid = read(tmp_path / "out")["cluster_outlier"].to_pylist()
    assert far == pytest.approx(111_195 * np.sqrt(7 / 8), rel=0.01)  # It is one of its own eight.
    assert invalid is None


def test_an_update_learns_that_a_place_is_no_longer_unusual(tmp_path):
    old, new = write(tmp_path / "old", blobs(600)[0]), blobs(300, [(40, 40)])[0]
    new = write(tmp_path / "new", new, first_id=600)
    run(old, tmp_path / "out")
    gridpeak.predict(tmp_path / "out", new, tmp_path / "before", add="outlier", quiet=True)
    gridpeak.update(tmp_path / "out", new, tmp_path / "after", add="outlier", quiet=True)
    assert scores_in(tmp_path / "before").min() > 10 * scores_in(tmp_path / "after").max()


def test_the_estimators_score_new_rows_also_on_dask():
    points = blobs(300)[0]
    for kind in gridpeak.GSDPC, gridpeak.KMeans, gridpeak.AgglomerativeClustering:
        model = kind(3).fit(points)
        scores = model.outlier(STRAYS)
        assert model.outlier(points).max() < scores[0] < scores[1] < scores[2] < scores[3]
        np.testing.assert_array_equal(model.outlier(da.from_array(STRAYS, 2)).compute(), scores)
    assert not hasattr(gridpeak.DBSCAN(), "outlier")


@pytest.mark.parametrize("version", ["format-1", "format-2"])
def test_an_older_model_with_its_state_gives_scores(tmp_path, version):
    model = FIXTURES / version / "gsdpc"
    gridpeak.predict(model, ROWS, tmp_path / "out", add="outlier", quiet=True)
    assert np.nanmax(scores_in(tmp_path / "out")) > np.nanmin(scores_in(tmp_path / "out")) > 0


def test_an_older_model_without_its_state_says_what_to_do(tmp_path):
    model = shutil.copy(FIXTURES / "format-2/gsdpc/model.gridpeak", tmp_path)
    with pytest.raises(gridpeak.InputError, match="recut"):
        gridpeak.predict(model, ROWS, tmp_path / "out", add="outlier", quiet=True)
