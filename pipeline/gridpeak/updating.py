"""Folding new rows into a digest without reading the old ones."""

from dataclasses import replace

import numpy as np

from gridpeak_algorithms.atlas import Atlas
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.grid import Grid, sample_cells
from gridpeak_algorithms.layout import column_major
from gridpeak_algorithms.regrid import regrid
from gridpeak_algorithms.survey import Survey

from .arrays import NO_ID
from .fitting import budget_for
from .model import Digest
from .options import Options
from .reader import Reader
from .runner import Runner
from .steps.counts import RowCounts
from .steps.summarise import summarise
from .steps.survey import survey
from .storage.inputs import FileSource


def fold_in(
    old: Digest, source: FileSource, reader: Reader, options: Options, runner: Runner
) -> Digest:
    """The digest of the old rows and those of `source`, in the old space.

    While the old sample held every distinct row, the result is that of a fresh fit. After that,
    each old cell goes whole to the new cell that holds its mean.
    """
    log, budget = runner.log, budget_for(reader, options)
    with log.step("survey"):
        counts, new, _ = survey(source, reader, options, runner, budget.sample)
        new = new.scaled(reader.space)
        seen = Survey.merge(_with_like_ids([old.survey, new]), budget.sample)
    with log.step("grid"):
        if old.survey.sample.complete or old.from_sample:
            grid = Grid.build(seen.sample, budget.cells, options.seed)
        else:
            grid = regrid(old.atlas, seen.sample, new.sample, budget.cells, options.seed)
    with log.step("summarise"):
        if new.sample.complete:
            cells = sample_cells(grid, new.sample)
        else:
            cells = summarise(source, reader, options, runner, grid)
        atlas = Atlas(grid, Cells.merge([_rehoused(old, grid), cells]))
    constraints = old.constraints and replace(
        old.constraints, cell=atlas.locate(column_major(old.constraints.points))[0]
    )
    counts, former = RowCounts.merge([old.counts, counts]), set(source.moved.values())
    files = {name: old.files[name] for name in old.files if name not in former} | source.files
    return replace(
        old,
        counts=counts,
        survey=seen,
        atlas=atlas,
        from_sample=False,
        constraints=constraints,
        files=files,
    )


def _with_like_ids(surveys: list[Survey]) -> list[Survey]:
    """The ids of all samples as integers or else as text, with a blank for rows that have none."""
    known = [one.sample.ids for one in surveys if one.sample.ids is not None]
    if not known:
        return surveys
    as_text = any(ids.dtype == object for ids in known)

    def alike(survey: Survey) -> Survey:
        ids = np.full(len(survey.sample), NO_ID) if survey.sample.ids is None else survey.sample.ids
        if as_text:
            ids = np.array(["" if one == NO_ID else str(one) for one in ids.tolist()], object)
        return replace(survey, sample=replace(survey.sample, ids=ids))

    return list(map(alike, surveys))


def _rehoused(old: Digest, grid: Grid) -> Cells:
    """The old rows as cells of the new grid."""
    sample = old.survey.sample
    if not (sample.complete or old.from_sample):
        cells = old.atlas.cells
        return cells.pool(grid.keys(column_major(cells.mean)))
    cells = sample_cells(grid, sample)
    count = np.ceil(cells.count * (old.survey.count / cells.count.sum())).astype(np.int64)
    return replace(cells, count=count, weight=cells.weight * old.survey.weight / cells.weight.sum())
