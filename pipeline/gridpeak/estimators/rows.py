"""Arrays and Dask collections as sources of parts, and results shaped like them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import numpy as np
import pyarrow as pa
from sklearn.utils import check_array
lazy import dask.array as da
lazy import pandas as pd

from gridpeak.execution.runner import Runner, ThreadRunner
from gridpeak.rows.source import Part, Source, part_rows
from gridpeak.storage.location import Location
from gridpeak_algorithms.errors import InputError

from .parts import ArrayPart, checks, to_table

RowFunction = Callable[[int, Part], np.ndarray]  # of a part's number and the part


@dataclass(frozen=True)
class MemoryRows:
    """A validated array or a table. Large ones are cut into parts, which threads work on."""

    values: Any
    by_column: bool = False  # whether `values` is an Arrow table
    is_counted = True

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def first(self) -> Source:
        """The table's columns, for a look at their kinds."""
        return Source([ArrayPart(self.values)], self.values.schema)

    @property
    def dtypes(self) -> list[Any]:
        return [self.values.dtype]

    @property
    def runner(self) -> Runner:
        return ThreadRunner()

    @contextmanager
    def scratch(self) -> Iterator[Location]:
        """A folder that a fit shares with the labelling that follows it."""
        folder = Location.of(f"memory://gridpeak-{uuid4().hex}")
        try:
            yield folder
        finally:
            folder.remove()

    def source(self, weights: Any = None, *, positions: bool = False) -> Source:
        n = len(self)
        if weights is not None:
            weights = np.full(n, weights) if np.isscalar(weights) else weights
            weights = check_array(weights, ensure_2d=False, input_name="sample_weight")
            if weights.shape != (n,):
                raise InputError(f"sample_weight has the shape {weights.shape}; expected ({n},)")
        parts = [
            ArrayPart(self.values[rows], None if weights is None else weights[rows], rows.start)
            for rows in self._slices
        ]
        return Source(parts, pa.schema([]), n)

    def map(self, function: RowFunction, like: np.ndarray, *, positions: bool) -> np.ndarray:
        """`function` of each part, joined."""
        return self.runner.fold("predict", function, self.source().parts, np.concatenate)

    @property
    def _slices(self) -> list[slice]:
        n, d = self.values.shape
        step = -(-n // -(-n // part_rows(n, 4 * n * d)))  # so that the parts are even
        return [slice(start, start + step) for start in range(0, n, step)]


@dataclass(frozen=True)
class DaskRows:
    """A Dask array or DataFrame. Its chunks are the parts, and it runs where Dask is set to."""

    values: Any
    names: Sequence[str] = ()  # those of its columns, if it is read column by column
    allow_nan: bool = False

    @property
    def by_column(self) -> bool:
        return bool(self.names)

    def first(self) -> Source:
        """The first chunk that has rows, for a look at the kinds of its columns."""
        chunks = (chunk.compute() for chunk in _chunks(self._whole_rows))
        if (chunk := next((one for one in chunks if one.shape[0]), None)) is None:
            raise InputError("X has no rows")
        return MemoryRows(to_table(chunk, self.names), by_column=True).first()

    @property
    def is_counted(self) -> bool:
        """Whether the length of each chunk is known."""
        return not self.is_frame and not np.isnan(self.values.chunks[0]).any()

    @property
    def is_frame(self) -> bool:
        return hasattr(self.values, "columns")

    @property
    def dtypes(self) -> list[Any]:
        return list(self.values.dtypes) if self.is_frame else [self.values.dtype]

    @property
    def runner(self) -> Runner:
        return Runner()

    def scratch(self) -> AbstractContextManager[None]:
        """None: labels are lazy, and workers need share no folder."""
        return nullcontext()

    def source(self, weights: Any = None, *, positions: bool = False) -> Source:
        """Row positions need the length of every chunk, which may cost a pass."""
        chunks = _chunks(self._whole_rows)
        firsts = self._firsts(positions)
        shares = [None] * len(chunks) if weights is None else self._aligned(weights)
        make = dask.delayed(self._part_of)
        return Source(
            [make(*one) for one in zip(chunks, shares, firsts, strict=False)], pa.schema([])
        )

    def map(self, function: RowFunction, like: np.ndarray, *, positions: bool) -> Any:
        """A lazy collection, aligned with this one, of `function` of each part.

        `like` is an empty result. One value for each row of a DataFrame makes a Series.
        """
        firsts = self._firsts(positions and not self.is_frame)
        shared = dask.delayed(_Mapper(function, like, firsts, self._part_of), traverse=False)
        rows = self._whole_rows
        if self.is_frame:
            # Dask may yet fuse the partitions, so their numbers say nothing of a row's position.
            counted = (
                [rows.map_partitions(_ones, meta=(None, "int64")).cumsum()] if positions else []
            )
            meta = _labelled_like(rows.index._meta, like)
            return rows.map_partitions(_map_frame, shared, *counted, meta=meta)
        shape = {"drop_axis": 1} if like.ndim == 1 else {"chunks": (rows.chunks[0], like.shape[1:])}
        return rows.map_blocks(_map_block, shared, meta=like, dtype=like.dtype, **shape)

    @property
    def _part_of(self) -> Callable[..., ArrayPart]:
        return partial(_part_of, tuple(self.names), self.allow_nan)

    @property
    def _whole_rows(self) -> Any:
        return self.values if self.is_frame else self.values.rechunk({1: -1})

    def _firsts(self, positions: bool) -> list[int]:
        n_chunks = self.values.npartitions if self.is_frame else self.values.numblocks[0]
        return np.cumsum([0, *_lengths(self._whole_rows)]).tolist() if positions else [0] * n_chunks

    def _aligned(self, weights: Any) -> list[Any]:
        """The weights in the chunks of the rows. That costs a pass unless they are so already."""
        is_series = hasattr(weights, "divisions")
        if is_series and self.is_frame and weights.npartitions == self.values.npartitions:
            return _chunks(weights)
        if is_series or np.isnan(getattr(weights, "shape", 0)).any():
            chunks = zip(
                map(dask.delayed(np.asarray), _chunks(weights)), _lengths(weights), strict=True
            )
            weights = da.concatenate([da.from_delayed(one, (n,), float) for one, n in chunks])
        lengths = _lengths(self._whole_rows)
        if np.shape(weights) != (sum(lengths),):
            raise InputError("sample_weight must have one value for each row of X")
        return _chunks(da.asarray(weights).rechunk((tuple(lengths),)))


Rows = MemoryRows | DaskRows


class _Mapper:
    def __init__(
        self, function: RowFunction, like: np.ndarray, firsts: list[int], part_of: Callable
    ) -> None:
        self.function, self.like, self.firsts, self.part_of = function, like, firsts, part_of

    def apply(self, chunk: Any, first: int) -> np.ndarray:
        return self.function(0, self.part_of(chunk, None, first)) if chunk.shape[0] else self.like


def _chunks(collection: Any) -> list[Any]:
    """A frame's own partitions: the optimiser would fuse them, more so for fewer columns."""
    if hasattr(collection, "divisions"):
        return collection.simplify().to_delayed(optimize_graph=False)
    return list(collection.to_delayed().ravel())


def _lengths(collection: Any) -> list[int]:
    if not hasattr(collection, "divisions") and not np.isnan(collection.chunks[0]).any():
        return list(collection.chunks[0])
    return list(dask.compute(*map(dask.delayed(len), _chunks(collection))))


def _part_of(
    names: Sequence[str], allow_nan: bool, chunk: Any, weights: Any, first: int
) -> ArrayPart:
    if names:
        return ArrayPart(to_table(chunk, names), weights, first)
    return ArrayPart(check_array(chunk, ensure_min_samples=0, **checks(allow_nan)), weights, first)


def _map_block(block: np.ndarray, mapper: _Mapper, block_id: tuple[int, ...] = (0,)) -> np.ndarray:
    return mapper.apply(block, mapper.firsts[block_id[0]])


def _map_frame(frame: Any, mapper: _Mapper, counted: Any = ()) -> Any:
    """`counted` numbers the rows from 1."""
    first = int(counted.iloc[0]) - 1 if len(counted) else 0
    return _labelled_like(frame.index, mapper.apply(frame, first))


def _ones(frame: Any) -> Any:
    return _labelled_like(frame.index, np.ones(len(frame), np.int64)).rename(None)


def _labelled_like(index: Any, values: np.ndarray) -> Any:
    if values.ndim == 1:
        return pd.Series(values, index, name="cluster" if values.dtype.kind == "i" else None)
    return pd.DataFrame(values, index)
