"""The commands that fit and apply a model. Keywords are the command line's options."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gridpeak_algorithms.errors import InputError

from .columns import adopt_reader, carried_columns, choose_reader
from .fitting import cluster, cut_again, fit_model
from .history import drift, inherit_ids
from .job import Inputs, Job, Path, start
from .model import Model
from .model_file import find_model
from .options import Options
from .reader import Reader
from .result import Result
from .standing import standing_labels
from .storage.manifest import CORES
from .updating import fold_in

_SCORED_ROWS = 8192  # drawn for the silhouette where the survey's sample cannot serve


def run(input: Inputs, output: Path, **options: Any) -> Result:
    """Fit a model to INPUT and label every row."""
    with start("run", Options.parse("run", options), input, output) as job:
        return _fit(job, carried_columns(job.source, job.options))


def fit(input: Inputs, output: Path, **options: Any) -> Result:
    """Fit a model to INPUT, without writing labels."""
    with start("fit", Options.parse("fit", options), input, output) as job:
        return _fit(job, None)


def predict(model: Path, input: Inputs, output: Path, **options: Any) -> Result:
    """Label the rows of INPUT with a saved model."""
    with start("predict", Options.parse("predict", options), input, output, model) as job:
        fitted, add = _saved(job), job.options.add
        home = find_model(model, job.options.storage_options).parent
        if home.is_same(job.output.location):
            raise InputError("OUTPUT holds the model; give predict a folder of its own")
        if not job.options.weight and fitted.digest.reader.weight in job.source.schema.names:
            job = replace(job, options=replace(job.options, weight=fitted.digest.reader.weight))
        carry, reader = carried_columns(job.source, job.options), reader_for(job)
        labeller = fitted.labeller(reader, add, home / CORES)
        labelled = job.label(labeller, carry, sample_size=_SCORED_ROWS)
        return job.publish(
            fitted, labelled, drift=drift(fitted, labelled.clusters, reader, job.log)
        )


def update(model: Path, input: Inputs, output: Path, **options: Any) -> Result:
    """Add the new files of INPUT to a model's cells, cluster again, and label the new rows."""
    with start("update", Options.parse("update", options), input, output, model) as job:
        old = _saved(job)
        if old.algorithm == "dbscan":
            raise InputError("dbscan is exact and cannot be updated; run it again on all rows")
        kept = standing_labels(job.output, old, job.source)
        if not job.source.parts:
            job.log.say("update", "the model has already counted every file; it stays as it is")
            if kept.in_place:
                return Result.load(job.output.location)
            return job.publish(old, changes=inherit_ids(old, old)[1])
        settings = replace(job.options, weight=job.options.weight or old.digest.reader.weight)
        if settings.centres:  # They name cells, which are about to change.
            settings = replace(settings, k=len(settings.centres), centres=None)
        carry = carried_columns(job.source, settings)
        reader = reader_for(replace(job, options=settings))
        digest = fold_in(old.digest, job.source, reader, settings, job.runner)
        with job.log.step("cluster"):
            new, changes = inherit_ids(old, cluster(digest, settings))
        labeller = new.labeller(reader, settings.add)
        labelled = job.label(labeller, carry, sample_size=_SCORED_ROWS, first_part=kept.next_part)
        kept.stage(job.output)
        return job.publish(new, labelled, changes=changes, n_rows_kept=kept.n_rows)


def recut(model: Path, output: Path, **options: Any) -> Result:
    """Cluster a model's cells again, with another k or other centres. Reads no rows."""
    with start("recut", Options.parse("recut", options), [], output, model) as job:
        old = _saved(job)
        if old.algorithm == "dbscan" or job.options.constraints or job.options.passes:
            raise InputError("dbscan, --constraints and --passes need the rows; use `gridpeak run`")
        with job.log.step("cluster"):
            new = cut_again(old, job.options)
        return job.publish(new)


def reader_for(job: Job) -> Reader:
    """How the job reads its input: as the saved model did, if there is one."""
    options = job.options
    if job.saved is None:
        reader = choose_reader(job.source, options)
    else:
        reader = adopt_reader(job.saved.digest.reader, job.source, options)
    job.log.say("features", ", ".join(reader.features), features=reader.features)
    return reader


def _fit(job: Job, carry: Sequence[str] | None) -> Result:
    labelling = carry is not None or bool(job.options.truth)
    model, labeller, n_scored = _fitted(job, reader_for(job), labelling)
    sections: dict[str, Any] = {}
    if job.saved:
        model, sections["changes"] = inherit_ids(job.saved, model)
    if not labelling:
        return job.publish(model, None, **sections)
    labeller = replace(labeller, ids=model.ids, add=job.options.add)
    labelled = job.label(labeller, carry, sample_size=n_scored, fitted=model)
    return job.publish(model, labelled, **sections)


def _fitted(job: Job, reader: Reader, labelling: bool) -> tuple[Model, Any, int]:
    """The model, the labeller of the fitted rows, and how many rows to draw for scores."""
    given, scratch = (job.source, reader, job.options, job.runner), job.output.scratch
    if job.options.algorithm == "dbscan":
        from .dbscan import fit_dbscan

        return *fit_dbscan(*given, cores=job.output.staging / CORES, scratch=scratch), _SCORED_ROWS
    # On an object store, a trail's round trips could cost more than they spare.
    return *fit_model(*given, job.pairs(), scratch if labelling and scratch.is_local else None), 0


def _saved(job: Job) -> Model:
    assert job.saved is not None
    return job.saved
