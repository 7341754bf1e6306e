"""Grid: from the survey to the borders of the cells."""

from gridpeak.methods import METHODS
from gridpeak.model.state import State
from gridpeak.options import MAX_CELLS, Options
from gridpeak.rows.reader import Reader
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.grid.bottom_k import Sample
from gridpeak_algorithms.grid.grid import BOX_FEATURES, Grid
from gridpeak_algorithms.grid.regrid import regrid
from gridpeak_algorithms.grid.resolution import most_cells
from gridpeak_algorithms.grid.survey import USUAL_CELLS, Budget, Survey
from gridpeak_algorithms.kernels.arrays import WIDE
lazy from gridpeak_algorithms.kmeans.many import is_many

_EXACT = 2**23  # rows x dimensions up to which each row may be a cell
# For many centres: the sampled rows of each, as many as fit so many values but no fewer than this.
ROWS_EACH, _SAMPLED_VALUES, _LEAST_EACH = 64, 15 * 2**22, 4
FEW_ROWS_EACH = 16  # With fewer, a pass over more rows lowers the inertia by over 4%.
_MOST_VALUES = 2**28  # clusters x dimensions


def has_many_centres(options: Options, n_dimensions: int) -> bool:
    """Whether the centres are found on a large sample, and not on the cells."""
    k = options.k or len(options.init or ())
    return METHODS[options.algorithm].many_clusters and is_many(k, n_dimensions)


def needs_few_cells(options: Options, n_dimensions: int) -> bool:
    """Whether the cells only describe the result, and would be a large part of its cost."""
    is_exact = METHODS[options.algorithm].exact and n_dimensions >= WIDE
    return (is_exact or has_many_centres(options, n_dimensions)) and not options.max_cells


def lean_size(sample: Sample, size: int) -> int:
    """The leaves of a grid that no search uses. Those of wide rows are costly to place."""
    is_cheap = sample.points.shape[1] <= BOX_FEATURES or (sample.complete and len(sample) <= size)
    return size if is_cheap else min(size, 512)


def budget_for(reader: Reader, options: Options, old: State | None = None) -> Budget:
    """The budget asked for, or the default one with room for the clusters asked for.

    An `old` state that was refined keeps its larger sample and the room for its cells.
    """
    d, k = reader.n_dimensions, options.k or 0
    if k * d > _MOST_VALUES:
        raise InputError(
            f"{k:,} clusters of {d:,} dimensions are above the limit of {_MOST_VALUES:,} values; "
            "ask for fewer"
        )
    if has_many_centres(options, d):
        k, budget = k or len(options.init or ()), Budget.of(d, options.max_cells)
        each = max(min(_SAMPLED_VALUES // (k * d), ROWS_EACH), _LEAST_EACH)
        budget = budget._replace(sample=max(budget.sample, each * k))
    else:
        budget = Budget.of(d, options.max_cells or min(max(Budget.of(d).cells, 8 * k), MAX_CELLS))
    if old is None or options.max_cells:
        return budget
    is_fine = keeps_cells(old) and old.grid.size > budget.cells
    cells = max(most_cells(reader.n_dimensions), old.grid.size) if is_fine else budget.cells
    kept = old.survey.sample  # Only samples of one size can be merged.
    return Budget(cells, max(budget.sample * kept.complete, len(kept)))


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
