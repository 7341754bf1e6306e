"""From files, folders, globs and URLs to the data files that they name."""

import glob
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fsspec.utils import glob_translate

from gridpeak.errors import NoRowsError
from gridpeak_algorithms.errors import InputError

from . import manifest
from .location import Info, Location, stamp
from .table_logs import TableLogs

_PARQUET = re.compile(r"\.(parquet|parq|pq)$", re.I)
_TEXT = re.compile(r"\.(csv|tsv|tab)(\.gz|\.bz2|\.zst)?$", re.I)
# What Hadoop, Flume, Flink, browsers, and the S3, Google Cloud and SFTP clients call a file that
# they are still writing, and what editors call a backup.
_UNFINISHED = re.compile(
    r"(\._copying_|\.te?mp|\.part(ial)?|\.filepart|\.(cr)?download|\.gstmp|\.in-?progress(\..*)?"
    r"|\.pending|\.bak|~|\.parquet\.[0-9a-f]{8})$",
    re.I,
)


class DataFile(NamedTuple):
    location: Location
    name: str  # its identity: the same however the file was reached, and free of credentials
    stamp: str
    size: int
    is_text: bool
    keys: dict[str, str]  # its key=value folders, spelled as in the path
    fingerprint: str = ""  # of its content, once that has been read


def list_files(inputs: Sequence[Location]) -> list[DataFile]:
    """The data files, each once: the inputs in the order given, and by name within each."""
    files: dict[str, DataFile] = {}
    logs = TableLogs()
    for location in inputs:
        try:
            with location.errors("read"):
                for file in _expand(location, logs):
                    files.setdefault(file.name, file)
        except NoRowsError as error:
            # The other inputs may have rows, which must not be passed over.
            raise error if len(inputs) == 1 else InputError(error.with_flags) from None
    return list(files.values())


def is_glob(location: Location) -> bool:
    # A "?" that is not shown starts a URL's query.
    return glob.has_magic(str(location)) and not location.exists()


def root_of(given: Location) -> Location:
    """The deepest folder that holds all that an input names."""
    if is_glob(given):
        return _split_glob(given)[0]
    return given if given.is_dir() else given.parent


def would_match(pattern: Location, file: Location) -> bool:
    """Whether a glob names this file, which need not exist, or a folder that holds it."""
    root, rest = _split_glob(pattern)
    homes = [folder for folder in file.parents if root.is_same(folder)]
    return any(_Glob(rest).takes(_below(home, file)) for home in homes)


def is_parquet(location: Location) -> bool:
    """By its extension or else by its first bytes."""
    if _PARQUET.search(location.name):
        return True
    return not _TEXT.search(location.name) and location.read(0, 4).startswith(b"PAR1")


def keys_in(folder: str) -> dict[str, str]:
    """The key=value folders of a path."""
    pairs = (name.partition("=") for name in folder.split("/"))
    return {key: value for key, equals, value in pairs if key and equals}


class _Glob:
    """A pattern for paths below a root. A folder that matches brings all that it holds."""

    def __init__(self, pattern: str) -> None:
        self.steps = pattern.rstrip("/").split("/")
        self.starts = [
            re.compile(glob_translate("/".join(self.steps[:depth])))
            for depth in range(1, len(self.steps) + 1)
        ]

    def takes(self, path: str) -> bool:
        names = path.split("/")
        return any(self.starts[-1].match("/".join(names[: at + 1])) for at in range(len(names)))

    def may_reach(self, folder: str) -> bool:
        depth = folder.count("/") + 1
        if "**" in self.steps[:depth] or self.takes(folder):
            return True
        return depth < len(self.steps) and bool(self.starts[depth - 1].match(folder))


def _expand(given: Location, logs: TableLogs) -> list[DataFile]:
    if is_glob(given):
        root, rest = _split_glob(given)
        pattern = _Glob(rest)
        found = _walk(root, pattern.may_reach, logs)
        found = {name: found[name] for name in filter(pattern.takes, found)}
        files = _choose(root, found, logs)
    elif (info := given.info()) is None:
        raise InputError(f"the input {given} does not exist; check the path")
    elif info["type"] == "directory":
        found = _walk(given, lambda _: True, logs)
        files = _choose(given, found, logs)
        manifest.check_whole(given, [file.location for file in files])
    else:
        logs.read_above([given])
        keys = _keys(str(given.parent), "")
        return [describe(given, info, not is_parquet(given), keys)]
    if files:
        return files
    # Files that cannot be read, or a glob in a folder that is not there, are no empty day.
    kind = NoRowsError if not found and root_of(given).exists() else InputError
    raise kind(f"the input {given} has no Parquet or CSV files; check the path")


def _walk(root: Location, enter: Callable[[str], bool], logs: TableLogs) -> dict[str, Info]:
    """The files that are not hidden, in the root and in the folders to `enter`, by their paths.

    Unlike fsspec's walk and glob, this follows links and fails on a folder that it cannot list.
    """
    found: dict[str, Info] = {}
    level, seen = [""], {root.identity}
    while level:
        listings, below = root.each(lambda one: (root / one.rstrip("/")).entries(), level), []
        for folder, entries in zip(level, listings, strict=True):
            logs.note(root / folder.rstrip("/"), entries)
            for name, info in entries.items():
                path = folder + name
                if info.get("islink"):
                    info = (root / path).info() or {"type": "file", "size": 0}  # a broken link
                if info["type"] != "directory":
                    found |= {} if _hidden(name) or _UNFINISHED.search(name) else {path: info}
                elif not _hidden(f"{name}/") and enter(path) and (root / path).identity not in seen:
                    seen.add((root / path).identity)
                    below.append(f"{path}/")
        level = below
    return dict(sorted(found.items()))


def _choose(root: Location, found: dict[str, Info], logs: TableLogs) -> list[DataFile]:
    """The committed Parquet files among those found or, if there are none, the CSV files."""
    logs.read_above([root / name for name in found])
    names = [name for name in found if logs.is_committed(root / name)]
    # A stamp is later compared with `info`. Only a disk's or a store's listing has the same facts.
    is_full = root.is_local or root.fs.async_impl
    thin = [name for name in names if not is_full or found[name]["size"] is None]
    found |= dict(zip(thin, root.each(lambda one: (root / one).info(), thin), strict=True))
    others = [name for name in names if not _PARQUET.search(name)]
    data = root.each(
        lambda one: found[one] and found[one]["size"] and is_parquet(root / one), others
    )
    skipped = {name for name, is_data in zip(others, data, strict=True) if not is_data}
    parquet = [name for name in names if name not in skipped]
    return [
        describe(root / name, found[name], not parquet, _keys(str(root), name))
        for name in parquet or filter(_TEXT.search, names)
    ]


def describe(
    location: Location, info: Info | None, is_text: bool, keys: dict[str, str]
) -> DataFile:
    size = (info or {}).get("size") or 0  # A broken link has no facts; reading it will fail.
    return DataFile(location, location.identity, stamp(info), size, is_text, keys)


def _hidden(name: str) -> bool:
    """As in Spark: `_SUCCESS`, `.crc`, `_temporary/`, but not the partition folder `_day=1/`."""
    return bool(re.match(r"\.|_(?!.*=.*/)", name))


def _split_glob(pattern: Location) -> tuple[Location, str]:
    """The deepest folder that has no wildcard, and the rest of the pattern."""
    plain = (one for one in pattern.parents if not glob.has_magic(str(one)) or one.is_dir())
    root = next(plain, pattern.parent)
    return root, _below(root, pattern)


def _below(folder: Location, inner: Location) -> str:
    return inner.path.removeprefix(folder.path.rstrip("/")).lstrip("/")


def _keys(root: str, name: str) -> dict[str, str]:
    """The key=value folders below the root, and those that the root's own path ends in."""
    above = root.rstrip("/").split("/")
    start = max((at + 1 for at, folder in enumerate(above) if "=" not in folder), default=0)
    return keys_in("/".join([*above[start:], *name.split("/")[:-1]]))
