"""Summarise: one read that turns the rows into cells."""

from functools import partial

from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.grid import Grid, Summary

from ..options import Options
from ..reader import Reader
from ..runner import Runner
from ..source import Part, Source
from .draw import Draw


def summarise(
    source: Source, reader: Reader, options: Options, runner: Runner, grid: Grid
) -> Cells:
    work = partial(_summarise_part, reader, options.sample, options.seed, grid)
    return runner.fold("summarise", work, source.parts, Cells.merge)


def _summarise_part(
    reader: Reader, share: float | None, seed: int, grid: Grid, number: int, part: Part
) -> Cells:
    summary, draw = Summary(grid), Draw(share, seed, number)
    for batch in reader.batches(part):
        points, weights, _ = draw(batch)
        summary.add(points, weights)
    return summary.cells()
