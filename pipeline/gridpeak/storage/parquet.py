"""Parquet files: what their footers say, and their rows as a stream."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
lazy import pyarrow.compute as pc

from gridpeak.rows.arrow import to_arrow
from gridpeak.rows.source import block_rows
from gridpeak_algorithms.errors import InputError

from .filters import filtered
from .listing import DataFile
from .location import Location
from .metadata import FileMetadata, RangeIndex
from .parts import Contents
from .remote_file import RemoteFile

_MIB = 2**20
_UNEVEN_ROWS = 1024  # in a batch, where a few rows could hold most of a large column's bytes


class Piece(NamedTuple):
    """Consecutive row groups of a file."""

    file: DataFile
    groups: tuple[int, ...]
    n_rows: int
    first_row: int = 0
    copy: Location | None = None  # for a text file, its rows as Parquet
    int96_unit: str = "ns"
    range_index: RangeIndex | None = None  # a column that the file holds only as a note
    masks: dict[int, bytes] | None = None  # of the groups in which only some rows are read
    # Where a table has names of its own: each column's stored name, and its type in those names.
    columns: dict[str, pa.Field] | None = None

    def only(self, wanted: np.ndarray) -> Piece:
        """This piece of one row group, with just the rows of a mask."""
        masks = {self.groups[0]: zlib.compress(np.packbits(wanted).tobytes())}
        return self._replace(masks=masks, n_rows=int(wanted.sum()))

    def read(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Those of these columns that the file has, typed as they are stored or as dictionaries."""
        if self.columns is None:
            yield from self._read(schema)
            return
        fields = {name: self.columns[name] for name in schema.names if name in self.columns}
        stored = pa.schema(schema.field(name).with_name(one.name) for name, one in fields.items())
        for table in self._read(stored):
            table = table.select(stored.names).rename_columns(list(fields))
            for at, (name, one) in enumerate(fields.items()):
                if pa.types.is_nested(one.type) and table[name].type != one.type:
                    table = table.set_column(at, name, table[name].view(one.type))
            yield table

    def _read(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        coded = partial(_repeated_texts, schema, self.groups)
        with _opened(self.file, self.copy, len(schema), self.int96_unit, coded) as (reader, source):
            stored = set(reader.schema_arrow.names)
            names = [name for name in schema.names if name in stored]
            n_read = 0
            for group in self.groups:  # Across row groups, Arrow fails on nested dictionaries.
                tables = _batches(reader, source, group, names)
                for table in _masked(tables, (self.masks or {}).get(group)):
                    if self.range_index and self.range_index.column in schema.names:
                        rows = self.first_row + n_read + np.arange(len(table))
                        keys = to_arrow(self.range_index.start + self.range_index.step * rows)
                        table = table.append_column(self.range_index.column, keys)
                    n_read += len(table)
                    yield table
            if n_read != self.n_rows:
                raise ValueError(f"it gives {n_read} rows where its footer has {self.n_rows}")


def inspect(file: DataFile, copy: Location | None = None, int96_unit: str = "ns") -> Contents:
    """Reads the footer. Each row group is a piece."""
    with _opened(file, copy, int96_unit=int96_unit) as (reader, _):
        footer, schema = reader.metadata, reader.schema_arrow.remove_metadata()
        if len(set(schema.names)) < len(schema):
            raise InputError(f"{file.location} has two columns of one name; rename one")
        sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        metadata = FileMetadata.of(footer, schema)
    firsts = np.cumsum([0, *sizes]).tolist()
    pieces = [Piece(file, (at,), n, firsts[at], copy, int96_unit) for at, n in enumerate(sizes)]
    return Contents(schema, pieces, {}, metadata)


def needs_microseconds(file: DataFile) -> bool:
    """Whether INT96 times are to be read as microseconds. Nanoseconds end in the year 2262.

    Spark's are microseconds. Other writers do not say, and keep no statistics for this type, so
    their columns are read once to see.
    """
    with _opened(file, int96_unit="us") as (reader, _):
        if any(key.startswith(b"org.apache.spark") for key in reader.metadata.metadata or ()):
            return True
        leaves = [at for at, one in enumerate(reader.schema) if one.physical_type == "INT96"]
        for group in range(reader.num_row_groups):
            for table in reader.reader.iter_batches(2**16, [group], leaves, use_threads=False):
                if any(map(_is_past_nanoseconds, table.columns)):
                    return True
    return False


def join(pieces: Sequence[Piece]) -> Piece:
    """Pieces of one file as one, so that it is opened once."""
    groups = tuple(group for piece in pieces for group in piece.groups)
    masks = {group: mask for piece in pieces for group, mask in (piece.masks or {}).items()}
    return pieces[0]._replace(groups=groups, n_rows=sum(one.n_rows for one in pieces), masks=masks)


def only_holds(file: DataFile, name: str, value: Any) -> bool:
    """Whether the footer's statistics show that a column has just this value, or None."""
    with _opened(file) as (reader, _):
        paths, footer = reader.reader.column_paths, reader.metadata
        if [name] not in paths:
            return False
        for group in map(footer.row_group, range(footer.num_row_groups)):
            facts = group.column(paths.index([name])).statistics
            if group.num_rows and not (facts and _is_constant(facts, group.num_rows, value)):
                return False
        return True


def null_counts(piece: Piece, group: int) -> tuple[int, dict[tuple[str, ...], int]]:
    """A row group's rows, and by the footer the nulls of each column that has any."""
    with _opened(piece.file, piece.copy) as (reader, _):
        chunks, paths = reader.metadata.row_group(group), reader.reader.column_paths
        facts = ((path, chunks.column(at).statistics) for at, path in enumerate(paths))
        nulls = {tuple(path): one.null_count for path, one in facts if one and one.null_count}
        return chunks.num_rows, nulls


def _masked(tables: Iterator[pa.RecordBatch], mask: bytes | None) -> Iterator[pa.RecordBatch]:
    if mask is None:
        yield from tables
        return
    wanted = np.unpackbits(np.frombuffer(zlib.decompress(mask), np.uint8)).view(bool)
    for table in tables:
        here, wanted = np.split(wanted, [len(table)])
        yield filtered(table, pa.array(here)) if table.num_columns else table[: int(here.sum())]


def _is_constant(facts: pq.Statistics, n_rows: int, value: Any) -> bool:
    if value is None:
        return facts.null_count == n_rows
    ends = (facts.min, facts.max)
    return not facts.null_count and all(str(end).lower() == str(value).lower() for end in ends)


def _is_past_nanoseconds(values: pa.Array) -> bool:
    if pa.types.is_struct(values.type):
        return any(map(_is_past_nanoseconds, values.flatten()))
    if pa.types.is_nested(values.type):
        return _is_past_nanoseconds(values.values)
    try:
        values.cast(pa.timestamp("ns") if pa.types.is_timestamp(values.type) else values.type)
    except pa.ArrowInvalid:
        return True
    return False


@contextmanager
def _opened(
    file: DataFile,
    copy: Location | None = None,
    n_columns: int = 1,
    int96_unit: str = "ns",
    coded: Callable[[pq.ParquetFile], list[int]] | None = None,
) -> Iterator[tuple[pq.ParquetFile, Any]]:
    """A reader, and the open file below it. `coded` picks the leaves to read as dictionaries."""
    location = copy or file.location
    # Without a buffer, Arrow loads a whole row group. Pages bypass a small one, which spares a
    # copy, but remote reads are slow to start.
    buffer = 2**14 if location.is_local else max(64 * _MIB // max(n_columns, 8), 2**16)
    with location.errors("read the Parquet file", fix="replace it or take it out of the input"):
        if location.is_local:
            source = pa.OSFile(location.path)
        elif file.size <= _MIB and not copy:
            source = pa.BufferReader(location.read())
        else:
            source = RemoteFile(location)
        with source:
            opener = partial(
                pq.ParquetFile,
                source,
                buffer_size=buffer,
                pre_buffer=False,
                coerce_int96_timestamp_unit=int96_unit,
                page_checksum_verification=True,
            )
            reader = opener()
            if coded and (leaves := coded(reader)):
                reader = opener(metadata=reader.metadata, read_dictionary=leaves)
            yield reader, source


def _repeated_texts(wanted: pa.Schema, groups: Sequence[int], reader: pq.ParquetFile) -> list[int]:
    """The leaves that are wanted as dictionaries, and are so small that they have few values."""
    paths = [[field.name] for field in wanted if pa.types.is_dictionary(field.type)]
    leaves = (
        [at for at, path in enumerate(reader.reader.column_paths) if path in paths] if paths else []
    )

    def is_small(leaf: int) -> bool:
        chunks = (reader.metadata.row_group(group).column(leaf) for group in groups)
        return all(one.total_uncompressed_size < 2 * one.num_values for one in chunks)

    return [leaf for leaf in leaves if is_small(leaf)]


def _batches(
    reader: pq.ParquetFile, source: Any, group: int, names: list[str]
) -> Iterator[pa.RecordBatch]:
    """Streaming holds each column's dictionary, twice. Where that is more than the rows take,
    they are read whole, a column at a time, and the one dictionary in use stays in the cache."""
    n_rows = reader.metadata.row_group(group).num_rows
    decoded, dictionaries, is_uneven = _sizes(reader, source, group, names)
    is_cheap = len(names) <= 4  # Then a batch costs little, and smaller ones stay in the cache.
    most = min(
        block_rows(decoded / n_rows * (2.5 if is_cheap else 1)),
        _UNEVEN_ROWS if is_uneven else n_rows,
    )
    step = ceil(n_rows / ceil(n_rows / most))  # so that none is small
    if n_rows <= step or decoded > 2 * dictionaries:
        yield from reader.iter_batches(step, [group], names, use_threads=False)
        return
    columns = [reader.read_row_group(group, [name], use_threads=False)[name] for name in names]
    *most_batches, last = pa.Table.from_arrays(columns, names).to_batches(step)
    yield from most_batches
    # A copy: the caller still holds it while the next group is read, and a view would hold all.
    yield pa.concat_batches([last])


def _sizes(
    reader: pq.ParquetFile, source: Any, group: int, names: Sequence[str]
) -> tuple[int, int, bool]:
    """For these columns of a row group: about the most bytes that they take once decoded, the
    bytes of their dictionaries, and whether those bytes may be spread unevenly over the rows."""
    chunks, wanted = reader.metadata.row_group(group), set(names)
    decoded, dictionaries, is_uneven = 0, 0, False
    for at, path in enumerate(reader.reader.column_paths):
        if path[0] in wanted:
            chunk = chunks.column(at)
            width = 4 if chunk.physical_type in ("FLOAT", "INT32", "BOOLEAN") else 8
            if chunk.physical_type == "BYTE_ARRAY":
                width += _longest_text(reader.metadata, source, group, at)
                is_uneven |= chunk.total_uncompressed_size > 64 * _MIB
            elif chunk.physical_type == "FIXED_LEN_BYTE_ARRAY":
                width = reader.schema.column(at).length
            decoded += max(chunk.total_uncompressed_size, width * chunk.num_values)
            if chunk.dictionary_page_offset:
                dictionaries += chunk.data_page_offset - chunk.dictionary_page_offset
    return decoded, dictionaries, is_uneven


def _longest_text(footer: pq.FileMetaData, source: Any, group: int, leaf: int) -> int:
    """A bound on the bytes of a value that a column repeats. Its size on disk does not show them.

    A dictionary gives its longest entry. A column that stores each value as the end that differs
    from the last gives only its size in all, so it is read in batches that even that would fit.
    """
    chunk = footer.row_group(group).column(leaf)
    if "DELTA_BYTE_ARRAY" in chunk.encodings:
        return min(chunk.total_uncompressed_size, 40_000)
    if not any("DICTIONARY" in name for name in chunk.encodings):
        return 0
    if chunk.total_uncompressed_size * chunk.num_values < _MIB:
        return chunk.total_uncompressed_size
    probe = pq.ParquetFile(
        source, metadata=footer, read_dictionary=[leaf], buffer_size=2**16, pre_buffer=False
    )
    for table in probe.reader.iter_batches(64, [group], [leaf], use_threads=False):
        if longest := _longest_entry(table.column(0)):
            return longest
    return 0


def _longest_entry(values: pa.Array) -> int:
    """Of the texts, or their dictionary, at the bottom of a column with a single leaf."""
    if isinstance(values, pa.ExtensionArray):
        return _longest_entry(values.storage)
    if pa.types.is_struct(values.type):
        return _longest_entry(values.field(0))
    if pa.types.is_nested(values.type):
        return _longest_entry(values.values)
    entries = getattr(values, "dictionary", values)
    if pa.types.is_decimal(entries.type) or not len(entries):
        return 0
    return pc.max(pc.binary_length(entries.cast(pa.large_binary()))).as_py() or 0
