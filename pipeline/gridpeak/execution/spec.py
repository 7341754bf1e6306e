"""Cluster files: YAML that names a running scheduler, or a Dask cluster class to start."""

import difflib
import os
import re
from asyncio import run_coroutine_threadsafe
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import dask
import yaml
from distributed import Client, LocalCluster, SpecCluster

from gridpeak.log import Log
from gridpeak_algorithms.errors import InputError

from .host import scratch, spawning
from .remote import one_line, remote_client
from .workers import launch, replace_lost

_KEYS: dict[str, tuple[Any, str]] = {
    "scheduler": (str, "an address"),
    "class": (str, "a dotted name"),
    "kwargs": (dict, "a mapping"),
    "scale": (int | dict, "a number of workers, or their minimum and maximum"),
    "config": (dict, "a mapping"),
}
# Between two passes all workers are idle, and one that is let go must queue again.
_KEEP_IDLE_WORKERS = {"distributed.adaptive.wait-count": 10**9}
_PACKAGES = {"asyncssh": "gridpeak[ssh]", "dask_jobqueue": "gridpeak[slurm]"}
# Dask settings that have no default, or whose entries the user names.
_FREE_SETTINGS = {"logging", "logging-file-config", "default-task-durations", "pre-spawn-environ"}


@dataclass(frozen=True)
class ClusterSpec:
    scheduler: str | None
    make: Any  # the cluster's class, or None with a `scheduler`
    kwargs: dict[str, Any]
    scale: int | dict[str, int] | None
    config: dict[str, Any]  # by dotted key

    @classmethod
    def read(cls, path: str, workers: int | None = None) -> Self:
        """Check a cluster file and import its class. `workers` replaces its scale."""
        try:
            values = yaml.safe_load(Path(path).expanduser().read_text(encoding="utf-8-sig"))
            _check_keys(values)
            _check_scale(values.get("scale", 1))
            if workers and "scheduler" in values:
                raise InputError("a running scheduler brings its workers; drop --workers")
            make = _import(values["class"]) if "class" in values else None
            scheduler = _expand(values.get("scheduler"))
            config = {key: _expand(value) for key, value in _flatten(values.get("config", {}))}
            for key in config:  # only now, as importing the class may add settings
                _check_setting(key)
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise InputError(f"cluster file {path}: {one_line(error)}") from None
        scale, kwargs = workers or values.get("scale"), values.get("kwargs", {})
        return cls(scheduler, make, kwargs, scale, config)

    @contextmanager
    def client(self, log: Log) -> Iterator[Client]:
        """A client of this cluster. One that was started here is closed afterwards."""
        with ExitStack() as stack:
            stack.enter_context(dask.config.set(_KEEP_IDLE_WORKERS | self.config))
            yield stack.enter_context(remote_client(self.scheduler or self._start(stack, log)))

    def _start(self, stack: ExitStack, log: Log) -> Any:
        kwargs, name = self.kwargs, self.make.__name__
        # An adaptive cluster starts with a worker too, which shows whether it can get any.
        size = max(self.scale.get("minimum", 0), 1) if isinstance(self.scale, dict) else self.scale
        if self.make is LocalCluster:
            stack.enter_context(spawning())
            folder = dask.config.get("temporary-directory") or stack.enter_context(scratch())
            stack.enter_context(dask.config.set({"temporary-directory": folder}))
            if size:  # Else it would start a worker for each core before it is scaled.
                kwargs = kwargs | {"n_workers": size}
        try:
            cluster = self.make(**kwargs)
            stack.callback(_remove_keys, cluster)
            stack.enter_context(cluster)
            if isinstance(cluster, SpecCluster):
                cluster.sync(launch, cluster, size)
            elif size:
                cluster.scale(size)
        except Exception as error:  # Each library has its own errors for keywords and hosts.
            raise InputError(f"cannot start {name}: {_explain(error)}") from None
        if isinstance(self.scale, dict):
            cluster.adapt(**self.scale)
        if isinstance(cluster, SpecCluster) and cluster.new_spec:
            loop: Any = cluster.loop
            keeper = run_coroutine_threadsafe(replace_lost(cluster, log), loop.asyncio_loop)
            stack.callback(keeper.cancel)
        return cluster


def _remove_keys(cluster: Any) -> None:
    """dask-jobqueue leaves its workers' TLS files to the garbage collector, which may never run."""
    for name in "_job_ca_file", "_job_cert", "_job_key":
        if file := getattr(cluster, name, None):
            file.close()


def _check_keys(values: Any) -> None:
    if not isinstance(values, dict):
        raise InputError(f"it must be a YAML mapping with keys among {', '.join(_KEYS)}")
    for key, value in values.items():
        if key not in _KEYS:
            raise InputError(f"unknown key {key!r}; use {', '.join(_KEYS)}")
        if not isinstance(value, _KEYS[key][0]) or value == "":
            raise InputError(f"{key} must be {_KEYS[key][1]}")
    if ("scheduler" in values) == ("class" in values):
        raise InputError("give either a scheduler to use or a class to start")
    if "scheduler" in values and values.keys() & {"kwargs", "scale"}:
        raise InputError("kwargs and scale belong to a class; leave them out")


def _check_scale(scale: Any) -> None:
    bounds = scale if isinstance(scale, dict) else {"maximum": scale}
    least, most = bounds.get("minimum", 0), bounds.get("maximum", 0)
    whole = type(least) is type(most) is int and bounds.keys() <= {"minimum", "maximum"}
    if not (whole and 0 <= least <= most and most > 0):
        raise InputError("scale must be like `scale: 4` or `scale: {minimum: 0, maximum: 20}`")


def _expand(value: Any) -> Any:
    """Text with each `${NAME}` replaced from the environment."""
    if not isinstance(value, str):
        return value
    for name in re.findall(r"\$\{(\w+)\}", value):
        if name not in os.environ:
            raise InputError(f"the environment variable {name} is not set; export it")
    return os.path.expandvars(value)


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys, so that a nested setting leaves its siblings alone."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _check_setting(key: str) -> None:
    """Dask ignores a misspelt setting, which could leave a cluster without encryption."""
    section: Any = dask.config.config
    for name in key.split("."):
        if name in _FREE_SETTINGS or not section or not isinstance(section, dict):
            return
        name = dask.config.canonical_name(name, section)
        if name not in section:
            close = difflib.get_close_matches(name, list(section), 1)
            fix = f"did you mean {close[0]!r}?" if close else "see Dask's configuration reference"
            raise InputError(f"Dask has no setting {key}; {fix}")
        section = section[name]


def _import(name: str) -> Any:
    try:
        make = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the class {name}: {_explain(error)}") from None
    if not (callable(make) and name.endswith("Cluster")):
        raise InputError(f"{name} is no Dask cluster class, such as distributed.LocalCluster")
    return make


def _explain(error: BaseException) -> str:
    """The error's root cause in one line or, if a library is missing, what to install."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ModuleNotFoundError) and cause.name:
            package = _PACKAGES.get(cause.name, cause.name.replace("_", "-"))
            return f"{cause.name} is missing; pip install '{package}'"
        cause = cause.__cause__ or cause.__context__
    return _explain(error.__cause__) if error.__cause__ else one_line(error)
