"""Arrays that one task leaves in a shared folder for others to read, whole or in ranges."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gridpeak.storage.location import Location
from gridpeak.storage.retry import StorageError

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
        paths = [(self.folder / str(number)).path for number, _, _ in ranges]
        starts, stops = (np.array(ranges, np.int64)[:, 1:].T * self.row.itemsize).tolist()
        read = partial(self.folder.fs.cat_ranges, paths, starts, stops, on_error="raise")
        with self.folder.errors("read", StorageError):
            content = b"".join(self.folder.attempt(read))
        return np.frombuffer(content, self.row)
