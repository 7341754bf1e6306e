"""Paths on this machine. They are written with "/" on every system, as fsspec writes them."""

import os
import sys
from contextlib import suppress
from os.path import realpath
from pathlib import Path


def absolute(path: str) -> str:
    return Path(path).expanduser().absolute().as_posix()


def real(path: str) -> str:
    """The path with its links followed."""
    return Path(realpath(path)).as_posix()


def parents(path: str) -> list[str]:
    """The folders above a path, the nearest first, up to its drive, share or root."""
    return [parent.as_posix() for parent in Path(path).parents]


def is_same(one: str, other: str) -> bool:
    """Whether two paths are one place.

    The file system is asked, since only it knows whether it ignores letter case, how it stores
    accents, and what is mounted twice. Paths that do not exist yet go by their spelling.
    """
    with suppress(OSError):
        return Path(one).samefile(other)
    return Path(one) == Path(other)


def start_sync(path: str) -> None:
    """Have the system begin to write a file to disk, so that `sync` will wait less."""
    if sys.platform == "linux":
        with suppress(OSError), Path(path).open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sync(path: str) -> None:
    """Return once a file's bytes, or a folder's names, would survive a power cut."""
    is_folder = Path(path).is_dir()
    if is_folder and sys.platform == "win32":  # which cannot open a folder
        return
    handle = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(handle)
    except OSError:
        if not is_folder:  # Some network file systems sync files only.
            raise
    finally:
        os.close(handle)
