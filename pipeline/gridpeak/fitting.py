"""From rows to a model: survey, grid, summarise, cluster."""

from dataclasses import replace
from typing import Any

import numpy as np

from gridpeak_algorithms.atlas import Atlas
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE, Clustering
from gridpeak_algorithms.grid import Grid, sample_cells
from gridpeak_algorithms.layout import column_major
from gridpeak_algorithms.registry import ALGORITHMS
from gridpeak_algorithms.scaling import fit_scaling
from gridpeak_algorithms.space import Space
from gridpeak_algorithms.survey import Budget, Survey

from .constrained import Pairs
from .history import inherit_ids
from .log import Log
from .model import Digest, Model, ModelLabeller, public
from .options import LENGTHS, MAX_CELLS, Options, flag
from .reader import Reader
from .runner import Runner
from .source import Source
from .steps.label import Labeller, LabelPass
from .steps.summarise import summarise
from .steps.survey import survey
from .steps.trail import Trail, TrailLabeller
from .storage.location import Location


def fit_model(
    source: Source,
    reader: Reader,
    options: Options,
    runner: Runner,
    pairs: Pairs | None = None,
    scratch: Location | None = None,
) -> tuple[Model, Labeller]:
    """The model, and the labeller of these rows, which may follow a trail left in `scratch`."""
    by_centres = ALGORITHMS[options.algorithm].fits_on_sample
    by_cell_alone = not (by_centres or pairs or options.sample or "distance" in options.add)
    folder = scratch / "trail" if scratch and by_cell_alone else None
    digest = digest_rows(
        source, reader, options, runner, pairs, sample_will_do=by_centres, trail=folder
    )
    with runner.log.step("cluster"):
        model = cluster(digest, options)
    if options.passes:
        model = _lloyd_passes(model, source, options, runner)
    if not (folder and folder.exists()) or model.exact_clusters is None:
        return model, ModelLabeller.of(model)
    return model, TrailLabeller.of(model, folder)


def digest_rows(
    source: Source,
    reader: Reader,
    options: Options,
    runner: Runner,
    pairs: Pairs | None = None,
    *,
    sample_will_do: bool = False,
    trail: Location | None = None,
) -> Digest:
    """Survey, grid and summarise: two reads of the rows, or one where the sample can stand in.

    The folder `trail` is made only if a second read takes in every valid row.
    """
    log, budget = runner.log, budget_for(reader, options)
    with log.step("survey"):
        wanted = pairs.names if pairs else None
        counts, seen, named = survey(source, reader, options, runner, budget.sample, wanted)
        if pairs:
            named.check(pairs)
    with log.step("grid"):
        reader, seen = _widened(reader, seen)
        if not options.previous:
            reader = replace(reader, space=_choose_space(reader, seen, options, log))
        seen = seen.scaled(reader.space)
        from_sample = sample_will_do and not seen.sample.complete and seen.representative
        size = budget.cells
        if from_sample and options.k and not options.max_cells:
            size = min(size, max(2048, 16 * options.k))  # Only the search for centres needs cells.
        grid = Grid.build(seen.sample, size, options.seed)
    with log.step("summarise"):
        if seen.sample.complete or from_sample:
            cells = sample_cells(grid, seen.sample)
            cells = replace(cells, weight=cells.weight * (seen.weight / cells.weight.sum()))
        elif trail and seen.count == counts.n_valid:
            trail.make_folder()
            cells = summarise(source, reader, options, runner, grid, Trail.of(trail, grid, counts))
        else:
            cells = summarise(source, reader, options, runner, grid)
    atlas = Atlas(grid, cells)
    constraints = named.constraints(pairs, reader.space, atlas) if pairs else None
    drawn = options.sample or 1.0
    return Digest(reader, counts, seen, atlas, drawn, from_sample, constraints, source.files)


def cluster(digest: Digest, options: Options) -> Model:
    """Run the options' algorithm on the cells. Reads no rows."""
    algorithm, rows = ALGORITHMS[options.algorithm], digest.rows
    offered = _in_space(options, digest)
    offered |= {"rows": rows, "constraints": digest.constraints, "space": digest.reader.space}
    return assemble(digest, algorithm.fit(digest.atlas.cells, **offered), options, rows)


def assemble(digest: Digest, clustering: Clustering, options: Options, rows: Cells) -> Model:
    """The model of a clustering, with its clusters numbered by falling weight or as in --init."""
    if clustering.rule is not None:
        members, labels = rows, clustering.rule.labels(column_major(rows.mean))
    else:
        members, labels = _with_pinned_rows(digest, clustering)
    weight = np.bincount(labels + 1, members.weight, clustering.n_clusters + 1)[1:]
    ids = np.arange(len(weight), dtype=np.int32)
    if not options.init:  # Rounded, so that the order in which weights were summed breaks no tie.
        ids[np.argsort(-np.round(weight / members.weight.sum(), 12), kind="stable")] = ids.copy()
    clusters = members.pool(public(ids, labels))
    return Model(options.algorithm, options.stored(), digest, clustering, ids, len(ids), clusters)


def cut_again(old: Model, options: Options) -> Model:
    """Another clustering of a model's cells. Ids that have been kept from run to run still are."""
    new = cluster(old.digest, options)
    return inherit_ids(old, new)[0] if old.inherits_ids else new


def budget_for(reader: Reader, options: Options) -> Budget:
    """The budget asked for, or the default one with room for the clusters asked for."""
    usual = Budget.of(reader.n_dimensions).cells
    wanted = options.max_cells or min(max(usual, 8 * (options.k or 0)), MAX_CELLS)
    return Budget.of(reader.n_dimensions, wanted)


def _widened(reader: Reader, seen: Survey) -> tuple[Reader, Survey]:
    """Both in float64, if squared distances would leave the range of float32."""
    if reader.dtype == "float64" or 1e-12 < (seen.high - seen.low).max() < 1e15:
        return reader, seen
    sample = replace(seen.sample, points=seen.sample.points.astype(np.float64))
    return replace(reader, dtype="float64"), replace(seen, sample=sample)


def _choose_space(reader: Reader, seen: Survey, options: Options, log: Log) -> Space:
    by_units = options.scale in ("auto", "always")
    if reader.space.metric != "euclidean" or (by_units and any(reader.widths)):
        return reader.space
    method = "auto" if by_units else options.scale
    if (scaling := fit_scaling(seen.sample.points, seen.sample.weight, method)) is None:
        return reader.space
    units = "the columns are in different units"
    for name in options.changed("algorithm").keys() & LENGTHS if options.scale == "auto" else ():
        log.say("scale", f"{units}, but {flag(name)} is taken in those; see --scale always")
        return reader.space
    if by_units:
        log.say("scale", f"{units}, so they are rescaled to count alike")
    return Space("euclidean", *scaling)


def _in_space(options: Options, digest: Digest) -> dict[str, Any]:
    """The algorithm's options, converted from the user's units."""
    space, values = digest.reader.space, options.changed("algorithm", "recut")
    for name in values.keys() & LENGTHS:
        values[name] = space.to_straight(values[name])
    if options.density:
        values["density"] = float(np.exp(np.log(options.density) - digest.log_stretch))
    if options.min_cluster_size:
        values["min_cluster_size"] = max(1, round(options.min_cluster_size * digest.coverage))
    if options.init:
        values["init"] = digest.reader.points_of(options.init, "each centre of --init")
        values.setdefault("k", len(options.init))
    return values | {"seed": options.seed}


def _with_pinned_rows(digest: Digest, clustering: Clustering) -> tuple[Cells, np.ndarray]:
    """The cells and their labels, with each constrained row that left its cell's cluster apart."""
    cells, constraints = digest.atlas.cells, digest.constraints
    if constraints is None or clustering.pinned is None:
        return cells, clustering.labels
    moved = clustering.pinned != clustering.labels[constraints.cell]
    home, each = constraints.cell[moved], cells.weight / cells.count
    count = np.maximum(cells.count - np.bincount(home, minlength=len(cells)), 0)
    stay = replace(cells, count=count, weight=each * count).take(count > 0)
    members = Cells.concatenate([stay, Cells.of_points(constraints.points[moved], each[home])])
    return members, np.concatenate([clustering.labels[count > 0], clustering.pinned[moved]])


def _lloyd_passes(model: Model, source: Source, options: Options, runner: Runner) -> Model:
    """Move each K-means centre to the exact mean of its rows, until none moves.

    Where the sample held every row, the fit has done that already.
    """
    from gridpeak_algorithms.kmeans import Centres

    digest = model.digest
    for _ in range(0 if digest.smallest_visible == 1 else options.passes or 0):
        with runner.log.step("lloyd"):
            exact = LabelPass(ModelLabeller.of(model)).run(source, runner).clusters
        exact = exact.take((exact.weight > 0) & (exact.key != NOISE))
        centres = model.centres.copy()
        centres[np.argsort(model.ids)[exact.key]] = digest.reader.space.project(exact.mean)
        if np.array_equal(centres, model.centres):
            break
        rule = Centres(centres)
        labels = rule.labels(digest.atlas.cells.mean)
        model = assemble(
            digest, replace(model.clustering, rule=rule, labels=labels), options, exact
        )
    return model
