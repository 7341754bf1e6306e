"""Cluster: from the cells to a model. It reads no rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gridpeak.methods import METHODS
from gridpeak.model.levels import ranks_by_weight
from gridpeak.model.model import Model, to_cluster_ids
from gridpeak.model.state import State
from gridpeak.model.tracking import inherit_ids, remembered_ids
from gridpeak.options import LENGTHS, Options
from gridpeak_algorithms.cells import MANY_VALUES, Cells
from gridpeak_algorithms.clustering import NOISE, Clustering
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.grid.offsets import pool_around

from .grid import has_many_centres


def cluster(state: State, options: Options, previous: Model | None = None) -> Model:
    """Run the options' algorithm on the cells. It may follow the clusters of a `previous` model."""
    values = offered(state, options)
    if previous and _both_choose_their_clusters(previous, options):
        values["previous"] = remembered_ids(previous, state.cells)
    clustering = METHODS[options.algorithm].fit(state.cells, **values)
    return assemble(state, clustering, options, values["rows"])


def cluster_each(state: State, options: Options, ks: Sequence[int | None]) -> Iterator[Model]:
    """A model for each of the rising `ks`. A last None asks for the algorithm's own choice."""
    values = offered(state, options)
    clusterings = METHODS[options.algorithm].sweep(state.cells, ks, **values)
    for k, clustering in zip(ks, clusterings, strict=True):
        yield assemble(state, clustering, replace(options, k=k), values["rows"])


def cut_again(old: Model, options: Options) -> Model:
    """Another clustering of a model's cells. Ids that have been kept from run to run still are."""
    new = cluster(old.state, _as_listed(old, options))
    return inherit_ids(old, new)[0] if old.inherits_ids else new


def cluster_grown(old: Model, state: State, options: Options) -> Model:
    """Cluster a state that has more rows than that of `old`, at the same resolution."""
    if options.centres:  # They name cells, which have changed.
        return cluster(state, replace(options, k=len(options.centres), centres=None))
    if options.level is None:
        return cluster(state, options, old)
    # Levels come and go as the data grows, so the nearest in its number of clusters is taken.
    default = cluster(state, replace(options, level=None))
    sizes = np.array(default.require_levels().n_clusters)
    level = int(abs(np.log1p(sizes) - np.log1p(len(old.ids))).argmin())
    return cluster(state, _as_listed(default, replace(options, level=level)))


def assemble(state: State, clustering: Clustering, options: Options, rows: Cells) -> Model:
    """The model of a clustering, with its clusters numbered by falling weight or as in --init."""
    if (rule := clustering.rule) is None:
        members, labels = _with_pinned_rows(state, clustering)
    elif clustering.of_rows is None or state.survey.sample.complete:
        members, labels = rows, rule.labels(rows.mean)
    else:
        members, labels = rows, clustering.of_rows
    weight = np.bincount(labels + 1, members.weight, clustering.n_clusters + 1)[1:]
    ids = np.arange(len(weight), dtype=np.int32)
    if not options.init:
        ids = ranks_by_weight(weight, members.weight.sum())
    if rule is not None and rule.centres.size > MANY_VALUES:
        clusters = pool_around(members, labels, rule.centres, ids)
    else:
        clusters = members.pool(to_cluster_ids(ids, labels))
    clustering = replace(clustering, of_rows=None)
    return Model.of(options.algorithm, options.stored(), state, clustering, ids, clusters)


def offered(state: State, options: Options) -> dict[str, Any]:
    """What an algorithm may ask for: its options, converted from the user's units, and more."""
    transform, values = state.reader.transform, options.changed("algorithm", "recut")
    for name in values.keys() & LENGTHS:
        values[name] = transform.to_straight(values[name])
    if options.density:
        values["density"] = float(np.exp(np.log(options.density) - state.log_stretch))
    if options.min_cluster_size:
        values["min_cluster_size"] = max(1, round(options.min_cluster_size * state.coverage))
    if options.init:
        values["init"] = state.reader.points_of(options.init, "each centre of --init")
        values.setdefault("k", len(options.init))
    rows = state.all_sampled if has_many_centres(options, state.reader.n_dimensions) else state.rows
    more = {"rows": rows, "constraints": state.constraints, "transform": transform}
    return values | more | {"seed": options.seed}


def _both_choose_their_clusters(previous: Model, options: Options) -> bool:
    """Borders that a user asked for are no evidence, and one who asks now gets just that."""
    asked = (
        value
        for name in ("k", "centres", "level")
        for value in (previous.parameters.get(name), getattr(options, name))
    )
    return previous.algorithm == options.algorithm and all(value is None for value in asked)


def _as_listed(old: Model, options: Options) -> Options:
    """Options under which --level N gives the level that `old` lists as N.

    The algorithm numbers the levels of its default cut. A cut by k or by centres lists others, and
    constraints hold only at the level that was cut. There, a level is cut anew: around the densest
    cell of each of its clusters or, to leave the constraints room, to as many clusters.
    """
    k, centres = old.parameters.get("k"), old.parameters.get("centres")
    levels, level = old.clustering.levels, options.level
    if level is None or levels is None or not (k or centres or old.pins):
        return options
    sizes = old.require_levels().n_clusters
    if level >= len(sizes):
        raise InputError(f"the model has the levels 0 to {len(sizes) - 1}; lower --level")
    if level == levels.own:
        return replace(options, level=None, k=k, centres=centres)
    if old.pins:
        return replace(options, level=None, k=sizes[level])
    by_density = np.argsort(-old.clustering.details["rho"], kind="stable")
    labels, first = np.unique(levels.labels[level][by_density], return_index=True)
    return replace(options, level=None, centres=tuple(by_density[first[labels != NOISE]].tolist()))


def _with_pinned_rows(state: State, clustering: Clustering) -> tuple[Cells, np.ndarray]:
    """The cells and their labels, with each constrained row that left its cell's cluster apart."""
    cells, constraints = state.cells, state.constraints
    if constraints is None or clustering.pinned is None:
        return cells, clustering.labels
    moved = clustering.pinned != clustering.labels[constraints.cell]
    home, each = constraints.cell[moved], cells.weight / cells.count
    count = np.maximum(cells.count - np.bincount(home, minlength=len(cells)), 0)
    stay = replace(cells, count=count, weight=each * count).take(count > 0)
    members = Cells.concatenate([stay, Cells.of_points(constraints.points[moved], each[home])])
    return members, np.concatenate([clustering.labels[count > 0], clustering.pinned[moved]])
