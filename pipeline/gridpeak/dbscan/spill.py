"""Arrays that one task leaves in a shared folder for others to read, whole or in ranges."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from gridpeak.storage.location import Location
from gridpeak.storage.retry import StorageError
from gridpeak_algorithms.kernels.arrays import read_only

Range = tuple[int, int, int]  # a file's number, and its first row and the row after its last


class SpillFiles:
    """Numbered files of raw rows, all of one type and shape."""

    def __init__(self, folder: Location, dtype: type, *shape: int) -> None:
        self.folder, self.row = folder, np.dtype((dtype, shape))

    def put(self, number: int, rows: np.ndarray) -> None:
        content = np.ascontiguousarray(rows, self.row.base).reshape(-1).view(np.uint8)
        with self.folder.errors("write", StorageError):
            (self.folder / str(number)).write(content.data)

    def get(self, number: int) -> np.ndarray:
        """A whole file, read-only."""
        with self.folder.errors("read", StorageError):
            content = (self.folder / str(number)).read()
        return np.frombuffer(content, self.row)

    def gather(self, ranges: Sequence[Range]) -> np.ndarray:
        """The rows of one or more ranges, in that order, read-only."""
        if self.folder.is_local:
            return self._read_in_place(ranges)
        paths = [(self.folder / str(number)).path for number, _, _ in ranges]
        starts, stops = (np.array(ranges, np.int64)[:, 1:].T * self.row.itemsize).tolist()
        read = partial(self.folder.fs.cat_ranges, paths, starts, stops, on_error="raise")
        with self.folder.errors("read", StorageError):
            content = b"".join(self.folder.attempt(read))
        return np.frombuffer(content, self.row)

    def _read_in_place(self, ranges: Sequence[Range]) -> np.ndarray:
        rows, at = np.empty(sum(stop - start for _, start, stop in ranges), self.row), 0
        with self.folder.errors("read", StorageError):
            for number, start, stop in ranges:
                some, at = rows[at : at + stop - start], at + stop - start
                with Path(self.folder.path, str(number)).open("rb") as file:
                    file.seek(start * self.row.itemsize)
                    if file.readinto(some.data) != some.nbytes:
                        raise EOFError("a file is too short")
        return read_only(rows)
