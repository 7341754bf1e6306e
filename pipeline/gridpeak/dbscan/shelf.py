"""Arrays that one task leaves in a shared folder for others to read, whole or in ranges."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from ..storage.location import Location

Range = tuple[int, int, int]  # a file's number, and its first row and the row after its last


def write_whole(file: Location, content: Any) -> None:
    """The file appears complete or not at all, so a task may run twice, even at the same time."""
    with file.errors("write", OSError):
        file.parent.make_folder()
        if not file.is_local:
            file.fs.pipe_file(file.path, bytes(content))
            return
        # The draft lies outside the folder, so that a killed task leaves nothing in it.
        draft = Path(file.parent.parent.path, f".gridpeak-{uuid4().hex}.tmp")
        draft.write_bytes(content)
        draft.replace(file.path)


class Shelf:
    """Numbered files of raw rows, all of one type and shape."""

    def __init__(self, folder: Location, dtype: type, *shape: int) -> None:
        self.folder, self.row = folder, np.dtype((dtype, shape))

    def put(self, number: int, rows: np.ndarray) -> None:
        content = np.ascontiguousarray(rows, self.row.base).reshape(-1).view(np.uint8)
        write_whole(self.folder / str(number), content.data)

    def get(self, number: int) -> np.ndarray:
        """A whole file, read-only."""
        with self.folder.errors("read", OSError):
            content = self.folder.fs.cat_file((self.folder / str(number)).path)
        return np.frombuffer(content, self.row)

    def gather(self, ranges: Sequence[Range]) -> np.ndarray:
        """The rows of one or more ranges, in that order, read-only."""
        paths = [(self.folder / str(number)).path for number, _, _ in ranges]
        starts, stops = (np.array(ranges, np.int64)[:, 1:].T * self.row.itemsize).tolist()
        with self.folder.errors("read", OSError):
            content = b"".join(self.folder.fs.cat_ranges(paths, starts, stops, on_error="raise"))
        return np.frombuffer(content, self.row)
