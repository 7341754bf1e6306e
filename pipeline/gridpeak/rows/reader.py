"""From a part's Arrow blocks to the points and weights that kernels work on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa

from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.transform import Transform
from gridpeak_algorithms.kernels.arrays import all_finite, by_column, take_rows, transpose

from .arrow import to_arrow, to_index, to_matrix, to_vector
from .source import Block, Part


@dataclass(frozen=True, eq=False)
class Batch:
    """A block, with the points of its valid rows: those with no missing or infinite feature."""

    block: Block
    valid: np.ndarray | None  # (n,) indices into the block, or None for all of it
    points: np.ndarray  # (n, d) column-major
    weights: np.ndarray  # (n,)
    missing: np.ndarray  # (features,) how many rows each feature column invalidates

    def column(self, name: str) -> pa.Array:
        """A column's values in the valid rows."""
        values = self.block.table[name]
        return values if self.valid is None else values.take(to_arrow(self.valid))

    def expand(self, values: np.ndarray) -> pa.Array:
        """(n,) numbers of the valid rows as a column of the block, null in the other rows."""
        if self.valid is None:
            return to_arrow(values)
        n_rows = len(self.block.table)
        present, full = np.zeros(n_rows, bool), np.zeros(n_rows, values.dtype)
        present[self.valid], full[self.valid] = True, values
        return to_arrow(full, present)


@dataclass(frozen=True, eq=False)
class Reader:
    """Which columns play which role, and the transform that makes points of the features."""

    features: tuple[str, ...]
    widths: tuple[int, ...]  # for each feature, the length of its lists, or 0 for plain numbers
    dtype: str = "float64"
    transform: Transform = field(default_factory=Transform)
    weight: str | None = None
    id: str | None = None

    @property
    def names(self) -> list[str]:
        """A name for each value of a row, with an embedding's spelled out."""
        return [
            f"{name}[{j}]" if width else name
            for name, width in zip(self.features, self.widths, strict=True)
            for j in range(width or 1)
        ]

    @property
    def n_dimensions(self) -> int:
        return self.transform.n_dimensions(sum(width or 1 for width in self.widths))

    def batches(self, part: Part, carry: Sequence[str | None] = ()) -> Iterator[Batch]:
        """Stream a part. Each batch's block also has the `carry` columns."""
        columns = dict.fromkeys([*self.features, self.weight, *carry])
        for block in part.blocks([name for name in columns if name is not None]):
            if len(block.table):
                yield self._batch(block)

    def points_of(self, rows: Sequence[Sequence[float]], what: str) -> np.ndarray:
        """(n, d) points of rows that the user gave in their own units."""
        if any(len(row) != len(self.names) for row in rows):
            raise InputError(f"{what} needs {len(self.names)} values, one for each feature")
        return self.transform.place(np.array(rows, np.float64))

    def _batch(self, block: Block) -> Batch:
        rows = self._rows(block.table)
        points, weights = self.transform.place(rows), self._weights(block.table)
        if all_finite(by_column(points)):
            return Batch(block, None, points, weights, np.zeros(len(self.features), np.int64))
        edges = np.cumsum([0, *(width or 1 for width in self.widths)])[:-1]
        missing = np.logical_or.reduceat(~np.isfinite(rows), edges, axis=1).sum(axis=0)
        valid = np.flatnonzero(np.isfinite(points).all(axis=1))
        return Batch(block, valid, take_rows(points, valid), weights[valid], missing)

    def _rows(self, table: pa.RecordBatch) -> np.ndarray:
        if not any(self.widths):
            return to_matrix(table.select(self.features), self.dtype)
        columns = np.empty((sum(width or 1 for width in self.widths), len(table)), self.dtype)
        at = 0
        for name, width in zip(self.features, self.widths, strict=True):
            if width:
                _unpack(table[name], name, columns[at : at + width])
            else:
                columns[at] = to_vector(table[name], self.dtype)
            at += width or 1
        return columns.T

    def _weights(self, table: pa.RecordBatch) -> np.ndarray:
        if self.weight is None:
            return _ones(len(table))
        weights = to_vector(table[self.weight], "float64")
        wrong = weights[~(np.isfinite(weights) & (weights >= 0))]
        if len(wrong):
            what = "a missing value" if np.isnan(wrong[0]) else f"the value {wrong[0]:g}"
            raise InputError(
                f"the weight column {self.weight!r} has {what}; weights must be finite numbers "
                "and not negative"
            )
        return weights


@lru_cache(maxsize=4)
def _ones(n: int) -> np.ndarray:
    """Unit weights, shared between batches: nothing writes to a batch's weights."""
    return np.ones(n)


def _unpack(lists: pa.Array, name: str, columns: np.ndarray) -> None:
    """Fill (width, n) `columns` from a column of lists. A null or empty list is a row of NaN."""
    width, values = len(columns), lists.flatten()
    if getattr(lists.type, "list_size", None) != width or lists.null_count:
        lengths = to_index(lists.value_lengths())
        if len(wrong := lengths[(lengths != width) & (lengths > 0)]):
            raise InputError(
                f"column {name!r} has a list of {wrong[0]} values where {width} are expected; "
                "an embedding must have one length"
            )
    as_wanted = values.type == pa.from_numpy_dtype(columns.dtype) and not values.null_count
    flat = np.from_dlpack(values) if as_wanted else to_vector(values, columns.dtype.name)
    rows = flat.reshape(-1, width)
    if len(rows) < len(lists):
        columns[:] = np.nan
        columns[:, lengths > 0] = rows.T
    else:
        transpose(rows, columns)
