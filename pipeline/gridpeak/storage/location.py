"""A file or folder on any fsspec file system, with a name that is safe to print."""

import hashlib
import io
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Self
from uuid import uuid4

from fsspec import AbstractFileSystem, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from gridpeak_algorithms.errors import InputError

from . import local
from .redact import USER, redact
from .retry import StorageError, is_passing, retried

Info = dict[str, Any]  # fsspec's facts about a file or folder

COPY_PATIENCE = 600.0  # seconds that an object store may take to finish copying one file
_TAIL_BYTES = 65_536
_VERSION_FIELDS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "modify", "created")
_ORIGIN_FIELDS = ("fo", "host", "port", "account_name")  # what fsspec takes out of a URL's path
# The parameters with which S3, Google Cloud and Azure sign a link. They differ from day to day.
_SIGNING = re.compile(
    r"(x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|signature|expires|sig|s[etprv]|spr|sk.+)=.*",
    re.I,
)


class Location:
    """Picklable, credentials included, for the workers. `str` and `repr` leave them out."""

    def __init__(self, fs: AbstractFileSystem, path: str) -> None:
        self.fs, self.path = fs, path

    @classmethod
    def of(cls, url: str | os.PathLike[str] | Self, storage_options: Any = None) -> Self:
        """The location of a URL, or of a local path, which is made absolute."""
        if isinstance(url, cls):
            return url
        text = os.fspath(url) if isinstance(url, os.PathLike) else str(url)
        if not text:
            raise InputError("a path is empty; name a file, a folder or a URL")
        if "://" not in text:
            return cls(LocalFileSystem(), local.absolute(text))
        try:
            fs, path = url_to_fs(text, **(storage_options or {}))
        except Exception as error:
            raise InputError(redact(f"cannot open {text}: {error}", storage_options)) from None
        if USER.search(fs.unstrip_protocol(path)) and not text.startswith("http"):
            # The user and password would be taken for a bucket's name, and shown in errors.
            raise InputError(f"{redact(text)} has credentials in it; use --storage-options")
        return cls(fs, path)

    def __truediv__(self, name: str) -> Location:
        return Location(self.fs, f"{self.path.rstrip('/')}/{name}") if name else self

    def __str__(self) -> str:
        return self.path if self.is_local else redact(self.fs.unstrip_protocol(self.path))

    __repr__ = __str__

    @property
    def identity(self) -> str:
        """A name that no other file has, the same through any link, and free of credentials.

        It is the printed name, with a hash of what that leaves out: a query, a host, an archive.
        """
        if self.is_local:
            return local.real(self.path)
        query = self.path.partition("?")[2].split("&") if "://" in self.path else []
        if any(re.match("(x-amz-|x-goog-)?sig(nature)?=", one, re.I) for one in query):
            query = [one for one in query if not _SIGNING.fullmatch(one)]
        hidden = "&".join([*filter(None, query), *_origin(self.fs.storage_options)])
        return f"{self}#{hashlib.sha256(hidden.encode()).hexdigest()[:16]}" if hidden else str(self)

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def name(self) -> str:
        return str(self).rstrip("/").rpartition("/")[2]

    @property
    def parents(self) -> list[Location]:
        """The folders above, the nearest first, up to a bucket, a host or the root."""
        if self.is_local:
            return [Location(self.fs, path) for path in local.parents(self.path)]
        path = self.path.partition("?")[0] if "://" in self.path else self.path
        ends = [slash.start() for slash in re.finditer(r"(?<=[^:/])/(?=.)", path)]
        folders = [path[:end] for end in reversed(ends)] + ([] if self.fs.async_impl else ["/"])
        return [Location(self.fs, folder) for folder in folders]

    @property
    def parent(self) -> Location:
        return next(iter(self.parents), self)

    def resolve(self) -> Location:
        """The same place, with symbolic links followed."""
        return Location(self.fs, local.real(self.path)) if self.is_local else self

    def is_same(self, other: Location) -> bool:
        if self.is_local and other.is_local:
            return local.is_same(self.identity, other.identity)
        return str(self).rstrip("/") == str(other).rstrip("/")

    def holds(self, other: Location) -> bool:
        """Whether `other` is this place or lies in it. Neither need exist."""
        other = other.resolve()
        return any(map(self.is_same, [other, *other.parents]))

    def attempt[T](self, call: Callable[[], T]) -> T:
        """The result of a call to the file system, which is repeated if it fails in passing."""
        try:
            return call() if self.is_local else retried(call)
        except Exception as error:
            if not is_passing(error):
                raise
            cause = self._cause(error.__cause__ or error)
            raise StorageError(f"the storage failed at {self}: {cause}; run again") from None

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        return self.attempt(partial(self.fs.cat_file, self.path, start=start, end=end))

    def write(self, content: Any) -> None:
        """The file appears whole or not at all, so two tasks may write it at the same time."""
        with self.writing() as file:
            file.write(content)

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """A file to write in pieces, which appears whole once the block ends without an error."""
        self.parent.make_folder()
        if not self.is_local:
            yield (buffer := io.BytesIO())
            self.attempt(partial(self.fs.pipe_file, self.path, buffer.getvalue()))
            return
        draft = Path(self.parent.path, f".gridpeak-{uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def downloaded(self) -> Iterator[str]:
        """The path of this file on this machine, or of a temporary copy with the same name."""
        if self.is_local:
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/{self.name}"
            self.attempt(partial(self.fs.get_file, self.path, path))
            yield path

    def upload(self, path: str) -> None:
        """Copy a local file to here."""
        self.parent.make_folder()
        self.attempt(partial(self.fs.put_file, path, self.path))

    def open(self, **options: Any) -> Any:
        """A binary file object to read."""
        self.fs.invalidate_cache()
        return self.fs.open(self.path, "rb", **options)

    def make_folder(self) -> None:
        # Object stores, the asynchronous file systems, have no folders and would make a bucket.
        if not self.fs.async_impl:
            self.attempt(partial(self.fs.makedirs, self.path, exist_ok=True))

    def info(self) -> Info | None:
        """fsspec's facts about this path as it is now, or None if nothing is there."""
        self.fs.invalidate_cache()
        try:
            return self.attempt(partial(self.fs.info, self.resolve().path))
        except FileNotFoundError, NotADirectoryError:
            return None

    def exists(self) -> bool:
        return self.info() is not None

    def is_dir(self) -> bool:
        return (self.info() or {}).get("type") == "directory"

    def fingerprint(self, size: int) -> str:
        """A hash of a file's size and its end, where Parquet keeps its statistics.

        Unlike a time of writing, it is the same on every mount and for a faithful copy.
        """
        tail = self.read(size - _TAIL_BYTES, size) if size > _TAIL_BYTES else self.read()
        return hashlib.sha256(b"%d-%b" % (size, tail)).hexdigest()[:32]

    def entries(self) -> dict[str, Info]:
        """What lies directly in this folder, if it is one, by name."""
        self.fs.invalidate_cache()
        try:
            listed = self.attempt(partial(self.fs.ls, self.path, detail=True))
        except FileNotFoundError, NotADirectoryError:
            return {}
        found = {one["name"].rstrip("/"): one for one in listed}
        found.pop(self.path.rstrip("/"), None)
        return {path.rpartition("/")[2]: found[path] for path in sorted(found)}

    def files(self) -> dict[str, Info]:
        """The facts of each file in this folder and below, by relative path. Links are files."""
        self.fs.invalidate_cache()
        prefix = self.path.rstrip("/") + "/"
        found = self.attempt(partial(self.fs.find, self.path, detail=True))
        return {
            path.removeprefix(prefix): info
            for path, info in sorted(found.items())
            if path.startswith(prefix) and not path.endswith("/")
        }

    def remove(self) -> None:
        """Delete this file or folder, if it is there."""
        if self.fs.async_impl:  # `rm` would take the path for a glob.
            self.each(lambda name: (self / name)._remove(self.fs.rm_file), self._leaves())
        else:
            self._remove(partial(self.fs.rm, recursive=True))

    def copy(self, target: Location) -> None:
        """Copy one file. A local one gets a second name instead, where the disk allows that."""
        target.parent.make_folder()
        if self.is_local:
            with suppress(OSError):
                return os.link(self.path, target.path)
        self.attempt(partial(self.fs.cp_file, self.path, target.path))
        # Azure only starts a copy. Until that is done, the target is empty and needs its source.
        size, deadline = (self.info() or {}).get("size"), time.monotonic() + COPY_PATIENCE
        while (target.info() or {}).get("size") != size:
            if time.monotonic() > deadline:
                target.remove()
                raise StorageError(f"the storage did not finish copying {self}; run again")
            time.sleep(0.1)
        return None

    def move(self, target: Location) -> None:
        """Rename, if this is there. An object store copies and deletes file by file instead."""

        def move_file(name: str) -> None:
            old, new = self / name, target / name
            if self.fs.async_impl:
                old.copy(new)
                old._remove(self.fs.rm_file)
            else:
                new.parent.make_folder()
                self.attempt(partial(self.fs.mv, old.path, new.path))

        if not self.is_local:
            self.each(move_file, self._leaves())
        elif self.exists():
            target.parent.make_folder()
            Path(self.path).replace(target.path)

    def sync(self, *, wait: bool = True) -> None:
        """Make a local file or folder durable. An object store's writes are so once they return.

        A task need not `wait` if it runs on the machine that commits, which syncs every file.
        """
        if self.is_local:
            (local.sync if wait else local.start_sync)(self.path)

    def each[T](self, work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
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
        except InputError, StorageError, MemoryError:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno and is_passing(error):
                kind, fix = StorageError, "run again"
            cause = "it does not exist" if type(error) is FileNotFoundError else self._cause(error)
            text = f"cannot {verb} {self}: {cause}"
            raise kind(f"{text}; {fix}" if fix else text) from None

    def _cause(self, error: BaseException) -> str:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        return redact(cause, self.fs.storage_options)

    def _leaves(self) -> list[str]:
        return list(self.files()) if self.is_dir() else [""] if self.exists() else []

    def _remove(self, how: Callable[[str], None]) -> None:
        with suppress(FileNotFoundError):
            self.attempt(partial(how, self.path))


def stamp(info: Mapping[str, Any] | None) -> str:
    """A file's size and its ETag or time of writing: text that changes when it is rewritten."""
    if info is None:
        return "missing"
    version = next((info[name] for name in _VERSION_FIELDS if info.get(name)), "")
    return f"{info['size']}-{version}".replace('"', "")


def _origin(options: Mapping[str, Any]) -> list[str]:
    own = [str(options[name]) for name in _ORIGIN_FIELDS if options.get(name)]
    return own + _origin(inner) if (inner := options.get("target_options")) else own
