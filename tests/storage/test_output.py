import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gridpeak
from gridpeak.commands import job
from gridpeak.storage import commit, retry
from gridpeak.storage.location import Location
from gridpeak.storage.output import Output
from gridpeak_algorithms.errors import InputError
from lake import content, label_writer, open_input, publish, put, recover, stage

TESTS = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    monkeypatch.setattr(commit, "LEASE", 0.01)
    monkeypatch.setattr(retry, "WAITS", ())


@pytest.fixture(params=["local", "memory"])
def target(request, tmp_path):
    """An OUTPUT where folders are renamed at once, or one where they move file by file."""
    return str(tmp_path / "out") if request.param == "local" else f"memory://{tmp_path}/out"


def fail_from(patch, step, *, once):
    """Make the file system refuse its `step`th change, or as after a kill, all from there on."""
    count = itertools.count()

    def guard(owner, name):
        real = getattr(owner, name)

        def guarded(*arguments, **options):
            if threading.current_thread().daemon:  # the pulse, which is no step
                return None
            if (at := next(count)) == step or (at > step and not once):
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments, **options)

        patch.setattr(owner, name, guarded)

    guard(Location, "write")
    guard(Path, "replace")
    guard(Location, "remove")
    for name in ("cp_file", "rm_file"):
        guard(type(Location.of("memory://").fs), name)
    return count


def test_a_rerun_with_fewer_parts_leaves_nothing_stale(target):
    publish(target, "old", 3)
    assert list(content(publish(target, "new", 1), hidden=True)) == [
        "_SUCCESS",
        "labels/day=0/part-000000-00000-0000000000000000.parquet",
        "model.gridpeak",
        "summary.json",
    ]


def test_an_earlier_output_needs_overwrite(target):
    publish(target, "old")
    with pytest.raises(InputError, match="--overwrite"), Output(target):
        pass


def test_leaving_without_a_commit_changes_nothing(tmp_path):
    before = content(publish(tmp_path / "old", "old"))
    for name in ("old", "fresh"):
        with Output(tmp_path / name, overwrite=True) as output:
            stage(output, "new")
    assert content(Location.of(tmp_path / "old"), hidden=True) == before
    assert [one.name for one in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("given", "output"),
    [
        ("in", "in"),
        ("in", "in/out"),
        ("in/a.parquet", "in"),
        ("in", "link"),
        ("link", "in/../in/out"),
        ("in/**/*.parquet", "in/out"),
        ("in/*", "in/out"),
        ("done/labels", "done"),
        ("pointers", "done"),
    ],
)
def test_an_output_that_overlaps_the_input_is_refused(tmp_path, given, output):
    put(tmp_path / "in/a.parquet", x=[1])
    publish(tmp_path / "done", "old")
    (tmp_path / "link").symlink_to(tmp_path / "in")
    (tmp_path / "pointers").mkdir()
    (tmp_path / "pointers/day=0").symlink_to(tmp_path / "done/labels/day=0")
    before = sorted(tmp_path.rglob("*"))
    with (
        pytest.raises(InputError, match="choose another folder"),
        Output(tmp_path / output, inputs=[tmp_path / given], overwrite=True),
    ):
        pass
    assert sorted(tmp_path.rglob("*")) == before


def test_an_output_beside_a_glob_is_fine(tmp_path):
    put(tmp_path / "a.parquet", x=[1])
    for version in ("old", "new"):
        location = publish(tmp_path / "out", version, inputs=[tmp_path / "*.parquet"])
    assert content(location)["summary.json"] == b"new"


@pytest.mark.parametrize(
    ("ours", "name"),
    [
        (True, "notes.txt"),
        (True, "labels/mine.parquet"),
        (False, "summary.json"),
        (False, "_SUCCESS"),
    ],
)
def test_what_gridpeak_did_not_write_is_never_touched(target, ours, name):
    location = publish(target, "old") if ours else Location.of(target)
    (location / name).write(b"mine")
    before = content(location, hidden=True)
    with pytest.raises(InputError, match=f"{name}, which gridpeak did not write"):
        publish(target, "new")
    assert content(location, hidden=True) == before


@pytest.mark.parametrize("once", [True, False], ids=["fault", "kill"])
@pytest.mark.parametrize("earlier", [True, False], ids=["rerun", "first"])
def test_a_commit_stopped_at_any_step_gives_the_old_or_the_new(target, monkeypatch, once, earlier):
    new, seen = content(publish(f"{target}-new", "new", 1)), []
    for step in itertools.count():
        location = Location.of(f"{target}-{step}")
        old = content(publish(str(location), "old")) if earlier else {}
        with monkeypatch.context() as patch, Output(str(location), overwrite=True) as output:
            stage(output, "new", 1)
            count = fail_from(patch, step, once=once)
            try:
                output.commit()
            except OSError as error:
                assert "No space left" in str(error)
        if once or (location / "_SUCCESS").exists():
            assert content(location) in (old, new)
        recover(str(location))
        seen.append([old, new].index(content(location)))
        assert content(publish(str(location), "new", 1), hidden=True) == new
        if next(count) <= step:
            break
    assert seen == sorted(seen) and seen[0] == 0 and seen[-1] == 1


def test_undoing_a_commit_can_itself_be_stopped(target, monkeypatch):
    old = content(publish(target, "old"))
    with monkeypatch.context() as patch, Output(target, overwrite=True) as output:
        stage(output, "new")
        patch.setattr(commit, "undo", lambda *_: None)
        move = Location.move  # as if killed just before the last step
        patch.setattr(Location, "move", lambda a, b: a.path.endswith("new/_SUCCESS") or move(a, b))
        output.commit()
    for step in range(30):
        with monkeypatch.context() as patch:
            fail_from(patch, step, once=False)
            try:
                recover(target)
            except OSError as error:
                assert "No space left" in str(error)
        assert content(output.location) == old or not (output.location / "_SUCCESS").exists()
    assert content(output.location) == old


def test_sigkill_in_a_commit_blocks_nothing_and_loses_nothing(tmp_path):
    old = content(publish(tmp_path, "old"))
    script = """
import os, sys, lake
from gridpeak.storage.location import Location
move = Location.move
def die(source, target):
    move(source, target)
    if source.path.endswith("new/labels"):
        os.kill(os.getpid(), 9)
Location.move = die
lake.publish(sys.argv[1], "new")
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], cwd=TESTS / "helpers")
    assert done.returncode == -signal.SIGKILL and not (tmp_path / "_SUCCESS").exists()
    recover(tmp_path)
    assert content(Location.of(tmp_path), hidden=True) == old


def test_a_second_local_run_is_turned_away(tmp_path):
    with Output(tmp_path) as first:
        stage(first, "first")
        with pytest.raises(InputError, match="another run"):
            publish(tmp_path, "second")
        first.commit()
    assert pq.read_table(tmp_path / "labels")["version"].to_pylist() == ["first"] * 2


def test_without_locks_the_later_run_wins(tmp_path):
    target = f"memory://{tmp_path}"
    with Output(target, overwrite=True) as first:
        stage(first, "first")
        second = content(publish(target, "second"))
        stage(first, "first")
        with pytest.raises(InputError, match="taken over"):
            first.commit()
    assert content(first.location, hidden=True) == second


def test_a_later_run_waits_for_a_living_commit(tmp_path, monkeypatch):
    target, move, watch = f"memory://{tmp_path}", Location.move, commit._watch
    later = threading.Thread(target=publish, args=(target, "second", 1))
    waiting = threading.Event()

    def pause(source, destination):
        move(source, destination)
        if source.path.endswith("new/labels") and not waiting.is_set():
            later.start()
            assert waiting.wait(60)
            later.join(0.3)
            assert later.is_alive() and destination.exists()

    monkeypatch.setattr(commit, "LEASE", 10.0)
    monkeypatch.setattr(commit, "_watch", lambda run, **how: waiting.set() or watch(run, **how))
    monkeypatch.setattr(Location, "move", pause)
    location = publish(target, "first")
    later.join()
    assert content(location) == content(publish(f"{target}-calm", "second", 1))


def test_repeated_failed_and_late_tasks_are_harmless(target):
    with Output(target) as output:
        stage(output, "new")
        stage(output, "new")
        labels = output.staging / "labels"
        with pytest.raises(KeyError), label_writer(labels, 0, version="string") as failed:
            failed.write(pa.record_batch({"version": ["half"]}), "day=0")
            raise KeyError
        with label_writer(labels, 1, version="string") as late:
            late.write(pa.record_batch({"version": ["late"]}), "day=1")
            output.commit()
    assert content(output.location) == content(publish(f"{target}-calm", "new"))


def test_label_files_sort_in_input_order(tmp_path):
    for number in (10, 9):
        with label_writer(Location.of(tmp_path / "labels"), number, row="int64") as writer:
            for at, folder in enumerate(["k=a", "k=b"] * 11):
                writer.write(pa.record_batch({"row": [100 * number + at]}), folder)
    rows = pq.read_table(tmp_path / "labels/k=a")["row"].to_pylist()
    assert len(rows) == 22 and rows == sorted(rows)


def test_labels_are_no_larger_than_with_arrows_defaults(tmp_path):
    rng, n = np.random.default_rng(0), 100_000
    columns = {"id": np.arange(n), "x": rng.random(n), "price": rng.integers(0, 50, n) / 4}
    columns["cluster"] = rng.integers(0, 8, n, dtype="int32")
    for name, values in columns.items():
        with label_writer(Location.of(tmp_path / name), 0, **{name: values.dtype.name}) as writer:
            writer.write(pa.record_batch({name: values}))
        [written] = (tmp_path / name).iterdir()
        assert (
            written.stat().st_size
            <= 1.001 * put(tmp_path / "plain", **{name: values}).stat().st_size + 500
        )


@pytest.mark.parametrize("fault", ["overwrite", "input"])
def test_a_run_that_is_refused_takes_nothing_from_the_valid_one(tmp_path, fault):
    target = f"memory://{tmp_path}"
    publish(target, "old")
    with Output(target, overwrite=True) as valid:
        stage(valid, "new")
        with pytest.raises(InputError):
            gridpeak.run(tmp_path / "typo", target, overwrite=fault != "overwrite")
        valid.commit()
    assert content(valid.location, hidden=True) == content(publish(f"{target}-calm", "new"))


def test_runs_that_commit_at_once_leave_one_whole_result(tmp_path, monkeypatch):
    monkeypatch.setattr(commit, "LEASE", 2.0)
    target, ready, done = f"memory://{tmp_path}", threading.Barrier(4), []

    def race(version):
        with suppress(InputError), Output(target, overwrite=True) as output:
            stage(output, version)
            ready.wait(60)
            output.commit()
            done.append(version)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(race, "abcd"))
    calm = [content(publish(f"{target}-{version}", version)) for version in done]
    assert content(Location.of(target)) in calm


@pytest.mark.parametrize("fault", [OSError("lost"), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("where", ["cluster", "announce", "clean"])
def test_a_job_fails_only_if_the_earlier_result_stands(tmp_path, monkeypatch, where, fault):
    def fail(*_, **__):
        raise fault

    @contextmanager
    def closing_badly(*arguments, real=job.connect, **options):
        with real(*arguments, **options) as runner:
            yield runner
        fail()

    source, quiet = put(tmp_path / "a.parquet", x=[1.0, 2, 9]), {"report": False, "overwrite": True}
    gridpeak.run(source, tmp_path / "out", k=1, **quiet)
    patches = {
        "cluster": (job, "connect", closing_badly),
        "announce": (job, "announce", fail),
        "clean": (commit, "discard", fail),
    }
    monkeypatch.setattr(*patches[where])
    expected = 1
    with suppress(type(fault)):
        expected = gridpeak.run(source, tmp_path / "out", k=2, **quiet).n_clusters
    assert gridpeak.Result.load(tmp_path / "out").n_clusters == expected == 1 + (where != "cluster")


def test_a_reader_that_overlaps_a_rerun_gets_one_result_or_an_error(tmp_path):
    for day in (1, 2):
        put(tmp_path / f"in/day={day}/a.parquet", x=[1.0, 2, 9])
    options = {"quiet": True, "report": False, "overwrite": True}
    first = gridpeak.run(tmp_path / "in", tmp_path / "out", k=1, **options)
    listed = sorted(map(str, (tmp_path / "out/labels").rglob("*.parquet")))
    assert list(first.label_files) == list(gridpeak.Result.load(first.output).label_files) == listed
    gridpeak.run(tmp_path / "in", tmp_path / "out", k=2, **options)
    assert len(listed) == 2 and not any(Path(name).exists() for name in listed)
    next((tmp_path / "out/labels").rglob("*.parquet")).unlink()  # as on S3 during a commit
    with pytest.raises(InputError, match="not those that its _SUCCESS lists"):
        open_input([tmp_path / "out/labels"])


def test_all_that_success_lists_is_synced_before_it_is_written(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda handle: synced.append(os.fstat(handle).st_ino))
    files = json.loads((publish(tmp_path, "new") / "_SUCCESS").read())["files"]
    assert files == {name: (tmp_path / name).stat().st_size for name in files} and len(files) == 4
    before = synced[: synced.index((tmp_path / "_SUCCESS").stat().st_ino)]
    assert {(tmp_path / name).stat().st_ino for name in [*files, "labels/day=0"]} <= set(before)
    assert synced[-1] == tmp_path.stat().st_ino


def test_the_output_of_the_first_release_is_replaced(tmp_path):
    old = shutil.copytree(TESTS / "fixtures/format-1/dbscan", tmp_path / "out")
    assert len(gridpeak.Result.load(old).label_files) == 1
    assert content(publish(old, "new")) == content(publish(tmp_path / "calm", "new"))
