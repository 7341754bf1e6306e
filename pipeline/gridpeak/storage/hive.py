"""Partition keys: columns whose values are the names of key=value folders."""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa

from gridpeak.errors import NoRowsError

from .filters import Condition, texts
from .listing import DataFile

NULL = "__HIVE_DEFAULT_PARTITION__"
_TIMES = [pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")]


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


def text_of(file: DataFile, key: str) -> str | None:
    """A key's value in this file, with its %-escapes undone."""
    text = next((value for name, value in file.keys.items() if unquote(name) == key), NULL)
    return None if text == NULL else unquote(text)


def value_of(file: DataFile, key: pa.Field) -> pa.Array:
    """A key's value in this file, as an array of one."""
    text = text_of(file, key.name)
    return pa.nulls(1, key.type) if text is None else texts([text]).cast(key.type)


def prune(
    files: list[DataFile], conditions: Sequence[Condition], keys: pa.Schema
) -> list[DataFile]:
    """The files whose folders meet the conditions that are about keys."""
    for one in conditions:
        if one.column in keys.names:
            one.check(keys)
            key = keys.field(one.column)
            if key.type in _TIMES:  # As text, each folder's time still has its own offset.
                key = key.with_type(pa.string())
            files = [file for file in files if one.test(value_of(file, key))[0].as_py()]
            if not files:
                raise NoRowsError(f"no partition meets --filter {''.join(one)}; check the value")
    return files


def _infer(spellings: set[str]) -> pa.DataType:
    values = {unquote(one) for one in spellings}
    for kind in (pa.int64(), pa.float64()):  # 00123 and 123 may be different codes.
        with suppress(pa.ArrowInvalid):
            if values and len(texts(list(values)).cast(kind).unique()) == len(values):
                return kind
    for kind in (pa.date32(), pa.bool_(), *_TIMES) if values else ():
        with suppress(pa.ArrowInvalid):
            texts(list(values)).cast(kind)
            return kind
    return pa.string()
