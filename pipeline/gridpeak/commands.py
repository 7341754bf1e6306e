"""The commands that fit and apply a model. Keywords are the command line's options."""

from dataclasses import replace
from typing import Any

from gridpeak_algorithms.errors import InputError

from .columns import adopt_reader, carried_columns, choose_reader
from .fitting import cluster, fit_model
from .history import drift, inherit_ids
from .job import Inputs, Job, Path, start
from .model import Model, ModelLabeller
from .model_file import find_model, load_model
from .options import DECLARED, Options
from .reader import Reader
from .result import Result
from .updating import fold_in

_PREDICT_SAMPLE = 4096  # rows on which the silhouette of new rows is judged


def run(input: Inputs, output: Path, **options: Any) -> Result:
    """Fit a model to INPUT and label every row."""
    with start("run", Options.parse("run", options), input, output) as job:
        carry = carried_columns(job.source, job.options)
        model, sections = _fit(job)
        labelled = job.label(ModelLabeller.of(model, add=job.options.add), carry)
        return job.publish(model, labelled, **sections)


def fit(input: Inputs, output: Path, **options: Any) -> Result:
    """Fit a model to INPUT, without writing labels."""
    with start("fit", Options.parse("fit", options), input, output) as job:
        model, sections = _fit(job)
        return job.publish(model, **sections)


def predict(model: Path, input: Inputs, output: Path, **options: Any) -> Result:
    """Label the rows of INPUT with a saved model."""
    fitted, parsed = _resume("predict", model, options)
    home = find_model(model, parsed.storage_options)
    with start("predict", parsed, input, output, model=model) as job:
        if str(home).startswith(f"{job.output.location}/"):
            raise InputError("OUTPUT holds the model; give predict a folder of its own")
        reader = adopt_reader(fitted.digest.reader, job.source, parsed)
        carry = carried_columns(job.source, parsed)
        labelled = job.label(ModelLabeller.of(fitted, reader, parsed.add), carry, _PREDICT_SAMPLE)
        return job.publish(fitted, labelled, drift=drift(fitted, labelled.clusters, job.log))


def update(model: Path, input: Inputs, output: Path, **options: Any) -> Result:
    """Add the new files of INPUT to a model's cells, cluster again, and label the new rows."""
    old, parsed = _resume("update", model, options)
    if old.algorithm == "dbscan":
        raise InputError("dbscan is exact and cannot be updated; run it again on all rows")
    parsed = replace(parsed, weight=parsed.weight or old.digest.reader.weight)
    with start("update", parsed, input, output, model=model, skip=old.digest.files) as job:
        if not job.source.parts:
            job.log.say("update", "the model has already counted every file; it stays as it is")
            return job.publish(old, changes=inherit_ids(old, old)[1])
        reader = adopt_reader(old.digest.reader, job.source, parsed)
        carry = carried_columns(job.source, parsed)
        digest = fold_in(old.digest, job.source, reader, parsed, job.runner)
        with job.log.step("cluster"):
            new, changes = inherit_ids(old, cluster(digest, parsed))
        labelled = job.label(ModelLabeller.of(new, reader, parsed.add), carry)
        return job.publish(new, labelled, changes=changes)


def recut(model: Path, output: Path, **options: Any) -> Result:
    """Cluster a model's cells again, with another k or other centres. Reads no rows."""
    old, parsed = _resume("recut", model, options)
    if old.algorithm == "dbscan" or parsed.constraints != old.parameters.get("constraints"):
        raise InputError("dbscan and new --constraints need the rows; use `gridpeak run`")
    with start("recut", parsed, [], output, model=model) as job:
        with job.log.step("cluster"):
            new = cluster(old.digest, parsed)
        return job.publish(new)


def reader_for(job: Job, previous: Model | None = None) -> Reader:
    """The reader of a fit, announced."""
    options = job.options
    if previous is None:
        reader = choose_reader(job.source, options)
    else:
        reader = adopt_reader(previous.digest.reader, job.source, options)
        kept = {"features": reader.features, **previous.parameters}
        for name, value in options.changed("cells").items():
            if name in ("features", "geo", "metric", "scale") and value != kept.get(name):
                raise InputError(f"--previous keeps its own --{name}; leave that option out")
    job.log.say("features", ", ".join(reader.features), features=reader.features)
    return reader


def _fit(job: Job) -> tuple[Model, dict[str, Any]]:
    options = job.options
    previous = load_model(options.previous, options.storage_options) if options.previous else None
    model = fit_model(job.source, reader_for(job, previous), options, job.runner, job.pairs())
    if previous is None:
        return model, {}
    model, changes = inherit_ids(previous, model)
    return model, {"changes": changes}


def _resume(command: str, path: Path, given: dict[str, Any]) -> tuple[Model, Options]:
    """A saved model, and this command's options laid over those that it was fitted with."""
    options = Options.parse(command, given)
    model = load_model(path, options.storage_options)
    kept = {name: value for name, value in model.parameters.items() if name in DECLARED}
    new = options.changed("algorithm", "recut")
    if new.keys() & {"k", "centres", "distance"}:
        kept |= {"k": None, "centres": None, "distance": None, "init": None}
    if command == "update":
        kept["centres"], kept["k"] = None, kept.get("k") or len(kept.get("centres") or ()) or None
    options = replace(options, **(kept | new), algorithm=model.algorithm)
    options.check_algorithm()
    return model, options
