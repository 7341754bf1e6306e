"""A look at the first rows of a column, to choose the features before any pass."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from gridpeak.rows.kinds import Path, column_at
from gridpeak.rows.source import Source
from gridpeak.rows.values import vector_lengths

_FIRST_ROWS = 50_000


def first_rows(source: Source, paths: Sequence[Path]) -> list[pa.Array]:
    """About 50,000 values of each of these columns."""
    tables, n_rows = [], 0
    for table in _tables(source.parts, paths) if paths else ():
        tables.append(table)
        if (n_rows := n_rows + len(table)) >= _FIRST_ROWS:
            break
    chunks = ([column_at(table, path) for table in tables] or [pa.nulls(0)] for path in paths)
    return [one[0] if len(one) == 1 else pa.concat_arrays(one) for one in chunks]


def first_values(source: Source, path: Path) -> pa.Array:
    """The values that are not null, in the first block that has any."""
    blocks = (column_at(table, path) for table in _tables(source.parts, [path]))
    return next((one.drop_null() for one in blocks if one.null_count < len(one)), pa.nulls(0))


def first_lengths(source: Source, path: Path) -> np.ndarray:
    """The lengths of the lists that are not empty, in the first block that has any."""
    blocks = (vector_lengths(column_at(table, path)) for table in _tables(source.parts, [path]))
    return next((one[one > 0] for one in blocks if (one > 0).any()), np.zeros(0, np.int64))


def _tables(parts: Sequence, paths: Sequence[Path]) -> Iterator[pa.RecordBatch]:
    columns = list(dict.fromkeys(path[0] for path in paths))
    return (block.table for part in parts for block in part.blocks(columns))
