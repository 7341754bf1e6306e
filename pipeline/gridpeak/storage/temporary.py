"""The OUTPUT of a job for which the user named none."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

_KEPT: set[TemporaryOutput] = set()


class TemporaryOutput:
    """A private folder that is removed with this object, or when Python exits."""

    def __init__(self) -> None:
        root = tempfile.mkdtemp(prefix="gridpeak-")
        self.path = Path(root, "output")
        self.remove = weakref.finalize(self, shutil.rmtree, root, ignore_errors=True)

    def keep_until_exit(self) -> None:
        _KEPT.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy does not own the folder."""
        return type(None), ()
