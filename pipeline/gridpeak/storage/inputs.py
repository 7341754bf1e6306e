"""From the INPUT of a command to a source of parts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from os import PathLike
from typing import Any, NamedTuple

import pyarrow as pa

from gridpeak.errors import NoRowsError
from gridpeak.rows.source import USUAL_PARTS, Source, part_rows
from gridpeak_algorithms.errors import InputError

from . import columns, hive, parquet
from .counted import Counted, Receipt, Receipts
from .filters import Condition, as_text
from .listing import DataFile, list_files
from .location import Location, stamp
from .metadata import Metadata
from .parts import Contents, FilePart, changed
lazy from . import csv, csv_types

_PIECE_COST = 1_000  # Starting on a piece counts as this many rows, so tiny files are shared out.
_GROUPS_SEEN = 16

Found = Sequence[tuple[DataFile, Contents]]


class TextStyle(NamedTuple):
    """How CSV files are written. What is None is told from each file."""

    encoding: str = "utf-8"
    decimal: str | None = None
    quoting: str | None = None


@dataclass(frozen=True, eq=False)
class FileSource(Source):
    lacking: dict[str, Location] = field(default_factory=dict)  # column -> a file without it
    doubts: dict[str, str] = field(default_factory=dict)  # column -> why it is text, not numbers
    metadata: Metadata = field(default_factory=Metadata)
    moved: dict[str, str] = field(default_factory=dict)  # a counted file's name -> its former one
    snapshot: dict[str, Any] | None = None  # of a Delta or Iceberg table, for the summary


def open_input(
    inputs: Sequence[str | PathLike[str]],
    scratch: Location,
    *,
    filter: Sequence[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    style: TextStyle | None = None,
    names: Iterable[str] = (),
    skip: Receipts | None = None,
    allow_removed: bool = False,
) -> FileSource:
    """List the files and read their footers.

    Text files are parsed into `scratch`; a column of theirs that is one of `names` but for its
    letter case takes that name. `skip` is the `files` of an earlier source, which are left out.
    """
    conditions = [Condition.parse(text) for text in filter or ()]
    locations = [Location.of(one, storage_options) for one in inputs]
    listed = list_files(locations)
    keys = hive.key_schema(listed)
    files = hive.prune(listed, conditions, keys)
    conditions = [one for one in conditions if one.column not in keys.names]
    where = as_text(conditions)
    known = {name: one for name, one in (skip or {}).items() if isinstance(one, Receipt)}
    counted = Counted(known, locations, listed, allow_removed)
    files = fingerprinted([file for file in files if not counted.knows(file, where)])
    new = [(file, Receipt(file.stamp, where, file.fingerprint)) for file in files]
    receipts, moved = {file.name: receipt for file, receipt in new}, counted.moved(new)
    files = [file for file in files if file.name not in moved]
    names = [*names, *(one.column for one in conditions)]
    if found := _inspect(files, scratch, style or TextStyle(), names):
        return replace(_source(found, keys, conditions), files=receipts, moved=moved)
    if skip:
        return FileSource([], pa.schema([]), 0)
    raise NoRowsError(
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


def null_shares(source: Source) -> dict[tuple[str, ...], float]:
    """The share of nulls by a column's path, from the footers of row groups all over the input.

    No rows are read, so NaN does not count, and with a filter, deleted rows or renamed columns
    nothing is known.
    """
    parts = [part for part in source.parts if isinstance(part, FilePart) and not part.conditions]
    groups = [(piece, at) for part in parts for piece in part.pieces for at in piece.groups]
    if not groups or any(piece.masks or piece.columns for piece, _ in groups):
        return {}
    groups = groups[:: -(-len(groups) // _GROUPS_SEEN)]
    found = groups[0][0].file.location.each(lambda one: parquet.null_counts(*one), groups)
    nulls = sum((Counter(counts) for _, counts in found), Counter[tuple[str, ...]]())
    return {path: n / sum(n_rows for n_rows, _ in found) for path, n in nulls.items()}


def source_locations(source: Source) -> list[Location]:
    """The first and the last data file, to check that a worker can see the input."""
    parts = [part for part in source.parts if isinstance(part, FilePart)]
    ends = [parts[0].pieces[0].file, parts[-1].pieces[-1].file] if parts else []
    return list({file.name: file.location for file in ends}.values())


def require_unchanged(source: Source) -> None:
    """Refuse files on a disk that were written to since they were listed.

    This runs where they were listed. A worker's mount may show other times of writing.
    """
    parts = [part for part in source.parts if isinstance(part, FilePart)]
    for file in {piece.file.name: piece.file for part in parts for piece in part.pieces}.values():
        if file.location.is_local and stamp(file.location.info()) != file.stamp:
            raise changed(file)


def fingerprinted(files: Sequence[DataFile]) -> list[DataFile]:
    def read(file: DataFile) -> DataFile:
        with file.location.errors("read"):
            return file._replace(fingerprint=file.location.fingerprint(file.size))

    return files[0].location.each(read, files) if files else []


def inspect_parquet(files: Sequence[DataFile]) -> list[Contents]:
    """The footers, with one unit for the INT96 times of all files."""
    if not files:
        return []
    each = files[0].location.each
    contents = each(parquet.inspect, files)
    int96 = [file for file, one in zip(files, contents, strict=True) if one.metadata.has_int96]
    if any(each(parquet.needs_microseconds, int96)):
        return each(lambda file: parquet.inspect(file, int96_unit="us"), files)
    return contents


def _inspect(
    files: Sequence[DataFile], scratch: Location, style: TextStyle, names: Sequence[str]
) -> Found:
    """The files that have rows, with their contents."""
    stored = [file for file in files if not file.is_text]
    contents = dict(zip([file.name for file in stored], inspect_parquet(stored), strict=True))
    spellings = {name.casefold(): name for name in names}
    for number, file in enumerate(file for file in files if file.is_text):
        contents[file.name] = _parse(file, scratch / f"text-{number}", style, spellings)
    found = [(file, contents[file.name]) for file in files]
    return _with_index([pair for pair in found if any(piece.n_rows for piece in pair[1].pieces)])


def _parse(file: DataFile, copy: Location, style: TextStyle, spellings: dict[str, str]) -> Contents:
    with file.location.errors("read"), file.location.downloaded() as path:
        text = csv.TextFile(path, file.location, style.encoding, style.quoting)
        folded = [name.casefold() for name in text.names]
        for at, name in enumerate(folded):
            if folded.count(name) == 1:
                text.names[at] = spellings.setdefault(name, text.names[at])
        doubts = csv_types.convert(text, style.decimal, copy)
    return parquet.inspect(file, copy)._replace(doubts=doubts)


def _with_index(found: Found) -> Found:
    """Make a column of a pandas index that the files hold as a range, unless it only counts rows.

    pandas itself drops a range that has no name when it reads several files.
    """
    stored = {name for _, one in found for name in one.schema.names}
    ranges = [one.metadata.range_index for _, one in found if one.metadata.range_index]
    wanted = {one.column for one in ranges if one.name is not None or one.column in stored}
    if len(found) == 1:
        wanted |= {one.column for one in ranges if (one.start, one.step) != (0, 1)}
    result = []
    for file, one in found:
        if (index := one.metadata.range_index) and index.column in wanted:
            schema = one.schema.append(pa.field(index.column, pa.int64()))
            one = one._replace(
                schema=schema, pieces=[piece._replace(range_index=index) for piece in one.pieces]
            )
        else:
            one = one._replace(metadata=one.metadata._replace(range_index=None))
        result.append((file, one))
    return result


def _source(found: Found, keys: pa.Schema, conditions: Sequence[Condition]) -> FileSource:
    stored, doubts = columns.unify([file for file, _ in found], [one.schema for _, one in found])
    metadata = Metadata.merge(stored, [(file, one.schema, one.metadata) for file, one in found])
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
    runs = cut(pieces, sum(file.size for file, _ in found))
    parts = [FilePart(run, schema, tuple(keys.names), conditions) for run in runs]
    n_rows = sum(piece.n_rows for piece in pieces)
    source = FileSource(parts, schema, n_rows, tuple(keys.names), {}, lacking, doubts, metadata)
    require_columns(source, [one.column for one in conditions])
    require_numbers(source, [one.column for one in conditions if one.is_ordering])
    return source


def _is_only_folder(key: pa.Field, found: Found) -> bool:
    """Some writers store a key in the files too. If it says more there, it is a plain column."""
    return all(
        not file.is_text and parquet.only_holds(file, key.name, hive.text_of(file, key.name))
        for file, contents in found
        if key.name in contents.schema.names
    )


def cut(pieces: Sequence[Any], n_bytes: int) -> list[list[Any]]:
    """Runs of consecutive pieces that take about the same work."""
    costs = [max(piece.n_rows, _PIECE_COST) for piece in pieces]
    total, done = sum(costs), 0
    wanted = total / part_rows(total, n_bytes)
    if 0 < wanted < USUAL_PARTS:  # Few parts of unequal size would leave threads idle at the end.
        wanted = min(len(pieces) / max(len(pieces) // wanted, 1), USUAL_PARTS)
    n_parts = max(round(wanted), 1)
    runs: dict[int, list[Any]] = {}
    for piece, cost in zip(pieces, costs, strict=True):
        runs.setdefault((done + cost // 2) * n_parts // total, []).append(piece)
        done += cost
    by_file = [
        [list(same) for _, same in groupby(run, lambda one: one.file.name)] for run in runs.values()
    ]
    return [[same[0] if len(same) == 1 else parquet.join(same) for same in run] for run in by_file]
