"""What `update` does with the labels that stand in its OUTPUT. No labelled row is ever lost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gridpeak.model.model import Model
from gridpeak.rows.source import Source
from gridpeak.storage.counted import counted_names
from gridpeak.storage.location import Location
from gridpeak.storage.manifest import LABEL_FILE, LABELS, MODEL, SUMMARY
from gridpeak.storage.output import Output
from gridpeak.storage.retry import StorageError
from gridpeak_algorithms.errors import InputError

from .result import Result

_FIX = "give this update an OUTPUT of its own, or move those labels away first"


class Kept(NamedTuple):
    """The label files that stay beside the new ones."""

    names: Sequence[str] = ()
    n_rows: int = 0
    in_place: bool = False  # whether OUTPUT holds the model that is being updated

    @property
    def next_part(self) -> int:
        """A number for the first new file, which sorts after all these."""
        found = filter(None, map(LABEL_FILE.fullmatch, self.names))
        return max((int(one["part"]) + 1 for one in found), default=0)

    def stage(self, output: Output) -> None:
        """Add them to the staged labels, whose columns they must have."""
        if not self.names:
            return
        old, new = output.location / LABELS, output.staging / LABELS
        with old.errors("keep", StorageError):
            added = next(iter(new.files()), None)
            if added and _columns(old / self.names[0]) != _columns(new / added):
                raise InputError(
                    f"the labels in {old} have other columns than the new ones; {_FIX}"
                )
            old.each(lambda name: (old / name).copy(new / name), self.names)


def standing_labels(output: Output, model: Model, new: Source) -> Kept:
    """Labels beside the model itself are kept. Any others must be labelled again."""
    home = output.location
    with home.errors("read"):
        names = output.label_files()
        n_rows = sum(home.each(lambda name: _footer(home / LABELS / name).num_rows, names))
        before = (
            Result.load(home) if (home / MODEL).exists() and (home / SUMMARY).exists() else None
        )
    in_place = before is not None and _is_same(before.model, model)
    if not names:
        return Kept(in_place=in_place)
    if in_place and not new.parts:
        return Kept(names, n_rows, in_place)
    # The rows that `predict` labelled are not among those that its model has counted.
    if before and before.model.known_state and not _is_prediction(before):
        if in_place:
            return Kept(names, n_rows, in_place)
        theirs, ours = before.model.state, model.state
        shared = ours.counts.n_rows if theirs.files.keys() & ours.files.keys() else 0
        added = counted_names(theirs.files) - counted_names(ours.files)
        if added <= counted_names(new.files) and n_rows <= theirs.counts.n_rows - shared:
            return Kept()  # a retry
    raise InputError(f"OUTPUT {home} has labels of rows that this update would not label; {_FIX}")


def _is_prediction(result: Result) -> bool:
    return "drift" in result.summary and "changes" not in result.summary


def _is_same(one: Model, other: Model) -> bool:
    same_rows = one.known_state is not None and one.state.files == other.state.files
    return same_rows and np.array_equal(one.cell_labels, other.cell_labels)


def _columns(file: Location) -> dict[str, pa.DataType]:
    return {one.name: one.type for one in _footer(file).schema.to_arrow_schema()}


def _footer(file: Location) -> pq.FileMetaData:
    def read() -> pq.FileMetaData:
        with file.open() as stream:
            return pq.read_metadata(stream)

    return file.attempt(read)
