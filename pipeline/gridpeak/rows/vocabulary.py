"""A category's commonest values with their counts: a mergeable summary of bounded size.

The survey's sample cannot stand in for it: a sample of distinct rows may miss the commonest row.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from gridpeak_algorithms.features.categories import Frequencies, count_codes

from .arrow import to_arrow
from .values import texts

_SIZE = 8192  # Counts are exact up to this many values. Beyond, those of rare values are too low.
_LONGEST = 100  # characters of a text that are kept. Its code tells it from others all the same.


class Vocabulary(NamedTuple):
    codes: np.ndarray  # (v,)
    counts: np.ndarray  # (v,) falling
    texts: pa.Array  # (v,)

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0), np.zeros(0), pa.nulls(0, pa.large_string()))

    @classmethod
    def of(cls, codes: np.ndarray, values: pa.Array, rows: np.ndarray | None) -> Self:
        """From the codes of a column's `values` at `rows`, or of all of them."""
        first, counts = count_codes(np.ascontiguousarray(codes))
        kept = _commonest(counts)
        found = values.take(to_arrow(first[kept] if rows is None else rows[first[kept]]))
        short = pc.utf8_slice_codeunits(texts(found).cast(pa.large_string()), 0, _LONGEST)
        return cls(codes[first[kept]], counts[kept], short)

    @classmethod
    def merge(cls, parts: Sequence[Vocabulary]) -> Self:
        codes, counts, words = zip(*parts, strict=True)
        codes, first, which = np.unique(
            np.concatenate(codes), return_index=True, return_inverse=True
        )
        total = np.bincount(which, np.concatenate(counts))
        kept = _commonest(total)
        return cls(codes[kept], total[kept], pa.concat_arrays(words).take(to_arrow(first[kept])))

    def frequencies(self, n_rows: int) -> Frequencies:
        return Frequencies(self.codes, self.counts, self.texts.to_pylist(), n_rows)


def _commonest(counts: np.ndarray) -> np.ndarray:
    return np.argsort(-counts, kind="stable")[:_SIZE]
