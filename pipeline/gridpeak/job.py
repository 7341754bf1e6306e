"""What every command that writes an OUTPUT shares: opening it, labelling, and publishing."""

import json
import pathlib
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any

import pyarrow as pa

from .constrained import Pairs
from .deploy import connect
from .log import Log
from .model import Model
from .model_file import FILE_NAME, load_model, save_model
from .options import Options, arguments
from .result import Result
from .runner import Runner
from .source import Source
from .steps.label import Destination, Labelled, Labeller, LabelPass
from .storage.inputs import open_input, source_locations
from .storage.location import Location, redact
from .storage.output import Output
from .summary import summarise

_SUMMARY = "summary.json"

Path = str | pathlib.Path
Inputs = Path | Sequence[Path]


@dataclass(frozen=True)
class Job:
    """One run of a command, from its opened input to its committed output."""

    command: tuple[str, ...]  # the words that repeat it
    options: Options
    source: Source
    output: Output
    runner: Runner
    saved: Model | None  # the command's MODEL, or that of --previous

    @property
    def log(self) -> Log:
        return self.runner.log

    def pairs(self) -> Pairs | None:
        """The constraints file's pairs, if there are any."""
        if not self.options.constraints:
            return None
        from .storage.pairs import read_constraints

        file = Location.of(self.options.constraints, self.options.storage_options)
        a, b, must = read_constraints(file)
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
    ) -> Labelled:
        """Write the rows with their labels and the `carry` columns; with None, only count them.

        The model that was `fitted` to these rows may have counted them exactly already.
        """
        known = fitted.exact_clusters if fitted else None
        folder, name = self.output.staging / "labels", self.options.label_column
        to = None if carry is None else Destination(folder, carry, name)
        with self.log.step("label"):
            work = LabelPass(labeller, to, self.options.truth, sample_size, tally=known is None)
            labelled = work.run(self.source, self.runner)
        if fitted and known is not None:
            return labelled._replace(counts=fitted.digest.counts, clusters=known)
        labelled.counts.check(labeller.reader.features, self.options.max_invalid)
        return labelled

    def standing(self, model: Model) -> Result:
        """The result of the earlier run whose output this job leaves as it is."""
        with (self.output.location / _SUMMARY).open("rb") as file:
            return Result(str(self.output.location), model, json.load(file))

    def publish(
        self,
        model: Model,
        labelled: Labelled | None = None,
        compared: Sequence[Model] = (),
        **sections: Any,
    ) -> Result:
        """Write the model, the summary (with these further `sections`) and the report; commit."""
        staging = self.output.staging
        summary = summarise(model, labelled) | sections
        summary |= {"command": shlex.join(self.command), "timings": self.log.timings}
        result = Result(str(self.output.location), model, summary, tuple(compared))
        save_model(model, staging / FILE_NAME)
        if self.options.report and self.command[1] != "predict":
            with self.log.step("report"), (staging / "report.html").open("wb") as file:
                file.write(result.report(self.options.projection).encode())
        self.log.timings["total"] = self.log.elapsed
        with (staging / _SUMMARY).open("wb") as file:
            file.write(json.dumps(summary, indent=1, allow_nan=False).encode())
        self.output.commit()
        result.announce(self.log)
        return result


@contextmanager
def start(
    command: str, options: Options, inputs: Inputs, output: Path, model: Path | None = None
) -> Iterator[Job]:
    """Claim the output, open the model and the input, and connect to Dask."""
    log, secrets = Log(options.log_format, quiet=options.quiet), options.storage_options
    paths: list[Any] = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    named = [str(Location.of(path, secrets)) for path in (model, *paths, output) if path]
    words = ("gridpeak", command, *named, *map(redact, arguments(command, options)))
    with Output(output, inputs=paths, overwrite=options.overwrite, storage_options=secrets) as out:
        # The model may lie in the output, which is whole again only now if a commit was killed.
        earlier = model or options.previous
        saved = load_model(earlier, secrets) if earlier else None
        if model and saved:
            options = options.resuming(saved.algorithm, saved.parameters)
        source = Source([], pa.schema([]))
        if command != "recut":
            skip = saved.digest.files if saved and command == "update" else None
            source = open_input(paths, filter=options.filter, storage_options=secrets, skip=skip)
        n_parts, files = len(source.parts), source_locations(source)
        with connect(options, log, n_parts=n_parts, readable=files, writable=out.staging) as runner:
            yield Job(words, options, source, out, runner, saved)
