"""Summarise: one read that turns the rows into cells."""

from collections import deque
from functools import partial

from gridpeak.execution.runner import Runner
from gridpeak.options import Options
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Part, Source
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.grid.grid import CellAccumulator, Grid

from .key_cache import KeyCache
from .subsample import Subsample


def summarise(
    source: Source,
    reader: Reader,
    options: Options,
    runner: Runner,
    grid: Grid,
    key_cache: KeyCache | None = None,
) -> Cells:
    """A `key_cache` needs every valid row to be drawn."""
    work = partial(_summarise_part, reader, options.sample, options.seed, grid, key_cache)
    return runner.fold("summarise", work, source.parts, Cells.merge)


def _summarise_part(
    reader: Reader,
    share: float | None,
    seed: int,
    grid: Grid,
    key_cache: KeyCache | None,
    number: int,
    part: Part,
) -> Cells:
    summary, draw = CellAccumulator(grid), Subsample(share, seed, number)
    keyed = ((batch, summary.add(*draw(batch)[:2])) for batch in reader.batches(part))
    if key_cache:
        key_cache.write(number, keyed)
    else:
        deque(keyed, maxlen=0)
    return summary.cells()
