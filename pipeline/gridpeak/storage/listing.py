"""From files, folders, globs and URLs to the data files that they name."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fsspec.utils import glob_translate

from gridpeak_algorithms.errors import InputError

from .location import Location, stamp

_PARQUET = re.compile(r"\.(parquet|parq|pq)$", re.I)
_TEXT = re.compile(r"\.(csv|tsv|tab)(\.gz|\.bz2|\.zst)?$", re.I)
_TABLE_LOG = re.compile(r"(^|/)(_delta_log|\.hoodie)/|(^|/)metadata/[^/]*\.metadata\.json$")


class DataFile(NamedTuple):
    location: Location
    name: str  # the same however the file was reached, and free of credentials
    stamp: str
    size: int
    is_text: bool
    keys: dict[str, str]  # its key=value folders, spelled as in the path


def list_files(inputs: Sequence[Location]) -> list[DataFile]:
    """The data files, each once: the inputs in the order given, and by name within each."""
    files: dict[str, DataFile] = {}
    for location in inputs:
        with location.errors("read"):
            for file in _expand(location):
                files.setdefault(file.name, file)
    return list(files.values())


def is_glob(location: Location) -> bool:
    # A "?" that is not shown starts a URL's query.
    return glob.has_magic(str(location)) and not location.exists()


def would_match(pattern: Location, path: str) -> bool:
    """Whether a glob names this path, which need not exist, or a folder that holds it."""
    root, rest = _split_glob(pattern)
    regex = re.compile(glob_translate((root.resolve() / rest).path))
    return any(regex.match(str(one)) for one in (path, *Path(path).parents))


def is_parquet(location: Location) -> bool:
    """By its extension or else by its first bytes."""
    if _PARQUET.search(location.name):
        return True
    if _TEXT.search(location.name):
        return False
    return location.fs.cat_file(location.path, start=0, end=4) == b"PAR1"


def _expand(location: Location) -> list[DataFile]:
    found: dict[str, Any] = {}
    if is_glob(location):
        root = _split_glob(location)[0]
        for path, info in sorted(location.fs.glob(location.path, detail=True).items()):
            match, name = Location(location.fs, path), path[len(root.path) :].lstrip("/")
            if info["type"] == "directory" or (info.get("islink") and match.is_dir()):
                if not _hidden(name + "/"):
                    found |= {f"{name}/{inner}": one for inner, one in _walk(match).items()}
            else:
                found[name] = match.info() if info.get("islink") else info
    elif (info := location.info()) is None:
        raise InputError(f"the input {location} does not exist; check the path")
    elif info["type"] == "directory":
        root, found = location, _walk(location)
    else:
        keys = _keys(str(location).rpartition("/")[0], "")
        return [_describe(location, info, not is_parquet(location), keys)]
    if files := _choose(root, found):
        return files
    raise InputError(f"the input {location} has no Parquet or CSV files; check the path")


def _choose(root: Location, found: dict[str, Any]) -> list[DataFile]:
    """The Parquet files among those found or, if there are none, the CSV files."""
    if any(_TABLE_LOG.search(name) for name in found):
        raise InputError(
            f"{root} is a Delta, Hudi or Iceberg table, whose files may hold deleted rows; "
            "export it as plain Parquet"
        )
    names = [name for name in found if not _hidden(name)]
    others = [name for name in names if not _PARQUET.search(name)]
    data = root.each(
        lambda one: found[one] and found[one]["size"] and is_parquet(root / one), others
    )
    skipped = {name for name, is_data in zip(others, data, strict=True) if not is_data}
    parquet = [name for name in names if name not in skipped]
    return [
        _describe(root / name, found[name], not parquet, _keys(str(root), name))
        for name in parquet or filter(_TEXT.search, names)
    ]


def _describe(location: Location, info: Any, is_text: bool, keys: dict[str, str]) -> DataFile:
    size = (info or {}).get("size") or 0  # A broken link has no facts; reading it will fail.
    return DataFile(location, str(location.resolve()), stamp(info), size, is_text, keys)


def _walk(folder: Location) -> dict[str, Any]:
    if not folder.is_local:
        return folder.files()
    return {name: (folder / name).info() for name in sorted(_local_names(folder.path))}


def _local_names(root: str) -> Iterator[str]:
    """Unlike fsspec's walk, this follows links and fails on a folder that it cannot read."""

    def fail(error: OSError) -> None:
        if not _hidden(os.path.relpath(error.filename, root) + "/"):
            raise error

    seen = set()
    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        prefix = "" if folder == root else Path(folder).relative_to(root).as_posix() + "/"
        if (real := os.path.realpath(folder)) not in seen:
            yield from (prefix + name for name in names)
        folders[:] = [] if real in seen or _hidden(prefix) else sorted(folders)
        seen.add(real)


def _hidden(name: str) -> bool:
    """As in Spark: `_SUCCESS`, `.crc`, `_temporary/`, but not the partition folder `_day=1/`."""
    return bool(re.search(r"(^|/)(\.|_(?![^/]*=[^/]*/))", name))


def _split_glob(pattern: Location) -> tuple[Location, str]:
    """The deepest folder that has no wildcard, and the rest of the pattern."""
    folder = re.split(r"[*?[]", pattern.path)[0].rpartition("/")[0]
    return Location(pattern.fs, folder or "/"), pattern.path[len(folder) + 1 :]


def _keys(root: str, name: str) -> dict[str, str]:
    """The key=value folders below the root, and those that the root's own path ends in."""
    above = root.rstrip("/").split("/")
    start = max((at + 1 for at, folder in enumerate(above) if "=" not in folder), default=0)
    pairs = (folder.partition("=") for folder in [*above[start:], *name.split("/")[:-1]])
    return {key: value for key, equals, value in pairs if key and equals}
