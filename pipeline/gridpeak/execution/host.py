"""Keeps a cluster that starts here from leaving marks on the caller's process."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from tempfile import TemporaryDirectory

# The loggers to which importing distributed gives a level of their own.
_LOGGERS = ("distributed", "distributed.client", "distributed.gc", "tornado.application")


@contextmanager
def hushed() -> Iterator[None]:
    """Silence Dask's log in this process. A task's error still reaches the caller, once."""
    import_module("distributed")  # A later import would set the levels again.
    with ExitStack() as stack:
        for logger in map(logging.getLogger, _LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


@contextmanager
def scratch() -> Iterator[str]:
    """A folder for Dask's files that only this user can open.

    Dask puts its folders on `sys.path`, and by default they lie in one that any user may have made.
    """
    with TemporaryDirectory(prefix="gridpeak-", ignore_cleanup_errors=True) as folder:
        try:
            yield folder
        finally:
            sys.path[:] = [entry for entry in sys.path if not str(entry).startswith(folder)]


@contextmanager
def spawning() -> Iterator[None]:
    """Let nannies start processes that skip the caller's script, then undo their environment."""
    main, environment = sys.modules["__main__"], dict(os.environ)
    # A spawned process first runs the main module again, unless that is named `__main__` itself.
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
