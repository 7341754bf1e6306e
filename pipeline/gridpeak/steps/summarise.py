"""Summarise: one read that turns the rows into cells."""

from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np

from gridpeak.execution.runner import Runner
from gridpeak.options import Options
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Part, Source
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.grid.bottom_k import Sample
from gridpeak_algorithms.grid.grid import Grid
from gridpeak_algorithms.grid.misfits import MisfitAccumulator, MisfitDraw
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
    return runner.fold("summarise", work, source.parts, partial(_merge, misfits.size))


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
    summary = MisfitAccumulator(grid, misfits, np.dtype(reader.dtype))
    draw = Subsample(share, seed, number)
    keyed = ((batch, summary.add(*draw(batch)[:2])) for batch in ahead(reader.batches(part)))
    if key_cache:
        key_cache.write(number, keyed)
    else:
        deque(keyed, maxlen=0)
    return summary.cells(), summary.misfits()


def _merge(size: int, parts: Sequence[tuple[Cells, Sample]]) -> tuple[Cells, Sample]:
    cells, misfits = zip(*parts, strict=True)
    return Cells.merge(cells), Sample.merge(misfits, size)
