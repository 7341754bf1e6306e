"""From the INPUT of a command to a source of parts."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa

from gridpeak_algorithms.errors import InputError

from ..source import Source, part_rows
from . import hive, parquet
from .filters import Condition
from .listing import DataFile, list_files
from .location import Location
from .parts import FilePart

_FILE_COST = 500  # Opening a file takes about as long as reading this many rows.


def open_input(
    inputs: Sequence[str | Path],
    *,
    filter: Sequence[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    skip: Mapping[str, str] | None = None,
) -> Source:
    """List the files and read their footers. `skip` is the `files` of an earlier source."""
    conditions = [Condition.parse(text) for text in filter or ()]
    files = list_files([Location.of(one, storage_options) for one in inputs])
    keys = hive.key_schema(files)
    for one in conditions:
        if one.column in keys.names:
            one.check(keys)
    files = [file for file in files if hive.may_match(file, conditions, keys)]
    if not files:
        raise InputError("no partition of the input meets --filter; check its values")
    files = [file for file in files if _is_new(file, skip or {})]
    if not files:
        return Source([], pa.schema([]), 0)
    found = files[0].location.each(parquet.inspect, files)
    n_rows = sum(sum(sizes) for _, sizes in found)
    if not n_rows:
        raise InputError("the input has no rows; check the path")
    schema = pa.unify_schemas([one for one, _ in found] + [keys], promote_options="permissive")
    conditions = [one for one in conditions if one.column not in keys.names]
    for one in conditions:
        one.check(schema)
    groups = [
        (file, g, n) for file, (_, sizes) in zip(files, found) for g, n in enumerate(sizes) if n
    ]
    n_parts, at, runs = max(round(n_rows / part_rows(n_rows)), 1), 0, {}
    for file, g, n in groups:
        runs.setdefault((2 * at + n) * n_parts // (2 * n_rows), []).append((file, g))
        at += n
    parts = [
        FilePart(
            [parquet.Piece(f, tuple(g for _, g in gs)) for f, gs in groupby(run, lambda x: x[0])],
            schema,
            tuple(keys.names),
            conditions,
        )
        for run in runs.values()
    ]
    return Source(parts, schema, n_rows, tuple(keys.names), {f.name: f.stamp for f in files})


def source_locations(source: Source) -> list[Location]:
    """The first and the last data file, to check that a worker can see the input."""
    parts = [part for part in source.parts if isinstance(part, FilePart)]
    ends = [parts[0].pieces[0].file, parts[-1].pieces[-1].file] if parts else []
    return list({file.name: file.location for file in ends}.values())


def _is_new(file: DataFile, counted: Mapping[str, str]) -> bool:
    if counted.get(file.name, file.stamp) != file.stamp:
        raise InputError(
            f"{file.location} was rewritten after the model counted its rows; "
            "fit again with `gridpeak run`"
        )
    return file.name not in counted
