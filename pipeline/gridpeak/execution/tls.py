"""Keeps one broken TLS connection from closing the healthy ones of the same thread.

Python leaves a broken pipe in OpenSSL's queue of errors, which belongs to the thread. Any read that
would have to wait then reports it as its own, and Tornado closes that stream.
"""

import ssl
from contextlib import suppress
from typing import Any

from tornado.iostream import SSLIOStream

_read = SSLIOStream.read_from_fd


def ignore_stale_errors() -> None:
    SSLIOStream.read_from_fd = _read_afresh  # type: ignore[assignment]


def _read_afresh(stream: SSLIOStream, buffer: Any) -> int | None:
    """A stream that really has ended says so at its next read."""
    try:
        return _read(stream, buffer)
    except BrokenPipeError:
        with suppress(ssl.SSLError):  # Failing here empties the queue.
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")
        return None
