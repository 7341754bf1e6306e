"""Parquet files: what their footers say, and their rows as a stream."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gridpeak_algorithms.errors import InputError

from ..source import block_rows
from .listing import DataFile
from .parts import Contents

_MIB = 2**20


class Piece(NamedTuple):
    """Consecutive row groups of a file."""

    file: DataFile
    groups: tuple[int, ...]
    n_rows: int

    def read(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Those of these columns that the file has, typed as they are stored."""
        with _opened(self.file, len(schema)) as reader:
            stored = set(reader.schema_arrow.names)
            names = [name for name in schema.names if name in stored]
            n_read = 0
            for group in self.groups:  # Across row groups, Arrow fails on nested dictionaries.
                for table in _batches(reader, group, names):
                    n_read += len(table)
                    yield table
            if n_read != self.n_rows:
                raise ValueError(f"it gives {n_read} rows where its footer has {self.n_rows}")


def inspect(file: DataFile) -> Contents:
    """Reads only the footer. Each row group is a piece."""
    with _opened(file) as reader:
        footer, schema = reader.metadata, reader.schema_arrow.remove_metadata()
        sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        if len(set(schema.names)) < len(schema):
            raise InputError(f"{file.location} has two columns of one name; rename one")
    return Contents(schema, [Piece(file, (at,), size) for at, size in enumerate(sizes)], {})


def join(pieces: Sequence[Piece]) -> Piece:
    """Pieces of one file as one, so that it is opened once."""
    groups = tuple(group for piece in pieces for group in piece.groups)
    return Piece(pieces[0].file, groups, sum(piece.n_rows for piece in pieces))


def only_holds(file: DataFile, name: str, value: Any) -> bool:
    """Whether the footer's statistics show that a column has just this value, or None."""
    with _opened(file) as reader:
        paths, footer = reader.reader.column_paths, reader.metadata
        if [name] not in paths:
            return False
        for group in map(footer.row_group, range(footer.num_row_groups)):
            facts = group.column(paths.index([name])).statistics
            if group.num_rows and not (facts and _is_constant(facts, group.num_rows, value)):
                return False
        return True


def _is_constant(facts: pq.Statistics, n_rows: int, value: Any) -> bool:
    if value is None:
        return facts.null_count == n_rows
    ends = (facts.min, facts.max)
    return not facts.null_count and all(str(end).lower() == str(value).lower() for end in ends)


@contextmanager
def _opened(file: DataFile, n_columns: int = 1) -> Iterator[pq.ParquetFile]:
    location = file.location
    # Without a buffer, Arrow loads a whole row group. Pages bypass a small one, which spares a
    # copy, but remote reads are slow to start.
    buffer = 2**14 if location.is_local else max(64 * _MIB // max(n_columns, 8), 2**16)
    with location.errors("read the Parquet file", fix="replace it or take it out of the input"):
        if location.is_local:
            raw = pa.OSFile(location.path)
        elif file.size <= _MIB:
            raw = pa.BufferReader(location.fs.cat_file(location.path))
        else:
            raw = location.open(cache_type="none")
        with raw:
            footer = pq.read_metadata(raw)
            # Spark's INT96 times are microseconds. As nanoseconds, the year 9999 would overflow
            # and Spark could not read the output.
            by_spark = any(key.startswith(b"org.apache.spark") for key in footer.metadata or ())
            yield pq.ParquetFile(
                raw,
                metadata=footer,
                buffer_size=buffer,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us" if by_spark else "ns",
                page_checksum_verification=True,
            )


def _batches(reader: pq.ParquetFile, group: int, names: list[str]) -> Iterator[pa.RecordBatch]:
    """Streaming holds each column's dictionary, twice. Where that is more than the rows take,
    they are read whole, a column at a time, and the one dictionary in use stays in the cache."""
    n_rows = reader.metadata.row_group(group).num_rows
    decoded, dictionaries = _sizes(reader, group, names)
    step = ceil(n_rows / ceil(n_rows / block_rows(decoded / n_rows)))  # so that none is small
    if n_rows <= step or decoded > 2 * dictionaries:
        yield from reader.iter_batches(step, [group], names, use_threads=False)
        return
    columns = [reader.read_row_group(group, [name], use_threads=False)[name] for name in names]
    *most, last = pa.Table.from_arrays(columns, names).to_batches(step)
    yield from most
    # A copy: the caller still holds it while the next group is read, and a view would hold all.
    yield pa.concat_batches([last])


def _sizes(reader: pq.ParquetFile, group: int, names: Sequence[str]) -> tuple[int, int]:
    """About the bytes of these columns of a row group once decoded, and of their dictionaries."""
    chunks, wanted, decoded, dictionaries = reader.metadata.row_group(group), set(names), 0, 0
    for at, path in enumerate(reader.reader.column_paths):
        if path[0] in wanted:
            chunk = chunks.column(at)
            width = 4 if chunk.physical_type in ("FLOAT", "INT32", "BOOLEAN") else 8
            if chunk.physical_type == "BYTE_ARRAY" and chunk.is_stats_set:
                width += len(chunk.statistics.max_raw or b"")  # A dictionary hides long texts.
            decoded += max(chunk.total_uncompressed_size, width * chunk.num_values)
            if chunk.dictionary_page_offset:
                dictionaries += chunk.data_page_offset - chunk.dictionary_page_offset
    return decoded, dictionaries
