"""Real `dask scheduler` and `dask worker` processes on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

CONFIGS = Path(__file__).parents[2] / "cluster_configs"
NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SETTINGS = {
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s",  # how long a dead worker is asked for data
    "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def until(condition, seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited event never came"
        time.sleep(0.02)
    return value


class Cluster:
    """Its processes work in `folder`, and log to files there."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self, *arguments, env=()):
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *map(str, arguments)],
                cwd=self.folder,
                env=os.environ | SETTINGS | dict(env),
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def add_scheduler(self, *arguments, env=()):
        file = self.folder / "scheduler.json"
        where = ["--host", "127.0.0.1", "--port", 0, "--scheduler-file", file]
        self.scheduler = self.start("scheduler", *arguments, *where, *NO_DASHBOARD, env=env)
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, *arguments, env=()):
        how = ["--host", "127.0.0.1", "--nthreads", 1, "--no-nanny", *NO_DASHBOARD]
        return self.start("worker", self.address, *arguments, *how, env=env)

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()


@contextmanager
def running(folder, *arguments, env=()):
    """A scheduler with no workers yet."""
    folder.mkdir(exist_ok=True)
    cluster = Cluster(folder)
    try:
        cluster.add_scheduler(*arguments, env=env)
        yield cluster
    finally:
        cluster.stop()


def make_certificates(folder):
    subprocess.run([CONFIGS / "make-certificates.sh", folder], check=True, capture_output=True)
    return folder


def session(n_parts=100, readable=(), writable=None, log=None, **options):
    """`connect` with these options."""
    from gridpeak.execution.connect import connect
    from gridpeak.log import Log
    from gridpeak.options import Options
    from gridpeak.storage.location import Location

    return connect(
        Options.parse("run", options),
        log or Log(quiet=True),
        n_parts=n_parts,
        readable=[Location.of(path) for path in readable],
        writable=writable and Location.of(writable),
    )


def total(runner):
    """0 + 1 + ... + 9, with one task for each."""
    return runner.fold("add", lambda _, part: part, range(10), sum)
