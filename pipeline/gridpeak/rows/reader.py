"""From a part's Arrow blocks to the points and weights that kernels work on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.transform import Transform
from gridpeak_algorithms.kernels.arrays import all_finite, take_rows

from .arrow import to_arrow, to_matrix, to_vector
from .kinds import CATEGORIES, Kind, Path, column_at
from .source import Block, Coded, Part, block_rows
from .values import finite_rows, read_values, stored_rows

MAX_FEATURES = 8192
NARROW_FROM = 16  # dimensions from which float32 is worked on as it is, for speed
_LONG_COLUMN = 2**15  # values that repay a call for each column


@dataclass(frozen=True, eq=False)
class Batch:
    """A block, with the points of its valid rows: those with no missing or infinite feature."""

    block: Block
    valid: np.ndarray | None  # (n,) indices into the block, or None for all of it
    points: np.ndarray  # (n, d) column-major, unless rows were asked for
    weights: np.ndarray  # (n,)
    missing: np.ndarray  # (features,) how many rows lack each feature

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
    kinds: tuple[Kind, ...] = ()  # by default, numbers and vectors as the widths say
    impute: bool = False  # whether a row with a missing value is valid
    left_out: tuple[tuple[str, str], ...] = ()  # columns that are no default feature, and why
    unnamed: frozenset[str] = frozenset()  # default features, which may yet be left out
    paths: tuple[Path, ...] = ()  # where the features lie, if not in columns of their names
    packed: str | None = None  # one list column that has all of a row's values

    def __post_init__(self) -> None:
        if not self.kinds:
            kinds = tuple("vector" if width else "number" for width in self.widths)
            object.__setattr__(self, "kinds", kinds)

    @property
    def columns(self) -> list[str]:
        """The input's columns that hold the features."""
        return [self.packed] if self.packed else [path[0] for path in self._paths]

    @cached_property
    def starts(self) -> list[int]:
        """Where each feature starts among a row's values, and last their number."""
        return np.cumsum([0, *(width or 1 for width in self.widths)]).tolist()

    @property
    def is_numeric(self) -> bool:
        """Whether every feature's values are numbers as they stand."""
        return set(self.kinds) <= {"number", "flag", "vector"}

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
        return self.transform.n_dimensions(self.starts[-1])

    @property
    def point_dtype(self) -> str:
        """`dtype` is that of a row's values, which a transform may narrow."""
        return getattr(self.transform, "dtype", self.dtype)

    def unscaled(self) -> Reader:
        """The reader of the survey, which uses nothing that is fitted."""
        return replace(self, transform=Transform() if self.impute else self.transform.unscaled())

    def without(self, reasons: Mapping[str, str]) -> Reader:
        """The reader with these features left out, before its transform is fitted."""
        kept = [j for j, name in enumerate(self.features) if name not in reasons]
        lists = {name: getattr(self, name) for name in ("features", "widths", "kinds", "paths")}
        rest: Any = {name: one and tuple(one[j] for j in kept) for name, one in lists.items()}
        return replace(self, **rest, left_out=(*self.left_out, *reasons.items()))

    def column_of(self, table: pa.RecordBatch, feature: int) -> pa.Array:
        return column_at(table, self._paths[feature])

    def batches(
        self, part: Part, carry: Sequence[str | None] = (), *, by_row: bool = False
    ) -> Iterator[Batch]:
        """Stream a part. Each batch's block also has the `carry` columns.

        With `by_row`, the points of a lone embedding stay row-major, as they are stored.
        """
        # A carried column keeps its type.
        coded = {
            a for a, kind in zip(self.features, self.kinds, strict=True) if kind == "text"
        } - set(carry)
        features = [Coded(name) if name in coded else name for name in self.columns]
        columns = dict.fromkeys([*features, self.weight, *carry])
        point_bytes = self.n_dimensions * np.dtype(self.point_dtype).itemsize
        for block in part.blocks([name for name in columns if name is not None]):
            n = len(block.table)
            # Categories can make the points far larger than the block.
            step = max(n, 1) if self.transform.is_linear else block_rows(point_bytes)
            for start in range(0, n, step):
                yield self._batch(block._replace(table=block.table[start : start + step]), by_row)

    def points_at(self, table: pa.RecordBatch, rows: np.ndarray) -> np.ndarray:
        """(n, d) points of the valid rows at these positions in a block's table."""
        names = list(dict.fromkeys(self.columns))
        some = [column_at(table, (name,)).take(to_arrow(rows)) for name in names]
        block = Block(pa.RecordBatch.from_arrays(some, names))
        return replace(self, weight=None)._batch(block).points

    def points_of(self, rows: Sequence[Sequence[float]], what: str) -> np.ndarray:
        """(n, d) points of rows that the user gave in their own units."""
        if set(self.kinds) & set(CATEGORIES):
            raise InputError(f"{what} takes numbers, but a feature is a category; leave it out")
        if any(len(row) != len(self.names) for row in rows):
            raise InputError(f"{what} needs {len(self.names)} values, one for each feature")
        return self.transform.place(np.array(rows, np.float64))

    @cached_property
    def _paths(self) -> Sequence[Path]:
        return self.paths or [(name,) for name in self.features]

    @property
    def _are_numbers(self) -> bool:
        return set(self.kinds) == {"number"} and not (self.paths or self.packed)

    def _batch(self, block: Block, by_row: bool = False) -> Batch:
        table, finite = block.table, None
        if self._are_numbers and len(table) >= _LONG_COLUMN:
            finite = finite_rows(table.select(self.features), self.dtype)
        rows = self._rows(table, by_row) if finite is None else finite
        weights, missing = self._weights(table), np.zeros(len(self.features), np.int64)
        if self.impute:
            if rows is not finite and not all_finite(rows):
                # One pattern of bits for every gap, since rows are known by their hashes.
                missing, rows = self._missing(rows), np.where(np.isfinite(rows), rows, np.nan)
            return Batch(block, None, self.transform.place(rows), weights, missing)
        points = self.transform.place(rows)
        if points is finite or all_finite(points):
            return Batch(block, None, points, weights, missing)
        valid = np.flatnonzero(np.isfinite(points).all(axis=1))
        return Batch(block, valid, take_rows(points, valid), weights[valid], self._missing(rows))

    def _missing(self, rows: np.ndarray) -> np.ndarray:
        gaps = ~np.isfinite(rows.T)
        return np.array([np.count_nonzero(gaps[a:b].any(axis=0)) for a, b in pairwise(self.starts)])

    def _rows(self, table: pa.RecordBatch, by_row: bool) -> np.ndarray:
        if by_row and (self.packed or self.kinds == ("vector",)):
            lists = table[self.packed] if self.packed else self.column_of(table, 0)
            if (rows := stored_rows(lists, self.starts[-1], self.dtype)) is not None:
                return rows
        if self._are_numbers:
            return to_matrix(table.select(self.features), self.dtype)
        starts = self.starts
        columns = np.empty((starts[-1], len(table)), self.dtype)
        if self.packed:
            read_values(table[self.packed], "vector", self.packed, columns)
            return columns.T
        for j, (name, path) in enumerate(zip(self.features, self._paths, strict=True)):
            out = columns[starts[j] : starts[j + 1]]
            read_values(column_at(table, path), self.kinds[j], name, out)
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
