"""The trail: each row's cell key, which summarise leaves in a shared folder for the label step.

Following it spares a second search for the row's cell, and reading the features once more.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self
from uuid import uuid4

import numpy as np

from gridpeak_algorithms.clustering import NOISE, Clustering
from gridpeak_algorithms.grid import RINGS, Grid
from gridpeak_algorithms.layout import look_up

from ..model import Model, public
from ..reader import Batch, Reader
from ..source import Part
from ..storage.location import Location
from .counts import RowCounts
from .label import Verdict


@dataclass(frozen=True)
class Trail:
    """A file for each part, with a key for each row, in the smallest type that holds them."""

    folder: Location
    dtype: np.dtype
    gap: int | None  # stands for an invalid row, if there are any

    @classmethod
    def of(cls, folder: Location, grid: Grid, counts: RowCounts) -> Self:
        n_keys = RINGS * grid.size
        gap = n_keys if counts.n_invalid else None
        return cls(folder, np.min_scalar_type(gap or n_keys - 1), gap)

    def lay(self, number: int, keyed: Iterable[tuple[Batch, np.ndarray]]) -> None:
        """Write a part's keys. The file appears whole, so a task may run twice."""
        draft = self.folder / uuid4().hex
        with self.folder.errors("write", OSError):
            with draft.open("wb") as file:
                for batch, keys in keyed:
                    file.write(self._with_gaps(batch, keys).data)
            draft.move(self.folder / str(number))

    def follow(
        self, number: int, part: Part, reader: Reader, carry: Sequence[str | None]
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """The part's batches and their valid rows' keys. The points have no columns."""
        columns = [name for name in dict.fromkeys(carry) if name is not None]
        missing = np.zeros(len(reader.features), np.int64)
        with self.folder.errors("read", OSError), (self.folder / str(number)).open() as file:
            for block in part.blocks(columns or reader.features[:1]):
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
class TrailLabeller:
    """Gives each fitted row the label of its cell."""

    trail: Trail
    reader: Reader
    cell_of_key: np.ndarray
    clustering: Clustering
    ids: np.ndarray
    add: Sequence[str] = ()

    @classmethod
    def of(cls, model: Model, folder: Location) -> Self:
        digest = model.digest
        trail = Trail.of(folder, digest.atlas.grid, digest.counts)
        return cls(trail, digest.reader, digest.atlas.cell_of_key, model.clustering, model.ids)

    @property
    def n_ids(self) -> int:
        return int(self.ids.max(initial=NOISE)) + 1

    def verdicts(self, number: int, part: Part, carry: Sequence[str | None]) -> Iterator[Verdict]:
        id_of_key = public(self.ids, self.clustering.labels)[self.cell_of_key]
        for batch, keys in self.trail.follow(number, part, self.reader, carry):
            extras = {}
            if "strength" in self.add and self.clustering.strength is not None:
                cell = self.cell_of_key[keys]
                extras["strength"] = self.clustering.strength[cell].astype(np.float32)
            yield Verdict(batch, look_up(id_of_key, keys), extras)
