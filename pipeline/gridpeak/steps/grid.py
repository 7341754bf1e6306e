"""Grid: from the survey to the borders of the cells."""

from gridpeak.model.state import State
from gridpeak.options import MAX_CELLS, Options
from gridpeak.rows.reader import Reader
from gridpeak_algorithms.grid.grid import Grid
from gridpeak_algorithms.grid.regrid import regrid
from gridpeak_algorithms.grid.survey import Budget, Survey


def budget_for(reader: Reader, options: Options) -> Budget:
    """The budget asked for, or the default one with room for the clusters asked for."""
    usual = Budget.of(reader.n_dimensions).cells
    wanted = options.max_cells or min(max(usual, 8 * (options.k or 0)), MAX_CELLS)
    return Budget.of(reader.n_dimensions, wanted)


def build_grid(seen: Survey, new: Survey, old: State | None, size: int, seed: int) -> Grid:
    """`seen` covers the `new` rows and any `old` ones, whose cells stay unless the sample holds all
    that is known of them."""
    if old is None or old.survey.sample.complete or old.from_sample:
        return Grid.build(seen.sample, size, seed)
    return regrid(old.grid, seen.sample, new.sample, size, seed)
