"""Parquet files: what their footers say, and their rows as a stream."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..source import block_rows
from .listing import DataFile

_BUFFER = 2**20  # bytes read ahead in each column; without it a whole row group is loaded


class Piece(NamedTuple):
    """Some row groups of a file."""

    file: DataFile
    groups: tuple[int, ...]

    def read(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Those of these columns that the file has, typed as they are stored."""
        with _opened(self.file) as reader:
            stored = reader.schema_arrow
            names = [name for name in schema.names if name in stored.names]
            rows = block_rows(_row_bytes(reader, self.groups[0], names))
            # Across row groups, Arrow fails on nested dictionaries.
            for group in self.groups:
                yield from reader.iter_batches(rows, [group], names, use_threads=False)


def inspect(file: DataFile) -> tuple[pa.Schema, list[int]]:
    """A file's schema, and the rows in each of its row groups."""
    with _opened(file) as reader:
        footer = reader.metadata
        sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        return reader.schema_arrow.remove_metadata(), sizes


@contextmanager
def _opened(file: DataFile) -> Iterator[pq.ParquetFile]:
    location = file.location
    with (
        location.errors("read the Parquet file", fix="replace it or take it out of the input"),
        pa.OSFile(location.path) if location.is_local else location.open(cache_type="none") as raw,
    ):
        yield pq.ParquetFile(raw, buffer_size=_BUFFER, pre_buffer=False)


def _row_bytes(reader: pq.ParquetFile, group: int, names: Sequence[str]) -> float:
    """About how much memory a row of these columns takes once it is decoded."""
    chunks, wanted, total = reader.metadata.row_group(group), set(names), 0
    for at, path in enumerate(reader.reader.column_paths):
        if path[0] in wanted:
            chunk = chunks.column(at)
            width = 4 if chunk.physical_type in ("FLOAT", "INT32", "BOOLEAN") else 8
            total += max(chunk.total_uncompressed_size, width * chunk.num_values)
    return total / chunks.num_rows
