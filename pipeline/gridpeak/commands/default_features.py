"""The features of a job that names none: the measurements, and not the keys and codes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gridpeak.options import Options
from gridpeak.rows.counts import mostly_empty
from gridpeak.rows.identifiers import hardly_repeats, named_as_codes, why_no_measurement
from gridpeak.rows.kinds import TIMES, Path, find, kind_of, leaves, plain_type
from gridpeak.rows.values import parse_times
from gridpeak.storage.inputs import FileSource, null_shares, require_numbers

from . import peek

_EMBEDDING = 8  # An embedding wins if it has this many values for each measurement beside it.


class _Column(NamedTuple):
    name: str
    path: Path
    stored: pa.DataType


def default_features(source: FileSource, options: Options) -> tuple[list[str], dict[str, str]]:
    """The features, and why each other column is none. Columns with a role are in neither.

    A column that --transform names is a feature whatever it looks like.
    """
    roles = {options.id, options.weight, options.truth}
    names = [leaf for one in source.schema for leaf in leaves(one.name, one.type)]
    found = {
        name: one for name in names if name not in roles and (one := find(source.schema, name))
    }
    columns = [_Column(name, path, plain_type(stored)) for name, (path, stored) in found.items()]
    asked = options.rules().keys() - set(options.exclude or ())
    left_out = {
        one.name: reason
        for one in columns
        if one.name not in asked and (reason := _by_schema(one, source, options))
    }
    free = [one for one in columns if one.name not in left_out and one.name not in asked]
    require_numbers(source, [one.path[0] for one in free])

    def of_kinds(*kinds: str) -> list[_Column]:
        return [one for one in free if kind_of(one.stored) in kinds and one.name not in left_out]

    nulls = null_shares(source)
    left_out |= mostly_empty(
        {
            one.name: 1 if one.stored == pa.null() else nulls.get(one.path, 0)
            for one in of_kinds("number", "duration")
            if one.path[0] not in source.lacking  # That is an error, which names the file.
        }
    )
    left_out |= _keys_and_codes(source, of_kinds("number"))
    measurements = of_kinds("number", "duration")
    if any(len(one.path) == 1 for one in measurements):
        left_out |= {one.name: "a field of a struct" for one in measurements if len(one.path) > 1}
        measurements = of_kinds("number", "duration")
    widths = {one.name: _width(source, one) for one in of_kinds("vector")}
    left_out |= {name: "lists of different lengths" for name, n in widths.items() if not n}
    if max(widths.values(), default=0) >= max(_EMBEDDING * len(measurements), 1):
        chosen = of_kinds("vector")
        left_out |= {one.name: "a number beside an embedding" for one in measurements}
    elif measurements:
        chosen = measurements
    else:
        left_out |= _not_categories(source, of_kinds("text"))
        chosen = of_kinds("text", "flag") or ([] if asked else of_kinds(*TIMES))
    features = asked | {one.name for one in chosen}
    others = {one.name: left_out.get(one.name) or _kind_word(one) for one in columns}
    return (
        [name for name in others if name in features],
        {
            name: reason
            for name, reason in others.items()
            if name not in features and not name.startswith("__")
        },
    )


def _kind_word(column: _Column) -> str:
    words = {"text": "text", "flag": "a boolean", "vector": "a list", None: "an unusable type"}
    return words.get(kind_of(column.stored), "a time")


def _by_schema(column: _Column, source: FileSource, options: Options) -> str | None:
    name, root = column.name, column.path[0]
    if any(
        name == one or (name.startswith(f"{one}.") and root != name)
        for one in options.exclude or ()
    ):
        return "excluded"
    if root in source.partition_keys:
        return "a partition key"
    if root in source.metadata.index_columns or root.startswith("__index_level_"):
        return "an index"
    return None


def _keys_and_codes(source: FileSource, numbers: list[_Column]) -> dict[str, str]:
    """Only integers and columns with a telling name are looked at."""
    named = named_as_codes([one.name for one in numbers])
    suspects = [one for one in numbers if one.name in named or pa.types.is_integer(one.stored)]
    firsts = peek.first_rows(source, [one.path for one in suspects])
    return {
        one.name: reason
        for one, first in zip(suspects, firsts, strict=True)
        if (reason := why_no_measurement(one.name, first, named))
    }


def _not_categories(source: FileSource, columns: list[_Column]) -> dict[str, str]:
    reasons = {}
    for one, first in zip(
        columns, peek.first_rows(source, [one.path for one in columns]), strict=True
    ):
        present = first.drop_null()
        if not len(present):
            reasons[one.name] = "empty"
        elif parse_times(present) is not None:
            reasons[one.name] = "a time"
        elif hardly_repeats(present):
            reasons[one.name] = "a key or free text"
    return reasons


def _width(source: FileSource, column: _Column) -> int:
    """The length of a column's lists, or 0 if they differ."""
    if pa.types.is_fixed_size_list(column.stored):
        return int(column.stored.list_size)
    lengths = np.unique(peek.first_lengths(source, column.path))
    return int(lengths[0]) if len(lengths) == 1 else 0
