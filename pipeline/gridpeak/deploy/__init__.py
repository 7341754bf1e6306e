"""Where a job runs: in this thread, on a cluster in this process, or on other machines."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from ..log import Log
from ..options import Options
from ..runner import Runner


@contextmanager
def connect(
    options: Options,
    log: Log,
    *,
    n_parts: int,
    readable: Sequence[Any] = (),
    writable: Any = None,
) -> Iterator[Runner]:
    """A runner on the cluster that the options name."""
    if options.scheduler:
        from distributed import Client

        with Client(options.scheduler, set_as_default=False) as client:
            yield Runner(client, log=log)
    elif n_parts <= 1 and options.workers is None:
        yield Runner(scheduler="sync", log=log)
    else:
        from .local import local_client

        with threadpool_limits(1), local_client(options.workers) as client:
            yield Runner(client, log=log)
