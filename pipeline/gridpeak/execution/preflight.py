"""Checks, before any work, that each node runs this gridpeak and sees the job's files."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pkgutil import resolve_name
from uuid import uuid4

from distributed import Client, get_worker

from gridpeak.log import Log
from gridpeak.storage.location import Location
from gridpeak_algorithms.errors import InputError

from .remote import one_line
from .tls import ignore_stale_errors
from .waiting import as_done

ignore_stale_errors()  # A worker imports this module for its first task.

# Nodes look these up with the standard library alone: they may lack gridpeak or run another Python.
_SOFTWARE = {
    "Python": "sys:implementation.cache_tag",
    "Dask": "distributed:__version__",
    "gridpeak": "gridpeak:__version__",
    "numpy": "numpy:__version__",
    "pandas": "pandas:__version__",
    "pyarrow": "pyarrow:__version__",
}
_MINOR_WILL_DO = ("numpy", "pandas", "pyarrow")  # Their patch releases keep the pickled forms.

_passed: deque[str] = deque(maxlen=64)  # on a worker: the recent jobs that it was checked for


class Probe:
    """What a worker must find: this software, these input files and a marker in the output."""

    def __init__(self, readable: Sequence[Location], writable: Location | None) -> None:
        self.inputs = [(location, _fingerprint(location)) for location in readable]
        self.software = {name: resolve_name(path) for name, path in _SOFTWARE.items()}
        self.output, self.token = writable, f".probe-{uuid4().hex}"

    @contextmanager
    def marked(self) -> Iterator[None]:
        """Keep the marker in the output. A folder that merely has the same name lacks it."""
        if self.output is None:
            yield
        else:
            with _empty_file(self.output / self.token):
                yield

    def guard(self) -> None:
        """Fail a task on a worker that joined after the preflight and would not have passed it."""
        if self.token not in _passed and (problem := self.problem()):
            raise InputError(f"worker {get_worker().address} {problem}")

    def problem(self) -> str | None:
        """On a worker: what is wrong with it, if anything."""
        try:
            problem = next(self._problems(), None)
        except InputError as error:
            return str(error)
        if problem is None:
            _passed.append(self.token)
        return problem

    def _problems(self) -> Iterator[str]:
        for name, path in _SOFTWARE.items():
            if not _fits(name, version := resolve_name(path), self.software[name]):
                yield _mismatch(name, version, self.software[name])
        fix = "use a file system that all nodes share, or a URL such as s3://"
        for location, fingerprint in self.inputs:
            if (found := _fingerprint(location)) is None:
                yield f"cannot see the input {location}; {fix}"
            elif found != fingerprint:
                yield f"has other content at {location}; {fix}"
        if self.output is not None:
            with self.output.errors("write to", fix="check its permissions and credentials"):
                if not (self.output / self.token).exists():
                    yield f"does not share the output folder {self.output}; {fix}"
                with _empty_file(self.output / f"{self.token}-{uuid4().hex}"):
                    pass


def preflight(client: Client, probe: Probe, log: Log, watch: Callable[[], None]) -> None:
    """Raise an InputError that names the first unfit node. With no worker, waits for one."""
    scheduler = f"scheduler {client.scheduler.address}"
    for name, path in _SOFTWARE.items():
        try:
            found = client.run_on_scheduler(resolve_name, path)
        except (ImportError, AttributeError) as error:
            found = error
        _compare(scheduler, name, found, probe)
    if not client.nthreads():
        watch()
        first = client.submit(os.getpid, pure=False)  # An adaptive cluster grows only for a task.
        try:
            next(as_done([first], watch)).result()
        finally:
            first.release()
    workers = list(client.nthreads())
    for name, path in _SOFTWARE.items():
        answers = client.run(resolve_name, path, workers=workers, on_error="return")
        # A worker that has just died is no fault of the setup.
        workers = sorted(worker for worker in answers if not isinstance(answers[worker], OSError))
        for worker in workers:
            _compare(f"worker {worker}", name, answers[worker], probe)
    with probe.marked():
        problems = client.run(probe.problem, workers=workers, on_error="return")
    for worker, problem in sorted(problems.items()):
        if isinstance(problem, Exception) and not isinstance(problem, OSError):
            problem = f"cannot load the job ({one_line(problem)}); install the same packages there"
        if isinstance(problem, str):
            raise InputError(f"worker {worker} {problem}")
    log.say("dask", f"{scheduler} is ready; workers: {len(workers)}", workers=len(workers))


def _compare(node: str, name: str, found: object, probe: Probe) -> None:
    wanted = probe.software[name]
    if isinstance(found, Exception):
        cause = one_line(found)
        raise InputError(f"{node} cannot import {name} ({cause}); install {name} {wanted} there")
    if not _fits(name, found, wanted):
        raise InputError(f"{node} {_mismatch(name, found, wanted)}")


def _fits(name: str, found: object, wanted: str) -> bool:
    depth = 2 if name in _MINOR_WILL_DO else None
    return str(found).split(".")[:depth] == wanted.split(".")[:depth]


def _mismatch(name: str, found: object, wanted: str) -> str:
    return f"has {name} {found}, but this machine has {wanted}; install the same on both"


def _fingerprint(location: Location) -> str | None:
    """None for a file that is absent."""
    with location.errors("read", fix="check its permissions and credentials"):
        if (info := location.info()) is None:
            return None
        return "folder" if info["type"] == "directory" else location.fingerprint(info["size"] or 0)


@contextmanager
def _empty_file(location: Location) -> Iterator[None]:
    with location.errors("write"):
        location.write(b"")
    try:
        yield
    finally:
        location.remove()
