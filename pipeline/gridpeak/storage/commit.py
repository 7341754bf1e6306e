"""Replaces the content of OUTPUT in steps that can be undone, with no need of an atomic rename.

A run works in a folder of its own, which holds:

    new/       what it has written
    old/       the earlier output, set aside during the commit
    pulse      there during the commit, and rewritten every second while the run lives
    placing    there once old/ is complete: from then on, what lies in OUTPUT is new

`_SUCCESS` leaves OUTPUT first and comes last, both in a commit and when one is undone.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from .location import Location

SUCCESS = "_SUCCESS"
ENTRIES = ("labels", "cores", "model.gridpeak", "summary.json", "report.html", SUCCESS)
LEASE = 10.0  # seconds without a pulse after which a committing run counts as dead


def swap(run: Location, output: Location) -> None:
    """Set the earlier output aside and put the new one in its place, or else undo that."""
    try:
        for name in reversed(ENTRIES):
            (output / name).move(run / "old" / name)
        write(run / "placing", "")
        for name in ENTRIES:
            (run / "new" / name).move(output / name)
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
        (run / "pulse").remove()  # From here on, the folder is only litter.
        with suppress(OSError):  # A late task may be writing there.
            run.remove()


@contextmanager
def pulse(run: Location) -> Iterator[None]:
    """Show other runs that this one is committing and alive."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(LEASE / 10):
            with suppress(Exception):  # A missed beat is no reason to stop.
                write(run / "pulse", uuid4().hex)

    write(run / "pulse", uuid4().hex)
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def wait_for(run: Location) -> None:
    """Return once another run is not committing, or has died. Clocks need not agree."""
    last, since = None, time.monotonic()
    while (beat := read(run / "pulse")) is not None and time.monotonic() - since < LEASE:
        if beat != last:
            last, since = beat, time.monotonic()
        time.sleep(LEASE / 50)


def write(location: Location, text: str) -> None:
    with location.open("wb") as file:
        file.write(text.encode())


def read(location: Location) -> str | None:
    try:
        return location.fs.cat_file(location.path).decode(errors="replace")
    except FileNotFoundError:
        return None
