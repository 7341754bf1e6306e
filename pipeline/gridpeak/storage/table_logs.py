"""The logs that lie beside or above data files, and say which of those files hold live rows."""

import json
import re
from collections.abc import Collection, Iterable
from urllib.parse import unquote

from gridpeak_algorithms.errors import InputError

from .location import Location
from .retry import StorageError

ICEBERG_METADATA = re.compile(r"v?(?P<version>\d+).*\.metadata\.json(\.gz)?")
# For each table format, the folder of its log and the files in it.
_TABLES = {
    "Delta": ("_delta_log", re.compile(r"\d+\.(.*\.)?(json|parquet)|_last_checkpoint")),
    "Hudi": (".hoodie", re.compile(r"hoodie\.properties|.*commit|timeline")),
    "Iceberg": ("metadata", ICEBERG_METADATA),
}
_READ = ("Delta", "Iceberg")
_SPARK_LOG = "_spark_metadata"


def table_format(given: Location) -> str | None:
    """The format of a Delta or Iceberg table, given its folder or an Iceberg metadata file."""
    if ICEBERG_METADATA.fullmatch(given.name):
        return "Iceberg"
    with given.errors("read"):
        for table in _READ if given.is_dir() else ():
            log, entry = _TABLES[table]
            if any(map(entry.fullmatch, TableLogs().names(given, log))):
                return table
    return None


class TableLogs:
    """Looks into each folder once, and not at all if a listing has shown that it has no log."""

    def __init__(self) -> None:
        self._listed: dict[str, Collection[str]] = {}
        self._read: set[str] = set()
        self._committed: dict[str, set[str]] = {}  # the folder of a Spark stream -> its files

    def note(self, folder: Location, names: Collection[str]) -> None:
        """Keep a listing that was made anyway."""
        self._listed[folder.identity] = names

    def read_above(self, files: Iterable[Location]) -> None:
        """Read the logs in all folders above these files, and refuse a table with deletions."""
        homes = {
            one.path.rpartition("/")[0]: one for file in files for one in (file, file.resolve())
        }
        for folder in (folder for file in homes.values() for folder in file.parents):
            if folder.identity not in self._read:
                self._read.add(folder.identity)
                self._read_logs(folder)

    def is_committed(self, file: Location) -> bool:
        """False for a file in the folder of a Spark stream whose log does not have it."""
        file = file.resolve() if self._committed else file
        return all(
            file.path.removeprefix(folder.path.rstrip("/")) in self._committed[folder.identity]
            for folder in (file.parents if self._committed else ())
            if folder.identity in self._committed
        )

    def _read_logs(self, folder: Location) -> None:
        for table, (log, entry) in _TABLES.items():
            if any(map(entry.fullmatch, self.names(folder, log))):
                fix = "give that folder as the only input, and choose rows with --filter"
                raise InputError(
                    f"the input lies in the {table} table {folder}, whose files may hold deleted "
                    f"rows; {fix if table in _READ else 'export it as plain Parquet'}"
                )
        batches = self.names(folder, _SPARK_LOG)
        if batches or _SPARK_LOG in self._listed.get(folder.identity, ()):
            self._committed[folder.identity] = _spark_files(folder / _SPARK_LOG, batches)

    def names(self, folder: Location, log: str) -> Collection[str]:
        """The entries of a log. Above the input, the user may have no right to look."""
        if log in self._listed.get(folder.identity, [log]):
            try:
                return (folder / log).entries()
            except StorageError:
                raise
            except Exception:
                if folder.identity in self._listed:
                    raise
        return ()


def _spark_files(log: Location, names: Iterable[str]) -> set[str]:
    """Every ending of the paths that a Spark stream has committed, from "/name" up.

    Batch n lists its files in the file `n`, or all files so far in `n.compact`. The paths start
    as they did on the machine that wrote them, so only their ends can be compared.
    """
    batches = [name for name in names if re.fullmatch(r"\d+(\.compact)?", name)]
    batches.sort(key=lambda name: int(name.partition(".")[0]))
    start = max((at for at, name in enumerate(batches) if name.endswith(".compact")), default=0)
    paths: set[str] = set()
    for content in log.each(lambda name: (log / name).read(), batches[start:]):
        for entry in map(json.loads, filter(bytes.strip, content.splitlines()[1:])):
            path = "/" + unquote(entry["path"])
            (paths.discard if entry.get("action") == "delete" else paths.add)(path)
    return {path[slash.start() :] for path in paths for slash in re.finditer("/", path)}
