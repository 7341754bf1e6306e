"""Where features meet: options crossed with commands, and agreement with scikit-learn."""

import json
import re
import shlex

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score as ari, pairwise_distances

import gridpeak
from arrays import blobs
from gridpeak.cli import cli
from gridpeak_algorithms.gsdpc.sites import Sites
from tables import labels_in, run, write

QUIET = {"quiet": True, "report": False, "overwrite": True}
ESTIMATORS = {
    "gsdpc": gridpeak.GSDPC,
    "kmeans": gridpeak.KMeans,
    "gmm": gridpeak.GaussianMixture,
    "fcm": gridpeak.FuzzyCMeans,
    "hierarchical": gridpeak.AgglomerativeClustering,
    "dbscan": gridpeak.DBSCAN,
}
SPACES = [{}, {"scale": "none"}, {"scale": "standard"}, {"metric": "cosine"}, {"geo": "x,y"}]
A, B, C, D = (60, 0), (0, 60), (-60, 0), (0, -60)  # apart on the plane, by angle and on the globe


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    algorithm=st.sampled_from(list(ESTIMATORS)),
    transform=st.sampled_from(SPACES),
    weighted=st.booleans(),
    history=st.booleans(),
    seed=st.integers(0, 3),
)
def test_every_command_keeps_every_option(
    tmp_path_factory, algorithm, transform, weighted, history, seed
):
    root, unit = tmp_path_factory.mktemp("crossing"), [1, 1 if transform else 1e4]

    def day(name, centres, first_id=0):
        points, truth = blobs(150 * len(centres), centres, seed=seed + first_id)
        write(root / name, points * unit, first_id=first_id, w=np.where(truth == 0, 1.5, 0.5))
        return pd.DataFrame(points * unit, columns=["x", "y"]), truth

    options = {"algorithm": algorithm, "weight": "w" if weighted else None, "seed": seed}
    cut = {"min_samples": 30} if algorithm == "dbscan" else {"k": 3}
    first = {"features": "x,y", **transform}
    if history:  # B dies and D is born, so the ids have a gap.
        day("before", [A, B, C])
        run(root / "before", root / "earlier", **options, **cut, **first)
        first = {"previous": root / "earlier"}
    rows, truth = day("in", [A, C, D])
    fit, labels = run(root / "in", root / "fit", **options, **cut, **first)
    kept, ids = labels >= 0, set(labels) - {-1}
    assert ari(truth[kept], labels[kept]) == 1 and (max(ids) == 3) == history

    again = gridpeak.predict(root / "fit", root / "in", root / "again", **QUIET)
    assert np.array_equal(labels_in(root / "again"), labels)
    assert again.summary["drift"]["share_moved"] < 1e-9

    loaded = ESTIMATORS[algorithm].load(root / "fit")
    metric = "geo" if "geo" in transform else transform.get("metric", "euclidean")
    assert loaded.get_params().get("metric", metric) == metric
    assert np.array_equal(loaded.predict(rows), labels)
    offsets = (loaded.cluster_centers_[labels] * (60 if metric == "cosine" else 1) - rows) / unit
    assert np.abs(offsets[kept]).max(axis=None) < 6
    if hasattr(loaded, "predict_proba"):
        assert np.array_equal(loaded.predict_proba(rows).argmax(axis=1), labels)
    if hasattr(loaded, "transform"):
        assert np.array_equal(loaded.transform(rows).argmin(axis=1), labels)
        assert np.allclose(loaded.transform(rows).min(axis=1), loaded.distance(rows))
    loaded.save(root / "saved" / "model.gridpeak")
    assert np.array_equal(type(loaded).load(root / "saved").predict(rows), labels)
    if algorithm == "dbscan":
        return

    gridpeak.recut(root / "fit", root / "recut", k=3, **QUIET)
    assert np.array_equal(type(loaded).load(root / "recut").predict(rows), labels)
    finer = gridpeak.recut(root / "fit", root / "finer", k=4, **QUIET)
    assert set(finer.model.ids) == ids | {max(ids) + 1}

    more, _ = day("more", [A, C, D], first_id=1000)
    updated = gridpeak.update(root / "fit", root / "more", root / "updated", **QUIET)
    assert (labels_in(root / "updated") == loaded.predict(more)).mean() > 0.97
    assert updated.summary["parameters"] == fit.summary["parameters"] | {
        name: updated.summary["parameters"][name] for name in updated.summary["chosen"]
    }
    assert gridpeak.query(updated.model, density=0)["regions"][0]["weight"] % 25 < 1e-6


@pytest.mark.parametrize(
    "algorithm",
    [
        "gsdpc",
        "kmeans",
        "gmm",
        "fcm",
        "spectral",
        "hierarchical",
        "dbscan",
        "dpc",
        "gravity",
        "sting",
    ],
)
@pytest.mark.parametrize("setting", ["units", "weights", "wide", "geo"])
def test_what_a_run_says_that_it_chose_gives_the_same_result(tmp_path, capsys, algorithm, setting):
    points = blobs(450)[0] * ([1e4, 1] if setting == "units" else 1)
    if setting == "wide":
        points = np.c_[points, np.random.default_rng(0).normal(size=(450, 30))]
    more = {"w": np.full(450, 0.37)} if setting == "weights" else {}
    options = {"weights": {"weight": "w"}, "geo": {"geo": "x,y"}}.get(setting, {})
    source = write(tmp_path / "in", points, **more)
    first, labels = run(source, tmp_path / "a", algorithm=algorithm, quiet=False, **options)
    said = re.search(r"Chosen from the data: (.*)\.", capsys.readouterr().err)[1]
    words = [*shlex.split(first.summary["command"])[1:], *said.replace(",", "").split()]
    cli.main([*words, "--overwrite"], standalone_mode=False, obj={})
    same = 0.97 if algorithm == "gmm" else 1  # Given its k, EM starts from other components.
    assert ari(labels_in(tmp_path / "a"), labels) >= same
    recorded = json.loads(json.dumps(first.summary["parameters"])) | options
    assert ari(run(source, tmp_path / "b", algorithm=algorithm, **recorded)[1], labels) >= same


def test_the_density_that_sting_reports_gives_its_regions_in_a_query(tmp_path):
    source = write(tmp_path / "in", blobs(900)[0] * [1e4, 1])
    result, labels = run(source, tmp_path / "out", algorithm="sting")
    regions = gridpeak.query(result.model, density=result.summary["parameters"]["density"])
    assert [one["count"] for one in regions["regions"]][:3] == list(np.bincount(labels + 1)[1:])


def test_an_option_given_at_its_default_counts(tmp_path):
    source = write(tmp_path / "in", blobs(300)[0])
    for options, default in (
        ({"noise": False}, {"noise": True}),
        ({"algorithm": "dpc", "halo": True}, {"halo": False}),
    ):
        run(source, tmp_path / "fit", overwrite=True, metric="cosine", **options)
        result = gridpeak.recut(tmp_path / "fit", tmp_path / "recut", **default, **QUIET)
        assert not default.keys() & result.summary["parameters"].keys()
        cli.main(
            [*shlex.split(result.summary["command"])[1:], "--overwrite"],
            standalone_mode=False,
            obj={},
        )
        assert gridpeak.load_model(tmp_path / "recut").parameters == result.model.parameters
    with pytest.raises(gridpeak.InputError, match="keeps its own `metric`"):
        run(source, tmp_path / "next", previous=tmp_path / "fit", metric="euclidean")
    with pytest.raises(gridpeak.InputError, match="only 5 distinct"):
        gridpeak.sweep(
            write(tmp_path / "few", blobs(5)[0]), tmp_path / "s", k="2..12", features="x,y"
        )


def test_the_space_and_the_invalid_share_of_a_fit_carry_on(tmp_path):
    points = blobs(300, [A, B, C])[0]
    points[::4, 0] = np.nan
    source, options = write(tmp_path / "in", points), {"max_invalid": 0.3}
    labels = run(source, tmp_path / "1", metric="cosine", **options)[1]
    run(source, tmp_path / "2", previous=tmp_path / "1", **options)
    run(source, tmp_path / "3", previous=tmp_path / "2", metric="cosine", **options)
    gridpeak.predict(tmp_path / "3", source, tmp_path / "4", **QUIET)
    np.testing.assert_array_equal(labels_in(tmp_path / "4"), labels)


def test_drift_goes_by_rows_where_the_new_ones_have_no_weights(tmp_path):
    points, truth = blobs(600)
    run(write(tmp_path / "a", points, w=np.where(truth, 1, 20.0)), tmp_path / "fit", weight="w")
    result = gridpeak.predict(
        tmp_path / "fit", write(tmp_path / "b", points), tmp_path / "out", **QUIET
    )
    assert result.summary["drift"]["share_moved"] < 1e-9


def test_only_a_fit_reports_passes(tmp_path):
    source = write(tmp_path / "in", blobs(300)[0])
    fit = run(source, tmp_path / "fit", algorithm="kmeans", k=3, passes=2)[0]
    write(source, blobs(90, seed=1)[0], name="today")
    update = gridpeak.update(tmp_path / "fit", source, tmp_path / "update", **QUIET)
    recut = gridpeak.recut(tmp_path / "fit", tmp_path / "recut", k=2, **QUIET)
    assert [one.summary["parameters"].get("passes") for one in (fit, update, recut)] == [
        2,
        None,
        None,
    ]


def test_suggest_looks_at_the_neighbourhoods_of_the_fit(tmp_path, monkeypatch):
    result = run(write(tmp_path / "in", blobs(300)[0]), tmp_path / "out", neighbors=7, seed=5)[0]
    asked, real = [], Sites.of
    monkeypatch.setattr(Sites, "of", lambda cells, *how: asked.append(how[:2]) or real(cells, *how))
    assert gridpeak.suggest(result.output) and asked == [(7, 5)]


def test_init_keeps_its_order_as_in_scikit_learn():
    X = np.vstack(
        [blobs(n, [centre])[0] for n, centre in zip((100, 300, 200), (A, B, C), strict=True)]
    )
    init = np.array([A, B, C], float)
    ours, theirs = (
        gridpeak.KMeans(3, init=init).fit(X),
        cluster.KMeans(3, init=init, n_init=1).fit(X),
    )
    assert np.array_equal(ours.labels_, theirs.labels_)
    assert np.allclose(ours.cluster_centers_, theirs.cluster_centers_)


@pytest.mark.parametrize("linkage", ["average", "complete", "single"])
@pytest.mark.parametrize("metric", ["cosine", "geo"])
def test_linkage_on_a_sphere_is_scikit_learns(linkage, metric):
    X = np.random.default_rng(0).uniform(-80, 80, (200, 5 if metric == "cosine" else 2))
    distances = pairwise_distances(X, metric="cosine")
    if metric == "geo":
        distances = 6_371_008.8 * pairwise_distances(np.radians(X), metric="haversine")
    cut = {"linkage": linkage, "distance_threshold": np.quantile(distances, 0.02)}
    theirs = cluster.AgglomerativeClustering(None, metric="precomputed", **cut).fit(distances)
    ours = gridpeak.AgglomerativeClustering(metric=metric, **cut).fit(X)
    assert np.allclose(ours.linkage_matrix_[:, 2], theirs.distances_)
    assert ari(ours.labels_, theirs.labels_) == 1


def test_cosine_kmeans_measures_angles_throughout():
    X = np.random.default_rng(0).normal([2, 0, 0, 0, 0, 0], size=(2000, 6))
    model = gridpeak.KMeans(7, metric="cosine").fit(X)
    angles = pairwise_distances(X, model.cluster_centers_, metric="cosine")
    assert np.allclose(model.transform(X), angles) and np.allclose(
        model.distance(X), angles.min(axis=1)
    )
    assert np.array_equal(model.labels_, angles.argmin(axis=1))


@pytest.fixture
def wide_lake(tmp_path):
    """Twelve files, one of them empty, with so many unused columns that Dask would fuse them."""
    points, truth = blobs(1100)
    frame = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "w": 1 + truth + points[:, 0] ** 2})
    edges = [*range(0, 500, 100), *range(400, 1101, 100)]
    for at in range(12):
        rows = frame[edges[at] : edges[at + 1]].assign(a=0.0, b=0.0, c=0.0)
        rows.to_parquet(tmp_path / f"{at:02}.parquet", index=False)
    return frame, dd.read_parquet(tmp_path)


@pytest.mark.parametrize("as_array", [(), ("X",), ("w",), ("X", "w")], ids=str)
def test_weights_may_come_from_the_same_dask_frame(wide_lake, as_array):
    frame, rows = wide_lake
    X, w = (
        one.values if name in as_array else one
        for name, one in (("X", rows[["x", "y"]]), ("w", rows.w))
    )
    expected = gridpeak.KMeans(3).fit(frame[["x", "y"]], sample_weight=frame.w).cluster_centers_
    assert np.allclose(gridpeak.KMeans(3).fit(X, sample_weight=w).cluster_centers_, expected)


def test_constraints_hold_on_a_dask_frame_whose_partitions_are_fused(wide_lake):
    frame, rows = wide_lake
    pairs = {"cannot_link": [(450, 453), (1050, 1053)], "must_link": [(700, 701)]}
    expected = gridpeak.GSDPC(3, **pairs).fit(frame[["x", "y"]]).labels_
    model = gridpeak.GSDPC(3, **pairs).fit(rows[["x", "y"]])
    assert np.array_equal(model.labels_.compute(), expected)
    assert np.array_equal(rows.assign(cluster=model.labels_).compute().cluster, expected)


@pytest.mark.parametrize("linkage", ["single", "average", "complete", "ward"])
def test_a_distance_that_the_leaves_cannot_resolve_is_refused_with_one_that_they_can(linkage):
    X = np.random.default_rng(0).random((3000, 2)) + np.repeat([[0, 0], [9, 0]], 1500, axis=0)
    model = gridpeak.AgglomerativeClustering(linkage=linkage, max_cells=200)
    with pytest.raises(gridpeak.InputError, match="at least") as caught:
        model.set_params(distance_threshold=0.07).fit(X)
    enough = float(re.search(r"at least ([\d.]+)", str(caught.value))[1])
    exact = cluster.AgglomerativeClustering(None, linkage=linkage, distance_threshold=enough).fit(X)
    found = model.set_params(distance_threshold=enough).fit(X)
    assert found.n_clusters_ == pytest.approx(exact.n_clusters_, rel=0.35)
