"""The commands that fit and apply a model. Keywords are the command line's options."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from gridpeak.methods import METHODS
from gridpeak.model.model import Model
from gridpeak.model.tracking import drift, inherit_ids
from gridpeak.options import Options
from gridpeak.options.keywords import (
    FitOptions,
    Path,
    PredictOptions,
    RecutOptions,
    RunOptions,
    UpdateOptions,
)
from gridpeak.options.python import command
from gridpeak.rows.reader import Reader
from gridpeak.steps.cluster import cluster_grown, cut_again
from gridpeak.steps.fit import Workspace, build_state
from gridpeak.steps.labeller import Labeller
from gridpeak.storage.manifest import CORES
from gridpeak.text.features import reasons
from gridpeak_algorithms.errors import InputError

from .columns import adopt_reader, carried_columns, choose_reader
from .job import Job, start
from .opening import Inputs
from .result import Result
from .standing import Kept, standing_labels

_SCORED_ROWS = 8192  # drawn for the silhouette where the survey's sample cannot serve


@command
def run(input: Inputs, output: Path | None = None, **options: Unpack[RunOptions]) -> Result:
    """Fit a model to the input, and write every row with its cluster.

    The output gets `labels/`, the model and its state, `summary.json` and `report.html`.

    Parameters
    ----------
    {input}
    {output}
    {options}

    Returns
    -------
    Result
        The summary, the model, and where the labels are.

    Raises
    ------
    InputError
        For bad input or options. Nothing is written then.

    Examples
    --------
    >>> result = gridpeak.run("data/sample", "out", features=["x", "y"], algorithm="kmeans", k=8)
    >>> result.n_clusters
    8
    """
    with start("run", Options.parse("run", options), input, output) as job:
        return job.unless_empty(partial(_fit, writes_labels=True))


@command
def fit(input: Inputs, output: Path | None = None, **options: Unpack[FitOptions]) -> Result:
    """Fit a model to the input, without writing labels.

    This spares one read of the rows. Sizes and scores are then estimates.

    Parameters
    ----------
    {input}
    {output}
    {options}

    Returns
    -------
    Result
        The summary and the model.

    Raises
    ------
    InputError
        For bad input or options. Nothing is written then.

    Examples
    --------
    >>> gridpeak.fit("data/sample", "out", features="x,y", k=5).n_clusters
    5
    """
    with start("fit", Options.parse("fit", options), input, output) as job:
        return job.unless_empty(partial(_fit, writes_labels=False))


@command
def predict(
    model: Path, input: Inputs, output: Path | None = None, **options: Unpack[PredictOptions]
) -> Result:
    """Label rows with a saved model.

    The summary's `drift` says how far these rows lie from those of the fit.

    Parameters
    ----------
    model : Result, str or path-like
        The OUTPUT of an earlier fit, or a model file.
    {input}
    {output}
    {options}

    Returns
    -------
    Result
        The summary of these rows, and where their labels are.

    Raises
    ------
    InputError
        For bad input or options. Nothing is written then.

    Examples
    --------
    >>> _ = gridpeak.fit("data/sample", "model", features="x,y", filter="date=2026-01-01")
    >>> "drift" in gridpeak.predict("model", "data/sample", "out", keep="id").summary
    True
    """
    with start("predict", Options.parse("predict", options), input, output, model) as job:
        if job.saved_in and job.saved_in.is_same(job.output.location):
            raise InputError("OUTPUT holds the model; give predict a folder of its own")
        return job.unless_empty(_predict)


@command
def update(
    model: Path, input: Inputs, output: Path | None = None, **options: Unpack[UpdateOptions]
) -> Result:
    """Add the input's new files to a model, cluster again, and label the new rows.

    Files that the model has counted are skipped. Clusters that survive keep their ids.

    Parameters
    ----------
    model : Result, str or path-like
        The OUTPUT of an earlier fit, or a model file with its state beside it.
    {input}
    {output}
    {options}

    Returns
    -------
    Result
        The new model, and a summary of the new rows with the `changes` to the clusters.

    Raises
    ------
    InputError
        For bad input or options. Nothing is written then.

    Examples
    --------
    >>> _ = gridpeak.fit("data/sample", "model", features="x,y", filter="date=2026-01-01")
    >>> "changes" in gridpeak.update("model", "data/sample", "out").summary
    True
    """
    with start("update", Options.parse("update", options), input, output, model) as job:
        kept = standing_labels(job.output, _saved(job), job.source)
        with job.excusing_no_rows():
            if job.source.parts:
                return _update(job, kept)
        return _update_with_no_rows(job, kept)


@command
def recut(model: Path, output: Path | None = None, **options: Unpack[RecutOptions]) -> Result:
    """Cluster a model's cells again, with another k, another level or other settings.

    No rows are read. Options that are left out stay as in the fit.

    Parameters
    ----------
    model : Result, str or path-like
        The OUTPUT of an earlier fit, or a model file with its state beside it.
    {output}
    {options}

    Returns
    -------
    Result
        The new model, which `predict` can apply.

    Raises
    ------
    InputError
        For bad input or options. Nothing is written then.

    Examples
    --------
    >>> _ = gridpeak.fit("data/sample", "model", features="x,y", filter="date=2026-01-01")
    >>> gridpeak.recut("model", "out", k=3).n_clusters
    3
    """
    with start("recut", Options.parse("recut", options), [], output, model) as job:
        old = _saved(job)
        if job.options.constraints or job.options.passes:
            raise InputError("--constraints and --passes need the rows; use `gridpeak run`")
        with job.log.step("cluster"):
            new = cut_again(old, job.options)
        return job.publish(new)


def reader_for(job: Job) -> Reader:
    """How the job reads its input: as the saved model did, if there is one."""
    options = job.options
    if job.saved is None:
        reader = choose_reader(job.source, options)
    else:
        reader = adopt_reader(job.saved.reader, job.source, options)
    job.log.say("features", ", ".join(reader.features), features=reader.features)
    if reader.left_out and job.saved is None:
        said = f"{reasons(reader.left_out)}; name any that you want in --features"
        job.log.say("left out", said, left_out=dict(reader.left_out))
    return reader


def _fit(job: Job, *, writes_labels: bool) -> Result:
    carry = carried_columns(job.source, job.options) if writes_labels else None
    options, scratch, method = job.options, job.output.scratch, METHODS[job.options.algorithm]
    labelling = carry is not None or bool(options.truth)
    # On an object store, the round trips for cached keys could cost more than they spare.
    workspace = Workspace(scratch, job.output.staging / CORES, labelling and scratch.is_local)
    given = job.source, reader_for(job), options, job.runner, workspace, job.pairs()
    model, finder = method.driver.fit_model(*given, previous=job.saved)
    sections: dict[str, Any] = {}
    if job.saved:
        model, sections["changes"] = inherit_ids(job.saved, model)
        sections["drift"] = drift(job.saved, model.clusters, model.reader, job.log)
    if not labelling:
        return job.publish(model, None, **sections)
    labeller, n_scored = Labeller(model, finder, add=options.add), _SCORED_ROWS * method.exact
    labelled = job.label(model, labeller, carry, sample_size=n_scored, fitted=True)
    return job.publish(model, labelled, **sections)


def _predict(job: Job) -> Result:
    fitted, add = _saved(job), job.options.add
    if not job.options.weight and fitted.reader.weight in job.source.schema.names:
        job = replace(job, options=replace(job.options, weight=fitted.reader.weight))
    carry, reader = carried_columns(job.source, job.options), reader_for(job)
    finder = fitted.method.driver.finder(fitted, job.saved_in and job.saved_in / CORES)
    labeller = Labeller(fitted, finder, reader, add)
    labelled = job.label(fitted, labeller, carry, sample_size=_SCORED_ROWS)
    return job.publish(fitted, labelled, drift=drift(fitted, labelled.clusters, reader, job.log))


def _update(job: Job, kept: Kept) -> Result:
    old = _saved(job)
    settings = replace(job.options, weight=job.options.weight or old.reader.weight)
    if kept.names and "levels" in settings.add:
        raise InputError(
            "only `cluster` keeps its ids in an update, so the new levels would not match the "
            "labels in OUTPUT; give this update an OUTPUT of its own"
        )
    carry = carried_columns(job.source, settings)
    reader = reader_for(replace(job, options=settings))
    former = set(job.source.moved.values())
    files = {name: one for name, one in old.state.files.items() if name not in former}
    state = build_state(
        job.source, reader, settings, job.runner, old=replace(old.state, files=files)
    )
    with job.log.step("cluster"):
        new, changes = inherit_ids(old, cluster_grown(old, state, settings))
    labeller = Labeller(new, reader=reader, add=settings.add)
    labelled = job.label(new, labeller, carry, sample_size=_SCORED_ROWS, first_part=kept.next_part)
    kept.stage(job.output)
    moved = drift(old, labelled.clusters, reader, job.log)
    return job.publish(new, labelled, changes=changes, drift=moved, n_rows_kept=kept.n_rows)


def _update_with_no_rows(job: Job, kept: Kept) -> Result:
    """The clusters stay. A table's rows may still have been compacted or deleted."""
    job.log.say("update", "there are no rows that the model has not counted; it stays as it is")
    old = _saved(job)
    files = old.state.files | (job.source.files if job.source.snapshot else {})
    if kept.in_place and files == old.state.files:
        job.check_no_rows()
        return Result.load(job.output.location)
    kept.stage(job.output)
    new = replace(old, known_state=replace(old.state, files=files))
    return job.pass_on(new, n_rows_kept=kept.n_rows)


def _saved(job: Job) -> Model:
    assert job.saved is not None
    return job.saved
