"""Summarise: one read that turns the rows into cells."""

from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np

from gridpeak.execution.runner import Runner
from gridpeak.options import Options
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Part, Source
from gridpeak_algorithms.cells import MANY_VALUES, Cells
from gridpeak_algorithms.grid.bottom_k import Sample
from gridpeak_algorithms.grid.grid import Grid
from gridpeak_algorithms.grid.misfits import MisfitAccumulator, MisfitDraw
from gridpeak_algorithms.kernels.arrays import WIDE
from gridpeak_algorithms.kernels.jit import ahead

from .key_cache import KeyCache
from .subsample import Subsample


def summarise(
    source: Source,
    reader: Reader,
    options: Options,
    runner: Runner,
    grid: Grid,
    misfits: MisfitDraw,
    key_cache: KeyCache | None = None,
) -> tuple[Cells, Sample]:
    """The cells and the misfits. A `key_cache` needs every valid row to be drawn."""
    work = partial(_summarise_part, reader, options.sample, options.seed, grid, misfits, key_cache)
    merge, is_heavy = partial(_merge, misfits.size), grid.centre.size > 4 * MANY_VALUES
    cells, drawn = runner.fold("summarise", work, source.parts, merge, is_heavy)
    by_axis = (np.asarray(one, np.float64) for one in (cells.variance, cells.low, cells.high))
    return Cells(cells.key, cells.count, cells.weight, cells.mean, *by_axis), drawn


def _summarise_part(
    reader: Reader,
    share: float | None,
    seed: int,
    grid: Grid,
    misfits: MisfitDraw,
    key_cache: KeyCache | None,
    number: int,
    part: Part,
) -> tuple[Cells, Sample]:
    summary = MisfitAccumulator(grid, misfits, np.dtype(reader.point_dtype), bool(reader.weight))
    draw = Subsample(share, seed, number)
    batches = ahead(reader.batches(part, by_row=reader.n_dimensions >= WIDE))
    keyed = ((batch, summary.add(*draw(batch)[:2])) for batch in batches)
    if key_cache:
        key_cache.write(number, keyed)
    else:
        deque(keyed, maxlen=0)
    return summary.cells(), summary.misfits()


def _merge(size: int, parts: Sequence[tuple[Cells, Sample]]) -> tuple[Cells, Sample]:
    cells, misfits = zip(*parts, strict=True)
    return Cells.merge(cells), Sample.merge(misfits, size)
