"""The estimators among scikit-learn's and Dask's tools."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gridpeak
from arrays import blobs
from gridpeak import estimators
from tables import labels_in, run, write

each_estimator = pytest.mark.parametrize("name", estimators.__all__)
POINTS, TRUTH = blobs(600)
FRAME = pd.DataFrame(POINTS, columns=["x", "y"], index=np.arange(600)[::-1] % 250)


def make(name):
    return gridpeak.DBSCAN(1.5, min_samples=5) if name == "DBSCAN" else getattr(gridpeak, name)()


@each_estimator
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks_pass(name):
    check_estimator(getattr(gridpeak, name)())


@each_estimator
def test_works_in_a_pipeline_a_pickle_and_a_model_file(name, tmp_path):
    estimator = make(name).fit(FRAME)
    estimator.save(tmp_path / "model.gridpeak")
    assert ari(TRUTH, estimator.labels_) > 0.95
    for copy in pickle.loads(pickle.dumps(estimator)), type(estimator).load(tmp_path):
        np.testing.assert_array_equal(copy.predict(FRAME), estimator.labels_)
        assert copy.get_params() | {"random_state": None} == estimator.get_params()
    pipeline = clone(make_pipeline(StandardScaler(with_std=False), estimator))
    assert ari(pipeline.fit_predict(POINTS), estimator.labels_) > 0.99


@each_estimator
def test_dask_input_gives_lazy_aligned_labels(name):
    frame = dd.from_pandas(FRAME.assign(n=range(600)), npartitions=6, sort=False).clear_divisions()
    frame = frame[frame.n // 100 != 2][["x", "y"]]  # leaves one partition empty
    estimator, expected = make(name).fit(frame), make(name).fit(frame.compute()).labels_
    assert isinstance(estimator.labels_, dd.Series)
    np.testing.assert_array_equal(estimator.labels_.compute(), expected)
    labelled = frame.assign(cluster=estimator.predict(frame)).compute()
    np.testing.assert_array_equal(labelled.cluster, expected)


@pytest.mark.parametrize("known_chunks", [True, False])
def test_dask_arrays_with_weights_equal_numpy(known_chunks):
    weights = np.random.default_rng(0).integers(0, 4, 600)
    array, lazy_weights = da.from_array(POINTS, (130, 1)), da.from_array(weights, 130)
    if not known_chunks:
        array, lazy_weights = array[array[:, 0] < 99], lazy_weights[array[:, 0] < 99]
    expected = gridpeak.GaussianMixture(4).fit(POINTS, sample_weight=weights)
    for given in weights, lazy_weights:
        estimator = gridpeak.GaussianMixture(4).fit(array, sample_weight=given)
        assert isinstance(estimator.labels_, da.Array)
        np.testing.assert_array_equal(estimator.labels_.compute(), expected.labels_)
    shares = estimator.predict_proba(array).compute()
    np.testing.assert_allclose(shares, expected.predict_proba(POINTS), atol=1e-9)
    assert estimator.score(array) == pytest.approx(expected.score(POINTS))


@pytest.mark.parametrize("lazy", [False, True])
def test_constraints_hold_between_rows_of_any_partitions(lazy):
    rows = dd.from_pandas(FRAME, npartitions=4, sort=False) if lazy else FRAME
    estimator = gridpeak.GSDPC(3).fit(rows, must_link=[(0, 598)], cannot_link=[(5, 302)])
    for labels in np.asarray(estimator.labels_), np.asarray(estimator.predict(rows)):
        assert labels[0] == labels[598] >= 0
        assert labels[5] != labels[302]


def test_estimators_and_the_command_line_share_their_models(tmp_path):
    source = write(tmp_path / "in", POINTS)
    labels = run(source, tmp_path / "out")[1]
    np.testing.assert_array_equal(gridpeak.GSDPC.load(tmp_path / "out").predict(FRAME), labels)
    gridpeak.GSDPC().fit(FRAME).save(tmp_path / "saved")
    gridpeak.predict(tmp_path / "saved", source, tmp_path / "again", quiet=True)
    np.testing.assert_array_equal(labels_in(tmp_path / "again"), labels)
    with pytest.raises(gridpeak.InputError, match="gsdpc model"):
        gridpeak.KMeans.load(tmp_path / "saved")


def test_kmeans_on_many_rows_matches_scikit_learn():
    points = blobs(600_000)[0]
    ours, theirs = gridpeak.KMeans(3).fit(points), sklearn.cluster.KMeans(3, random_state=0)
    assert ours.inertia_ == pytest.approx(theirs.fit(points).inertia_, rel=1e-9)
    assert ours.inertia_ == pytest.approx((ours.distance(points) ** 2).sum())
    np.testing.assert_array_equal(ours.transform(points[:99]).argmin(axis=1), ours.labels_[:99])


def test_recut_leaves_the_first_estimator_as_it_was():
    first = gridpeak.GSDPC().fit(POINTS)
    second = first.recut(2)
    assert (first.n_clusters_, second.n_clusters_) == (3, 2)
    assert set(second.predict(POINTS)) - {-1} == {0, 1}
    assert 0 <= first.strength(POINTS).min() < first.strength(POINTS).max() <= 1


def test_dbscan_names_its_core_rows():
    ours, theirs = (kind(0.4, min_samples=6) for kind in (gridpeak.DBSCAN, sklearn.cluster.DBSCAN))
    cores = ours.fit(POINTS).core_sample_indices_
    np.testing.assert_array_equal(cores, theirs.fit(POINTS).core_sample_indices_)


@pytest.mark.parametrize(
    "name", [n for n in estimators.__all__ if "metric" in make(n).get_params()]
)
def test_a_row_of_zeros_is_refused_under_the_cosine(name):
    points = np.insert(POINTS + 5, 3, 0, axis=0)
    with pytest.raises(gridpeak.InputError, match="row of zeros"):
        make(name).set_params(metric="cosine").fit(points)
