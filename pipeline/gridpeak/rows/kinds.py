"""The kinds of column that can be features, and finding a field within a struct."""

from typing import Literal

import pyarrow as pa

# How a column is read. A "code" is any other value taken as a category. A "wall time" is a time
# on the clock of its own zone, which is what a daily or weekly cycle follows.
Kind = Literal["number", "flag", "text", "code", "time", "wall time", "date", "duration", "vector"]
Path = tuple[str, ...]  # a column, and the fields that lead from it to a feature

CATEGORIES = ("text", "code")
TIMES = ("time", "wall time", "date")
WORDS: dict[Kind, str] = {
    "number": "plain numbers",
    "flag": "booleans",
    "text": "text",
    "code": "codes",
    "time": "timestamps",
    "wall time": "timestamps",
    "date": "dates",
    "duration": "durations",
    "vector": "lists of numbers",
}


def kind_of(stored: pa.DataType) -> Kind | None:
    """None for a type that cannot be a feature. A column of nulls counts as numbers."""
    stored, types = plain_type(stored), pa.types
    if is_list(stored):
        return "vector" if kind_of(stored.value_type) in ("number", "flag") else None
    tests: dict[Kind, bool] = {
        "number": is_number(stored) or types.is_null(stored),
        "flag": types.is_boolean(stored),
        "text": is_text(stored),
        "time": types.is_timestamp(stored),
        "date": types.is_date(stored),
        "duration": types.is_duration(stored) or types.is_time(stored),
        "vector": is_spark_vector(stored),
    }
    return next((kind for kind, holds in tests.items() if holds), None)


def can_read(kind: Kind, found: Kind | None) -> bool:
    """Whether a feature that was fitted as `kind` can be read from a column of the kind `found`."""
    if kind == "code":
        return found not in (None, "vector")
    return found == kind or any({kind, found} <= set(one) for one in (TIMES, ("number", "flag")))


def find(fields: pa.Schema | pa.StructType, name: str) -> tuple[Path, pa.DataType] | None:
    """Where the column or the struct's field `a.b` lies, and its type."""
    if fields.get_field_index(name) >= 0:
        return (name,), fields.field(name).type
    for field in fields:
        is_within = name.startswith(f"{field.name}.") and pa.types.is_struct(field.type)
        if is_within and (found := find(field.type, name[len(field.name) + 1 :])):
            return (field.name, *found[0]), found[1]
    return None


def leaves(name: str, stored: pa.DataType) -> list[str]:
    """The names of a struct's fields, or else the name itself."""
    if not pa.types.is_struct(stored) or is_spark_vector(stored):
        return [name]
    return [leaf for field in stored for leaf in leaves(f"{name}.{field.name}", field.type)]


def column_at(table: pa.RecordBatch, path: Path) -> pa.Array:
    """A field is null where its struct is."""
    values = table[path[0]]
    for name in path[1:]:
        values = values.flatten()[values.type.get_field_index(name)]
    # Arrow cannot take rows from views.
    return values.cast(pa.large_string()) if values.type == pa.string_view() else values


def plain_type(stored: pa.DataType) -> pa.DataType:
    return stored.value_type if pa.types.is_dictionary(stored) else stored


def is_number(stored: pa.DataType) -> bool:
    return any(t(stored) for t in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def is_text(stored: pa.DataType) -> bool:
    return stored in (pa.string(), pa.large_string(), pa.string_view())


def is_list(stored: pa.DataType) -> bool:
    return isinstance(stored, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_spark_vector(stored: pa.DataType) -> bool:
    return pa.types.is_struct(stored) and stored.names == ["type", "size", "indices", "values"]
