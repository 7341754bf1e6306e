"""The OUTPUT folder: checked early, written out of sight, and committed with `_SUCCESS` last."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from gridpeak_algorithms.errors import InputError

from . import commit
from .listing import is_glob, list_files, would_match
from .location import Location

_WORK = ".gridpeak"
_TOKEN = re.compile("[0-9a-f]{32}")
_SIGNATURE = "gridpeak\n"  # the content of _SUCCESS, which other tools leave empty
_SURELY_OURS = re.compile(r"labels/([^/]+=[^/]*/)*part-\d{6,}-\d{5,}\.parquet|model\.gridpeak")
_MAYBE_OURS = re.compile(r"cores/.+|summary\.json|report\.html|_SUCCESS")


class Output:
    """Write to `staging`, then `commit`. Leaving without a commit changes nothing in OUTPUT.

    Entering undoes a commit that was cut short, so read a model that lies in OUTPUT after that.
    """

    def __init__(
        self,
        target: str | Path,
        *,
        inputs: Sequence[str | Path] = (),
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.location = Location.of(target, storage_options).resolve()
        self._inputs = [Location.of(one, storage_options) for one in inputs]
        self._overwrite, self._token = overwrite, uuid4().hex
        self._work = self.location / _WORK
        self._run, self._owner = self._work / self._token, self._work / "owner"
        self.staging, self.scratch = self._run / "new", self._run / "scratch"

    def __enter__(self) -> Self:
        with ExitStack() as stack, self.location.errors("write to"):
            self._check_apart()
            if not self._work.exists():
                self._check_content()
            self._lock(stack)
            stack.callback(self._clean)
            self._take_over()
            self._check_content()
            self.staging.make_folder()
            self.scratch.make_folder()
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def commit(self) -> None:
        """Put what is staged in the place of the earlier output."""
        with self.location.errors("write to", OSError), commit.pulse(self._run):
            self._check_owner()
            self._check_content()
            commit.write(self.staging / commit.SUCCESS, _SIGNATURE)
            commit.swap(self._run, self.location)

    def _check_owner(self) -> None:
        # A later run names itself the owner and then looks for a pulse. This one has started
        # its pulse and now looks at the owner: so either that run waits, or this one gives up.
        if commit.read(self._owner) != self._token:
            raise InputError(
                f"a later run has taken over {self.location}; give each run its own OUTPUT"
            )

    def _check_apart(self) -> None:
        output = self.location
        for given in self._inputs:
            with given.errors("read"):
                if is_glob(given):
                    label = output / "labels" / "part-000000-00000.parquet"
                    overlap = given.fs.protocol == output.fs.protocol and would_match(
                        given, label.path
                    )
                else:
                    overlap = _holds(str(given.resolve()), str(output))
            if overlap or _holds(str(output), str(given.resolve())):
                raise InputError(
                    f"OUTPUT {output} overlaps the input {given}; choose another folder"
                )
        if output.is_local and (output / "labels").exists():  # The input may hold links into it.
            for file in list_files(self._inputs):
                if _holds(str(output), file.name):
                    raise InputError(
                        f"the input {file.location} lies in OUTPUT {output}; choose another folder"
                    )

    def _check_content(self) -> None:
        output = self.location
        if output.exists() and not output.is_dir():
            raise InputError(f"OUTPUT {output} is a file; name a folder")
        # Only our own folders are entered: a mistyped OUTPUT may hold millions of files.
        names = [name for name in output.names() if name not in (_WORK, ".DS_Store")]
        for folder in ("labels", "cores"):
            if folder in names and (output / folder).is_dir():
                names.remove(folder)
                inside = (output / folder).files()
                names += [f"{folder}/{name}" for name in inside if not name.endswith(".DS_Store")]
        others = [name for name in names if not _SURELY_OURS.fullmatch(name)]
        if len(others) < len(names) or commit.read(output / commit.SUCCESS) == _SIGNATURE:
            others = [name for name in others if not _MAYBE_OURS.fullmatch(name)]
        if others:
            raise InputError(
                f"OUTPUT {output} holds {others[0]}, which gridpeak did not write; "
                "choose a new or empty folder"
            )
        if names and not self._overwrite:
            raise InputError(
                f"OUTPUT {output} holds an earlier result; add --overwrite to replace it"
            )

    def _lock(self, stack: ExitStack) -> None:
        """Make the folder, and turn away a second run on this machine. The lock dies with us."""
        if not self.location.is_local or sys.platform == "win32":
            return
        import fcntl

        folder = Path(self.location.path)
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, handle)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another run is writing to {folder}; wait for it, or choose another OUTPUT"
            ) from None
        except OSError:
            pass  # Some network file systems have no locks. The owner file protects those.
        if is_new:
            stack.callback(_remove_if_empty, self.location)

    def _take_over(self) -> None:
        """Become the one run that may commit, and clear away those that came before."""
        # They are listed first: a run makes its folder only after it has named itself the owner.
        earlier = [self._work / name for name in self._work.names() if _TOKEN.fullmatch(name)]
        commit.write(self._owner, self._token)
        for run in earlier:
            commit.wait_for(run)
            if commit.is_unfinished(run, self.location):
                with commit.pulse(run):
                    self._check_owner()
                    commit.undo(run, self.location)
            commit.discard(run, self.location)

    def _clean(self) -> None:
        with suppress(Exception):  # What is left, the next run clears away.
            commit.discard(self._run, self.location)
            if commit.read(self._owner) == self._token:
                self._owner.remove()
            _remove_if_empty(self._work)


def _holds(folder: str, path: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def _remove_if_empty(folder: Location) -> None:
    if folder.is_local:
        with suppress(OSError):
            Path(folder.path).rmdir()
