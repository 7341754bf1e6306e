"""Partition keys: columns whose values are the names of key=value folders."""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa

from .filters import Condition, texts
from .listing import DataFile

NULL = "__HIVE_DEFAULT_PARTITION__"


def key_schema(files: Sequence[DataFile]) -> pa.Schema:
    """The keys of all files, each with the narrowest type that keeps its values apart."""
    keys = dict.fromkeys(key for file in files for key in file.keys)
    return pa.schema(
        (unquote(key), _infer({file.keys.get(key, NULL) for file in files} - {NULL}))
        for key in keys
    )


def folder_of(file: DataFile, keys: Sequence[str]) -> str:
    """The file's partition folder. A key that it lacks is null, so all folders are as deep."""
    spelled = {unquote(key): f"{key}={value}" for key, value in file.keys.items()}
    return "/".join(spelled.get(key, f"{key}={NULL}") for key in keys)


def value_of(file: DataFile, key: pa.Field) -> pa.Array:
    """A key's value in this file, as an array of one."""
    text = next((value for name, value in file.keys.items() if unquote(name) == key.name), NULL)
    return pa.nulls(1, key.type) if text == NULL else texts([unquote(text)]).cast(key.type)


def may_match(file: DataFile, conditions: Sequence[Condition], keys: pa.Schema) -> bool:
    """Whether the file's folder meets the conditions that are about keys."""
    return all(
        one.test(value_of(file, keys.field(one.column)))[0].as_py()
        for one in conditions
        if one.column in keys.names
    )


def _infer(spellings: set[str]) -> pa.DataType:
    values = {unquote(one) for one in spellings}
    for kind in (pa.int64(), pa.float64(), pa.date32()):
        with suppress(pa.ArrowInvalid):
            if values and len(texts(list(values)).cast(kind).unique()) == len(values):
                return kind
    return pa.string()
