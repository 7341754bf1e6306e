"""Profiles, traits and example rows, held against pandas."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gridpeak
from arrays import blobs
from gridpeak.execution.runner import Runner
from gridpeak.steps import strata
from gridpeak.text.groups import traits
from gridpeak.text.values import number, percent

KMEANS = {"algorithm": "kmeans", "k": 3, "features": "x,y", "quiet": True}
TOPICS = np.array(["lost parcel", "late refund", "locked account"])


def customers(n):
    rng, (points, truth) = np.random.default_rng(0), blobs(n)
    return pd.DataFrame(
        {
            "customer_id": rng.permutation(n),
            "x": points[:, 0],
            "y": points[:, 1],
            "revenue": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(truth, 1)),
            "year": 2011 + 2 * truth + rng.integers(2, size=n),
            "plan": np.where(rng.random(n) < 0.8, np.array(["a", "<b>", None])[truth], "other"),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "email": [f"user{i}@example.org" for i in range(n)],
            "note": [f"Row {i} asks about a {TOPICS[t]}" for i, t in enumerate(truth)],
            "dice": rng.integers(6, size=n),
        }
    )


def groups_of(result, rows):
    """Each profile of the summary, with the rows that it describes."""
    summary, rows = result.summary, rows[rows.cluster.notna()]
    yield summary["profiles"]["all"], rows
    if summary["n_noise"]:
        yield summary["profiles"]["noise"], rows[rows.cluster == -1]
    for one in summary["clusters"]:
        yield one, rows[rows.cluster == one["id"]]


def check_profiles(result, rows, slack=0.0):
    """`slack` is how far off a share, or the rank of a quartile, may be."""
    whole = rows[rows.cluster.notna()]
    for group, own in groups_of(result, rows):
        assert group["size"] == len(own)
        for name, entry in group.get("profile", {}).items():
            column, kind = own[name], result.summary["profiles"]["columns"][name]
            for term in entry.get("values", ()):
                for key, among in ("share", column), ("share_of_all", whole[name]):
                    share = share_of(term["value"], among, kind)
                    assert term.get(key, share) == pytest.approx(share, abs=2 * slack + 1e-6)
            if kind != "number":
                continue
            for key, share in ("q1", 0.25), ("median", 0.5), ("q3", 0.75):
                low, high = column.quantile([share - slack, share + slack])
                assert low - 1e-9 * abs(low) <= entry[key] <= high + 1e-9 * abs(high)
            if name in result.summary["profiles"]["summed"]:
                assert entry["total"] == pytest.approx(column.sum())
                share = column.sum() / whole[name].sum()
                assert entry.get("share_of_total", share) == pytest.approx(share, abs=1e-6)


def share_of(value, column, kind):
    if kind == "words":
        return column.str.contains(rf"(?<![^\W\d_]){value}(?![^\W\d_])", case=False).mean()
    return (column.isna() if value is None else column.astype(str) == value).mean()


@pytest.fixture(scope="module")
def small():
    frame = customers(1500)
    frame.loc[:4, "x"], frame.loc[5:9, "y"] = np.nan, [900, -900, 500, -500, 300]
    return gridpeak.run(frame, features="x,y", algorithm="dbscan", eps=1.5, quiet=True)


def test_profiles_of_a_small_table_are_those_of_pandas(small):
    profiles = small.summary["profiles"]
    assert small.summary["n_noise"] and profiles["estimated"] == []
    assert list(profiles["columns"]) == [
        "x",
        "y",
        "revenue",
        "year",
        "plan",
        "joined",
        "note",
        "dice",
    ]
    check_profiles(small, rows := small.labels())
    own = rows[rows.cluster == 0]
    assert pd.Timestamp(small.profiles["joined", "median"][0]) == own.joined.median()
    assert small.profiles["revenue", "missing"][0] == pytest.approx(own.revenue.isna().mean())


@pytest.mark.parametrize("options", [KMEANS, {"features": "x,y", "max_cells": 512, "quiet": True}])
def test_profiles_of_a_large_table_are_close_and_cost_no_read(monkeypatch, options):
    passes, fold = [], Runner.fold
    monkeypatch.setattr(Runner, "fold", lambda *args: passes.append(args[1]) or fold(*args))
    monkeypatch.setattr(strata, "_ROWS", 9000)
    result = gridpeak.run(customers(90_000).drop(columns=["note", "email"]), **options)
    assert passes in (["survey", "label"], ["survey", "summarise", "label"])
    assert "revenue" in result.summary["profiles"]["estimated"]
    check_profiles(result, result.labels(), slack=0.03)


def test_features_that_are_not_kept_have_a_profile_too():
    frame = customers(1500).assign(x=lambda one: np.exp(one.x / 3))
    options = KMEANS | {"features": "x,y,plan", "transform": "x=log"}
    result = gridpeak.run(frame, **options, keep=["customer_id"])
    assert list(result.summary["profiles"]["columns"]) == ["x", "y", "plan"]
    check_profiles(result, frame.assign(cluster=result.labels().cluster))
    fitted = gridpeak.fit(frame, **options).summary
    assert fitted["profiles"]["all"] == result.summary["profiles"]["all"]


def test_the_sample_is_bounded_when_new_rows_fall_into_a_rare_cluster(monkeypatch):
    frame = pd.DataFrame({"x": np.append(np.zeros(5000), 100) + np.arange(5001) / 5000})
    model = gridpeak.fit(frame, algorithm="kmeans", k=2, quiet=True)
    sizes, merge = [], strata.StrataPlan.merge
    monkeypatch.setattr(strata, "_ROWS", 400)
    spy = lambda *args: sizes.append(len((one := merge(*args)).sample.key)) or one  # noqa: E731
    monkeypatch.setattr(strata.StrataPlan, "merge", spy)
    new = pd.DataFrame({"x": np.linspace(90, 110, 300_000)})
    result = gridpeak.predict(model, new, filter="x>0", quiet=True)
    assert max(sizes) <= 400
    assert result.profiles["x", "median"][1] == pytest.approx(100, abs=2.5)


def test_traits_name_columns_that_were_not_clustered_but_no_chance_ones(small):
    said = [traits(one, small.summary) for one in small.summary["clusters"][:3]]
    assert sum("refund" in one for one in said) == 1
    assert any("year (201" in one for one in said)
    assert not any("dice" in one or "joined" in one for one in said)
    assert "2,01" not in small.report()
    assert "&lt;b&gt;" in small.report() and "<b>" not in small.report()


def test_traits_tell_any_two_clusters_apart():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(4000, 1)) + rng.random((4000, 6))).add_prefix("c")
    summary = gridpeak.run(frame, algorithm="kmeans", k=25, quiet=True).summary
    said = [traits(one, summary) for one in summary["clusters"]]
    assert all(said) and len(set(said)) == 25


def test_a_large_cluster_is_held_against_all_rows(shared):
    result = gridpeak.run(shared / "tables/cdnow_rfm.parquet", algorithm="kmeans", k=5, quiet=True)
    lapsed = traits(result.summary["clusters"][0], result.summary)
    assert "low orders (1)" in lapsed and "high recency_days" in lapsed
    assert result.verdict == "continuous" and ">radius<" not in result.report()
    check_profiles(result, result.labels())


@pytest.mark.parametrize(
    "options", [KMEANS, {"features": "x,y", "keep": "x,y,note", "quiet": True}]
)
def test_examples_are_the_rows_nearest_to_each_centre(options):
    result = gridpeak.run(customers(900), **options)
    rows = result.labels().query("cluster >= 0")
    offsets = rows[["x", "y"]] - rows.groupby("cluster")[["x", "y"]].transform("mean")
    rows = rows.assign(far=(offsets**2).sum(axis=1)).sort_values(["cluster", "far"])
    assert result.examples.note.tolist() == rows.groupby("cluster").head(5).note.tolist()
    stored = pd.read_parquet(Path(result.output, "examples.parquet"))
    pd.testing.assert_frame_equal(stored, gridpeak.Result.load(result).examples)


def test_examples_of_embeddings_have_their_text_when_cells_label_the_rows():
    rng, truth = np.random.default_rng(0), np.arange(30_000) % 3
    vectors = (3 * rng.normal(size=(3, 12)))[truth] + rng.normal(size=(len(truth), 12))
    table = pa.table({"e": list(vectors), "text": TOPICS[truth]})
    result = gridpeak.run(table, keep="text", max_cells=256, k=3, report=False, quiet=True)
    assert list(result.examples.columns) == ["cluster", "text"]
    assert result.examples.groupby("cluster").text.nunique().tolist() == [1, 1, 1]


def test_rows_reach_the_report_only_on_request(small):
    forwarded = Path(small.report_path).read_text("utf-8") + json.dumps(small.summary)
    assert "asks about" not in forwarded and "example.org" not in forwarded
    frame = customers(300).assign(note=lambda one: "<script>" + one.note)
    page = Path((asked := gridpeak.run(frame, **KMEANS, examples=True)).report_path).read_text(
        "utf-8"
    )
    assert all(note.removeprefix("<script>") in page for note in asked.examples.note)
    assert "<script" not in page


def test_text_that_is_not_utf8_is_carried_and_shown():
    broken = pa.array([b"caf\xe9 au lait, merci"] * 60).view(pa.string())
    result = gridpeak.run(pa.table(customers(60)).append_column("raw", broken), **KMEANS)
    assert result.labels()["raw"].combine_chunks().equals(broken)
    assert "caf\ufffd au lait" in result.report(examples=True)


def test_a_file_of_the_users_named_like_ours_is_not_overwritten(tmp_path):
    gridpeak.fit(frame := customers(60), tmp_path, **KMEANS)
    (tmp_path / "examples.parquet").write_text("mine")
    with pytest.raises(gridpeak.InputError, match="which gridpeak did not write"):
        gridpeak.run(frame, tmp_path, **KMEANS, overwrite=True)


@pytest.mark.parametrize(
    ("value", "text"),
    [(2013, "2013"), (25_000.4, "25,000"), (999.7, "1000"), (0.012345, "0.0123"), (0, "0")],
)
def test_numbers_read_as_people_write_them(value, text):
    assert number(value) == text


def test_a_share_is_never_rounded_to_all_or_nothing():
    assert [percent(one) for one in (0, 1e-5, 0.99999, 1)] == ["0.0%", "<0.1%", ">99.9%", "100.0%"]


def test_a_cluster_across_midnight_is_described_by_its_place_in_the_cycle():
    hours = np.repeat([0, 12], 300) + np.random.default_rng(0).normal(size=600)
    options = {"transform": "hour=cyclic:24", "algorithm": "kmeans", "k": 2, "quiet": True}
    summary = gridpeak.run(pd.DataFrame({"hour": hours % 24}), **options).summary
    places = [
        float(traits(one, summary).removeprefix("hour around ")) for one in summary["clusters"]
    ]
    assert sorted(abs(np.array(places) - 12)) == pytest.approx([0, 12], abs=0.2)
