"""Tables as they come: categories, times, skew, gaps and codes, through every command."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import gridpeak
from arrays import blobs
from gridpeak.methods import METHODS
from gridpeak.rows.values import category_codes

QUIET = {"quiet": True, "report": False, "overwrite": True}
KMEANS = {"algorithm": "kmeans", "k": 3}
N = 900
TRUTH = np.arange(N) % 3


def customers(n=N, seed=0):
    rng, truth = np.random.default_rng(seed), np.arange(n) % 3
    days = pd.to_timedelta(100 * truth + rng.normal(0, 5, n), "D").round("s")
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "spend": rng.lognormal(2 + 2.5 * truth, 0.4),
            "plan": np.array(["free", "<b>plus</b>", None], object)[truth],
            "joined": pd.Timestamp("2026-01-01") + days,
            "hour": (8 * truth + rng.normal(0, 0.5, n)) % 24,
            "active": truth == 1,
        }
    )


MIXED = {"features": "spend,plan,joined,hour,active", "transform": "hour=cyclic:24;spend=log"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(rows, path="in.parquet", **options):
    table = rows if isinstance(rows, pa.Table) else pa.Table.from_pandas(pd.DataFrame(rows))
    pq.write_table(table, path, **options)
    return path


def run(rows, output="out", **options):
    return gridpeak.run(rows if isinstance(rows, str) else put(rows), output, **QUIET | options)


def labels(result):
    return pq.read_table(result.labels_path)["cluster"].fill_null(-9).to_numpy()


def predict(rows, model="out"):
    return labels(gridpeak.predict(model, put(rows, "new.parquet"), "predicted", **QUIET))


def vectors(points):
    return pa.FixedSizeListArray.from_arrays(points.astype("f4").ravel(), points.shape[1])


@pytest.mark.parametrize("algorithm", METHODS)
def test_every_algorithm_takes_a_mixed_table_with_gaps_and_predict_repeats_it(algorithm):
    frame = customers()
    frame.loc[::7, "spend"], frame.loc[::11, "joined"] = np.nan, pd.NaT
    given = {"k": 3} if "k" in METHODS[algorithm].options else {}
    found = labels(run(frame, **MIXED, **given, missing="impute", algorithm=algorithm, report=True))
    assert found.min() >= -1
    assert ari(TRUTH[found >= 0], found[found >= 0]) > 0.9
    np.testing.assert_array_equal(predict(frame[::-1])[::-1], found)


def test_the_summary_and_the_report_are_in_the_users_terms():
    frame = customers()
    result = run(frame, **MIXED, **KMEANS, report=True)
    plus = result.summary["clusters"][labels(result)[1]]
    rows = frame[TRUTH == 1]
    spend, plan, joined, hour, active = plus["centre"]
    assert spend == pytest.approx(np.exp(np.log(rows.spend).mean()), rel=0.01)
    assert (plan, active) == ("<b>plus</b>", pytest.approx(1))
    assert abs(pd.Timestamp(joined) - rows.joined.mean()) < pd.Timedelta("1s")
    assert hour == pytest.approx(rows.hour.mean(), abs=0.01)
    assert plus["max"][:3] == [pytest.approx(rows.spend.max()), None, rows.joined.max().isoformat()]
    assert plus["categories"] == {"plan": [{"value": "<b>plus</b>", "share": 1}]}
    assert gridpeak.Result.load("out").summary == json.loads(json.dumps(result.summary))
    page = result.report()
    assert "plan &lt;b&gt;plus&lt;/b&gt; (100% vs 33%)" in page
    assert "plan missing (100% vs 33%)" in page
    assert "<b>plus" not in page


@pytest.mark.parametrize("features", ["plan", "active,plan", "joined", "spend,joined", "hour"])
def test_the_report_maps_few_features_of_any_kind(features):
    rules = [one for one in MIXED["transform"].split(";") if one.split("=")[0] in features]
    result = run(customers(), features=features, transform=rules or None, **KMEANS, report=True)
    assert ari(TRUTH, labels(result)) > 0.95


def test_the_layout_of_files_and_the_type_of_a_column_change_nothing(tmp_path):
    frame = customers(80_000)
    first = run(frame, **MIXED, max_cells=500)
    (tmp_path / "parts").mkdir()
    other = frame.astype({"plan": "category", "joined": "datetime64[s]"})
    for at, start in enumerate(range(0, len(frame), 30_000)):
        put(other[start : start + 30_000], f"parts/{at}.parquet", row_group_size=7000)
    second = run("parts", "again", **MIXED, max_cells=500, keep="id", workers=2)
    assert second.summary["transform"] == first.summary["transform"]
    np.testing.assert_array_equal(labels(second), labels(first))
    np.testing.assert_array_equal(predict(frame), labels(first))


def test_update_previous_recut_sweep_and_query_keep_the_transform():
    first = run(customers(), **MIXED, missing="impute", id="id")
    later = put(customers(seed=1).assign(plan=lambda rows: rows.plan.fillna("new")), "b.parquet")
    results = [
        gridpeak.update("out", later, "updated", **QUIET),
        run(later, "next", previous="out"),
        gridpeak.recut("out", "cut", k=2, **QUIET),
    ]
    assert [one.summary["transform"] for one in results] == [first.summary["transform"]] * 3
    assert ari(TRUTH, labels(results[1])) > 0.95
    with pytest.raises(gridpeak.InputError, match="keeps its own `transform`"):
        run(later, "next", previous="out", transform="spend=rank")
    swept = gridpeak.sweep(later, "swept", **MIXED, k="2..4", chart_features="each", **QUIET)
    assert (swept.summary["best_k"], len(swept.summary["feature_charts"])) == (3, 5)
    inside = gridpeak.query("out", box="spend=30..,joined=..2026-06-01")
    frame = customers()
    assert inside["count"] == ((frame.spend >= 30) & (frame.joined <= "2026-06-01")).sum()
    assert inside["mean"]["plan"] == "<b>plus</b>"
    with pytest.raises(gridpeak.InputError, match="'hour' has no order"):
        gridpeak.query("out", box="hour=1..2")


def test_constraints_hold_for_rows_with_categories_and_gaps(tmp_path):
    frame = customers()
    frame.loc[:4, "spend"] = np.nan
    (tmp_path / "pairs.csv").write_text("a,b,type\n0,1,must-link\n2,5,cannot-link\n")
    found = labels(run(frame, **MIXED, missing="impute", id="id", constraints="pairs.csv"))
    assert found[0] == found[1] and found[2] != found[5]
    np.testing.assert_array_equal(predict(frame), found)


def test_a_new_category_is_labelled_by_the_other_features():
    found = labels(run(customers(), **MIXED, **KMEANS))
    np.testing.assert_array_equal(predict(customers().assign(plan="unheard of")), found)


def test_integer_codes_are_the_same_category_as_floats_or_text():
    frame = pd.DataFrame({"store": np.array([7, 8, 10**15])[TRUTH]})
    found = labels(run(frame, transform="store=category", **KMEANS))
    assert ari(TRUTH, found) == 1
    for kind in float, str:
        np.testing.assert_array_equal(predict(frame.astype(kind)), found)


def test_a_category_with_very_many_values_keeps_only_the_commonest():
    rng = np.random.default_rng(0)
    items = np.where(rng.random(400_000) < 0.3, rng.integers(3, size=400_000), np.arange(400_000))
    table = {"item": items.astype(str), "x": rng.normal(size=len(items))}
    result = run(table, features="item,x", transform="item=category*10", algorithm="kmeans", k=4)
    assert sorted(result.summary["transform"][0]["levels"]) == ["0", "1", "2"]
    assert ari(np.minimum(items, 3), labels(result)) == 1


def test_a_category_of_rare_values_alone_changes_nothing(capsys):
    points, truth = blobs(30_000)
    items = pa.array((np.arange(len(truth)) // 2).astype(str), pa.string_view())
    table = pa.table({"x": points[:, 0], "y": points[:, 1], "item": items})
    assert ari(truth, labels(run(table, features="x,y,item", keep="x", quiet=False))) > 0.99
    assert "100% of the rows have a rare value of item" in capsys.readouterr().err


def test_a_categorys_code_never_changes():
    """Models store these."""
    assert category_codes(pa.array(["free", "", None])).tolist() == [
        3040478034813099,
        4066385768797284,
        0,
    ]


def test_a_cycle_has_no_seam_and_follows_the_local_clock():
    hours = 8 * TRUTH + np.random.default_rng(0).normal(0, 0.2, N)
    local = pd.Timestamp("2026-04-01") + pd.to_timedelta(24 * (np.arange(N) % 100) + hours, "h")
    frame = pd.DataFrame({"at": local.tz_localize("America/New_York")})
    result = run(frame, transform="at=cyclic:24h", **KMEANS)
    assert ari(TRUTH, labels(result)) == 1
    assert result.summary["clusters"][labels(result)[1]]["centre"][0][:4] in ("07:5", "08:0")


@pytest.mark.parametrize("kind", ["date", "duration", "time of day", "text"])
def test_times_of_every_type_are_features(kind):
    joined = customers().joined
    column = {
        "date": joined.dt.date,
        "duration": joined - joined.min(),
        "time of day": (joined.min().normalize() + (joined - joined.min()) / 300).dt.time,
        "text": joined.astype(str),
    }[kind]
    assert ari(TRUTH, labels(run({"at": column}, features="at", **KMEANS))) == 1


def test_struct_fields_and_spark_vectors_equal_plain_columns():
    points = blobs(N)[0]
    expected = labels(run({"x": points[:, 0], "y": points[:, 1]}, **KMEANS))
    nested = pa.table({"p": [{"x": x, "q": {"y": y}} for x, y in points]})
    for features in None, "p", "p.x,p.q.y":
        np.testing.assert_array_equal(labels(run(nested, features=features, **KMEANS)), expected)
    np.testing.assert_array_equal(predict(nested), expected)
    rows = [
        {"type": 1, "size": None, "indices": None, "values": [x, 0, y]}
        if at % 2
        else {"type": 0, "size": 3, "indices": [0, 2], "values": [x, y]}
        for at, (x, y) in enumerate(points)
    ]
    found = labels(run(pa.table({"features": [*rows, None]}), **KMEANS))
    assert (ari(expected, found[:-1]), found[-1]) == (1, -9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_neither_an_embedding_nor_a_number_beside_it_is_drowned(metric):
    rng, half = np.random.default_rng(0), np.arange(N) % 2
    embedding = rng.normal(size=(3, 64))[TRUTH] + rng.normal(0, 0.5, (N, 64))
    table = pa.table({"e": vectors(embedding), "price": 1e4 * (half + rng.normal(0, 0.05, N))})
    result = run(table, features="e,price", metric=metric, algorithm="kmeans", k=6, report=True)
    assert ari(2 * TRUTH + half, labels(result)) == 1


def test_place_and_time_count_together_and_eps_stays_in_metres():
    rng, half = np.random.default_rng(0), np.arange(N) % 2
    frame = pd.DataFrame(
        {
            "lat": 10 + 0.1 * TRUTH + rng.normal(0, 0.002, N),
            "lon": 180 + rng.normal(0, 0.002, N),
            "at": pd.to_datetime(1.7e9 + 86_400 * (30 * half + rng.normal(0, 1, N)), unit="s"),
        }
    )
    both = {"geo": "lat,lon", "features": "at"}
    result = run(frame, **both, algorithm="kmeans", k=6, report=True)
    assert ari(2 * TRUTH + half, labels(result)) == 1
    assert abs(result.summary["clusters"][0]["centre"][1]) == pytest.approx(180, abs=0.01)
    exact = {"algorithm": "dbscan", "eps": 1000}
    assert ari(2 * TRUTH + half, labels(run(frame, **both, **exact))) == 1
    # At a metre an hour, a month is within eps.
    assert ari(TRUTH, labels(run(frame, **both, **exact, transform="at=none*0.0003"))) == 1


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"geo": "x,y"}])
def test_imputing_labels_every_row_and_adds_no_cluster(options):
    points, truth = blobs(6000, [(-30, 40), (0, -40), (40, 20)])
    points[np.random.default_rng(0).random(points.shape) < [0.05, 0.3]] = np.nan
    points[0, 0] = np.inf
    result = run({"x": points[:, 0], "y": points[:, 1]}, missing="impute", **options)
    found, known = labels(result), np.isfinite(points).any(axis=1)
    assert (result.n_clusters, result.summary["n_invalid"], found.min() >= -1) == (3, 0, True)
    assert ari(truth[known], found[known]) > 0.97
    assert result.summary["imputed_by_feature"]["y"] == np.isnan(points[:, 1]).sum()


def test_the_default_features_are_the_measurements(capsys):
    rng = np.random.default_rng(0)
    codes = ["store_id", "zip", "flight", "Unnamed: 0", "productCode"]
    kept = ["paid", "number_of_rooms", "mass_index", "lat", "lon"]
    frame = customers().assign(
        **{name: rng.integers(1, 99, N) * 1.0 for name in codes + kept},
        month=rng.integers(1, 13, N),
        refund=np.where(TRUTH == 0, 1.0, np.nan),
    )
    result = run(frame, exclude="hour", quiet=False)
    assert result.summary["features"] == ["spend", *kept]
    assert result.summary["left_out"] == {
        **dict.fromkeys(codes, "a code"),
        "id": "a key",
        "plan": "text",
        "joined": "a time",
        "hour": "excluded",
        "active": "a boolean",
        "month": "part of a date",
        "refund": "67% empty",
    }
    said = capsys.readouterr().err
    assert "plan (text)" in said and "--geo lat,lon" in said
    assert "zip" in run(frame, transform={"zip": "category"}).summary["features"]


def test_a_column_of_mostly_nan_is_left_out_unless_it_is_named():
    table = pa.table({"x": blobs(N)[0][:, 0], "rare": np.where(TRUTH == 0, 1.0, np.nan)})
    result = run(table)
    assert (result.summary["left_out"], result.summary["n_invalid"]) == ({"rare": "67% empty"}, 0)
    np.testing.assert_array_equal(predict(table.select(["x"])), labels(result))
    with pytest.raises(gridpeak.InputError, match='missing="impute"'):
        run(table, features="x,rare")


def test_a_column_is_judged_empty_by_all_the_files_and_not_by_the_first(tmp_path):
    (tmp_path / "parts").mkdir()
    for at in range(4):
        late, early = (pa.array(TRUTH * 1.0, mask=np.full(N, gap)) for gap in (at < 1, at > 0))
        put(pa.table({"late": late, "early": early}), f"parts/{at}.parquet")
    assert run("parts", missing="impute").summary["left_out"] == {"early": "75% empty"}


def test_an_embedding_wins_over_a_count():
    embedding = np.random.default_rng(0).normal(size=(N, 8))
    result = run(pa.table({"e": vectors(embedding), "n_tokens": TRUTH}))
    assert result.summary["left_out"] == {"n_tokens": "a number beside an embedding"}


def test_without_measurements_the_categories_are_the_features():
    frame = customers()[["id", "plan", "active"]].assign(note=[f"note {at}" for at in range(N)])
    result = run(frame, **KMEANS)
    assert result.summary["features"] == ["plan", "active"]
    assert ari(TRUTH, labels(result)) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"transform": "spend=sqrt"}, "unknown transform 'sqrt'; use one of"),
        ({"transform": "spend"}, "names no column"),
        ({"transform": "spend=log*-1"}, "above zero"),
        ({"transform": "hour=cyclic"}, "needs a period"),
        ({"transform": "joined=cyclic:24"}, "cyclic:24h"),
        ({"transform": "joined=log"}, "log cannot transform"),
        ({"transform": "spent=log"}, "did you mean 'spend'"),
        ({"transform": "spend=log", "features": "hour"}, "add it to `features`"),
        ({"features": "note"}, "free text"),
        ({"transform": "id=category"}, "is a key"),
        ({"exclude": "huor"}, "did you mean 'hour'"),
        ({"exclude": "hour", "features": "spend"}, "default features"),
        ({"features": "spend,plan", "metric": "cosine"}, "takes an embedding"),
        ({"features": "plan", "algorithm": "kmeans", "init": "1;2"}, "is a category"),
        ({"features": "spend,blank", "missing": "impute"}, "'blank' has too few values"),
    ],
)
def test_bad_options_get_one_line(options, cause):
    frame = customers().assign(note=[f"note {at}" for at in range(N)], blank=np.nan)
    with pytest.raises(gridpeak.InputError, match=cause) as caught:
        run(frame, **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"plan": 1.5}, "fitted on text in column 'plan', which now holds plain numbers"),
        ({"spend": "a lot"}, "fitted on plain numbers in column 'spend', which now holds text"),
        ({"joined": 5}, "fitted on timestamps"),
        ({"joined": "Monday"}, "text that is no time"),
    ],
)
def test_a_column_whose_kind_has_changed_is_refused(change, cause):
    run(customers(), **MIXED)
    with pytest.raises(gridpeak.InputError, match=cause):
        predict(customers().assign(**change))


def test_real_customers_are_segments_and_not_noise(shared):
    path = shared / "tables/cdnow_rfm.parquet"
    spend, found = pd.read_parquet(path).spend, labels(run(str(path), k=5))
    assert spend[found < 0].sum() < 0.1 * spend.sum()
    assert np.bincount(found + 1).max() < 0.7 * len(found)
