"""A part made of files: it streams their rows in one schema, filtered, in blocks of a good size."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa

from gridpeak.rows.source import Block, Coded, block_rows
from gridpeak_algorithms.errors import InputError

from . import hive
from .filters import Condition, filtered, matching
from .listing import DataFile
from .location import stamp
from .metadata import FileMetadata
from .retry import StorageError

_TEXTS = (pa.string(), pa.large_string())


class Contents(NamedTuple):
    """What a file holds. A piece has a `file`, `n_rows`, and `read(schema)` for its batches."""

    schema: pa.Schema
    pieces: list[Any]
    doubts: dict[str, str]  # column -> why it is text, though most of it looks like numbers
    metadata: FileMetadata


class FilePart:
    def __init__(
        self,
        pieces: Sequence[Any],
        schema: pa.Schema,
        keys: tuple[str, ...],
        conditions: Sequence[Condition],
    ) -> None:
        self.pieces, self.schema, self.keys, self.conditions = pieces, schema, keys, conditions

    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        names = dict.fromkeys([*columns, *(one.column for one in self.conditions)])
        schema = pa.schema([self._field(name) for name in names])
        by_folder = groupby(self.pieces, lambda piece: hive.folder_of(piece.file, self.keys))
        for folder, pieces in by_folder:
            tables = (table for piece in pieces for table in self._read(piece, schema))
            if self.conditions:
                tables = (
                    filtered(one.select(columns), matching(one, self.conditions)) for one in tables
                )
            for table in _coalesce(tables):
                yield Block(table, folder)

    def _field(self, name: str) -> pa.Field:
        field, plain = (
            self.schema.field(name),
            [*self.keys, *(one.column for one in self.conditions)],
        )
        if isinstance(name, Coded) and name not in plain and field.type in _TEXTS:
            return field.with_type(pa.dictionary(pa.int32(), pa.string()))
        return field

    def _read(self, piece: Any, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        stored = pa.schema([field for field in schema if field.name not in self.keys])
        try:
            for table in piece.read(stored):
                if not table.schema.equals(schema):
                    columns = [self._column(table, field, piece.file) for field in schema]
                    table = pa.RecordBatch.from_arrays(columns, schema=schema)
                yield table.replace_schema_metadata()
        except InputError, StorageError:
            _check_unchanged(piece.file)  # the likelier cause of a file that no longer reads
            raise
        _check_unchanged(piece.file)

    def _column(self, table: pa.RecordBatch, field: pa.Field, file: DataFile) -> pa.Array:
        if field.name in self.keys:
            return pa.repeat(hive.value_of(file, field)[0], len(table))
        if field.name not in table.schema.names:
            return pa.nulls(len(table), field.type)
        values = table[field.name]
        if values.type == field.type:
            return values
        if values.null_count == len(values):
            return pa.nulls(len(table), field.type)
        fix = "give it one type in all files"
        with file.location.errors(f"read the column {field.name!r} as {field.type} in", fix=fix):
            return values.cast(field.type)


def changed(file: DataFile) -> InputError:
    return InputError(
        f"{file.location} changed during the run; run again once the input is complete"
    )


def _check_unchanged(file: DataFile) -> None:
    """Two mounts of a disk may differ in the time of writing, so there the content decides."""
    location = file.location
    with location.errors("read"):
        if stamp(info := location.info()) == file.stamp:
            return
        if (
            not (info and location.is_local)
            or location.fingerprint(info["size"]) != file.fingerprint
        ):
            raise changed(file)


def _coalesce(tables: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join small batches, since each block costs the same in Python however few rows it has."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for table in filter(len, tables):
        held.append(table)
        rows, size = rows + len(table), size + table.get_total_buffer_size()
        if 4 * rows >= block_rows(size / rows):
            yield from _join(held)
            held, rows, size = [], 0, 0
    if held:
        yield from _join(held)


def _join(tables: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    try:
        return tables if len(tables) == 1 else [pa.concat_batches(tables)]
    except pa.ArrowInvalid:  # Their dictionaries together outgrow the type of the indices.
        return tables
