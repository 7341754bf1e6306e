"""One schema for files whose columns differ in order, presence and type."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from . import parquet
from .listing import DataFile


def unify(files: Sequence[DataFile], schemas: Sequence[pa.Schema]) -> tuple[pa.Schema, dict]:
    """The columns by name, and for each whose types do not mix, a message that names two files."""
    if all(schema.equals(schemas[0], check_metadata=True) for schema in schemas):
        return schemas[0], {}
    holders: dict[str, list[tuple[DataFile, pa.DataType]]] = {}
    for file, schema in zip(files, schemas, strict=True):
        for field in schema:
            holders.setdefault(field.name, []).append((file, field.type))
    fields, clashes = [], {}
    notes = _field_metadata(schemas)
    for name, held in holders.items():
        kind = _common([kind for _, kind in held])
        if kind is None:  # A writer may give any type to a column that is all null.
            held = [one for one in held if not _is_blank(*one, name)] or held[:1]
            kind = _common([kind for _, kind in held])
        if kind is None:
            first, other = held[0], next(one for one in held if one[1] != held[0][1])
            clashes[name] = (
                f"the column {name!r} is {first[1]} in {first[0].location} but {other[1]} in "
                f"{other[0].location}; give it one type in all files"
            )
            kind = pa.string()
        fields.append(pa.field(name, kind, metadata=notes[name]))
    return pa.schema(fields), clashes


def _field_metadata(schemas: Sequence[pa.Schema]) -> dict[str, dict[bytes, bytes]]:
    """For each column, the notes that all files agree on, such as the values of a polars Enum."""
    notes: dict[str, dict[bytes, bytes]] = {}
    for field in (field for schema in schemas for field in schema if field.type != pa.null()):
        own = field.metadata or {}
        notes[field.name] = dict(notes.get(field.name, own).items() & own.items())
    return defaultdict(dict, notes)


def _common(kinds: Sequence[pa.DataType]) -> pa.DataType | None:
    """The narrowest type that holds all of these, if there is one."""
    distinct = list(dict.fromkeys(kind for kind in kinds if kind != pa.null())) or [pa.null()]
    if len(distinct) == 1:
        return distinct[0]
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in distinct]
    try:
        schemas = [pa.schema([("column", kind)]) for kind in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _is_blank(file: DataFile, kind: pa.DataType, name: str) -> bool:
    return kind == pa.null() or (not file.is_text and parquet.only_holds(file, name, None))
