"""Tells a storage call that may pass on another try from one that never will, and repeats it."""

import errno
import random
import time
from collections.abc import Callable

WAITS = (0.2, 0.5, 1.0, 2.0, 4.0)  # the longest wait before each further try, in seconds
_LASTING = (
    *(FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError, NotADirectoryError),
    *(ValueError, TypeError, LookupError, NotImplementedError, ImportError, MemoryError),
)
_LASTING_CODES = (errno.EINVAL, errno.EROFS, errno.ELOOP, errno.ENAMETOOLONG)


class StorageError(OSError):
    """The storage failed, through no fault of the input. The job can simply be run again."""


def is_passing(error: BaseException) -> bool:
    """Whether a file system's error may come from throttling, an outage or a lost connection."""
    if isinstance(status := getattr(error, "status", None), int):  # of an HTTP response
        return status in (408, 429) or status >= 500
    if isinstance(error, FileNotFoundError) and (cause := error.__cause__):
        # fsspec says "not found" for any failed HTTP request.
        return type(cause).__module__.startswith(("aiohttp", "builtins")) and is_passing(cause)
    if "Credential" in type(error).__name__ or getattr(error, "errno", None) in _LASTING_CODES:
        return False
    return not isinstance(error, _LASTING)


def retried[T](call: Callable[[], T]) -> T:
    """The result of a call that is safe to repeat. Waits are random, so that tasks spread out."""
    for wait in WAITS:
        try:
            return call()
        except Exception as error:
            if not is_passing(error):
                raise
        time.sleep(wait * random.uniform(0.5, 1))
    return call()
