import json
import pickle
import threading
import traceback

import numpy as np
import pytest

import gridpeak
from gridpeak.storage import commit, retry
from gridpeak.storage.location import Location
from gridpeak.storage.output import Output
from gridpeak.storage.redact import redact
from gridpeak_algorithms.errors import InputError
from lake import KEY, SECRET, content, copy, open_input, publish, put, read, recover, stage


def upload(s3, tmp_path, url, **columns):
    with Location.of(url, s3).writing() as file:
        file.write(put(tmp_path / "upload", 100_000, **columns).read_bytes())


def test_rows_go_from_s3_to_s3(s3, tmp_path):
    large = np.random.default_rng(0).random(200_000)  # read in ranges, not at once
    upload(s3, tmp_path, "s3://lake/in/zip=001/a.parquet", x=large)
    upload(s3, tmp_path, "s3://lake/in/zip=002/b", x=[2.0])
    (Location.of("s3://lake/in/_SUCCESS", s3)).write(b"")
    source = pickle.loads(pickle.dumps(open_input(["s3://lake/in/"], storage_options=s3)))
    with Output("s3://lake/out[1]", inputs=["s3://lake/in"], storage_options=s3) as output:
        copy(source, output.staging / "labels")
        output.commit()
    assert read(open_input(["s3://lake/out[1]/labels"], storage_options=s3)) == read(source)
    assert np.array_equal(read(source)["x"], [*large, 2.0])
    assert len(content(output.location, hidden=True)) == 3
    assert open_input(["s3://lake/in/*/*"], storage_options=s3).files == source.files


def test_a_rewritten_object_is_noticed(s3, tmp_path):
    upload(s3, tmp_path, "s3://lake/changing/a.parquet", x=[1])
    source = open_input(["s3://lake/changing"], storage_options=s3)
    upload(s3, tmp_path, "s3://lake/changing/a.parquet", x=[2])
    with pytest.raises(InputError, match="changed during the run"):
        read(source)


def test_csv_is_read_from_s3_and_by_a_signed_link(s3):
    location = Location.of("s3://lake/a.csv", s3)
    (location).write(b"x;y\n1;2\n")
    for url, options in ((str(location), s3), (location.fs.sign(location.path), None)):
        source = open_input([url], storage_options=options)
        assert read(source).to_pydict() == {"x": [1], "y": [2]}
        assert KEY not in str(source.files)


def test_a_job_reads_csv_through_scratch_on_s3(s3):
    Location.of("s3://lake/text/a.csv", s3).write(b"x;y\n1,5;2\n9,5;2\n")
    result = gridpeak.run("s3://lake/text", "s3://lake/from-text", storage_options=s3, report=False)
    assert read(open_input(result.label_files, storage_options=s3))["x"].to_pylist() == [1.5, 9.5]


def test_a_commit_cut_short_on_s3_is_undone(s3, monkeypatch):
    monkeypatch.setattr(retry, "WAITS", ())
    monkeypatch.setattr(commit, "LEASE", 0.2)
    location = publish("s3://lake/cut", "old", storage_options=s3)
    old, copy_object, copies = content(location), location.fs.cp_file, iter(range(6))

    def failing(source, target):
        if next(copies, None) is None:  # after the five old objects and one new one
            raise OSError(f"denied for {KEY} and {SECRET}")
        copy_object(source, target)

    with (
        monkeypatch.context() as patch,
        Output(str(location), overwrite=True, storage_options=s3) as output,
    ):
        stage(output, "new")
        patch.setattr(output.location.fs, "cp_file", failing)
        with pytest.raises(OSError, match=r"denied for \*\*\* and \*\*\*"):
            output.commit()
    assert "_SUCCESS" not in content(location)
    recover(str(location), s3)
    assert content(location, hidden=True) == old


def test_an_output_in_the_input_or_in_no_bucket_is_refused(s3):
    for target, cause in (("s3://lake/in/out", "overlaps"), ("s3://none/out", "s3://none/out")):
        with pytest.raises(InputError, match=cause):
            publish(target, "new", inputs=["s3://lake/in"], storage_options=s3)


def test_a_job_on_s3_records_no_credentials(s3, tmp_path, capfd):
    x, y = np.random.default_rng(0).normal(size=(2, 600)) + np.repeat([0, 20], 300)
    upload(s3, tmp_path, "s3://lake/points/a.parquet", x=x, y=y)
    gridpeak.run("s3://lake/points", "s3://lake/fit", storage_options=s3, k=2)
    gridpeak.predict("s3://lake/fit", "s3://lake/points", "s3://lake/again", storage_options=s3)
    fit, again = (content(Location.of(f"s3://lake/{name}", s3)) for name in ("fit", "again"))
    assert json.loads(fit["summary.json"])["n_clusters"] == 2
    first, second = ([one[name] for name in one if "labels/" in name] for one in (fit, again))
    assert first == second and len(first) == 1
    said = b"".join([*fit.values(), *again.values(), "".join(capfd.readouterr()).encode()])
    assert KEY.encode() not in said and SECRET.encode() not in said


def test_errors_show_no_credentials_from_a_url(s3):
    host = s3["endpoint_url"].removeprefix("http://")
    for url, options in (
        (f"http://{KEY}:hunter2@{host}/lake/none.parquet?token=hunter2", None),
        (f"s3://{KEY}:hunter2/x@lake/none", s3),
        (f"unknown://{KEY}:hunter2@lake/none", None),
    ):
        with pytest.raises(InputError) as caught:
            open_input([url], storage_options=options)
        shown = "".join(traceback.format_exception(caught.value))
        assert "lake/none" in str(caught.value) and KEY not in shown and "hunter2" not in shown


def test_redaction_spares_what_is_no_secret():
    text = "s3://lake/day=1/part-?.parquet and http://127.0.0.1:9000/a@b failed in eu-west-1"
    assert redact(text, {"client_kwargs": {"region_name": "eu-west-1"}}) == text


def test_a_copy_that_only_starts_is_awaited_before_its_source_goes(s3, monkeypatch):
    """As on Azure: the target is empty at first, and the copy fails if the source is deleted."""
    fs, pending = Location.of("s3://lake", s3).fs, []
    copy_object = fs.cp_file

    def start_copy(source, target):
        fs.pipe_file(target, b"")
        pending.append(threading.Timer(0.1, copy_object, (source, target)))
        pending[-1].start()

    expected = content(publish("s3://lake/quick", "new", storage_options=s3))
    monkeypatch.setattr(fs, "cp_file", start_copy)
    location = publish("s3://lake/slow", "new", storage_options=s3)
    assert pending and content(location) == expected


def test_a_commit_whose_last_deletion_fails_has_succeeded(s3, monkeypatch):
    fs = Location.of("s3://lake", s3).fs

    def failing(path, remove=fs.rm_file):
        if path.endswith("new/_SUCCESS"):
            raise PermissionError("denied")
        remove(path)

    monkeypatch.setattr(fs, "rm_file", failing)
    assert content(publish("s3://lake/last", "new", storage_options=s3))["summary.json"] == b"new"


def test_a_table_above_the_input_is_refused_on_s3(s3, tmp_path):
    upload(s3, tmp_path, "s3://lake/delta/day=1/a.parquet", x=[1])
    Location.of(f"s3://lake/delta/_delta_log/{0:020}.json", s3).write(b"{}")
    for url in "s3://lake/delta/day=1", "s3://lake/delt*/day=1/*.parquet":
        with pytest.raises(InputError, match="Delta"):
            open_input([url], storage_options=s3)


def test_two_signed_links_to_one_object_are_one_file(s3, tmp_path):
    upload(s3, tmp_path, "s3://lake/signed.parquet", x=[1])
    links = [Location.of("s3://lake", s3).fs.sign("lake/signed.parquet", n) for n in (100, 200)]
    assert links[0] != links[1] and len(read(open_input(links))) == 1


def test_an_update_on_s3_keeps_its_labels_and_knows_a_renamed_object(s3, tmp_path):
    options = {"storage_options": s3, "quiet": True, "report": False, "overwrite": True}
    upload(s3, tmp_path, "s3://lake/days/a.parquet", x=[1.0, 2, 9])
    gridpeak.run("s3://lake/days", "s3://lake/state", **options)
    days = Location.of("s3://lake/days", s3)
    (days / "a.parquet").move(days / "b.parquet")
    upload(s3, tmp_path, "s3://lake/days/c.parquet", x=[3.0])
    gridpeak.update("s3://lake/state", "s3://lake/days", "s3://lake/state", **options)
    labels = read(open_input(["s3://lake/state/labels"], storage_options=s3))
    assert labels["x"].to_pylist() == [1, 2, 9, 3]
