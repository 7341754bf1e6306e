"""The OUTPUT folder: checked early, written out of sight, and committed with `_SUCCESS` last."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from os import PathLike
from pathlib import Path
from secrets import token_hex
from typing import Any, Self
lazy import fcntl

from gridpeak.errors import NoRowsError
from gridpeak_algorithms.errors import InputError

from . import commit, manifest
from .listing import is_glob, list_files, would_match
from .location import Location
from .manifest import COMMON, CORES, EXAMPLES, LABELS, MODEL, OUTLINES, STATE, WORK
from .retry import StorageError
from .table_logs import table_format

# What Finder and Explorer leave in any folder that they show.
_LITTER = re.compile(r"(.*/)?(\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini)")


class Output:
    """Write to `staging`, then `commit`. Leaving without a commit changes nothing in OUTPUT, and
    takes nothing from another run that is writing to it.

    Entering undoes a commit that was cut short, so read a model that lies in OUTPUT after that.
    """

    def __init__(
        self,
        target: str | PathLike[str],
        *,
        inputs: Sequence[str | PathLike[str]] = (),
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.location = Location.of(target, storage_options).resolve()
        self._inputs = [Location.of(one, storage_options) for one in inputs]
        self._overwrite, self.run = overwrite, token_hex(8)
        self._folder = self.location / WORK / self.run
        self.staging, self.scratch = self._folder / "new", self._folder / "scratch"
        self._builds_on_earlier = False

    def __enter__(self) -> Self:
        with ExitStack() as stack, self.location.errors("write to"):
            self._check_apart()
            if not self._folder.parent.exists():
                self._check_content()
            is_alone = self._lock(stack)
            stack.callback(self._clean)
            self._earlier = commit.runs_in(self._folder.parent)
            (self._folder / "claim").write(b"")
            with commit.turn(self._folder, self.location):
                self._check_content()
                self._found = manifest.marker(self.location)
                if is_alone:
                    self._discard_earlier()
            self.staging.make_folder()
            self.scratch.make_folder()
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def label_files(self) -> list[str]:
        """The labels that stand in OUTPUT, by their paths in `labels/`.

        A run that has asked for them commits only if no other run has done so in the meantime.
        """
        self._builds_on_earlier = True
        return list(filter(manifest.LABEL_FILE.fullmatch, (self.location / LABELS).files()))

    def commit(self) -> None:
        """Put what is staged in the place of the earlier output. Raises only if that failed."""
        with self.location.errors("write to", StorageError):
            self._check_claim()
            ours = manifest.write(self.staging, self.run)
            try:
                with commit.turn(self._folder, self.location):
                    self._check_claim()
                    self._check_content()
                    commit.swap(self._folder, self.location)
                    self._discard_earlier()
            except BaseException:
                if manifest.marker(self.location) != ours:
                    raise

    def _check_claim(self) -> None:
        overtaken = self._builds_on_earlier and manifest.marker(self.location) != self._found
        if overtaken or not (self._folder / "claim").exists():
            raise InputError(
                f"another run has taken over {self.location}; give each run its own OUTPUT"
            )

    def _check_apart(self) -> None:
        output = self.location
        for given in self._inputs:
            with given.errors("read"):
                label = output / LABELS / manifest.label_name(0, 0, self.run)
                overlap = would_match(given, label) if is_glob(given) else given.holds(output)
            if overlap or output.holds(given):
                raise InputError(
                    f"OUTPUT {output} overlaps the input {given}; choose another folder"
                )
        if output.is_local and (output / LABELS).exists():  # The input may hold links into it.
            files = []
            with suppress(NoRowsError):
                plain = [one for one in self._inputs if not table_format(one)]
                files = [file.location for file in list_files(plain) if file.location.is_local]
            for file in {file.resolve().parent.path: file for file in files}.values():
                if output.holds(file):
                    raise InputError(
                        f"the input {file} lies in OUTPUT {output}; choose another folder"
                    )

    def _check_content(self) -> None:
        output = self.location
        if output.exists() and not output.is_dir():
            raise InputError(f"OUTPUT {output} is a file; name a folder")
        # Only our own folders are entered: a mistyped OUTPUT may hold millions of files.
        names = [name for name in output.entries() if name != WORK]
        for folder in (LABELS, CORES):
            if folder in names and (output / folder).is_dir():
                names.remove(folder)
                names += [f"{folder}/{name}" for name in (output / folder).files()]
        names = [name for name in names if not _LITTER.fullmatch(name)]
        others = [name for name in names if not _is_surely_ours(name)]
        if len(others) < len(names) or manifest.is_ours(manifest.marker(output)):
            # Earlier releases wrote no examples and no outlines, so only listed ones are ours.
            listed = manifest.listed(manifest.marker(output)) or ()
            common = [one for one in COMMON if one not in (EXAMPLES, OUTLINES) or one in listed]
            others = [one for one in others if not (one in common or one.startswith(f"{CORES}/"))]
        if others:
            raise InputError(
                f"OUTPUT {output} holds {others[0]}, which gridpeak did not write; "
                "choose a new or empty folder"
            )
        if names and not self._overwrite:
            raise InputError(
                f"OUTPUT {output} holds an earlier result; add --overwrite to replace it"
            )

    def _lock(self, stack: ExitStack) -> bool:
        """Make the folder, and turn away a second run on this machine. The lock dies with us."""
        if not self.location.is_local:
            return False
        folder = Path(self.location.path)
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        is_locked = sys.platform != "win32" and _flock(folder, stack)
        if is_new:
            stack.callback(_remove_if_empty, self.location)
        return is_locked

    def _discard_earlier(self) -> None:
        """Clear away the runs that began before this one. Any that still lives cannot commit."""
        for run in self._earlier:
            commit.discard(run, self.location)

    def _clean(self) -> None:
        with suppress(Exception):  # What is left, the next run clears away.
            commit.discard(self._folder, self.location)
            _remove_if_empty(self._folder.parent)


def _is_surely_ours(name: str) -> bool:
    folder, _, rest = name.partition("/")
    return name in (MODEL, STATE) or (
        folder == LABELS and bool(manifest.LABEL_FILE.fullmatch(rest))
    )


def _flock(folder: Path, stack: ExitStack) -> bool:
    handle = os.open(folder, os.O_RDONLY)
    stack.callback(os.close, handle)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(
            f"another run is writing to {folder}; wait for it, or choose another OUTPUT"
        ) from None
    except OSError:
        return False  # Some network file systems have no locks. `commit.turn` protects those.
    return True


def _remove_if_empty(folder: Location) -> None:
    if folder.is_local:
        with suppress(OSError):
            Path(folder.path).rmdir()
