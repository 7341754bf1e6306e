import json
import pickle
import traceback

import numpy as np
import pytest
from moto.server import ThreadedMotoServer

import gridpeak
from gridpeak.storage import commit
from gridpeak.storage.inputs import open_input
from gridpeak.storage.location import Location, redact
from gridpeak.storage.output import Output
from gridpeak_algorithms.errors import InputError
from lake import content, copy, publish, put, read, recover, stage

KEY, SECRET = "dummy-key-id", "dummy/secret+value"


@pytest.fixture(scope="module")
def s3():
    """Storage options for a server on loopback, with the public bucket `lake`."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        options = {"key": KEY, "secret": SECRET, "endpoint_url": endpoint}
        Location.of("s3://lake", options).fs.mkdir("lake")
        yield options
        server.stop()


def upload(s3, tmp_path, url, **columns):
    with Location.of(url, s3).open("wb") as file:
        file.write(put(tmp_path / "upload", 100_000, **columns).read_bytes())


def test_rows_go_from_s3_to_s3(s3, tmp_path):
    large = np.random.default_rng(0).random(200_000)  # read in ranges, not at once
    upload(s3, tmp_path, "s3://lake/in/zip=001/a.parquet", x=large)
    upload(s3, tmp_path, "s3://lake/in/zip=002/b", x=[2.0])
    commit.write(Location.of("s3://lake/in/_SUCCESS", s3), "")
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
    commit.write(location, "x;y\n1;2\n")
    for url, options in ((str(location), s3), (location.fs.sign(location.path), None)):
        source = open_input([url], storage_options=options)
        assert read(source).to_pydict() == {"x": [1], "y": [2]}
        assert KEY not in str(source.files)


def test_a_commit_cut_short_on_s3_is_undone(s3, monkeypatch):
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
    assert fit["labels/part-000000-00000.parquet"] == again["labels/part-000000-00000.parquet"]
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
