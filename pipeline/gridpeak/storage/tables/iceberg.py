"""A snapshot of an Iceberg table, through the library pyiceberg."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial, reduce
from itertools import pairwise
from operator import and_
from typing import Any

import pyarrow as pa
from pyiceberg import expressions
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.pyarrow import _read_deletes, schema_to_pyarrow
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.schema import index_by_id
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable
from pyiceberg.table.snapshots import Operation, ancestors_of
from pyiceberg.transforms import IdentityTransform
from pyroaring import BitMap

from gridpeak_algorithms.errors import InputError

from ..filters import Condition
from ..location import Location
from ..table_logs import ICEBERG_METADATA
from .snapshot import Files, Snapshot, TableFile, partition_text

_PREDICATES: dict[str, Any] = {
    "=": expressions.EqualTo,
    "==": expressions.EqualTo,
    "<": expressions.LessThan,
    "<=": expressions.LessThanOrEqual,
    ">": expressions.GreaterThan,
    ">=": expressions.GreaterThanOrEqual,
}
_ADD_NO_ROWS = (Operation.REPLACE, Operation.DELETE)


class IcebergSnapshot(Snapshot):
    format = "Iceberg"

    def __init__(self, given: Location, snapshot: str | None, options: Mapping[str, Any]) -> None:
        """`given` is the table's folder, or one of its metadata files."""
        file = _current_metadata(given / "metadata") if given.is_dir() else given
        self.root, self._options, self._io = file.parent.parent, options, _Storage(options)
        metadata = FromInputFile.table_metadata(_File(file))
        self._table = StaticTable((file.name,), metadata, str(file), self._io, NoopCatalog("none"))
        self._snapshot = found = self._find(snapshot)
        self.uuid = str(metadata.table_uuid)
        self.id, self.order = (str(found.snapshot_id), found.timestamp_ms) if found else ("", 0)
        self._chosen = None if snapshot is None else found.snapshot_id  # It brings its schema.
        schema = self._table.scan(snapshot_id=self._chosen).projection()
        fields = index_by_id(schema)
        for one in (one for one in fields.values() if one.initial_default is not None):
            raise self.unsupported(f"a default value for the column {one.name!r}")
        self.schema = pa.schema(schema_to_pyarrow(schema, include_field_ids=False))
        self._columns = {one.field_id: one.name for one in schema.fields}
        names: dict[Any, str] = {number: one.name for number, one in fields.items()}
        self.names = names | dict(_mapped(self._table.name_mapping() or (), (), names))
        specs = {
            one.partition_spec_id
            for one in (found.manifests(self._io) if found else ())
            if one.has_added_files() or one.has_existing_files()
        } or {metadata.default_spec_id}
        by_spec = [set(map(self._key, metadata.specs()[spec].fields)) for spec in specs]
        self.keys = [one for one in self.schema.names if all(one in keys for keys in by_spec)]

    def files(self, conditions: Sequence[Condition] = ()) -> Files:
        tests = [test for one in conditions if (test := self._predicate(one)) is not None]
        where = reduce(and_, tests, expressions.AlwaysTrue())
        return self._files(self._chosen, where)

    def rewrites(self, after: int) -> Iterator[tuple[Files, Files]]:
        line = list(ancestors_of(self._snapshot, self._table.metadata))[::-1]
        for parent, one in pairwise(line):
            if one.timestamp_ms > after and one.summary and one.summary.operation in _ADD_NO_ROWS:
                yield self._files(parent.snapshot_id), self._files(one.snapshot_id)

    def locate(self, path: str) -> Location:
        return _locate(path, self._options)

    def _find(self, name: str | None) -> Any:
        table = self._table
        if name is None:
            return table.current_snapshot()
        if found := table.snapshot_by_name(name) or (
            name.isdecimal() and table.snapshot_by_id(int(name))
        ):
            return found
        raise InputError(
            f"the Iceberg table {self.root} has no snapshot, tag or branch {name!r}; "
            "it may have expired, so check --snapshot"
        )

    def _files(self, snapshot: int | None, where: Any = None) -> Files:
        scan = self._table.scan(where or expressions.AlwaysTrue(), snapshot_id=snapshot)
        try:
            tasks = list(scan.plan_files())
        except ValueError as error:
            if "equality deletes" not in str(error):
                raise
            raise self.unsupported("equality deletes", "compact it first") from None
        deletes, files = cache(partial(_read_deletes, self._io)), {}
        for task in tasks:
            file, rows = task.file, BitMap(range(task.file.record_count))
            if file.file_format != FileFormat.PARQUET:
                raise self.unsupported(f"{file.file_format.name} files")
            for found in map(deletes, task.delete_files):
                if file.file_path in found:
                    rows -= BitMap(found[file.file_path].to_numpy())
            files[file.file_path] = TableFile(rows, self._partition(file))
        return files

    def _key(self, field: Any) -> str:
        """A partition field's column, or for a hidden partition such as a time's day, its rule."""
        name = self._columns.get(field.source_id)
        if name and isinstance(field.transform, IdentityTransform):
            kind = self.schema.field(name).type
            if pa.types.is_primitive(kind) or kind in (pa.string(), pa.large_string()):
                return name
        return f"{field.transform}({field.source_id})"

    def _partition(self, file: DataFile) -> dict[str, str | None]:
        keys, types = map(self._key, self._table.specs()[file.spec_id].fields), self.schema
        return {
            key: partition_text(file.partition[at], types.field(key).type)
            if key in types.names
            else str(file.partition[at])
            for at, key in enumerate(keys)
        }

    def _predicate(self, condition: Condition) -> Any:
        """The condition for pyiceberg, where that orders the values as --filter does."""
        if condition.column not in self.schema.names:
            return None
        kind = self.schema.field(condition.column).type
        if condition.operator in _PREDICATES and (
            pa.types.is_integer(kind) or pa.types.is_date(kind) or pa.types.is_timestamp(kind)
        ):
            with suppress(pa.ArrowInvalid):
                value = condition.value_as(kind)[0].as_py()
                return _PREDICATES[condition.operator](condition.column, value)
        return None


def _current_metadata(folder: Location) -> Location:
    """The file with the highest version. A version hint may lag behind it, but never leads."""
    versions = {
        name: int(match["version"])
        for name in folder.entries()
        if (match := ICEBERG_METADATA.fullmatch(name))
    }
    newest = [name for name in versions if versions[name] == max(versions.values())]
    if len(newest) > 1:
        raise InputError(
            f"{folder} has both {newest[0]} and {newest[1]}, and only the catalog knows which was "
            "committed; name the table as iceberg://CATALOG/NAMESPACE.TABLE"
        )
    return folder / newest[0]


def _mapped(fields: Any, path: tuple[str, ...], names: dict[int, str]) -> Iterator[tuple[Any, str]]:
    """The entries of `Names` for files without field ids, from the table's name mapping."""
    for field in (one for one in fields if one.field_id in names):
        for name in field.names:
            yield (*path, name), names[field.field_id]
            yield from _mapped(field.fields, (*path, name), names)


def _locate(path: str, options: Mapping[str, Any]) -> Location:
    return Location.of(re.sub("^file:(//)?", "", path), options)


class _File(InputFile):
    def __init__(self, file: Location) -> None:
        super().__init__(str(file))
        self._file = file

    def __len__(self) -> int:
        return (self._file.info() or {})["size"]

    def exists(self) -> bool:
        return self._file.exists()

    def open(self, seekable: bool = True) -> Any:
        with self._file.errors("read"):
            return io.BytesIO(self._file.read())


class _Storage(FileIO):
    """pyiceberg reads through the job's own file systems, and so needs no credentials."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__()
        self._options = options

    def new_input(self, location: str) -> InputFile:
        return _File(_locate(location, self._options))

    def new_output(self, location: str) -> Any:
        raise PermissionError("gridpeak only reads tables")

    def delete(self, location: Any) -> None:
        raise PermissionError("gridpeak only reads tables")
