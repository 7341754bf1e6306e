"""What every command that writes an OUTPUT shares: opening it, labelling, and publishing."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from gridpeak.errors import NoRowsError
from gridpeak.evaluation.examples import example_rows, write_examples
from gridpeak.evaluation.summary import build_summary, empty_summary
from gridpeak.execution.connect import connect
from gridpeak.execution.runner import Runner, one_blas_thread
from gridpeak.log import Log
from gridpeak.model.format import find_model, load_model, save_model
from gridpeak.model.model import Model
from gridpeak.model.tracking import unchanged
from gridpeak.options import Options
from gridpeak.options.keywords import Path
from gridpeak.options.requirements import enforce
from gridpeak.rows.constrained import Pairs
from gridpeak.steps.label import Labelled, LabelPass
from gridpeak.steps.labeller import Labeller
from gridpeak.steps.strata import StrataPlan
from gridpeak.storage.frames import FrameKind
from gridpeak.storage.inputs import FileSource, require_unchanged, source_locations
from gridpeak.storage.labels import Destination
from gridpeak.storage.location import Location
from gridpeak.storage.manifest import (
    CORES,
    EXAMPLES,
    LABELS,
    MODEL,
    OUTLINES,
    REPORT,
    STATE_ENDING,
    SUMMARY,
)
from gridpeak.storage.output import Output
from gridpeak.storage.retry import StorageError
from gridpeak.storage.tables.finding import from_catalog
from gridpeak.storage.temporary import TemporaryOutput
from gridpeak.text.console import announce, announce_snapshot
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.kernels.arrays import WIDE
lazy from gridpeak.evaluation.outlines import outlines
lazy from gridpeak.storage.pairs import read_constraints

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
    saved_in: Location | None  # the folder of that model
    published: list[Result] = field(default_factory=list)  # the result, once it is staged

    @property
    def log(self) -> Log:
        return self.runner.log

    def pairs(self) -> Pairs | None:
        """The constraints file's pairs, if there are any."""
        if not self.options.constraints:
            return None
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
        to, plan, keys = None, None, tuple[str, ...]()
        if carry is not None:
            keep, metadata = self.options.keep, self.source.metadata
            waits = not self.runner.is_here
            to = Destination(folder, run, carry, metadata, name, first_part, waits)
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
        threads = nullcontext() if model.reader.n_dimensions >= WIDE else one_blas_thread()
        with ThreadPoolExecutor(1) as pool:  # A large state waits for the disk meanwhile.
            saved = pool.submit(_store, model, staging, with_state=is_fit)
            with self.log.step("describe"), threads:
                summary = build_summary(judged, labelled) | sections
        saved.result()
        summary = self._signed(summary, options.require)
        strata = labelled and labelled.strata
        examples = example_rows(strata, options.label_column) if strata else None
        files = self._label_files()
        if examples is not None:
            with staging.errors("write", StorageError):
                write_examples(examples, staging / EXAMPLES)
        home = replace(self.home, labels=files)
        named = tuple(map(str, files))
        result = Result(model, summary, tuple(compared), str(folder), named, home, examples)
        if "geo" in model.parameters:
            _write_text(json.dumps(outlines(judged, labelled, summary)), staging / OUTLINES)
        if options.report and is_fit:
            with self.log.step("report"), one_blas_thread():
                shown = options.examples and examples is not None
                _write_text(result.report(options.projection, examples=shown), staging / REPORT)
        return self._finish(result)

    def excusing_no_rows(self) -> AbstractContextManager[None]:
        return _excusing_no_rows(self.options, self.saved)

    def unless_empty(self, work: Callable[[Job], Result]) -> Result:
        """The result of `work`, or the saved model if there are no rows and that is allowed."""
        with self.excusing_no_rows():
            if self.source.parts:
                return work(self)
        assert self.saved is not None
        return self.pass_on(self.saved)

    def check_no_rows(self) -> None:
        """Hold an input with no rows against --require. Few figures mean anything then."""
        rows = {} if self.options.allow_empty else {"n_rows": 0}
        enforce(self.options.require, rows | {"snapshot": self.source.snapshot or {}})

    def pass_on(self, model: Model, **sections: Any) -> Result:
        """Publish the saved model, with the summary of no rows."""
        self.check_no_rows()
        staging, is_fit = self.output.staging, self.call.command != "predict"
        summary = empty_summary(model) | (unchanged() if is_fit else {}) | sections
        summary = self._signed(summary, ())
        save_model(model, staging / MODEL, with_state=is_fit)
        if is_fit and self.saved_in:
            with staging.errors("write", StorageError):
                for name in (cores := self.saved_in / CORES).files():
                    (staging / CORES / name).write((cores / name).read())
        home = replace(self.home, labels=self._label_files())
        return self._finish(
            Result(model, summary, (), str(home.folder), tuple(map(str, home.labels)), home)
        )

    def _label_files(self) -> tuple[Location, ...]:
        """Where the staged labels will lie."""
        with (staged := self.output.staging / LABELS).errors("write", StorageError):
            return tuple(self.output.location / LABELS / name for name in staged.files())

    def _signed(self, summary: dict[str, Any], conditions: Sequence[str]) -> dict[str, Any]:
        """The summary with its command and timings, if it meets the conditions."""
        summary = self.call.signed(summary, self.options) | {"timings": self.log.timings}
        if self.source.snapshot:
            summary["snapshot"] = self.source.snapshot
        outcomes = enforce(conditions, summary)
        if open_ := [one["condition"] for one in outcomes if one["met"] is None]:
            said = f"not checked, as this run has no such figure: {'; '.join(open_)}"
            self.log.say("require", said, unchecked=open_)
        return summary | {"requirements": outcomes}

    def _finish(self, result: Result) -> Result:
        self.log.timings["total"] = self.log.elapsed
        text = json.dumps(result.summary, indent=1, allow_nan=False)
        _write_text(text, self.output.staging / SUMMARY)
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
    paths = [] if kind else list(map(from_catalog, paths_of(inputs)))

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
        saved_in = find_model(earlier, secrets).parent if earlier else None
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
        source = FileSource([], pa.schema([]))
        with _excusing_no_rows(options, saved):
            source = (open_frame if kind else open_files)(
                command, paths, options, saved, out.scratch
            )
        if kind and options.keep is not None:  # A frame's index is not among its columns.
            options = replace(options, keep=(*options.keep, *source.metadata.index_columns))
        if source.snapshot:
            announce_snapshot(source.snapshot, log)
            call = replace(
                call, options=replace(call.options, snapshot=source.snapshot["id"] or None)
            )
        n_parts, files = len(source.parts), source_locations(source)
        with connect(options, log, n_parts=n_parts, readable=files, writable=out.staging) as runner:
            yield (job := Job(call, options, source, out, home, runner, saved, saved_in))
        require_unchanged(source)
        for result in job.published:
            out.commit()
            after_commit.enter_context(suppress(OSError, KeyboardInterrupt))
            announce(result.summary, result.output, log)


@contextmanager
def _excusing_no_rows(options: Options, saved: Model | None) -> Iterator[None]:
    """Go on after an input with no rows, if that is allowed and there is a model to pass on."""
    try:
        yield
    except NoRowsError as error:
        if not options.allow_empty:
            enforce(options.require, {"n_rows": 0})
            raise
        if saved is None:
            raise InputError(
                f"{error.with_flags}. Without --previous there is no model to pass on"
            ) from None


def _store(model: Model, staging: Location, *, with_state: bool) -> None:
    save_model(model, staging / MODEL, with_state=with_state)
    with staging.errors("write", StorageError):
        for name in [MODEL, MODEL + STATE_ENDING][: 1 + with_state]:
            (staging / name).sync()


def _write_text(text: str, location: Location) -> None:
    with location.errors("write", StorageError):
        location.write(text.encode())
