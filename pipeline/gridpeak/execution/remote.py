"""Reaching a scheduler in another process, and noticing when it or its workers are gone."""

import asyncio
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker
from distributed.comm import CommClosedError
from distributed.config import defaults
from distributed.versions import VersionMismatchWarning

from gridpeak_algorithms.errors import InputError

_TIMEOUT = "distributed.comm.timeouts.connect"
_SECONDS_TO_ANSWER = 5  # unless _TIMEOUT is configured


class _PromptClient(Client):
    """Dask retries a closed port for 30 s, and waits for ever on one that is open but silent."""

    def start(self, **kwargs: Any) -> None:
        configured = dask.config.get(_TIMEOUT) != dask.config.get(_TIMEOUT, config=defaults)
        seconds = kwargs["timeout"] if configured else _SECONDS_TO_ANSWER
        try:
            super().start(callback_timeout=seconds, **kwargs)
        except BaseException:
            self.close()
            raise


@contextmanager
def remote_client(target: Any) -> Iterator[Client]:
    """A client of an address or a cluster. If it loses its scheduler, its futures fail."""
    with _open(target) as client:
        watch = asyncio.run_coroutine_threadsafe(_watch(client), client.loop.asyncio_loop)
        try:
            yield client
        finally:
            watch.cancel()


@contextmanager
def explaining_faults(client: Client, address: str) -> Iterator[None]:
    """Turn Dask's errors for a lost scheduler and for dying workers into one line each."""
    try:
        yield
    except KilledWorker as error:
        raise ChildProcessError(
            f"a task lost one worker after another, last {error.last_worker.address}; "
            "see its log for a lack of memory or of a matching gridpeak"
        ) from None
    except Exception as error:
        if client.status == "running" and not _cut_off(error):
            raise
        raise ConnectionError(f"lost the scheduler at {address}; run again when it is up") from None


def _cut_off(error: Exception) -> bool:
    reason = getattr(error, "reason", None) if isinstance(error, CancelledError) else None
    return isinstance(error, CommClosedError) or reason == "scheduler-connection-lost"


def _open(target: Any) -> Client:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", VersionMismatchWarning)  # The preflight names the node.
        if not isinstance(target, str):
            return Client(target, set_as_default=False)
        try:
            return _PromptClient(target, set_as_default=False)
        except (
            Exception
        ) as error:  # A bad address or key fails as OSError, ValueError or TypeError.
            cause = "no answer" if isinstance(error, TimeoutError) else one_line(error)
            raise InputError(
                f"cannot reach a Dask scheduler at {target} ({cause}); check the address and, "
                "for tls://, the certificates in Dask's distributed.comm.tls settings"
            ) from None


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


async def _watch(client: Client) -> None:
    """Close the client once its scheduler is gone, or as long silent as a worker may be."""
    patience = parse_timedelta(dask.config.get("distributed.scheduler.worker-ttl"))
    with suppress(OSError):
        while client.status == "running":
            await asyncio.wait_for(client.scheduler.echo(), patience)
            await asyncio.sleep(1)
    await asyncio.shield(client.close())
