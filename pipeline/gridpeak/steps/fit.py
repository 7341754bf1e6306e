"""From rows to a model, for every algorithm that works on cells."""

from dataclasses import replace
from typing import NamedTuple

from gridpeak.execution.runner import Runner
from gridpeak.methods import METHODS
from gridpeak.model.model import Model
from gridpeak.model.state import State
from gridpeak.options import Options
from gridpeak.rows.constrained import Pairs
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Source
from gridpeak.storage.location import Location
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.grid.bottom_k import Sample
from gridpeak_algorithms.grid.grid import Grid, sample_cells
from gridpeak_algorithms.grid.misfits import MisfitDraw
from gridpeak_algorithms.grid.survey import Survey

from .cluster import cluster
from .grid import (
    budget_for,
    build_grid,
    keeps_cells,
    lean_size,
    leaves_for,
    limit_for,
    needs_few_cells,
)
from .key_cache import CachedKeyFinder, KeyCache
from .labeller import Finder, ValueFinder
from .lloyd import lloyd_passes
from .refine import Refiner
from .summarise import summarise
from .survey import survey
from .transform import prepare
from .update import fold_in, with_like_ids


class Workspace(NamedTuple):
    """The folders that a fit may write to. All workers see them."""

    scratch: Location | None = None  # lasts until the fitted rows are labelled
    cores: Location | None = None  # for rows that the model needs later
    caches_keys: bool = False  # whether writing each row's cell key to `scratch` will pay


def fit_model(
    source: Source,
    reader: Reader,
    options: Options,
    runner: Runner,
    workspace: Workspace,
    pairs: Pairs | None = None,
    previous: Model | None = None,
) -> tuple[Model, Finder]:
    """The model, and the quickest finder of these rows' labels."""
    by_centres = METHODS[options.algorithm].centre_based
    by_cell_alone = not (by_centres or pairs or options.sample or options.adds_need_points)
    scratch = workspace.scratch if workspace.caches_keys and by_cell_alone else None
    keys = scratch and scratch / "keys"
    state = build_state(
        source, reader, options, runner, pairs, sample_will_do=by_centres, keys=keys
    )
    with runner.log.step("cluster"):
        model = cluster(state, options, previous)
    model = lloyd_passes(model, source, options, runner)
    if keys and keys.exists() and model.exact_clusters is not None:
        return model, CachedKeyFinder.of(model, keys)
    return model, ValueFinder.of(model)


def finder(model: Model, cores: Location | None) -> Finder:
    """The finder of new rows' labels."""
    return ValueFinder.of(model)


def build_state(
    source: Source,
    reader: Reader,
    options: Options,
    runner: Runner,
    pairs: Pairs | None = None,
    *,
    old: State | None = None,
    sample_will_do: bool = False,
    keys: Location | None = None,
) -> State:
    """Survey, grid and summarise: two reads of the rows, or one where the sample can stand in.

    A grid that proves too coarse is refined, which takes more. The rows are added to an `old`
    state, if there is one. The folder `keys` is made, for each row's cell key, only if a second
    read takes in every valid row.
    """
    log, budget = runner.log, budget_for(reader, options, old)
    with log.step("survey"):
        wanted = pairs.names if pairs else None
        reader, found = survey(source, reader, options, runner, budget.sample, wanted)
        counts, new, named, words = found
        if pairs:
            named.check(pairs, impute=reader.impute)

    def with_old(new: Survey, size: int) -> Survey:
        return Survey.merge(with_like_ids([old.survey, new]), size) if old else new

    def is_from_sample() -> bool:
        return sample_will_do and not new.sample.complete and new.representative

    with log.step("grid"):
        if old is None:
            reader, new = prepare(reader, new, words, options, log)
            budget = budget_for(reader, options)
        seen = with_old(new := new.scaled(reader.transform), budget.sample)
        size = budget.cells if sample_will_do else leaves_for(budget, seen, options)
        if is_from_sample() and options.k and not options.max_cells:
            size = min(size, max(2048, 16 * options.k))  # Only the search for centres needs cells.
        if is_lean := needs_few_cells(options, reader.n_dimensions):
            size = lean_size(seen.sample, size)
        some = replace(seen, sample=seen.sample.head(16 * size)) if is_lean else seen
        grid = build_grid(some, new, old, size, options.seed)

    def enlarge(size: int) -> Sample:
        nonlocal new, seen
        if old is None or old.survey.sample.complete:  # Else its rows are gone.
            with log.step("survey"):
                new = survey(source, reader, options, runner, size)[1].survey
                seen = with_old(new := new.scaled(reader.transform), size)
        return seen.sample

    def read_cells(grid: Grid) -> tuple[Cells, Sample]:
        cache = None
        if keys and new.count == counts.n_valid:
            keys.make_folder()
            cache = KeyCache.of(keys, grid, counts)
        misfits = MisfitDraw.of(grid, seen.sample, new.count, options.seed)
        with log.step("summarise"):
            return summarise(source, reader, options, runner, grid, misfits, cache)

    refiner = Refiner(limit_for(reader, options), options.seed, log)
    if old and keeps_cells(old):
        refiner.check(grid, seen.sample)
    elif not (sample_will_do and (options.k or options.init or options.eps)):
        grid = refiner.all_over(grid, seen.sample, enlarge)
    from_sample = is_from_sample()
    if new.sample.complete or from_sample:
        with log.step("summarise"):
            cells = sample_cells(
                grid, new.sample.head(16 * size) if is_lean and from_sample else new.sample
            )
            cells = replace(cells, weight=cells.weight * (new.weight / cells.weight.sum()))
    else:
        grid, cells = refiner.in_places(grid, seen.sample, read_cells)
    drawn, notes = options.sample or 1.0, tuple(refiner.notes)
    state = State(reader, counts, seen, grid, cells, drawn, from_sample, None, source.files, notes)
    if pairs:
        return replace(state, constraints=named.constraints(pairs, reader.transform, state.index))
    return fold_in(old, state) if old else state
