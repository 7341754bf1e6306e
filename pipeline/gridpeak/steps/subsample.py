"""`--sample`: the seeded draw of rows that a fit is limited to."""

import numpy as np

from gridpeak.rows.reader import Batch
from gridpeak_algorithms.kernels.arrays import take_rows


class Subsample:
    """Picks the same rows of a part in each pass, and scales their weights up to match."""

    def __init__(self, share: float | None, seed: int, part_number: int) -> None:
        self.share = share or 1.0
        self.rng = np.random.default_rng([seed, part_number])

    def __call__(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The points and weights that shape the fit, and their index unless that is all."""
        if self.share == 1 and batch.weights.all():
            return batch.points, batch.weights, None
        drawn = self.rng.random(len(batch.weights)) < self.share
        rows = np.flatnonzero(drawn & (batch.weights > 0))
        return take_rows(batch.points, rows), batch.weights[rows] / self.share, rows
