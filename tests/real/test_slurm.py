"""slurm.yaml on a real SLURM of one node, with only its hosts and sizes replaced."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import yaml

from arrays import blobs
from clusters import CONFIGS, session, until
from gridpeak.steps import fit
from tables import labels_in, run, write

pytestmark = pytest.mark.real

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
KillWait=5
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=compute Nodes={host} Default=YES State=UP
PartitionName=closed Nodes={host} State=DOWN
"""


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def states(name):
    return sorted(ask("squeue", "--noheader", "--states=all", "--format=%T", f"--name={name}"))


@pytest.fixture(scope="module", autouse=True)
def slurm():
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home.chmod(0o755)  # munge insists on it.
        (home / "slurm.conf").write_text(CONFIG.format(host=socket.gethostname(), home=home))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        (home / "munge.key").write_bytes(os.urandom(128))
        (home / "munge.key").chmod(0o600)

        def start(*command):
            server = stack.enter_context(subprocess.Popen(command))
            stack.callback(server.terminate)

        files = [f"--{one}-file={home}/munge.{one}" for one in ("key", "pid", "seed")]
        start("munged", "--foreground", f"--socket={home}/munge.socket", *files)
        until((home / "munge.socket").exists, 20)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        until(lambda: ask("sinfo", "--noheader", "--format=%T", "-p", "compute") == ["idle"], 60)
        yield


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Makes a cluster file. The input is `in`, and `here` has its labels from this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    run(write(tmp_path / "in", blobs(600_000)[0], files=4), tmp_path / "here")

    def cluster_file(name, scale, **kwargs):
        spec = yaml.safe_load((CONFIGS / "slurm.yaml").read_text()) | {"scale": scale}
        spec["kwargs"] |= {"job_name": name, "cores": 1, "memory": "2GB", **kwargs}
        spec["kwargs"]["scheduler_options"]["host"] = "127.0.0.1"
        spec["kwargs"]["worker_extra_args"] += ["--host=127.0.0.1"]
        (tmp_path / "slurm.yaml").write_text(yaml.safe_dump(spec))
        return "slurm.yaml"

    return cluster_file


def gridpeak(*options):
    command = [Path(sys.executable).with_name("gridpeak"), "run", "in", "out", "--id", "id"]
    return subprocess.run([*command, *options], capture_output=True, text=True, timeout=300)


def is_left_clean(name):
    return until(lambda: not {"RUNNING", "PENDING", "COMPLETING"} & set(states(name)), 60)


def test_a_job_gets_the_same_labels_and_leaves_nothing_behind(job, tmp_path):
    done = gridpeak("--cluster-config", job("plain", 2))
    assert done.returncode == 0, done.stderr
    assert np.array_equal(labels_in(tmp_path / "out"), labels_in(tmp_path / "here"))
    assert is_left_clean("plain") and len(states("plain")) == 2
    assert not list(tmp_path.glob(".dask-jobqueue*"))


@pytest.mark.parametrize("scale", [1, {"minimum": 0, "maximum": 1}], ids=["fixed", "adaptive"])
def test_a_job_outlasts_its_workers_walltime(job, tmp_path, monkeypatch, scale):
    """The fit is held up until SLURM has ended the first worker, which sits idle meanwhile."""
    name, cluster = f"short-{type(scale).__name__}", fit.cluster

    def slow_cluster(*arguments):
        until(lambda: "TIMEOUT" in states(name), 200)
        return cluster(*arguments)

    monkeypatch.setattr(fit, "cluster", slow_cluster)
    options = {"cluster_config": job(name, scale, walltime="00:01:00"), "worker_timeout": 120}
    labels = run(tmp_path / "in", tmp_path / "out", **options)[1]
    assert np.array_equal(labels, labels_in(tmp_path / "here"))
    assert is_left_clean(name) and len(states(name)) == 2


def test_a_pass_outlasts_workers_that_retire_at_their_lifetime(job, tmp_path):
    """Two workers have over 60 s of work each, and live for 40 s at most."""
    spec = yaml.safe_load((tmp_path / job("retiring", 2)).read_text())
    spec["kwargs"]["worker_extra_args"] += ["--lifetime=30s", "--lifetime-stagger=10s"]
    spec["config"]["distributed.deploy.lost-worker-timeout"] = "1s"
    (tmp_path / "slurm.yaml").write_text(yaml.safe_dump(spec))
    with session(cluster_config="slurm.yaml", worker_timeout=120) as runner:
        found = runner.fold("wait", lambda _, part: time.sleep(1) or part, range(130), sum)
    assert found == sum(range(130))
    assert is_left_clean("retiring") and len(states("retiring")) >= 4


def test_a_queue_that_never_starts_a_worker_ends_the_job(job, tmp_path):
    done = gridpeak("--cluster-config", job("stuck", 1, queue="closed"), "--worker-timeout", "3")
    assert done.returncode == 1
    assert "waiting for a worker" in done.stderr and "no worker for 3 s" in done.stderr
    assert is_left_clean("stuck") and not (tmp_path / "out").exists()


def test_a_job_that_slurm_refuses_is_one_error(job):
    done = gridpeak("--cluster-config", job("refused", 1, queue="absent"))
    assert done.returncode == 2 and "invalid partition" in done.stderr.splitlines()[-1]
