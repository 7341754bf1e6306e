"""Mixed frames and sparse matrices in the estimators, and the transformer."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from matplotlib.figure import Figure
from scipy import sparse, stats
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gridpeak
from arrays import blobs
from gridpeak import estimators

RNG, TRUTH = np.random.default_rng(0), np.arange(600) % 3
FRAME = pd.DataFrame(
    {
        "spend": RNG.lognormal(2 + 3 * TRUTH, 0.3),
        "plan": np.array(["free", "plus", None], object)[TRUTH],
        "store": pd.Categorical(10 * TRUTH),
        "joined": pd.to_datetime(
            1_700_000_000 + 10**7 * TRUTH + RNG.integers(10**6, size=600), unit="s"
        ),
    },
    index=np.arange(600)[::-1],
)


@pytest.mark.parametrize("name", estimators.__all__)
def test_every_estimator_takes_a_mixed_frame(name, tmp_path):
    estimator = getattr(gridpeak, name)()
    estimator.set_params(**{"n_clusters": 3} if "n_clusters" in estimator.get_params() else {})
    found = estimator.fit_predict(FRAME)
    assert ari(TRUTH[found >= 0], found[found >= 0]) > 0.9
    estimator.save(tmp_path / "model.gridpeak")
    for copy in pickle.loads(pickle.dumps(estimator)), type(estimator).load(tmp_path):
        np.testing.assert_array_equal(copy.predict(FRAME), found)


def test_an_estimator_prepares_a_frame_as_the_command_does(tmp_path):
    frame = FRAME.drop(columns="store").mask(RNG.random((600, 3)) < 0.1)
    frame.to_parquet(tmp_path / "in.parquet", index=False)
    options = {"missing": "impute", "scale": "auto"}
    estimator = gridpeak.KMeans(3, transforms={"spend": "rank"}, **options).fit(frame)
    given = {"features": list(frame), "transform": "spend=rank", "algorithm": "kmeans", "k": 3}
    result = gridpeak.run(tmp_path / "in.parquet", tmp_path / "out", **given, **options, quiet=True)
    np.testing.assert_array_equal(pq.read_table(result.labels_path)["cluster"], estimator.labels_)
    loaded = gridpeak.KMeans.load(tmp_path / "out")
    np.testing.assert_array_equal(loaded.predict(frame), estimator.labels_)
    assert set(estimator.cluster_centers_[:, 1]) == {"free", "plus", None}


def test_a_dask_frame_equals_the_pandas_one():
    lazy = dd.from_pandas(FRAME, npartitions=4, sort=False)
    estimator = gridpeak.KMeans(3).fit(lazy)
    np.testing.assert_array_equal(
        estimator.labels_.compute(), gridpeak.KMeans(3).fit(FRAME).labels_
    )
    points = gridpeak.TableTransformer().fit_transform(lazy).compute()
    np.testing.assert_array_equal(points, gridpeak.TableTransformer().fit_transform(FRAME))


def test_a_frame_may_have_an_embedding_beside_a_number():
    embedding = RNG.normal(size=(3, 20))[TRUTH] + RNG.normal(0, 0.2, (600, 20))
    frame = pd.DataFrame({"e": list(embedding), "length": RNG.normal(500, 100, 600)})
    estimator = gridpeak.KMeans(3, metric="cosine").fit(frame)
    assert ari(TRUTH, estimator.predict(frame)) == 1


def test_plain_numbers_are_scaled_only_on_request():
    points, truth = blobs(600)
    points = points * [1e5, 0.01]
    assert ari(truth, gridpeak.KMeans(3).fit_predict(points)) < 0.7
    assert ari(truth, gridpeak.KMeans(3, scale="auto").fit_predict(points)) == 1


def test_a_sparse_matrix_equals_the_dense_one():
    matrix = sparse.random_array((500, 40), density=0.2, rng=0, format="csc")
    for estimator in gridpeak.KMeans(4, metric="cosine"), gridpeak.GSDPC():
        np.testing.assert_array_equal(
            estimator.fit_predict(matrix), estimator.fit_predict(matrix.toarray())
        )


def test_gaps_and_changed_kinds_are_refused_with_the_fix():
    with pytest.raises(gridpeak.InputError, match='missing="impute"'):
        gridpeak.KMeans(3).fit(FRAME.assign(spend=FRAME.spend.where(FRAME.index > 0)))
    with pytest.raises(gridpeak.InputError, match="fitted on text in column 'plan'"):
        gridpeak.KMeans(3).fit(FRAME).predict(FRAME.assign(plan=1.0))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("missing", [None, "impute"])
def test_the_transformer_passes_scikit_learns_checks(missing):
    check_estimator(gridpeak.TableTransformer(missing=missing))


def test_the_transformer_has_names_an_inverse_and_a_place_in_a_pipeline():
    transformer = gridpeak.TableTransformer().set_output(transform="pandas")
    points = transformer.fit_transform(FRAME)
    assert {"spend", "plan=free", "store=10", "joined"} < set(points.columns)
    spend, plan, store, joined = transformer.inverse_transform(points).T
    np.testing.assert_allclose(spend.astype(float), FRAME.spend)
    assert (plan[:3].tolist(), store[:3].tolist()) == (["free", "plus", None], ["0", "10", "20"])
    np.testing.assert_array_equal(pd.to_datetime(joined), FRAME.joined)
    pipeline = make_pipeline(gridpeak.TableTransformer(), gridpeak.KMeans(3))
    np.testing.assert_array_equal(
        pipeline.fit_predict(FRAME), gridpeak.KMeans(3).fit_predict(FRAME)
    )


def test_each_rule_matches_its_formula():
    x = RNG.lognormal(0, 1, 200)
    angle = 2 * np.pi * x / 5
    expected = {
        "none*3": [3 * x],
        "standard": StandardScaler().fit_transform(x[:, None]).T,
        "log:2": [np.arcsinh(x / 2)],
        "rank": [(stats.rankdata(x) - 0.5) / 200],
        "cyclic:5": [np.cos(angle), np.sin(angle)],
    }
    for rule, axes in expected.items():
        transformer = gridpeak.TableTransformer("none", transforms={"x0": rule})
        np.testing.assert_allclose(transformer.fit_transform(x[:, None]).T, axes, atol=1e-12)


def test_the_transformer_measures_a_place_in_metres():
    frame = pd.DataFrame({"n": [1.0, 1.0], "lon": [359.5, 0.5], "lat": [0.0, 0.0]})
    a, b = gridpeak.TableTransformer(geo="lat,lon").fit_transform(frame)
    assert np.linalg.norm(a - b) == pytest.approx(111_195, rel=1e-4)


def test_filled_in_values_follow_the_observed_ones():
    points, truth = blobs(20_000, [(0, 0), (20, 30)])
    gaps = RNG.random(len(points)) < 0.4
    holed = np.where(gaps[:, None] & [False, True], np.nan, points)
    transformer = gridpeak.TableTransformer("none", missing="impute").fit(holed)
    filled = transformer.transform(holed)
    np.testing.assert_array_equal(filled[~gaps], points[~gaps])
    np.testing.assert_array_equal(transformer.transform(holed[:7]), filled[:7])
    errors = filled[gaps, 1] - 30 * truth[gaps]
    assert stats.kstest(errors, "norm").statistic < 0.05


@pytest.mark.parametrize("name", estimators.__all__)
def test_every_estimator_works_on_the_globe_and_reports(name, tmp_path):
    places, truth = blobs(300, ((-17, 180), (40, 0)))
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    estimator = getattr(gridpeak, name)(metric="geo")
    estimator.set_params(**{"n_clusters": 2} if "n_clusters" in estimator.get_params() else {})
    found = estimator.fit_predict(places)
    assert ari(truth[found >= 0], found[found >= 0]) == 1
    assert abs(estimator.cluster_centers_[:, 1]).max() == pytest.approx(180, abs=0.5)
    assert "2 clusters in 300 rows, clearly distinct" in estimator.report()
    assert gridpeak.plots.cluster_map(estimator, Figure().subplots()).collections
    estimator.save(tmp_path / "model.gridpeak")
    assert type(estimator).load(tmp_path).metric == "geo"


def test_predict_passes_over_columns_that_the_fit_lacked():
    estimator = gridpeak.KMeans(3).fit(FRAME[["spend", "plan"]])
    wide = FRAME.iloc[:, ::-1]
    lazy = dd.from_pandas(wide, npartitions=3, sort=False)
    for frame in wide, pl.from_pandas(wide.drop(columns="store")).lazy(), lazy:
        np.testing.assert_array_equal(estimator.predict(frame), estimator.labels_)
    with pytest.raises(ValueError, match="plan"):
        estimator.predict(FRAME.drop(columns="plan"))


def test_suggest_names_an_estimators_rows_by_position():
    points = blobs(600, ((0, 0), (4, 0), (0, 5)))[0]
    table = pd.DataFrame(points, columns=["x0", "x1"]).assign(id=range(600))
    by_command = gridpeak.fit(table, id="id", scale="none", quiet=True)
    pairs = gridpeak.suggest(gridpeak.GSDPC().fit(points), 4)
    assert len(pairs) == 4 and pairs == gridpeak.suggest(by_command, 4)
    with pytest.raises(gridpeak.InputError, match="fit the estimator first"):
        gridpeak.suggest(gridpeak.GSDPC())


@pytest.mark.parametrize("covariance", ["full", "diag", "spherical"])
def test_bic_is_that_of_scikit_learn(covariance):
    points = blobs(900)[0]
    ours = gridpeak.GaussianMixture(3, covariance_type=covariance).fit(points)
    theirs = GaussianMixture(3, covariance_type=covariance, random_state=0).fit(points)
    assert ours.bic(points) == pytest.approx(theirs.bic(points), abs=0.5)
    assert ours.bic(da.from_array(points, chunks=(200, 2))) == pytest.approx(ours.bic(points))
