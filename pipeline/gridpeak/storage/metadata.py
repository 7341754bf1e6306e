"""What the input's footers say about its columns, said again for the labelled rows.

pandas, GeoParquet and Spark each keep a description of the columns there. Those are merged over
the input's files, and fitted to the columns that are written. Other notes are copied.
"""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from gridpeak_algorithms.errors import InputError

from .annotations import Element, foreign_columns
from .listing import DataFile

_PANDAS, _GEO, _SPARK = "pandas", "geo", "org.apache.spark.sql.parquet.row.metadata"
# Other lists of the columns, as by Avro or Iceberg, would hide the labels from their readers.
_OUTDATED = re.compile(
    r"schema|descriptor|\.class$|^writer\.model|^(pandas|geo)$|row\.metadata", re.I
)
_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_SPARK_TYPES = {"int8": "byte", "int32": "integer", "float": "float", "double": "double"}


class RangeIndex(NamedTuple):
    """A pandas index that a file holds as a start and a step."""

    column: str
    name: Any
    start: int
    step: int


class FileMetadata(NamedTuple):
    notes: dict[str, str]  # the footer's keys and values
    foreign: dict[str, list[Element]]  # columns of types that Arrow cannot write
    range_index: RangeIndex | None
    has_int96: bool

    @classmethod
    def of(cls, footer: pq.FileMetaData, schema: pa.Schema) -> Self:
        notes = {  # Most files repeat the notes of the first.
            key.decode("latin-1"): sys.intern(value.decode("latin-1"))
            for key, value in (footer.metadata or {}).items()
            if key != b"ARROW:schema"
        }
        index = None
        match _parsed(notes.get(_PANDAS)).get("index_columns"):
            case [{"name": name, "start": int(start), "stop": int(stop), "step": int(step)}]:
                column = "__index_level_0__" if name is None or str(name) in schema.names else name
                if step and len(range(start, stop, step)) == footer.num_rows:
                    index = RangeIndex(str(column), name, start, step)
        printed = str(footer.schema)
        return cls(notes, foreign_columns(footer, printed), index, " int96 " in printed)


@dataclass(frozen=True)
class Metadata:
    """Of all the input's files."""

    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    notes: dict[str, str] = field(default_factory=dict)
    pandas: dict[str, Any] = field(default_factory=dict)
    geo: dict[str, Any] = field(default_factory=dict)
    spark: dict[str, Any] = field(default_factory=dict)  # each column's entry by its name
    foreign: dict[str, list[Element]] = field(default_factory=dict)
    clashes: dict[str, str] = field(default_factory=dict)  # column -> why it cannot be carried

    @classmethod
    def merge(
        cls, schema: pa.Schema, files: Sequence[tuple[DataFile, pa.Schema, FileMetadata]]
    ) -> Self:
        """`schema` is that of all files together. An `index` of a file is one of its columns."""
        shared = set.intersection(*(set(one.notes.items()) for *_, one in files))
        notes = {key: value for key, value in sorted(shared) if not _OUTDATED.search(key)}
        spark = _parsed(dict(shared).get(_SPARK)).get("fields", ())
        foreign = {name: tags for *_, one in files for name, tags in one.foreign.items()}
        geo, clashes = _merge_geo(files)
        pandas = _merge_pandas(schema, files)
        return cls(
            schema, notes, pandas, geo, {one["name"]: one for one in spark}, foreign, clashes
        )

    @property
    def index_columns(self) -> list[str]:
        return self.pandas.get("index_columns", [])

    def check(self, carried: Sequence[str]) -> None:
        for name in self.clashes.keys() & set(carried):
            raise InputError(self.clashes[name])

    def describe(self, written: pa.Schema, added: Sequence[str]) -> pa.Schema:
        """The schema of a label file, with its metadata. `added` are gridpeak's own columns."""
        fields = [one if one.name in added else self.schema.field(one.name) for one in written]
        described = {
            _PANDAS: self._for_pandas(written, added),
            _GEO: self._for_geo(written.names),
            _SPARK: self._for_spark(written, added),
        }
        notes = self.notes | {key: json.dumps(value) for key, value in described.items() if value}
        return pa.schema(
            fields, {k.encode("latin-1"): v.encode("latin-1") for k, v in notes.items()}
        )

    def _for_pandas(self, written: pa.Schema, added: Sequence[str]) -> dict[str, Any]:
        """Integer labels are declared nullable, or pandas would read them as floats."""
        columns = self.pandas.get("columns", {})
        entries = [columns[name] for name in written.names if name in columns and name not in added]
        for one in map(written.field, added):
            kind = _NUMPY_NAMES.get(str(one.type), str(one.type))
            entries.append(_pandas_entry(one.name, one.name, kind, kind.replace("int", "Int")))
        index = [name for name in self.index_columns if name in written.names]
        # Column labels that are numbers or tuples come out as text, since ours are text.
        labels = [one for one in self.pandas.get("column_indexes", ()) if "pandas_type" in one]
        labels = labels if [one["pandas_type"] for one in labels] == ["unicode"] else []
        return self.pandas | {"columns": entries, "index_columns": index, "column_indexes": labels}

    def _for_geo(self, names: Sequence[str]) -> dict[str, Any]:
        columns = {
            name: dict(one) for name, one in self.geo.get("columns", {}).items() if name in names
        }
        for one in columns.values():
            boxes = one.get("covering", {}).get("bbox", {}).values()
            if not all(path[0] in names for path in boxes):
                del one["covering"]
        primary = self.geo.get("primary_column")
        primary = primary if primary in columns else next(iter(columns), None)
        return columns and self.geo | {"columns": columns, "primary_column": primary}

    def _for_spark(self, written: pa.Schema, added: Sequence[str]) -> dict[str, Any]:
        entries = self.spark | {
            one.name: {
                "name": one.name,
                "type": _SPARK_TYPES[str(one.type)],
                "nullable": True,
                "metadata": {},
            }
            for one in map(written.field, added)
        }
        if not (self.spark and entries.keys() >= set(written.names)):
            return {}
        return {"type": "struct", "fields": [entries[name] for name in written.names]}


def _merge_pandas(
    schema: pa.Schema, files: Sequence[tuple[DataFile, pa.Schema, FileMetadata]]
) -> dict[str, Any]:
    """With `columns` by name. A column is described by a file that has it in its final type."""
    merged: dict[str, Any] = {}
    columns: dict[str, Any] = {}
    index: list[str] = []
    for note, (own, one) in {one.notes.get(_PANDAS): (own, one) for _, own, one in files}.items():
        described = _parsed(note)
        merged = merged or described
        for entry in described.get("columns", ()):
            name = str(entry.get("field_name", entry.get("name")))
            fits = name in own.names and own.field(name).type == schema.field(name).type
            # "Int64" and "boolean" hold the nulls that another file's "int64" or "bool" cannot.
            if fits and (name not in columns or re.match("[A-Z]|boolean", entry["numpy_type"])):
                columns[name] = entry
        stored = [name for name in described.get("index_columns", ()) if isinstance(name, str)]
        if one.range_index:
            stored = [name := one.range_index.column]
            columns.setdefault(name, _pandas_entry(one.range_index.name, name, "int64", "int64"))
        index = index or stored
    return merged | {"columns": columns, "index_columns": [one for one in index if one in columns]}


def _pandas_entry(name: Any, column: str, kind: str, dtype: str) -> dict[str, Any]:
    return dict(name=name, field_name=column, pandas_type=kind, numpy_type=dtype, metadata=None)  # noqa: C408


def _merge_geo(
    files: Sequence[tuple[DataFile, pa.Schema, FileMetadata]],
) -> tuple[dict[str, Any], dict[str, str]]:
    """The GeoParquet note without its bounding boxes, which are those of the input's files."""
    merged: dict[str, Any] = {}
    columns: dict[str, Any] = {}
    first: dict[str, DataFile] = {}
    clashes = {}
    for note, file in {one.notes.get(_GEO): file for file, _, one in files}.items():
        described = _parsed(note)
        merged = merged or described
        for name, column in described.get("columns", {}).items():
            column.pop("bbox", None)
            known, other = columns.setdefault(name, column), first.setdefault(name, file)
            kinds = known.get("geometry_types"), column.get("geometry_types")
            known["geometry_types"] = sorted({*kinds[0], *kinds[1]}) if all(kinds) else []
            if _reference_system(known) != _reference_system(column):
                clashes[name] = (
                    f"the geometry {name!r} has one reference system in {other.location} and "
                    f"another in {file.location}; reproject one, or leave it out of --keep"
                )
    return merged | {"columns": columns}, clashes


def _reference_system(column: Mapping[str, Any]) -> Any:
    """Its code if it has one. GeoParquet always stores the longitude first, so two codes agree."""
    system = column.get("crs", {"id": {"code": "CRS84"}})
    code = system.get("id", {}).get("code", system) if isinstance(system, dict) else system
    return "CRS84" if code == 4326 else code


def _parsed(note: str | None) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads((note or "{}").encode("latin-1")), dict):
            return value
    return {}
