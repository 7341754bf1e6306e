"""The command line: exit status, messages, options and job files."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pytest

import gridpeak
from arrays import blobs
from gridpeak.cli import execute
from gridpeak.options import Options
from tables import labels_in, write


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder with some inputs; gives the status, stdout and stderr."""
    points, truth = blobs(300)
    holes = np.where(truth == 0, np.nan, 1.0)
    write(tmp_path / "in", points, name_=["a"] * 300, holes=holes, minus=-np.ones(300))
    write(tmp_path / "five", np.arange(50.0).reshape(-1, 1) % 5)
    write(tmp_path / "nan", np.full((5, 1), np.nan))
    write(tmp_path / "taken", points, cluster=truth)
    (tmp_path / "damaged").write_bytes(b"PK\x03\x04 not a model")
    (tmp_path / "typo.toml").write_text("algoritm = 'kmeans'")
    monkeypatch.chdir(tmp_path)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["gridpeak", *shlex.split(line)])
        try:
            execute()
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run nowhere out", "nowhere"),
        ("run in out --features x,yy", "did you mean 'y'"),
        ("run in out --features x,name_ --transform name_=log", "holds text"),
        ("run in out --features x,x", "twice"),
        ("run in out", "'holes' is missing or infinite in 33.3%"),
        ("run nan out", "no valid rows"),
        ("run five out -k 8", "only 5 distinct"),
        ("run five out -k 8 --algorithm kmeans", "only 5 distinct"),
        ("run in out --features x,y --weight minus", "not negative"),
        ("run in out --features x,y --weight holes", "a missing value"),
        ("run taken out --features x,y", "--label-column"),
        ("run in out --keep z", "--keep"),
        ("run in out -k 0", "--clusters"),
        ("run in out -k 10001", "10000"),
        ("run in out --max-cells 2000000", "1048576"),
        ("run in out --eps 1", "gsdpc does not use --eps"),
        ("run in out --add probabilities", "gsdpc gives no probabilities"),
        ("run in out --algorithm dbscan --sample 0.5", "--sample"),
        ("run in out --constraints pairs.csv", "--id"),
        ("run in out --geo x", "two columns"),
        ("run in out --features x,y --algorithm kmeans --init '1,2,3'", "2 values"),
        ("run in out --config typo.toml", "did you mean 'algorithm'"),
        ("run in out --config nowhere.toml", "nowhere.toml"),
        ("run in out --bogus", "--bogus"),
        ("predict damaged in out", "damaged"),
        ("predict in in out", "no model"),
        ("query damaged", "damaged"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(cli, tmp_path, line, cause):
    status, _, errors = cli(line + ("" if line.startswith("query") else " --quiet"))
    assert status == 2
    assert errors.count("\n") == 1
    assert cause in errors
    assert not (tmp_path / "out").exists()


def test_a_run_logs_each_step_and_quiet_logs_nothing(cli):
    status, _, log = cli("run in out --features x,y --no-report")
    assert status == 0
    for step in "features", "survey", "grid", "summarise", "cluster", "label":
        assert f"{step}: " in log
    assert cli("run in out --features x,y --no-report --overwrite --quiet") == (0, "", "")


def test_json_logs_are_json_to_the_last_line(cli):
    for line, last in ("--features x,y", "done"), ("--features x,y", "error"):
        _, out, log = cli(f"run in out {line} --no-report --log-format json")
        assert [json.loads(one) for one in (out + log).splitlines()][-1]["event"] == last


def test_flags_win_over_the_job_file(cli, tmp_path):
    job = '\ufefffeatures = ["x", "y"]\nalgorithm = "kmeans"\nclusters = 2\nno-report = true\n'
    (tmp_path / "job.toml").write_text(job)
    assert cli("run in out --config job.toml -k 4")[0] == 0
    assert set(labels_in(tmp_path / "out")) == {0, 1, 2, 3}
    assert not (tmp_path / "out/report.html").exists()


def test_the_summary_has_the_command_that_repeats_the_run(cli, tmp_path):
    cli("run in out --features x --features y --algorithm kmeans --init '0,0;9,9' --no-report")
    labels = labels_in(tmp_path / "out")
    command = json.loads((tmp_path / "out/summary.json").read_text())["command"]
    assert cli(command.removeprefix("gridpeak ") + " --overwrite")[0] == 0
    np.testing.assert_array_equal(labels_in(tmp_path / "out"), labels)


def test_python_takes_the_command_lines_spellings():
    expected = Options.parse("run", {"k": 3, "report": False, "features": ["a", "b"]})
    assert (
        Options.parse("run", {"clusters": "3", "no_report": True, "features": "a, b"}) == expected
    )
    assert Options.parse("sweep", {"clusters": "2..4"}).ks == (2, 3, 4)
    with pytest.raises(gridpeak.InputError, match="--clusters"):
        Options.parse("run", {"k": 2.5})


def imports_of(*words):
    command = [sys.executable, "-X", "importtime", "-m", "gridpeak", *map(str, words)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_and_small_jobs_import_nothing_that_they_do_not_need(tmp_path):
    assert not imports_of("run", "--help") & {"numpy", "dask", "pyarrow", "rich"}
    source = write(tmp_path / "in", blobs(300)[0])
    heavy = {"distributed", "pandas", "sklearn", "duckdb"}
    assert not imports_of("run", source, tmp_path / "out") & heavy
