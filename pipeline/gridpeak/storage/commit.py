"""Replaces the content of OUTPUT in steps that can be undone, with no need of an atomic rename.

A run works in a folder of its own, which holds:

    claim      there until a later run has committed
    new/       what it has written
    old/       the earlier output, set aside during the commit
    pulse      there while it commits or waits to, and rewritten every second while the run lives
    placing    there once old/ is complete: from then on, what lies in OUTPUT is new

`_SUCCESS` leaves OUTPUT first and comes last, both in a commit and when one is undone.
"""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal
from uuid import uuid4

from .location import Location
from .manifest import ENTRIES, SUCCESS

LEASE = 10.0  # seconds without a pulse after which a committing run counts as dead
_RUN = re.compile("[0-9a-f]{16,32}")


def runs_in(work: Location) -> list[Location]:
    return [work / name for name in work.entries() if _RUN.fullmatch(name)]


def swap(run: Location, output: Location) -> None:
    """Set the earlier output aside and put the new one in its place, or else undo that."""
    try:
        for name in reversed(ENTRIES):
            (output / name).move(run / "old" / name)
        (run / "placing").write(b"")
        run.sync()
        for name in ENTRIES:
            output.sync()  # so that `_SUCCESS` reaches the disk last, too
            (run / "new" / name).move(output / name)
        output.sync()
    finally:
        undo(run, output)


def is_unfinished(run: Location, output: Location) -> bool:
    """Whether this run's commit has changed OUTPUT and not reached its end."""
    if not (run / "pulse").exists() or (output / SUCCESS).exists():
        return False
    return (run / "placing").exists() or bool((run / "old").files())


def undo(run: Location, output: Location) -> None:
    """Bring the earlier output back if the commit is unfinished. Safe to stop and to repeat."""
    if is_unfinished(run, output):
        if (run / "placing").exists():
            for name in ENTRIES:
                (output / name).remove()
            (run / "placing").remove()
        for name in ENTRIES:
            (run / "old" / name).move(output / name)


def discard(run: Location, output: Location) -> None:
    """Delete a run's folder, unless the earlier output is still to be brought back from it."""
    if not is_unfinished(run, output):
        (run / "claim").remove()
        (run / "pulse").remove()  # From here on, the folder is only litter.
        with suppress(OSError):  # A late task may be writing there.
            run.remove()


@contextmanager
def turn(run: Location, output: Location) -> Iterator[None]:
    """Keep other runs from changing OUTPUT, and first undo any commit that a dead one began.

    This is Burns's one-bit lock, which needs only reads and writes. A run starts its pulse and
    then looks for others. Of two that see each other, the one with the higher name steps back.
    """
    while True:
        with _pulse(run, output):
            others = [one for one in runs_in(run.parent) if one.path != run.path]
            states = {one: _watch(one, until_gone=one.path > run.path) for one in others}
            if "alive" not in states.values():
                for dead in (one for one in others if states[one] == "dead"):
                    undo(dead, output)
                    discard(dead, output)
                yield
                return
        for other in (one for one in others if states[one] == "alive"):
            _watch(other, until_gone=True)


@contextmanager
def _pulse(run: Location, output: Location) -> Iterator[None]:
    """Show other runs that this one is alive. An unfinished commit leaves its last beat behind."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(LEASE / 10):
            with suppress(Exception):  # A missed beat is no reason to stop.
                (run / "pulse").write(uuid4().hex.encode())

    (run / "pulse").write(uuid4().hex.encode())
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        if not is_unfinished(run, output):
            (run / "pulse").remove()


def _watch(run: Location, *, until_gone: bool) -> Literal["gone", "dead", "alive"]:
    """Wait until a run's pulse is gone, has stood still for the lease, or beats.

    Only this machine's clock is used, so the clocks of two runs need not agree.
    """
    last, since = _beat(run), time.monotonic()
    while last is not None:
        if time.monotonic() - since > LEASE:
            return "dead"
        time.sleep(LEASE / 50)
        if (beat := _beat(run)) != last:
            if beat is not None and not until_gone:
                return "alive"
            last, since = beat, time.monotonic()
    return "gone"


def _beat(run: Location) -> bytes | None:
    with suppress(FileNotFoundError):
        return (run / "pulse").read()
    return None
