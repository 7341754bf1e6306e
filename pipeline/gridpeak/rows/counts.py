"""How many rows a pass saw, and how many of them were invalid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gridpeak.errors import NoRowsError
from gridpeak_algorithms.errors import InputError

from .reader import Batch, Reader


@dataclass(eq=False)
class RowCounts:
    n_rows: int
    n_invalid: int
    missing: np.ndarray  # (features,) rows with a missing or infinite value in each

    @classmethod
    def none(cls, n_features: int) -> Self:
        return cls(0, 0, np.zeros(n_features, np.int64))

    @property
    def n_valid(self) -> int:
        return self.n_rows - self.n_invalid

    def add(self, batch: Batch) -> None:
        self.n_rows += len(batch.block.table)
        self.n_invalid += len(batch.block.table) - len(batch.points)
        self.missing += batch.missing

    @classmethod
    def merge(cls, parts: Sequence[RowCounts]) -> Self:
        return cls(
            sum(part.n_rows for part in parts),
            sum(part.n_invalid for part in parts),
            np.sum([part.missing for part in parts], axis=0),
        )

    def check(self, reader: Reader, max_invalid: float) -> None:
        """Refuse an input with no valid rows, or one where a single column spoils too many."""
        if not self.n_rows:
            raise NoRowsError("the input has no rows; check the path and any --filter")
        if reader.impute:
            return
        worst = int(self.missing.argmax())
        name, share = reader.features[worst], self.missing[worst] / self.n_rows
        if self.n_invalid == self.n_rows:
            cause = (
                f"{name!r} is missing or infinite in {share:.0%}"
                if share
                else "a zero vector is in all"
            )
            raise InputError(f"no valid rows: {cause} of them; choose other --features")
        if share > max_invalid:
            raise InputError(
                f"column {name!r} is missing or infinite in {share:.1%} of the rows; leave it out "
                "with --exclude or of --features, fill it in with --missing impute, or raise "
                "--max-invalid to give those rows no label"
            )


def mostly_empty(shares: Mapping[str, float]) -> dict[str, str]:
    """From the share of its rows that each column lacks, those too empty to be default features."""
    return {name: f"{share:.0%} empty" for name, share in shares.items() if share > 0.5}
