"""Where a job runs: in this thread, on a cluster in this process, or on other machines."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from ..log import Log
from ..options import Options
from ..runner import Runner
from .host import hushed

if TYPE_CHECKING:
    from distributed import Client

    from ..storage.location import Location


@contextmanager
def connect(
    options: Options,
    log: Log,
    *,
    n_parts: int,
    readable: Sequence["Location"] = (),
    writable: "Location | None" = None,
) -> Iterator[Runner]:
    """A runner on the cluster that the options name, else on Dask's own, else on a local one.

    Workers in other processes must see the `readable` files and share the `writable` folder,
    which holds a marker file while a graph runs.
    """
    with ExitStack() as stack:
        if client := _named_client(options, stack) or _configured_client(options, log, stack):
            yield _checked_runner(client, log, readable, writable)
        elif n_parts <= 1 and options.workers is None:
            yield Runner(scheduler="sync", log=log)
        else:
            yield _local_runner(options.workers, log, stack)


def _named_client(options: Options, stack: ExitStack) -> "Client | None":
    if options.scheduler:
        return _client_of(options.scheduler, stack)
    if options.cluster_config:
        from .spec import ClusterSpec

        spec = ClusterSpec.read(options.cluster_config, options.workers)
        stack.enter_context(hushed())
        return stack.enter_context(spec.client())
    return None


def _configured_client(options: Options, log: Log, stack: ExitStack) -> "Client | None":
    import dask

    client = None
    if "distributed" in sys.modules:  # Else there is no client, and the import is slow.
        with suppress(ValueError):
            client = sys.modules["distributed"].Client.current()
    if client is None and (address := dask.config.get("scheduler-address", None)):
        client = _client_of(address, stack)
    if client and options.workers:
        log.say("dask", "Dask is set to a running scheduler, so --workers starts nothing")
    return client


def _client_of(address: str, stack: ExitStack) -> "Client":
    from .remote import remote_client

    stack.enter_context(hushed())
    return stack.enter_context(remote_client(address))


def _local_runner(threads: int | None, log: Log, stack: ExitStack) -> Runner:
    from threadpoolctl import threadpool_limits

    from .local import local_client

    stack.enter_context(hushed())
    client = stack.enter_context(local_client(threads))
    # Dask supplies the threads while tasks run; between graphs BLAS has the cores again.
    return Runner(client, log=log, around=partial(threadpool_limits, 1, "blas"))


def _checked_runner(
    client: "Client", log: Log, readable: Sequence["Location"], writable: "Location | None"
) -> Runner:
    from .preflight import Probe, preflight
    from .remote import explaining_faults

    probe = Probe(readable, writable)
    explained = partial(explaining_faults, client, client.scheduler.address)

    @contextmanager
    def around() -> Iterator[None]:
        with explained(), probe.marked():
            yield

    def threads() -> list[int]:
        with explained():
            return list(client.nthreads().values())

    with explained():
        preflight(client, probe, log)
    return Runner(client, log=log, around=around, guard=probe.guard, threads=threads)
