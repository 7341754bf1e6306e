"""From the INPUT of a command to a source of parts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa

from gridpeak_algorithms.errors import InputError

from ..source import Source, part_rows
from . import columns, hive, parquet
from .filters import Condition
from .listing import DataFile, list_files
from .location import Location
from .parts import Contents, FilePart

_PIECE_COST = 1_000  # Starting on a piece counts as this many rows, so tiny files are shared out.


@dataclass(frozen=True, eq=False)
class FileSource(Source):
    lacking: dict[str, Location] = field(default_factory=dict)  # column -> a file without it
    doubts: dict[str, str] = field(default_factory=dict)  # column -> why it is text, not numbers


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
    files = hive.prune(files, conditions, keys)
    conditions = [one for one in conditions if one.column not in keys.names]
    # A file counts as read only under the same conditions on its rows.
    where = "".join(sorted(f" {''.join(one)}" for one in conditions))
    files = [file for file in files if _is_new(file, where, skip or {})]
    stamps = {file.name: file.stamp + where for file in files}
    contents = zip(files, files[0].location.each(_inspect, files) if files else [], strict=True)
    found = [(file, one) for file, one in contents if any(piece.n_rows for piece in one.pieces)]
    if found:
        return _source(found, keys, conditions, stamps)
    if skip:
        return Source([], pa.schema([]), 0)
    raise InputError(
        f"the input has no rows, in {files[0].location} or any other file; check the path"
    )


def require_columns(source: Source, names: Iterable[str | None]) -> None:
    """Refuse columns that some file lacks. Unchecked, such a column is null in that file."""
    for name in names:
        if isinstance(source, FileSource) and name in source.lacking:
            raise InputError(
                f"{source.lacking[name]} has no column {name!r}; add it, or leave that file out"
            )


def require_numbers(source: Source, names: Iterable[str | None]) -> None:
    """Refuse columns that look numeric but are text because of some cell or file, and name it."""
    for name in names:
        if isinstance(source, FileSource) and name in source.doubts:
            raise InputError(source.doubts[name])


def source_locations(source: Source) -> list[Location]:
    """The first and the last data file, to check that a worker can see the input."""
    parts = [part for part in source.parts if isinstance(part, FilePart)]
    ends = [parts[0].pieces[0].file, parts[-1].pieces[-1].file] if parts else []
    return list({file.name: file.location for file in ends}.values())


def _is_new(file: DataFile, where: str, counted: Mapping[str, str]) -> bool:
    if counted.get(file.name) not in (None, file.stamp + where):
        if f"{counted[file.name]} ".startswith(f"{file.stamp} "):
            raise InputError(
                f"the model counted {file.location} under another --filter; "
                "repeat that filter, or name only the new files"
            )
        raise InputError(
            f"{file.location} was rewritten after the model counted its rows; "
            "fit again with `gridpeak run`"
        )
    return file.name not in counted


def _inspect(file: DataFile) -> Contents:
    if not file.is_text:
        return parquet.inspect(file)
    from . import text

    return text.inspect(file)


def _source(
    found: Sequence[tuple[DataFile, Contents]],
    keys: pa.Schema,
    conditions: Sequence[Condition],
    stamps: dict[str, str],
) -> FileSource:
    stored, doubts = columns.unify([file for file, _ in found], [one.schema for _, one in found])
    keys = pa.schema([key for key in keys if _is_only_folder(key, found)])
    schema = pa.schema([*(one for one in stored if one.name not in keys.names), *keys])
    lacking: dict[str, Location] = {}
    names = set(schema.names) - set(keys.names)
    for file, contents in reversed(found):
        lacking |= dict.fromkeys(names.difference(contents.schema.names), file.location)
        doubts |= contents.doubts
    for one in conditions:
        one.check(schema)
    pieces = [piece for _, one in found for piece in one.pieces if piece.n_rows]
    runs = _cut(pieces, sum(file.size for file, _ in found))
    parts = [FilePart(run, schema, tuple(keys.names), conditions) for run in runs]
    n_rows = sum(piece.n_rows for piece in pieces)
    source = FileSource(parts, schema, n_rows, tuple(keys.names), stamps, lacking, doubts)
    require_columns(source, [one.column for one in conditions])
    require_numbers(source, [one.column for one in conditions if one.operator[0] in "<>"])
    return source


def _is_only_folder(key: pa.Field, found: Sequence[tuple[DataFile, Contents]]) -> bool:
    """Some writers store a key in the files too. If it says more there, it is a plain column."""
    return all(
        not file.is_text and parquet.only_holds(file, key.name, hive.text_of(file, key.name))
        for file, contents in found
        if key.name in contents.schema.names
    )


def _cut(pieces: Sequence[Any], n_bytes: int) -> list[list[Any]]:
    """Runs of consecutive pieces that take about the same work."""
    costs = [max(piece.n_rows, _PIECE_COST) for piece in pieces]
    total, done = sum(costs), 0
    n_parts = max(round(total / part_rows(total, n_bytes)), 1)
    runs: dict[int, list[Any]] = {}
    for piece, cost in zip(pieces, costs, strict=True):
        runs.setdefault((done + cost // 2) * n_parts // total, []).append(piece)
        done += cost
    by_file = [
        [list(same) for _, same in groupby(run, lambda one: one.file.name)] for run in runs.values()
    ]
    return [[same[0] if len(same) == 1 else parquet.join(same) for same in run] for run in by_file]
