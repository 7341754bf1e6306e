"""Each row's cell key, which the summarise step leaves in a shared folder for the label step.

That spares a second search for the row's cell, and reading the features once more.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from gridpeak.model.model import Model
from gridpeak.rows.counts import RowCounts
from gridpeak.rows.reader import Batch, Reader
from gridpeak.rows.source import Part
from gridpeak.storage.location import Location
from gridpeak.storage.retry import StorageError
from gridpeak_algorithms.grid.grid import RINGS, Grid
from gridpeak_algorithms.kernels.arrays import look_up

from .labeller import Carry, Found


@dataclass(frozen=True)
class KeyCache:
    """A file for each part, with a key for each row, in the smallest type that holds them."""

    folder: Location
    dtype: np.dtype
    gap: int | None  # stands for an invalid row, if there are any

    @classmethod
    def of(cls, folder: Location, grid: Grid, counts: RowCounts) -> Self:
        n_keys = RINGS * grid.size
        gap = n_keys if counts.n_invalid else None
        return cls(folder, np.min_scalar_type(gap or n_keys - 1), gap)

    def write(self, number: int, keyed: Iterable[tuple[Batch, np.ndarray]]) -> None:
        """Write a part's keys."""
        with (
            self.folder.errors("write", StorageError),
            (self.folder / str(number)).writing() as file,
        ):
            for batch, keys in keyed:
                file.write(self._with_gaps(batch, keys).data)

    def read(
        self, number: int, part: Part, reader: Reader, carry: Carry
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """The part's batches and their valid rows' keys. The points have no columns."""
        columns = [name for name in dict.fromkeys(carry) if name is not None]
        missing = np.zeros(len(reader.features), np.int64)
        with self.folder.errors("read", StorageError), (self.folder / str(number)).open() as file:
            for block in part.blocks(columns or reader.columns[:1]):
                keys = np.empty(len(block.table), self.dtype)
                if file.readinto(keys.data) != keys.nbytes:
                    raise EOFError("it has fewer rows than the input")
                valid = None if self.gap is None else np.flatnonzero(keys != self.gap)
                keys = keys if valid is None else keys[valid]
                weights = np.broadcast_to(1.0, len(keys))
                yield Batch(block, valid, np.empty((len(keys), 0)), weights, missing), keys

    def _with_gaps(self, batch: Batch, keys: np.ndarray) -> np.ndarray:
        if batch.valid is None:
            return keys.astype(self.dtype)
        full = np.full(len(batch.block.table), self.gap, self.dtype)
        full[batch.valid] = keys
        return full


@dataclass(frozen=True, eq=False)
class CachedKeyFinder:
    """Gives each fitted row the label of its cell."""

    cache: KeyCache
    cell_of_key: np.ndarray
    labels: np.ndarray  # (m,) of the cells

    @classmethod
    def of(cls, model: Model, folder: Location) -> Self:
        state = model.state
        cache = KeyCache.of(folder, state.grid, state.counts)
        return cls(cache, state.index.cell_of_key, model.clustering.labels.astype(np.int32))

    def find(self, reader: Reader, number: int, part: Part, carry: Carry) -> Iterator[Found]:
        for batch, keys in self.cache.read(number, part, reader, carry):
            cells = look_up(self.cell_of_key, keys)
            yield Found(batch, look_up(self.labels, cells), cells)
