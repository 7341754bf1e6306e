"""The command line. It builds its options from `options/` and imports nothing heavy."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn
lazy import json

import click

import gridpeak
from gridpeak_algorithms.errors import InputError
lazy from gridpeak.commands.questions import write_suggestions
lazy from gridpeak.storage.redact import redact

from .errors import RequirementError
from .log import Log
from .options import DECLARED, FLAG, flag, switch, taken_by

_COMMANDS = {
    "run": ("INPUT OUTPUT", "Fit a model, then label every row."),
    "fit": ("INPUT OUTPUT", "Fit a model, without writing labels."),
    "predict": ("MODEL INPUT OUTPUT", "Label rows with a saved model."),
    "update": ("MODEL INPUT OUTPUT", "Add new files to a model's cells and cluster again."),
    "recut": ("MODEL OUTPUT", "Cluster a model's cells again, reading no rows."),
    "sweep": ("INPUT OUTPUT", "Try several numbers of clusters and recommend one."),
    "compare": ("INPUT OUTPUT", "Run several algorithms on the same cells."),
}


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(gridpeak.__version__, prog_name="gridpeak")
def cli() -> None:
    """Cluster data that is too big for memory: Parquet in, labelled Parquet out."""


@cli.command()
@click.argument("model")
@click.option("-n", "--pairs", "n", type=click.IntRange(1, 100_000), default=20, show_default=True)
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="Default: standard output.")
def suggest(model: str, n: int, output: str | None) -> None:
    """Write the pairs of rows that are most worth a constraint, as a file to fill in."""
    write_suggestions(model, n, output)


@cli.command()
@click.argument("model")
@click.option("--box", multiple=True, metavar="x=0..5,y=..2", help="Ranges of features.")
@click.option("--density", type=float, help="List the regions above this weight per volume.")
def query(model: str, box: tuple[str, ...], density: float | None) -> None:
    """Describe a box or the dense regions from a model's cells, as JSON. Reads no rows."""
    click.echo(json.dumps(gridpeak.query(model, box=",".join(box), density=density), indent=1))


def _option(name: str) -> click.Option:
    declared = DECLARED[name]
    kind, text = declared.metadata["type"], declared.metadata["help"]
    names = ["-k", flag(name), name] if name in ("k", "ks") else [flag(name), name]
    if kind is FLAG:
        on, off = switch(name, on=True), switch(name, on=False)
        return click.Option([f"{on}/{off}", name], default=None, help=text)
    if declared.default and not isinstance(declared.default, tuple):
        text += f" Default: {declared.default}."
    repeats = getattr(kind, "separator", None) is not None
    metavar = kind.name if repeats else None
    return click.Option(names, type=kind, help=text, metavar=metavar, multiple=repeats)


def _callback(command: str) -> Callable[..., None]:
    def call(**given: Any) -> None:
        for name, value in given.items():
            if name in DECLARED and isinstance(value, tuple):  # A list option may be repeated.
                given[name] = sum(value, ()) if value else None
        click.get_current_context().obj.update(given)
        try:
            getattr(gridpeak, command)(**given)
        except KeyboardInterrupt:  # click would print an empty line, which is no JSON.
            raise click.Abort from None

    return call


for _name, (_paths, _text) in _COMMANDS.items():
    _arguments = [
        click.Argument([path.lower()], nargs=-1 if path == "INPUT" else 1, required=True)
        for path in _paths.split()
    ]
    _params: list[click.Parameter] = [*_arguments, *map(_option, taken_by(_name))]
    cli.add_command(click.Command(_name, callback=_callback(_name), params=_params, help=_text))


def _interrupt_again(fault: Any) -> None:
    """An interrupt is swallowed if it lands in one of numba's C callbacks, so send it anew."""
    if fault.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, signal.raise_signal, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(fault)


def _tune_process() -> None:
    """Settings for a process that runs one job and ends. Each saves a few percent."""
    gc.set_threshold(1_000_000)  # Most objects are modules'.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # Idle threads would spin for 0.1 s.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "10000")  # Arrow keeps freed memory for 10 s.
    bytes(30_000_000)  # Once it has freed a block this large, glibc keeps smaller ones for reuse.


def main() -> None:
    """The program. It collects no garbage on exit."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that staged files are removed
    sys.unraisablehook = _interrupt_again
    _tune_process()
    try:
        execute()
        for number in signal.SIGTERM, signal.SIGINT:  # The result is in place, so the job is done.
            signal.signal(number, signal.SIG_IGN)
    finally:
        gc.freeze()


def execute() -> None:
    """Exit with 0 when done, 2 for bad input or options, 3 for a failed --require, else 1."""
    state: dict[str, Any] = {}

    def fail(status: int, message: str, **facts: Any) -> NoReturn:
        message = redact(message, state.get("storage_options"))
        Log(state.get("log_format") or "text").say("error", message, status=status, **facts)
        sys.exit(status)

    try:
        cli.main(prog_name="gridpeak", standalone_mode=False, obj=state)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        fail(2, f"{error.format_message()} See `gridpeak --help`.")
    except InputError as error:
        fail(2, error.with_flags)
    except RequirementError as error:
        fail(3, str(error), failed=error.failed)
    except click.Abort:
        fail(1, "interrupted")
    except (OSError, MemoryError) as error:
        fail(1, f"{type(error).__name__}: {error}")
