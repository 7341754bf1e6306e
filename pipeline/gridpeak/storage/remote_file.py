"""A remote file for Arrow to read in ranges, which survives a lost connection."""

import io
from typing import Any

from .location import Location
from .retry import StorageError


class RemoteFile(io.RawIOBase):
    """Use it in a `with` block. Arrow rewords the errors of `read`, and leaving restores them."""

    def __init__(self, location: Location) -> None:
        self._location, self._position = location, 0
        self._failure: StorageError | None = None
        self._file: Any = None
        self._size = location.attempt(self._open)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._position, 0)
        try:
            content = self._location.attempt(
                lambda: self._read(left if size < 0 else min(size, left))
            )
        except StorageError as error:
            self._failure = error
            raise
        self._position += len(content)
        return content

    def __exit__(self, *_: object) -> None:
        if self._file is not None:
            self._file.close()
        if self._failure:
            raise self._failure from None

    def _open(self) -> int:
        self._file = self._location.open(cache_type="none")
        return self._file.seek(0, io.SEEK_END)

    def _read(self, size: int) -> bytes:
        if self._file is None:
            self._open()
        file, self._file = self._file, None  # After a failure, it is opened again.
        file.seek(self._position)
        if len(content := file.read(size)) < size:
            raise ConnectionError(f"only {len(content):,} of {size:,} bytes arrived")
        self._file = file
        return content
