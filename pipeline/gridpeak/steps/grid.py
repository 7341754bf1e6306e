"""Grid: from the survey to the borders of the cells."""

from gridpeak.model.state import State
from gridpeak.options import MAX_CELLS, Options
from gridpeak.rows.reader import Reader
from gridpeak_algorithms.grid.grid import Grid
from gridpeak_algorithms.grid.regrid import regrid
from gridpeak_algorithms.grid.resolution import most_cells
from gridpeak_algorithms.grid.survey import USUAL_CELLS, Budget, Survey

_EXACT = 2**23  # rows x dimensions up to which each row may be a cell


def budget_for(reader: Reader, options: Options, old: State | None = None) -> Budget:
    """The budget asked for, or the default one with room for the clusters asked for.

    An `old` state that was refined keeps its larger sample and the room for its cells.
    """
    usual = Budget.of(reader.n_dimensions).cells
    wanted = options.max_cells or min(max(usual, 8 * (options.k or 0)), MAX_CELLS)
    budget = Budget.of(reader.n_dimensions, wanted)
    if old is None or options.max_cells:
        return budget
    is_fine = keeps_cells(old) and old.grid.size > budget.cells
    cells = max(most_cells(reader.n_dimensions), old.grid.size) if is_fine else budget.cells
    return Budget(cells, max(budget.sample, len(old.survey.sample)))


def leaves_for(budget: Budget, seen: Survey, options: Options) -> int:
    """The leaves of a grid that labels the rows. A small table gets one for each, even if wide."""
    sample = seen.sample
    is_small = sample.complete and len(sample) <= USUAL_CELLS and sample.points.size <= _EXACT
    is_free = not (options.max_cells or options.sample)
    return max(budget.cells, len(sample) if is_small and is_free else 0)


def limit_for(reader: Reader, options: Options) -> Budget:
    """How far refinement may go."""
    d = reader.n_dimensions
    return Budget.of(d, options.max_cells or max(budget_for(reader, options).cells, most_cells(d)))


def keeps_cells(old: State) -> bool:
    """Whether an update must keep these cells, which know more of the rows than the sample."""
    return not (old.survey.sample.complete or old.from_sample)


def build_grid(seen: Survey, new: Survey, old: State | None, size: int, seed: int) -> Grid:
    """`seen` covers the `new` rows and any `old` ones."""
    if old is None or not keeps_cells(old):
        return Grid.build(seen.sample, size, seed)
    return regrid(old.grid, seen.sample, new.sample, size, seed)
