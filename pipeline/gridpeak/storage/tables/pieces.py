"""A table's data files as pieces to read: only their live rows, under the table's column names."""

from collections.abc import Sequence
from urllib.parse import quote

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from .. import hive, parquet
from ..inputs import fingerprinted, inspect_parquet
from ..listing import DataFile, describe
from .snapshot import Files, Names, Snapshot

_FIELD_ID = b"PARQUET:field_id"


def folders(table: Snapshot, files: Files, keys: Sequence[str]) -> list[DataFile]:
    """The files with their partition folders, in a fixed order. The storage is not asked yet."""
    found = []
    for path, file in files.items():
        spelled = {
            quote(key, " "): hive.NULL
            if (text := file.partition[key]) is None
            else quote(text, " ")
            for key in keys
        }
        found.append(DataFile(table.locate(path), path, "", 0, False, spelled))
    return sorted(found, key=lambda one: (list(one.keys.values()), one.name))


def pieces_of(table: Snapshot, files: Files, keys: Sequence[str]) -> list[parquet.Piece]:
    """A piece for each row group that has any of these rows."""
    present = fingerprinted(table.root.each(_found, folders(table, files, keys)))
    pieces = []
    for file, contents in zip(present, inspect_parquet(present), strict=True):
        rows, columns = files[file.name].rows, _columns(contents.schema, table.names)
        for piece in contents.pieces:
            first, end = piece.first_row, piece.first_row + piece.n_rows
            if (n_live := rows.range_cardinality(first, end)) == piece.n_rows:
                pieces.append(piece._replace(columns=columns))
            elif n_live:
                live = np.zeros(piece.n_rows, bool)
                live[np.asarray((rows & BitMap(range(first, end))).to_array()) - first] = True
                pieces.append(piece._replace(columns=columns).only(live))
    return [piece for piece in pieces if piece.n_rows]


def _found(file: DataFile) -> DataFile:
    fix = "the table may have been vacuumed since that snapshot"
    with file.location.errors("read the table's file", fix=fix):
        if (info := file.location.info()) is None:
            raise FileNotFoundError
    return describe(file.location, info, False, file.keys)._replace(name=file.name)


def _columns(stored: pa.Schema, names: Names | None) -> dict[str, pa.Field] | None:
    """`Piece.columns` for a file with this schema."""
    if names is None:
        return None
    renamed = ((one.name, _renamed(one, (), names)) for one in stored)
    return {field.name: field.with_name(name) for name, field in renamed}


def _renamed(field: pa.Field, path: tuple[str, ...], names: Names) -> pa.Field:
    """With the table's names at all depths. A dropped field gets a name that the table lacks."""
    path, number = (*path, field.name), int((field.metadata or {}).get(_FIELD_ID, -1))
    has_ids = number >= 0 and isinstance(next(iter(names)), int)
    name = names.get(number if has_ids else path, f"\0{field.name}")
    return pa.field(name, _retyped(field.type, path, names), field.nullable)


def _retyped(kind: pa.DataType, path: tuple[str, ...], names: Names) -> pa.DataType:
    def inner(field: pa.Field, part: str) -> pa.Field:
        return field.with_type(_retyped(field.type, (*path, part), names))

    if pa.types.is_struct(kind):
        return pa.struct([_renamed(field, path, names) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field, "key"), inner(kind.item_field, "value"))
    if pa.types.is_list(kind):
        return pa.list_(inner(kind.value_field, "element"))
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field, "element"))
    return kind
