"""The whole job on real clusters, calm and with faults."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client

import gridpeak
from clusters import CONFIGS, running, session
from gridpeak.execution.runner import Runner

OPTIONS = {"features": "x,y", "quiet": True, "report": False}
STEPS = ("survey", "summarise", "label")
FILE_ROWS = 10_000  # Twelve such files exceed the sample, so that the job needs each step.


@pytest.fixture(scope="module", autouse=True)
def many_parts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gridpeak.storage.inputs.part_rows", lambda *_: FILE_ROWS)
        yield


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Twelve files of three blobs."""
    folder, random = tmp_path_factory.mktemp("rows"), np.random.default_rng(0)
    for number in range(12):
        x, y = random.normal(size=(2, FILE_ROWS)) + 9 * random.integers(3, size=FILE_ROWS)
        table = pa.table({"id": np.arange(FILE_ROWS) + FILE_ROWS * number, "x": x, "y": y})
        pq.write_table(table, folder / f"{number:02}.parquet")
    return folder


@pytest.fixture(scope="module")
def calm(rows, tmp_path_factory):
    found = run(rows, tmp_path_factory.mktemp("calm"), workers=1)
    assert found[1]["id"] == list(range(12 * FILE_ROWS))
    assert set(found[1]["cluster"]) - {-1} == {0, 1, 2}
    return found


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def run(rows, output, **options):
    """The names of the output's files, and its ids and labels."""
    gridpeak.run(rows, output, **OPTIONS, **options)
    table = pq.read_table(Path(output, "labels"), columns=["id", "cluster"])
    names = [re.sub("-[0-9a-f]{16}", "", str(name)) for name in content(Path(output))]
    return sorted(names), table.to_pydict()


def content(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def grow(cluster, n_workers):
    """The processes of the cluster's workers, once there are so many."""
    workers = [process for process in cluster.processes[1:] if process.poll() is None]
    workers += [cluster.add_worker() for _ in range(n_workers - len(workers))]
    with Client(cluster.address, set_as_default=False) as client:
        client.wait_for_workers(n_workers, timeout=120)
    return workers


def during(step, monkeypatch, wrap):
    """Have `wrap(work)` do the work of this step."""
    plain = Runner.fold

    def wrapped(self, name, work, *rest):
        return plain(self, name, wrap(work) if name == step else work, *rest)

    monkeypatch.setattr(Runner, "fold", wrapped)


@pytest.mark.parametrize("workers", [2, 5])
def test_local_workers_do_not_change_the_labels(rows, calm, tmp_path, workers):
    assert run(rows, tmp_path, workers=workers) == calm


def test_relative_paths_work_on_two_workers_started_elsewhere(
    rows, calm, cluster, tmp_path, monkeypatch
):
    grow(cluster, 2)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(rows, "rows")
    assert run("rows", "out", scheduler=cluster.address) == calm


def test_a_few_parts_are_spread_over_the_workers(cluster):
    workers = grow(cluster, 3)
    with session(scheduler=cluster.address) as runner:
        used = runner.fold(
            "ask", lambda *_: {os.getpid()}, range(3), lambda sets: set().union(*sets)
        )
    assert used == {worker.pid for worker in workers}


@pytest.mark.parametrize("step", STEPS)
def test_killing_two_of_three_workers_changes_nothing(
    rows, calm, cluster, tmp_path, monkeypatch, step
):
    """One dies within a part, with its file open; one after a part, before it can report."""
    victims = grow(cluster, 3)[-2:]
    within, after = (victim.pid for victim in victims)

    def die():
        (tmp_path / f"{os.getpid()}.dead").touch()
        os.kill(os.getpid(), signal.SIGKILL)

    class Fatal:
        def __init__(self, part):
            self.part = part

        def blocks(self, columns):
            yield next(self.part.blocks(columns))
            die()

    def wrap(work):
        def faulty(number, part):
            result = work(number, Fatal(part) if os.getpid() == within else part)
            if os.getpid() == after:
                die()
            for _ in range(6_000):  # The survivor leaves parts for the others until they are dead.
                if len(list(tmp_path.glob("*.dead"))) < 2:
                    time.sleep(0.01)
            return result

        return faulty

    during(step, monkeypatch, wrap)
    assert run(rows, tmp_path / "out", scheduler=cluster.address) == calm
    assert [victim.wait(10) for victim in victims] == [-signal.SIGKILL] * 2


def test_a_lost_scheduler_leaves_the_earlier_output_whole(rows, calm, tmp_path, monkeypatch):
    output = tmp_path / "out"
    run(rows, output, k=2)
    earlier = content(output)
    with running(tmp_path / "cluster") as cluster, monkeypatch.context() as patch:
        cluster.add_worker()
        scheduler = cluster.scheduler.pid

        def wrap(work):
            def faulty(number, part):
                result = work(number, part)
                os.kill(scheduler, signal.SIGKILL)
                return result

            return faulty

        during("label", patch, wrap)
        with pytest.raises(ConnectionError, match="lost the scheduler"):
            run(rows, output, scheduler=cluster.address, overwrite=True)
    # A task that was still running may have left a file in the hidden work folder.
    now = {path: data for path, data in content(output).items() if path.parts[0] != ".gridpeak"}
    assert now == earlier
    assert run(rows, output, overwrite=True) == calm


def test_the_job_runs_over_tls_across_network_namespaces(rows):
    trial = "unshare --map-root-user --net --pid --mount-proc --fork ip link add br0 type bridge"
    if subprocess.run(trial, shell=True, capture_output=True).returncode:
        pytest.skip("needs Linux's user and network namespaces, and iproute2")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = [CONFIGS / "try-tls.sh", rows, "--features", "x,y", "--no-report"]
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "scheduler tls://10.0.0.1:8786 is ready; workers: 2" in done.stderr
