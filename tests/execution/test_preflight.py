import importlib
import os
import signal
import socket
import time
from functools import partial
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import Client

from clusters import running, session, total, until
from gridpeak.execution import waiting
from gridpeak.execution.graph import fold_graph
from gridpeak.log import Log
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.errors import InputError

# This names another folder in each process, as a path on each node's own disk does.
HERE = Path("/proc/self/cwd")
needs_proc = pytest.mark.skipif(not HERE.exists(), reason="needs Linux's /proc")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker()
        with Client(cluster.address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=120)
            cluster.client, (cluster.worker,) = client, client.nthreads()
            yield cluster


@pytest.fixture
def unshared(monkeypatch, tmp_path):
    """This process works in another folder than the workers, so HERE differs between them."""
    monkeypatch.chdir(tmp_path)


def refusal(**options):
    with pytest.raises(InputError) as error, session(**options):
        pass
    assert "\n" not in str(error.value)
    return str(error.value)


def other_gridpeak(folder, source):
    """The environment of a node whose gridpeak is this source."""
    (folder / "gridpeak.py").write_text(source)
    return {"PYTHONPATH": str(folder)}


def test_a_shared_cluster_is_left_as_it_was_found(cluster, tmp_path):
    def of_scheduler(dask_scheduler):
        one = dask_scheduler
        return set(one.tasks), set(one.plugins), set(one.worker_plugins), set(one.clients)

    def of_worker(dask_worker):
        return set(dask_worker.data), set(dask_worker.plugins), dask.config.config

    def state():
        return cluster.client.run_on_scheduler(of_scheduler), cluster.client.run(of_worker)

    before = state()
    with session(scheduler=cluster.address, readable=[__file__], writable=tmp_path) as runner:
        assert total(runner) == 45
        with pytest.raises(ZeroDivisionError):
            runner.fold("divide", lambda _, part: 1 / part, range(10), sum)
    until(lambda: state() == before)
    assert not list(tmp_path.iterdir())


def test_dasks_scheduler_address_is_used(cluster):
    with dask.config.set({"scheduler-address": cluster.address}), session(n_parts=1) as runner:
        assert runner.fold("ask", lambda *_: os.getpid(), [0], sum) == cluster.processes[1].pid


@needs_proc
def test_an_input_that_a_worker_lacks_or_has_otherwise_is_refused(cluster, unshared):
    Path("rows").write_text("ours")
    options = {"scheduler": cluster.address, "readable": [HERE / "rows"]}
    assert refusal(**options).startswith(f"worker {cluster.worker} cannot see the input")
    (cluster.folder / "rows").write_text("else")
    assert refusal(**options).startswith(f"worker {cluster.worker} has other content")


@needs_proc
def test_an_output_that_only_has_the_same_name_is_refused(cluster, unshared):
    for folder in (Path(), cluster.folder):
        (folder / "out").mkdir()
    message = refusal(scheduler=cluster.address, writable=HERE / "out")
    assert message.startswith(f"worker {cluster.worker} does not share the output")
    assert not [*Path("out").iterdir(), *(cluster.folder / "out").iterdir()]


@needs_proc
def test_a_worker_that_joins_later_is_checked_too(tmp_path, unshared):
    with running(tmp_path / "elsewhere") as cluster:
        elsewhere, cluster.folder = cluster.folder, tmp_path
        fit = cluster.add_worker()
        with session(scheduler=cluster.address, writable=HERE / "out") as runner:
            assert total(runner) == 45
            fit.kill()
            cluster.folder = elsewhere
            cluster.add_worker()
            with pytest.raises(InputError, match=r"worker tcp://\S+ does not share the output"):
                total(runner)


def test_a_scheduler_without_gridpeak_is_named(tmp_path):
    env = other_gridpeak(tmp_path, "raise ModuleNotFoundError('no gridpeak')")
    with running(tmp_path, env=env) as cluster:
        message = refusal(scheduler=cluster.address)
    assert message.startswith(f"scheduler {cluster.address} cannot import gridpeak")


def test_an_empty_cluster_is_awaited_and_its_first_worker_checked(tmp_path):
    class Starter(Log):
        def say(self, event, message, **facts):
            if event == "waiting" and not facts["seconds"]:
                cluster.add_worker(env=other_gridpeak(tmp_path, "__version__ = '0.0.0'"))

    with running(tmp_path / "cluster") as cluster:
        message = refusal(scheduler=cluster.address, log=Starter())
    assert message.startswith("worker tcp://127.0.0.1:")
    assert "has gridpeak 0.0.0" in message


def test_with_no_worker_a_job_says_so_and_gives_up(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(waiting, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(waiting, "_REMINDER_SECONDS", 0.01)
    gives_up = partial(pytest.raises, TimeoutError, match="no worker for 0.5 s.*--worker-timeout")
    with running(tmp_path) as cluster:
        options = {"scheduler": cluster.address, "worker_timeout": 0.5}
        with gives_up(), session(**options, log=Log()):
            pass
        assert capsys.readouterr().err.count("waiting for a worker") > 1
        worker = cluster.add_worker()
        with Client(cluster.address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=120)
        with session(**options) as runner:
            assert runner.fold("outlast", lambda *_: time.sleep(1) or 1, [0], sum) == 1
            worker.kill()
            with gives_up():
                total(runner)


@pytest.mark.parametrize("name", ["numpy", "pandas", "pyarrow"])
def test_a_library_must_match_up_to_its_patch_release(cluster, monkeypatch, name):
    library = importlib.import_module(name)
    major, minor = library.__version__.split(".")[:2]
    monkeypatch.setattr(library, "__version__", f"{major}.{minor}.99")
    with session(scheduler=cluster.address) as runner:
        assert total(runner) == 45
    monkeypatch.setattr(library, "__version__", f"{major}.99.0")
    assert f"has {name} {major}.{minor}." in refusal(scheduler=cluster.address)


def test_dask_knows_the_size_of_a_tasks_result(cluster):
    def work(*_):
        return "cells", {0: Cells.of_points(np.ones((10_000, 10)))}

    graph = fold_graph("size", work, [0], sum, n_copies=1, ticks=False)
    future = cluster.client.get(graph.tasks, graph.result, sync=False)
    until(future.done)
    assert 1_600_000 < cluster.client.nbytes([future.key], summary=False)[future.key] < 4_000_000


@pytest.mark.parametrize("listens", [False, True])
def test_a_closed_or_silent_port_is_one_error(listens, monkeypatch):
    monkeypatch.setattr("gridpeak.execution.remote._SECONDS_TO_ANSWER", 0.3)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        assert refusal(scheduler=address).startswith(f"cannot reach a Dask scheduler at {address}")


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:port", "ftp://127.0.0.1:1", "127.0.0.1"])
def test_a_malformed_address_is_one_error(address):
    assert refusal(scheduler=address).startswith("cannot reach a Dask scheduler")


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_a_scheduler_lost_between_steps_ends_the_run(tmp_path, fault):
    patience = {"distributed.scheduler.worker-ttl": "5s"}
    with running(tmp_path) as cluster, dask.config.set(patience):
        cluster.add_worker()
        with session(scheduler=cluster.address) as runner:
            cluster.scheduler.send_signal(fault)
            if fault != signal.SIGSTOP:
                cluster.scheduler.wait()
            with pytest.raises(ConnectionError, match=f"lost the scheduler at {cluster.address}"):
                total(runner)


def test_a_task_that_kills_every_worker_is_one_error(tmp_path):
    with running(tmp_path, env={"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}) as cluster:
        cluster.add_worker()
        dies = pytest.raises(ChildProcessError, match=r"last tcp://127\.0\.0\.1:")
        with session(scheduler=cluster.address) as runner, dies:
            runner.fold("die", lambda *_: os._exit(1), [0], sum)
