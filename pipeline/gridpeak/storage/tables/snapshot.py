"""What the two table formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from pyroaring import BitMap

from gridpeak_algorithms.errors import InputError

from ..filters import Condition
from ..location import Location

# The table's name for each field that a file may store: by field id, or by its stored path.
Names = Mapping[int | tuple[str, ...], str]


class TableFile(NamedTuple):
    """Some rows of a data file."""

    rows: BitMap  # their positions in the file
    partition: dict[str, str | None]  # each partition value as text


Files = dict[str, TableFile]  # by the path that the table's log has


class Snapshot(ABC):
    """A table as it was at one commit."""

    format: str
    root: Location
    uuid: str  # the table's, which stays when it moves
    id: str  # the Delta version or the Iceberg snapshot id
    order: int  # rises from commit to commit
    schema: pa.Schema
    keys: Sequence[str]  # the columns that have one value in each file
    names: Names | None  # None where files have the table's own names

    @abstractmethod
    def files(self, conditions: Sequence[Condition] = ()) -> Files:
        """The live rows. Files in which no row can meet the conditions may be left out."""

    @abstractmethod
    def rewrites(self, after: int) -> Iterator[tuple[Files, Files]]:
        """The files before and after each commit that added no row, such as a compaction.

        These are the commits with an `order` above `after` that the log still has, oldest first.
        """

    @abstractmethod
    def locate(self, path: str) -> Location:
        """Where a file of the log lies."""

    def unsupported(self, feature: str, fix: str = "export it as plain Parquet") -> InputError:
        return InputError(
            f"the {self.format} table {self.root} uses {feature}, which gridpeak cannot read; {fix}"
        )


def partition_text(value: Any, kind: pa.DataType) -> str | None:
    """A partition value as text that casts back to it."""
    return pa.scalar(value, kind).cast(pa.string()).as_py()
