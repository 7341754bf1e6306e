"""Grid: from the survey to the transform of the features and the borders of the cells."""

from dataclasses import replace

import numpy as np

from gridpeak.log import Log
from gridpeak.model.state import State
from gridpeak.options import LENGTHS, MAX_CELLS, Options, flag
from gridpeak.rows.reader import Reader
from gridpeak_algorithms.features.scaling import fit_scaling
from gridpeak_algorithms.features.transform import Transform
from gridpeak_algorithms.grid.grid import Grid
from gridpeak_algorithms.grid.regrid import regrid
from gridpeak_algorithms.grid.survey import Budget, Survey


def budget_for(reader: Reader, options: Options) -> Budget:
    """The budget asked for, or the default one with room for the clusters asked for."""
    usual = Budget.of(reader.n_dimensions).cells
    wanted = options.max_cells or min(max(usual, 8 * (options.k or 0)), MAX_CELLS)
    return Budget.of(reader.n_dimensions, wanted)


def fit_transform(
    reader: Reader, seen: Survey, options: Options, log: Log
) -> tuple[Reader, Survey]:
    """The reader with its scaling, unless it has that of --previous, and the survey to match."""
    reader, seen = _widened(reader, seen)
    if not options.previous:
        reader = replace(reader, transform=_choose_transform(reader, seen, options, log))
    return reader, seen


def build_grid(seen: Survey, new: Survey, old: State | None, size: int, seed: int) -> Grid:
    """`seen` covers the `new` rows and any `old` ones, whose cells stay unless the sample holds all
    that is known of them."""
    if old is None or old.survey.sample.complete or old.from_sample:
        return Grid.build(seen.sample, size, seed)
    return regrid(old.grid, seen.sample, new.sample, size, seed)


def _widened(reader: Reader, seen: Survey) -> tuple[Reader, Survey]:
    """Both in float64, if squared distances would leave the range of float32."""
    if reader.dtype == "float64" or 1e-12 < (seen.high - seen.low).max() < 1e15:
        return reader, seen
    sample = replace(seen.sample, points=seen.sample.points.astype(np.float64))
    return replace(reader, dtype="float64"), replace(seen, sample=sample)


def _choose_transform(reader: Reader, seen: Survey, options: Options, log: Log) -> Transform:
    by_units = options.scale in ("auto", "always")
    if not reader.transform.is_per_column or (by_units and any(reader.widths)):
        return reader.transform
    method = "auto" if by_units else options.scale
    if (scaling := fit_scaling(seen.sample.points, seen.sample.weight, method)) is None:
        return reader.transform
    units = "the columns are in different units"
    for name in options.changed("algorithm").keys() & LENGTHS if options.scale == "auto" else ():
        log.say("scale", f"{units}, but {flag(name)} is taken in those; see --scale always")
        return reader.transform
    if by_units:
        log.say("scale", f"{units}, so they are rescaled to count alike")
    return Transform(*scaling)
