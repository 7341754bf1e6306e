"""Summarise: one read that turns the rows into cells."""

from collections import deque
from functools import partial

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.grid import Grid, Summary

from ..options import Options
from ..reader import Reader
from ..runner import Runner
from ..source import Part, Source
from .draw import Draw
from .trail import Trail


def summarise(
    source: Source,
    reader: Reader,
    options: Options,
    runner: Runner,
    grid: Grid,
    trail: Trail | None = None,
) -> Cells:
    """A `trail` needs every valid row to be drawn."""
    work = partial(_summarise_part, reader, options.sample, options.seed, grid, trail)
    return runner.fold("summarise", work, source.parts, Cells.merge)


def _summarise_part(
    reader: Reader,
    share: float | None,
    seed: int,
    grid: Grid,
    trail: Trail | None,
    number: int,
    part: Part,
) -> Cells:
    summary, draw = Summary(grid), Draw(share, seed, number)
    keyed = ((batch, summary.add(*draw(batch)[:2])) for batch in reader.batches(part))
    if trail:
        trail.lay(number, keyed)
    else:
        deque(keyed, maxlen=0)
    return summary.cells()
