"""What every command that writes an OUTPUT shares: opening it, labelling, and publishing."""

import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import pyarrow as pa

from gridpeak.evaluation.summary import build_summary
from gridpeak.execution.connect import connect
from gridpeak.execution.runner import Runner
from gridpeak.log import Log
from gridpeak.model.format import load_model, save_model
from gridpeak.model.model import Model
from gridpeak.options import Options, arguments
from gridpeak.options.keywords import Path
from gridpeak.rows.constrained import Pairs
from gridpeak.steps.label import Labelled, LabelPass
from gridpeak.steps.labeller import Labeller
from gridpeak.storage.inputs import FileSource, TextStyle, open_input, source_locations
from gridpeak.storage.labels import Destination
from gridpeak.storage.location import Location
from gridpeak.storage.manifest import LABELS, MODEL, REPORT, SUMMARY
from gridpeak.storage.output import Output
from gridpeak.storage.redact import redact
from gridpeak.storage.retry import StorageError
from gridpeak.text.console import announce
from gridpeak_algorithms.errors import InputError

from .result import Result

Inputs = Path | Sequence[Path]


@dataclass(frozen=True)
class Job:
    """One run of a command, from its opened input to its committed output."""

    command: tuple[str, ...]  # the words that repeat it
    options: Options
    source: FileSource
    output: Output
    runner: Runner
    saved: Model | None  # the command's MODEL, or that of --previous
    published: list[Result] = field(default_factory=list)  # the result, once it is staged

    @property
    def log(self) -> Log:
        return self.runner.log

    def pairs(self) -> Pairs | None:
        """The constraints file's pairs, if there are any."""
        if not self.options.constraints:
            return None
        from gridpeak.storage.pairs import read_constraints

        file = Location.of(self.options.constraints, self.options.storage_options)
        a, b, must = read_constraints(file, self.options.encoding)
        self.log.say("constraints", f"{len(must):,} answered pairs", pairs=len(must))
        id_type = self.source.schema.field(self.options.id).type
        return Pairs.of(a, b, must, id_type) if len(must) else None

    def label(
        self,
        labeller: Labeller,
        carry: Sequence[str] | None,
        *,
        sample_size: int = 0,
        fitted: Model | None = None,
        first_part: int = 0,
    ) -> Labelled:
        """Write the rows with their labels and the `carry` columns; with None, only count them.

        The model that was `fitted` to these rows may have counted them exactly already.
        """
        known = fitted.exact_clusters if fitted else None
        folder, name, run = self.output.staging / LABELS, self.options.label_column, self.output.run
        to = (
            None
            if carry is None
            else Destination(folder, run, carry, self.source.metadata, name, first_part)
        )
        with self.log.step("label"):
            work = LabelPass(labeller, to, self.options.truth, sample_size, tally=known is None)
            labelled = work.run(self.source, self.runner)
        if fitted and known is not None:
            return labelled._replace(counts=fitted.state.counts, clusters=known)
        labelled.counts.check(labeller.reader, self.options.max_invalid)
        return labelled

    def publish(
        self,
        model: Model,
        labelled: Labelled | None = None,
        compared: Sequence[Model] = (),
        **sections: Any,
    ) -> Result:
        """Write the model, the summary (with these further `sections`) and the report.

        They are committed when the job's block ends.
        """
        staging, home = self.output.staging, self.output.location
        summary = build_summary(model, labelled) | sections
        summary |= {"command": shlex.join(self.command), "timings": self.log.timings}
        with staging.errors("list", StorageError):
            files = tuple(str(home / LABELS / name) for name in (staging / LABELS).files())
        result = Result(model, summary, tuple(compared), str(home), files)
        # The state holds rows of the fit, which the readers of other rows' labels need not see.
        is_fit = self.command[1] != "predict"
        save_model(model, staging / MODEL, with_state=is_fit)
        if self.options.report and is_fit:
            with self.log.step("report"):
                _write_text(result.report(self.options.projection), staging / REPORT)
        self.log.timings["total"] = self.log.elapsed
        _write_text(json.dumps(summary, indent=1, allow_nan=False), staging / SUMMARY)
        self.published.append(result)
        return result


@contextmanager
def start(
    command: str, options: Options, inputs: Inputs, output: Path, model: Path | None = None
) -> Iterator[Job]:
    """Claim the output, open the model and the input, and connect to Dask.

    The commit comes last, once Dask is closed, so a job that fails leaves the earlier result.
    """
    log, secrets = Log(options.log_format, quiet=options.quiet), options.storage_options
    paths: list[Any] = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    named = [str(Location.of(path, secrets)) for path in (model, *paths, output) if path]
    words = ("gridpeak", command, *named, *map(redact, arguments(command, options)))
    out = Output(output, inputs=paths, overwrite=options.overwrite, storage_options=secrets)
    with ExitStack() as after_commit, out:
        # The model may lie in the output, which is whole again only now if a commit was killed.
        earlier = model or options.previous
        saved = load_model(earlier, secrets) if earlier else None
        if saved and not saved.method.supports(command):
            raise InputError(
                f"{saved.algorithm} is exact, so {command} would need all rows; use `gridpeak run`"
            )
        if saved and command != "predict":
            saved.require_state()
        if saved and model:
            options = options.resuming(saved.algorithm, saved.parameters)
        elif saved:
            options = options.following(saved.parameters, saved.reader.features)
        source = _open(command, paths, options, saved, out.scratch)
        n_parts, files = len(source.parts), source_locations(source)
        with connect(options, log, n_parts=n_parts, readable=files, writable=out.staging) as runner:
            yield (job := Job(words, options, source, out, runner, saved))
        for result in job.published:
            out.commit()
            after_commit.enter_context(suppress(OSError, KeyboardInterrupt))
            announce(result.summary, result.model.reader.names, result.output, log)


def _write_text(text: str, location: Location) -> None:
    with location.errors("write", StorageError):
        location.write(text.encode())


def _open(
    command: str, paths: Sequence[Path], options: Options, saved: Model | None, scratch: Location
) -> FileSource:
    if command == "recut":
        return FileSource([], pa.schema([]))
    roles = [options.id, options.weight, options.truth]
    if saved:
        reader = saved.reader
        roles = [*reader.features, reader.id, reader.weight, *roles]
    names = [*(options.keep or ()), *options.named_columns(), *filter(None, roles)]
    return open_input(
        paths,
        scratch,
        filter=options.filter,
        storage_options=options.storage_options,
        style=TextStyle(options.encoding, options.decimal, options.quoting),
        names=names,
        skip=saved.state.files if saved and command == "update" else None,
        allow_removed=options.allow_removed,
    )
