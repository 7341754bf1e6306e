import numpy as np
import pyarrow as pa
import pytest

from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Block


class Sliced:
    """A part whose blocks are views of one table."""

    def __init__(self, table, step):
        self.table, self.step = table, step

    def blocks(self, columns):
        starts = range(0, len(self.table), self.step)
        return (Block(self.table.select(columns).slice(start, self.step)) for start in starts)


@pytest.mark.parametrize("step", [1000, 40_000])
@pytest.mark.parametrize("gap", [None, np.nan, np.inf])
def test_short_and_long_blocks_leave_out_the_same_rows(step, gap):
    rows = np.random.default_rng(0).normal(size=(120_000, 2))
    y = rows[:, 1].tolist()
    y[79_999] = gap
    table = pa.record_batch({"x": rows[:, 0].copy(), "y": y})
    batches = list(Reader(("x", "y"), (0, 0)).batches(Sliced(table, step)))
    points = np.vstack([batch.points for batch in batches])
    np.testing.assert_array_equal(points, np.delete(rows, 79_999, axis=0))
    assert sum(batch.missing for batch in batches).tolist() == [0, 1]
