"""Folding new rows into the state of an earlier fit, without reading the old ones."""

from dataclasses import replace

import numpy as np

from gridpeak.model.state import State
from gridpeak.rows.arrow import NO_ID
from gridpeak.rows.counts import RowCounts
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.grid.grid import Grid, sample_cells
from gridpeak_algorithms.grid.survey import Survey
from gridpeak_algorithms.kernels.arrays import column_major

from .grid import keeps_cells


def fold_in(old: State, new: State) -> State:
    """`new` has the survey and the grid of all rows, but the cells, counts and files of its own.

    While the old sample held every distinct row, the result is that of a fresh fit. After that,
    each old cell goes whole to the new cell that holds its mean.
    """
    state = replace(
        new,
        reader=old.reader,
        drawn=old.drawn,
        cells=Cells.merge([_rehoused(old, new.grid), new.cells]),
        counts=RowCounts.merge([old.counts, new.counts]),
        files=old.files | new.files,
    )
    if old.constraints is None:
        return state
    cell = state.index.locate(column_major(old.constraints.points))[0]
    return replace(state, constraints=replace(old.constraints, cell=cell))


def with_like_ids(surveys: list[Survey]) -> list[Survey]:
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


def _rehoused(old: State, grid: Grid) -> Cells:
    """The old rows as cells of the new grid."""
    if keeps_cells(old):
        cells = old.cells
        return cells.pool(grid.keys(column_major(cells.mean)))
    cells = sample_cells(grid, old.survey.sample)
    count = np.ceil(cells.count * (old.survey.count / cells.count.sum())).astype(np.int64)
    return replace(cells, count=count, weight=cells.weight * old.survey.weight / cells.weight.sum())
