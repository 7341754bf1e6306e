"""Where a job runs: on threads, on a cluster in this process, or on other machines."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import dask
lazy from distributed import Client

from gridpeak.log import Log
from gridpeak.options import Options
from gridpeak.rows.source import USUAL_PARTS
lazy from gridpeak.storage.location import Location

from .host import hushed
from .runner import Runner, ThreadRunner
lazy from .cluster_runners import LocalRunner, RemoteRunner
lazy from .local import local_client
lazy from .preflight import Probe
lazy from .remote import remote_client
lazy from .spec import ClusterSpec
lazy from .tls import ignore_stale_errors


@contextmanager
def connect(
    options: Options,
    log: Log,
    *,
    n_parts: int,
    readable: Sequence[Location] = (),
    writable: Location | None = None,
) -> Iterator[Runner]:
    """A runner on the cluster that the options name, else on Dask's own, else on this machine.

    Workers in other processes must see the `readable` files and share the `writable` folder,
    which holds a marker file while a graph runs.
    """
    with ExitStack() as stack:
        if client := _named_client(options, log, stack) or _configured_client(options, log, stack):
            probe, address = Probe(readable, writable), client.scheduler.address
            yield RemoteRunner(client, probe, address, options.worker_timeout, log=log)
        elif n_parts <= USUAL_PARTS and options.workers is None:
            yield ThreadRunner(log=log)  # A job of seconds does not repay a cluster's start.
        else:
            _before_connecting(stack)
            yield LocalRunner(stack.enter_context(local_client(options.workers)), log=log)


def _named_client(options: Options, log: Log, stack: ExitStack) -> Client | None:
    if options.scheduler:
        return _client_of(options.scheduler, stack)
    if options.cluster_config:
        spec = ClusterSpec.read(options.cluster_config, options.workers)
        _before_connecting(stack)
        return stack.enter_context(spec.client(log))
    return None


def _configured_client(options: Options, log: Log, stack: ExitStack) -> Client | None:
    client = None
    if "distributed" in sys.modules:  # Else there is no client, and the import is slow.
        with suppress(ValueError):
            client = sys.modules["distributed"].Client.current()
    if client is None and (address := dask.config.get("scheduler-address", None)):
        client = _client_of(address, stack)
    if client and options.workers:
        log.say("dask", "Dask is set to a running scheduler, so --workers starts nothing")
    return client


def _client_of(address: str, stack: ExitStack) -> Client:
    _before_connecting(stack)
    return stack.enter_context(remote_client(address))


def _before_connecting(stack: ExitStack) -> None:
    stack.enter_context(hushed())
    ignore_stale_errors()
