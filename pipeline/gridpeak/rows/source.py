"""A source of rows is a list of parts, and a part streams Arrow batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

USUAL_PARTS = 24  # until parts reach their largest size; it divides among most numbers of cores


class Block(NamedTuple):
    table: pa.RecordBatch
    folder: str = ""  # the partition folder of these rows, which the output repeats


class Coded(str):
    """The name of a text column that a part may give as a dictionary, which is quicker to read."""


class Part(Protocol):
    """The rows of one task."""

    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        """These columns, typed as in the source's schema; the same rows in order each time."""


@dataclass(frozen=True, eq=False)
class Source:
    parts: Sequence[Any]  # each a `Part`, or a Dask `Delayed` that gives one
    schema: pa.Schema
    n_rows: int | None = None  # where known without reading; a row filter may leave fewer
    partition_keys: tuple[str, ...] = ()  # columns that are folder names, not stored in files
    files: dict[str, Any] = field(default_factory=dict)  # each file's receipt, by its identity


def block_rows(bytes_per_row: float) -> int:
    """Rows in a block: enough to hide Python's overhead, few enough to stay in the CPU's cache.

    A power of two would make the columns compete for the same lines of the cache.
    """
    return int(min(max(10_000_000 // max(bytes_per_row, 1), 1), 125_000))


def part_rows(n_rows: int, n_bytes: int) -> int:
    """The rows to aim for in a part: 250,000 to 5M, or for wide rows 0.25 to 2 GB.

    The workers have no say, so their number changes no sum.
    """
    per_gigabyte = 10**9 * n_rows // max(n_bytes, 1)
    least, most = min(250_000, per_gigabyte // 4), min(5_000_000, 2 * per_gigabyte)
    return max(min(n_rows // USUAL_PARTS, most), least, 1)
