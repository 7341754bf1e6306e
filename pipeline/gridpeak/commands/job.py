"""What every command that writes an OUTPUT shares: opening it, labelling, and publishing."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from gridpeak.evaluation.examples import example_rows, write_examples
from gridpeak.evaluation.summary import build_summary
from gridpeak.execution.connect import connect
from gridpeak.execution.runner import Runner, one_blas_thread
from gridpeak.log import Log
from gridpeak.model.format import load_model, save_model
from gridpeak.model.model import Model
from gridpeak.options import Options
from gridpeak.options.keywords import Path
from gridpeak.rows.constrained import Pairs
from gridpeak.steps.label import Labelled, LabelPass
from gridpeak.steps.labeller import Labeller
from gridpeak.steps.strata import StrataPlan
from gridpeak.storage.frames import FrameKind
from gridpeak.storage.inputs import FileSource, source_locations
from gridpeak.storage.labels import Destination
from gridpeak.storage.location import Location
from gridpeak.storage.manifest import EXAMPLES, LABELS, MODEL, OUTLINES, REPORT, SUMMARY
from gridpeak.storage.output import Output
from gridpeak.storage.retry import StorageError
from gridpeak.storage.temporary import TemporaryOutput
from gridpeak.text.console import announce
from gridpeak_algorithms.errors import InputError

from .invocation import Invocation
from .opening import Inputs, open_files, open_frame, paths_of
from .result import Home, Result


@dataclass(frozen=True)
class Job:
    """One run of a command, from its opened input to its committed output."""

    call: Invocation
    options: Options
    source: FileSource
    output: Output
    home: Home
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
        model: Model,
        labeller: Labeller,
        carry: Sequence[str] | None,
        *,
        sample_size: int = 0,
        fitted: bool = False,
        first_part: int = 0,
    ) -> Labelled:
        """Write the rows with their labels and the `carry` columns; with None, only count them.

        A model that was `fitted` to these rows may have counted them exactly already.
        """
        known = model.exact_clusters if fitted else None
        folder, name, run = self.output.staging / LABELS, self.options.label_column, self.output.run
        to = (
            None
            if carry is None
            else Destination(folder, run, carry, self.source.metadata, name, first_part)
        )
        plan, keys = None, tuple[str, ...]()
        if carry is not None:
            keep, metadata = self.options.keep, self.source.metadata
            keys = tuple(one for one in self.source.partition_keys if keep is None or one in keep)
            kept = pa.schema([self.source.schema.field(one) for one in (*carry, *keys)])
            n_rows = None if self.options.filter else self.source.n_rows
            n_rows = model.state.counts.n_valid if fitted else n_rows
            plan = StrataPlan.of(model, labeller.reader, kept, n_rows, metadata.index_columns)
        with self.log.step("label"):
            truth = self.options.truth
            work = LabelPass(labeller, to, truth, sample_size, known is None, plan, keys)
            labelled = work.run(self.source, self.runner)
        if known is not None:
            return labelled._replace(counts=model.state.counts, clusters=known)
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
        staging, folder, options = self.output.staging, self.output.location, self.options
        # The state holds rows of the fit, which the readers of other rows' labels need not see.
        is_fit = self.call.command != "predict"
        judged = model if is_fit else replace(model, known_state=None)
        with self.log.step("describe"), one_blas_thread():  # Its products are small.
            summary = build_summary(judged, labelled) | sections
        summary = self.call.signed(summary, options) | {"timings": self.log.timings}
        strata = labelled and labelled.strata
        examples = example_rows(strata, options.label_column) if strata else None
        with staging.errors("write", StorageError):
            files = tuple(folder / LABELS / name for name in (staging / LABELS).files())
            if examples is not None:
                write_examples(examples, staging / EXAMPLES)
        home = replace(self.home, labels=files)
        named = tuple(map(str, files))
        result = Result(model, summary, tuple(compared), str(folder), named, home, examples)
        save_model(model, staging / MODEL, with_state=is_fit)
        if "geo" in model.parameters:
            from gridpeak.evaluation.outlines import outlines

            _write_text(json.dumps(outlines(judged, labelled, summary)), staging / OUTLINES)
        if options.report and is_fit:
            with self.log.step("report"), one_blas_thread():
                shown = options.examples and examples is not None
                _write_text(result.report(options.projection, examples=shown), staging / REPORT)
        self.log.timings["total"] = self.log.elapsed
        _write_text(json.dumps(summary, indent=1, allow_nan=False), staging / SUMMARY)
        self.published.append(result)
        return result


@contextmanager
def start(
    command: str, options: Options, inputs: Inputs, output: Path | None, model: Path | None = None
) -> Iterator[Job]:
    """Claim the output, open the model and the input, and connect to Dask.

    The commit comes last, once Dask is closed, so a job that fails leaves the earlier result.
    """
    log, secrets = Log(options.log_format, quiet=options.quiet), options.storage_options
    kind = FrameKind.of(inputs)
    paths = [] if kind else paths_of(inputs)

    def named(path: Any) -> str:
        return str(Location.of(path, secrets))

    call = Invocation(
        command,
        options,
        None if model is None else named(model),
        None if kind else tuple(map(named, paths)),
        None if output is None else named(output),
    )
    temporary = TemporaryOutput() if output is None else None
    target: Any = temporary.path if temporary else output
    out = Output(target, inputs=paths, overwrite=options.overwrite, storage_options=secrets)
    home = Home(out.location, (), kind or FrameKind(), temporary)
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
        if kind:
            with log.step("frame"):
                folder = out.scratch / "frame"
                kind.write(inputs, folder, secrets, filtered=bool(options.filter))
            paths = [str(folder)]
            source = open_frame(command, paths, options, saved, out.scratch)
            if options.keep is not None:  # A frame's index is not among its columns.
                options = replace(options, keep=(*options.keep, *source.metadata.index_columns))
        else:
            source = open_files(command, paths, options, saved, out.scratch)
        n_parts, files = len(source.parts), source_locations(source)
        with connect(options, log, n_parts=n_parts, readable=files, writable=out.staging) as runner:
            yield (job := Job(call, options, source, out, home, runner, saved))
        for result in job.published:
            out.commit()
            after_commit.enter_context(suppress(OSError, KeyboardInterrupt))
            announce(result.summary, result.output, log)


def _write_text(text: str, location: Location) -> None:
    with location.errors("write", StorageError):
        location.write(text.encode())
