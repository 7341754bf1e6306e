"""What a job tells its user: progress bars on a terminal, else plain or JSON lines on stderr."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import Progress


class Log:
    def __init__(self, form: str = "text", *, quiet: bool = False) -> None:
        self.form, self.quiet = form, quiet
        self.timings: dict[str, float] = {}
        self.started = time.perf_counter()

    @property
    def interactive(self) -> bool:
        return not self.quiet and self.form == "text" and sys.stderr.isatty()

    @property
    def elapsed(self) -> float:
        return round(time.perf_counter() - self.started, 3)

    def say(self, event: str, message: str, **facts: Any) -> None:
        if self.quiet and event != "error":
            return
        if self.form == "json":
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            line = json.dumps({"time": now, "event": event, "message": message, **facts})
        else:
            line = printable(f"{event}: {message}")
        print(line, file=sys.stderr, flush=True)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Time a step and say when it is done."""
        start = time.perf_counter()
        yield
        seconds = time.perf_counter() - start
        self.timings[name] = round(self.timings.get(name, 0) + seconds, 3)
        self.say(name, f"done in {seconds:.2f} s", seconds=round(seconds, 3))

    @contextmanager
    def bar(self, name: str, total: int) -> Iterator[Callable[[], None]]:
        """A progress bar, and the function that moves it on by one."""
        with Progress(console=Console(stderr=True), transient=True) as progress:
            task = progress.add_task(name, total=total)
            yield lambda: progress.advance(task)


def printable(text: str) -> str:
    """One line with no control characters: names from the data must not drive the terminal."""
    return "".join(char if char.isprintable() else " " for char in text)
