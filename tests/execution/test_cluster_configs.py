"""The ready files of cluster_configs/, with only their hosts, ports and sizes replaced."""

import asyncio
import os
import signal
import sys
import threading
from contextlib import contextmanager, suppress
from importlib.resources import files

import psutil
import pytest
import yaml
from dask.utils import parse_bytes

from clusters import CONFIGS, make_certificates, running, session, total, until
from gridpeak.execution.spec import ClusterSpec
from gridpeak_algorithms.errors import InputError

LOCAL = "class: distributed.LocalCluster\n"


@pytest.fixture
def keys(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDPEAK_TLS", str(tmp_path / "keys"))
    return make_certificates(tmp_path / "keys")


def ready(name):
    return yaml.safe_load((CONFIGS / name).read_text())


def saved(folder, spec):
    path = folder / "cluster.yaml"
    path.write_text(spec if isinstance(spec, str) else yaml.safe_dump(spec))
    return path


def works_over_tls(path, **options):
    with session(cluster_config=path, **options) as runner:
        assert total(runner) == 45
        addresses = [runner.client.scheduler.address, *runner.client.nthreads()]
        assert all(address.startswith("tls://127.0.0.1:") for address in addresses)
        return [psutil.Process(pid) for pid in runner.client.run(os.getpid).values()]


def ended(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return until(lambda: not any(map(alive, processes)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must be a YAML mapping"),
        ("class: [", "expected"),
        ("class: !!python/name:os.getcwd", "could not determine a constructor"),
        (LOCAL + "workers: 2", "unknown key 'workers'"),
        ("config: {}", "either a scheduler"),
        (LOCAL + "scheduler: tcp://127.0.0.1:1", "either a scheduler"),
        ("scheduler: tcp://127.0.0.1:1\nscale: 2", "belong to a class"),
        ("scheduler: tls://${GRIDPEAK_UNSET}", "GRIDPEAK_UNSET is not set"),
        (LOCAL + "kwargs: [1]", "kwargs must be a mapping"),
        (LOCAL + "scale: 0", "scale must be"),
        (LOCAL + "scale: yes", "scale must be"),
        (LOCAL + "scale: {min: 1, maximum: 2}", "scale must be"),
        (LOCAL + "scale: {minimum: 3, maximum: 2}", "scale must be"),
        (LOCAL + "config: {distributed.comm: {require-encription: true}}", "require-encryption"),
        ("class: dask_absent.SomeCluster", "pip install 'dask-absent'"),
        ("class: distributed.AbsentCluster", "cannot import the class"),
        ("class: os.getcwd", "no Dask cluster class"),
        ("class: distributed.SSHCluster\nkwargs: {host: x}", "cannot start SSHCluster"),
    ],
)
def test_a_bad_cluster_file_is_one_error(tmp_path, text, message):
    with pytest.raises(InputError) as error, session(cluster_config=saved(tmp_path, text)):
        pass
    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_workers_replace_the_scale_but_cannot_resize_a_running_scheduler(tmp_path):
    assert ClusterSpec.read(saved(tmp_path, LOCAL + "scale: 4"), 2).scale == 2
    with pytest.raises(InputError, match="drop --workers"):
        ClusterSpec.read(CONFIGS / "kubernetes.yaml", 2)


@pytest.mark.parametrize(("name", "library"), [("ssh", "asyncssh"), ("slurm", "dask_jobqueue")])
def test_a_missing_library_names_its_extra(name, library, keys, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    missing = pytest.raises(InputError, match=rf"pip install 'gridpeak\[{name}\]'")
    with missing, session(cluster_config=CONFIGS / f"{name}.yaml"):
        pass


def test_an_adaptive_cluster_keeps_its_workers_between_passes(tmp_path):
    spec = ready("local-processes.yaml") | {"scale": {"minimum": 0, "maximum": 1}}
    spec["config"]["distributed.adaptive.interval"] = "10ms"
    with session(cluster_config=saved(tmp_path, spec)) as runner:
        assert total(runner) == 45
        workers, cluster = runner.client.run(os.getpid), runner.client.cluster
        for _ in range(10):  # An idle time between two passes, in which Dask would retire it.
            cluster.sync(cluster._adaptive.adapt)
        assert total(runner) == 45 and runner.client.run(os.getpid) == workers
        processes = [psutil.Process(pid) for pid in workers.values()]
    assert ended(processes)


def test_a_kubernetes_worker_may_use_its_pods_memory_on_a_large_node():
    (worker,) = ready("kubernetes-cluster.yaml")["spec"]["worker"]["spec"]["containers"]
    flags = dict(word.split("=", 1) for word in worker["args"] if "=" in word)
    limit = parse_bytes(worker["resources"]["limits"]["memory"])
    assert parse_bytes(flags["--memory-limit"]) == limit


def test_the_kubernetes_manifest_fits_the_operators_schema():
    jsonschema = pytest.importorskip("jsonschema")
    pytest.importorskip("dask_kubernetes")
    chart = files("dask_kubernetes") / "operator/deployment/helm/dask-kubernetes-operator"
    text = (chart / "crds/daskcluster.yaml").read_text()
    schema = yaml.load(text, yaml.CSafeLoader)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]

    def closed(node):  # Kubernetes drops a misspelt field without a word.
        if not isinstance(node, dict):
            return node
        node = {key: closed(value) for key, value in node.items()}
        is_object = node.get("type") == "object" and "properties" in node
        return {"additionalProperties": False} | node if is_object else node

    spec = ready("kubernetes-cluster.yaml")["spec"]
    jsonschema.Draft4Validator(closed(schema["properties"]["spec"])).validate(spec)


def test_the_kubernetes_commands_serve_both_tls_files_and_no_stranger(tmp_path, keys, monkeypatch):
    def command(role):
        (container,) = ready("kubernetes-cluster.yaml")["spec"][role]["spec"]["containers"]
        assert container["args"][:2] == ["dask", role]
        return [word.replace("/etc/gridpeak/tls", str(keys)) for word in container["args"][2:]]

    # The loopback host and ports come later on each command line, and so replace the pod's.
    with running(tmp_path / "pods", *command("scheduler")) as cluster:
        cluster.add_worker(*command("worker"))
        place = cluster.address.removeprefix("tls://")
        monkeypatch.setenv("GRIDPEAK_SCHEDULER", place)
        works_over_tls(CONFIGS / "tls.yaml")
        text = (CONFIGS / "kubernetes.yaml").read_text().replace("/etc/gridpeak/tls", str(keys))
        works_over_tls(saved(tmp_path, text.replace("gridpeak-scheduler:8786", place)))

        other = make_certificates(tmp_path / "other")
        (other / "ca.pem").write_bytes((keys / "ca.pem").read_bytes())
        monkeypatch.setenv("GRIDPEAK_TLS", str(other))
        monkeypatch.setattr("gridpeak.execution.remote._SECONDS_TO_ANSWER", 1)
        for options in ({"cluster_config": CONFIGS / "tls.yaml"}, {"scheduler": cluster.address}):
            with pytest.raises(InputError, match="cannot reach"), session(**options):
                pass


def slurm(folder, monkeypatch, sbatch):
    """The ready file on loopback, with shell scripts in the place of SLURM's commands."""
    pytest.importorskip("dask_jobqueue")
    # The scheduler's close ends the worker, so scancel has only to be called.
    for name, body in {"sbatch": sbatch, "scancel": "touch cancelled"}.items():
        (folder / name).write_text(f"#!/bin/sh\ncd {folder}\n{body}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(folder))
    spec = ready("slurm.yaml")
    spec["kwargs"]["scheduler_options"]["host"] = "127.0.0.1"
    spec["kwargs"]["worker_extra_args"] += ["--host", "127.0.0.1"]
    return spec


@pytest.mark.parametrize(
    ("scale", "message"),
    [(2, "no such queue"), ({"maximum": 2}, "no such queue"), (None, "it has no workers")],
)
def test_a_cluster_that_can_get_no_worker_is_an_error(tmp_path, monkeypatch, scale, message):
    spec = slurm(tmp_path, monkeypatch, "echo no such queue >&2; exit 1") | {"scale": scale}
    path = saved(tmp_path, {key: value for key, value in spec.items() if value})
    with pytest.raises(InputError, match=message), session(cluster_config=path):
        pass


def test_the_slurm_job_script_starts_a_worker(tmp_path, monkeypatch):
    spec = slurm(tmp_path, monkeypatch, 'cp "$1" job; bash job >log 2>&1 & echo $!')
    (worker,) = works_over_tls(saved(tmp_path, spec), workers=1)
    assert ended([worker])
    assert (tmp_path / "cancelled").exists()
    assert not list(tmp_path.glob(".dask-jobqueue*")), "the workers' key was left behind"
    for line in ("#SBATCH --cpus-per-task=8", "#SBATCH -t 02:00:00", "--tls-key", "--nthreads 8"):
        assert line in (tmp_path / "job").read_text()


def test_a_slurm_job_that_ends_is_submitted_again(tmp_path, monkeypatch):
    """The job has two processes, and the queue refuses its successor once."""
    sbatch = "echo >>calls; test $(wc -l <calls) = 2 && exit 1; "
    sbatch += 'cp "$1" job; setsid bash job >log 2>&1 & echo $! | tee group'
    spec = slurm(tmp_path, monkeypatch, sbatch)
    spec["kwargs"] |= {"cores": 2, "processes": 2}
    spec["config"]["distributed.deploy.lost-worker-timeout"] = "200ms"
    with session(cluster_config=saved(tmp_path, spec), workers=2, worker_timeout=120) as runner:
        first = set(runner.client.nthreads())
        os.killpg(int((tmp_path / "group").read_text()), signal.SIGKILL)
        assert total(runner) == 45 and first.isdisjoint(runner.client.nthreads())
    assert (tmp_path / "calls").read_text() == "\n" * 3


@contextmanager
def ssh_server(folder):
    """The options to connect to a new SSH server on loopback, which knows one new key."""
    asyncssh = pytest.importorskip("asyncssh")
    key = asyncssh.generate_private_key("ssh-ed25519")
    key.write_private_key(folder / "id")
    key.write_public_key(folder / "id.pub")
    (folder / "known_hosts").write_text(f"* {(folder / 'id.pub').read_text()}")

    async def run(request):
        child = await asyncio.create_subprocess_shell(
            request.command, stderr=asyncio.subprocess.PIPE, cwd=folder, start_new_session=True
        )
        try:
            await request.redirect(stderr=child.stderr)
            finished = asyncio.ensure_future(child.wait())
            signalled = asyncio.ensure_future(request.stdin.read())
            await asyncio.wait([finished, signalled], return_when=asyncio.FIRST_COMPLETED)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        request.exit(await finished)
        await asyncio.gather(signalled, return_exceptions=True)

    async def listen():
        access = {"server_host_keys": [key], "authorized_client_keys": str(folder / "id.pub")}
        return await asyncssh.listen("127.0.0.1", 0, process_factory=run, encoding=None, **access)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield {
            "port": server.get_port(),
            "client_keys": [str(folder / "id")],
            "known_hosts": str(folder / "known_hosts"),
            "agent_path": None,
            "config": None,
        }
    finally:
        loop.call_soon_threadsafe(server.close)


def test_the_ssh_file_starts_and_stops_a_cluster(tmp_path, keys):
    spec = ready("ssh.yaml")
    with ssh_server(tmp_path) as access:
        kwargs = spec["kwargs"]
        kwargs |= {"hosts": ["127.0.0.1"] * 2, "remote_python": sys.executable}
        kwargs["connect_options"] |= access
        kwargs["scheduler_options"] |= {"host": "127.0.0.1", "port": 0}
        kwargs["worker_options"]["n_workers"] = 1
        assert ended(works_over_tls(saved(tmp_path, spec)))
