import logging
import os
import ssl
import subprocess
import sys
import threading
import time

import dask
import psutil
import pytest
from distributed import Client
from threadpoolctl import threadpool_info, threadpool_limits

from clusters import CONFIGS, session, total
from gridpeak.log import Log
from gridpeak_algorithms.errors import InputError

PROCESSES = CONFIGS / "local-processes.yaml"
SCRIPT = """
import sys
from gridpeak.execution.connect import connect
from gridpeak.log import Log
from gridpeak.options import Options
from gridpeak_algorithms.errors import InputError

def refuse(number, part):
    raise InputError("bad part")

def note(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        hosts.add(arguments[1][0])

hosts = set()
sys.addaudithook(note)
with connect(Options(**{options}), Log(quiet=True), n_parts={n_parts}) as runner:
    print(runner.fold("add", lambda number, part: part, range(10), sum))
    try:
        runner.fold("refuse", refuse, range(10), sum)
    except InputError as error:
        print(error)
print(*sorted(hosts))
print(*sorted(sys.modules.keys() & {{"bokeh", "distributed", "pandas"}}))
"""


def run_script(folder, n_parts, **options):
    """The lines printed by a script with no `__main__` guard and no home. It must log nothing."""
    script = folder / "script.py"
    script.write_text(SCRIPT.format(options=options, n_parts=n_parts))
    env = os.environ | {"HOME": str(script / "no home"), "TMPDIR": str(folder)}
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    assert list(folder.iterdir()) == [script]
    return done.stdout.splitlines()


@pytest.mark.parametrize("n_parts", [1, 24])
def test_a_short_job_needs_no_cluster(tmp_path, n_parts):
    assert run_script(tmp_path, n_parts) == ["45", "bad part", "", ""]


def test_the_local_cluster_is_quiet_light_and_on_loopback(tmp_path):
    assert run_script(tmp_path, 25) == ["45", "bad part", "127.0.0.1", "distributed"]


def test_local_processes_need_no_main_guard(tmp_path):
    lines = run_script(tmp_path, 4, cluster_config=str(PROCESSES), workers=1)
    assert lines[:3] == ["45", "bad part", "127.0.0.1"]


def state():
    loggers = ["", "distributed", "distributed.client", "tornado.application"]
    return (
        dict(os.environ),
        list(sys.path),
        dask.config.serialize(dask.config.config),
        [(logger.level, list(logger.handlers)) for logger in map(logging.getLogger, loggers)],
        sys.modules["__main__"].__spec__,
        listening(),
    )


def listening():
    return {one.laddr for one in psutil.Process().net_connections() if one.status == "LISTEN"}


@pytest.mark.parametrize("options", [{}, {"cluster_config": PROCESSES}])
def test_a_cluster_admits_only_its_own_key_and_leaves_no_trace(options):
    before = state()
    with session(workers=1, **options) as runner:
        assert total(runner) == 45
        assert {address.ip for address in listening() - before[-1]} == {"127.0.0.1"}
        cluster = runner.client.cluster
        for node in (cluster.scheduler, *cluster.workers.values()):
            assert node.address.startswith("tls://127.0.0.1:")
            assert node.listener.server_args["ssl_options"].verify_mode == ssl.CERT_REQUIRED
    assert state() == before


def test_workers_are_threads_that_run_at_once():
    with session(n_parts=1, workers=3) as runner:
        threading.meeting = threading.Barrier(3, timeout=60)  # Tasks are pickled; modules are not.
        try:
            assert runner.fold("meet", lambda *_: threading.meeting.wait(), range(3), sum) == 3
        finally:
            del threading.meeting


@pytest.mark.parametrize("n_parts", [2, 100])
def test_blas_has_one_thread_only_while_tasks_run(n_parts):
    def threads(*_):
        return max(one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas")

    with threadpool_limits(2, "blas"), session(n_parts) as runner:
        assert (runner.fold("ask", threads, range(2), max), threads()) == (1, 2)


def test_it_starts_inside_an_event_loop_as_in_a_notebook():
    import asyncio

    async def cell():
        with session() as runner:
            return total(runner)

    assert asyncio.run(cell()) == 45


def test_the_default_client_is_used_and_left_open():
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, **where) as client:
        with session(n_parts=1) as runner:
            assert runner.client is client
            assert total(runner) == 45
        assert client.status == "running"


@pytest.mark.parametrize("n_parts", [10, 100])
def test_the_progress_bar_counts_each_part_and_stops_at_an_error(monkeypatch, n_parts):
    def refuse(*_):
        raise InputError("bad part")

    steps = []
    monkeypatch.setattr(Log, "interactive", True)
    monkeypatch.setattr("rich.progress.Progress.advance", lambda *_: steps.append(1))
    with session(n_parts) as runner:
        assert (total(runner), len(steps)) == (45, 10)
        with pytest.raises(InputError, match="bad part"):
            runner.fold("refuse", refuse, range(10), sum)


def test_no_task_is_still_running_after_an_error_on_threads(monkeypatch):
    meeting, ended = threading.Barrier(2, timeout=60), []

    def work(*_):
        if meeting.wait():
            raise InputError("bad part")
        time.sleep(0.1)
        ended.append(True)

    monkeypatch.setattr("gridpeak.execution.runner.CPU_COUNT", 2)
    with session(2) as runner, pytest.raises(InputError, match="bad part"):
        runner.fold("refuse", work, range(2), list)
    assert ended
