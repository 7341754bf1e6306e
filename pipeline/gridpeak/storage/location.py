"""A file or folder on any fsspec file system, with a name that is safe to print."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from fsspec import AbstractFileSystem, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from gridpeak_algorithms.errors import InputError

T = TypeVar("T")
_SECRET_NAME = re.compile(r"key|secret|token|pass|credential|auth|connection|cookie|sig", re.I)
_USER = re.compile(r"(?<=://)([^/\s]*|[^/\s:]*:(?!\d+/)[^\s@]*)@")  # A password may hold a "/".
_VERSION_FIELDS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "modify", "created")


class Location:
    """Picklable, credentials included, for the workers. `str` and `repr` leave them out."""

    def __init__(self, fs: AbstractFileSystem, path: str) -> None:
        self.fs, self.path = fs, path

    @classmethod
    def of(cls, url: "str | os.PathLike[str] | Self", storage_options: Any = None) -> Self:
        """The location of a URL, or of a local path, which is made absolute."""
        if isinstance(url, cls):
            return url
        text = os.fspath(url) if isinstance(url, os.PathLike) else str(url)
        if not text:
            raise InputError("a path is empty; name a file, a folder or a URL")
        if "://" not in text:
            return cls(LocalFileSystem(), Path(text).expanduser().absolute().as_posix())
        try:
            fs, path = url_to_fs(text, **(storage_options or {}))
        except Exception as error:
            raise InputError(redact(f"cannot open {text}: {error}", storage_options)) from None
        if _USER.search(fs.unstrip_protocol(path)) and not text.startswith("http"):
            # The user and password would be taken for a bucket's name, and shown in errors.
            raise InputError(f"{redact(text)} has credentials in it; use --storage-options")
        return cls(fs, path)

    def __truediv__(self, name: str) -> "Location":
        return Location(self.fs, f"{self.path.rstrip('/')}/{name}") if name else self

    def __str__(self) -> str:
        return self.path if self.is_local else redact(self.fs.unstrip_protocol(self.path))

    __repr__ = __str__

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def name(self) -> str:
        return str(self).rstrip("/").rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.fs, self.path.rstrip("/").rpartition("/")[0] or "/")

    def resolve(self) -> "Location":
        """The same place, with symbolic links followed."""
        return Location(self.fs, os.path.realpath(self.path)) if self.is_local else self

    def open(self, mode: str = "rb", **options: Any) -> Any:
        """A file object. Writing makes the parent folders."""
        if "r" not in mode:
            self.parent.make_folder()
        self.fs.invalidate_cache()
        return self.fs.open(self.path, mode, **options)

    def make_folder(self) -> None:
        # Object stores, the asynchronous file systems, have no folders and would make a bucket.
        if not self.fs.async_impl:
            self.fs.makedirs(self.path, exist_ok=True)

    def info(self) -> dict[str, Any] | None:
        """fsspec's facts about this path as it is now, or None if nothing is there."""
        self.fs.invalidate_cache()
        try:
            return self.fs.info(self.resolve().path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self) -> bool:
        return self.info() is not None

    def is_dir(self) -> bool:
        return (self.info() or {}).get("type") == "directory"

    def names(self) -> list[str]:
        """The names of what lies directly in this folder, if it is one."""
        paths = self.fs.ls(self.path, detail=False) if self.is_dir() else []
        paths = [path.rstrip("/") for path in paths]
        return sorted({path.rpartition("/")[2] for path in paths if path != self.path.rstrip("/")})

    def files(self) -> dict[str, dict[str, Any]]:
        """The facts of each file in this folder and below, by relative path. Links are files."""
        self.fs.invalidate_cache()
        prefix = self.path.rstrip("/") + "/"
        return {
            path.removeprefix(prefix): info
            for path, info in sorted(self.fs.find(self.path, detail=True).items())
            if path.startswith(prefix) and not path.endswith("/")
        }

    def remove(self) -> None:
        """Delete this file or folder, if it is there."""
        with suppress(FileNotFoundError):
            if not self.fs.async_impl:
                self.fs.rm(self.path, recursive=True)
            else:  # `rm` would take the path for a glob.
                self.each(lambda name: self.fs.rm_file((self / name).path), self._leaves())

    def move(self, target: "Location") -> None:
        """Rename, if this is there. An object store copies and deletes file by file instead."""

        def move_file(name: str) -> None:
            old, new = self / name, target / name
            if self.fs.async_impl:
                self.fs.cp_file(old.path, new.path)
                self.fs.rm_file(old.path)
            else:
                new.parent.make_folder()
                self.fs.mv(old.path, new.path)

        if not self.is_local:
            self.each(move_file, self._leaves())
        elif self.exists():
            target.parent.make_folder()
            Path(self.path).replace(target.path)

    def each(self, work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """`work` on each item, with as many calls at once as suit this file system."""
        with ThreadPoolExecutor(32 if self.fs.async_impl else 4 if self.is_local else 1) as pool:
            return list(pool.map(work, items))

    @contextmanager
    def errors(
        self, verb: str, kind: type[Exception] = InputError, fix: str = ""
    ) -> Iterator[None]:
        """Turn a library's failure into one line that names this place and holds no secret."""
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:
            cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
            if isinstance(error, FileNotFoundError):
                cause = "it does not exist"
            text = f"cannot {verb} {self}: {redact(cause, self.fs.storage_options)}"
            raise kind(f"{text}; {fix}" if fix else text) from None

    def _leaves(self) -> list[str]:
        return list(self.files()) if self.is_dir() else [""] if self.exists() else []


def stamp(info: Mapping[str, Any] | None) -> str:
    """A file's size and its ETag or time of writing: text that changes when it is rewritten."""
    if info is None:
        return "missing"
    version = next((info[name] for name in _VERSION_FIELDS if info.get(name)), "")
    return f"{info['size']}-{version}".replace('"', "")


def redact(text: str, storage_options: Mapping[str, Any] | None = None) -> str:
    """`text` without the user, password and query of its URLs, or the secrets of these options."""
    text = _USER.sub("", text)
    text = re.sub(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*", r"\1", text)
    for secret in sorted(_secrets(storage_options), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def _secrets(value: Any, secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _secrets(inner, secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _secrets(inner, secret)
    elif secret and isinstance(value, str) and len(value) > 3:
        yield value
