"""The texts behind a category's codes, kept for the sampled rows alone, which bounds their size."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from gridpeak_algorithms.features.categories import MISSING

from .arrow import to_arrow
from .values import texts

_LONGEST = 100  # characters of a text that are kept. Its code tells it from others all the same.


class Vocabulary(NamedTuple):
    codes: np.ndarray  # (v,) rising
    texts: pa.Array  # (v,)

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0), pa.nulls(0, pa.large_string()))

    def add(self, values: pa.Array, codes: np.ndarray, rows: np.ndarray) -> "Vocabulary":
        """With those of a column's `values` at `rows`, whose codes these are."""
        import pyarrow.compute as pc

        codes, first = np.unique(codes, return_index=True)
        new = ~np.isin(codes, self.codes) & (codes != MISSING)
        if not new.any():
            return self
        found = texts(values.take(to_arrow(rows[first[new]]))).cast(pa.large_string())
        return self.merge(
            [self, Vocabulary(codes[new], pc.utf8_slice_codeunits(found, 0, _LONGEST))]
        )

    @classmethod
    def merge(cls, parts: Sequence["Vocabulary"]) -> Self:
        codes, first = np.unique(np.concatenate([one.codes for one in parts]), return_index=True)
        return cls(codes, pa.concat_arrays([one.texts for one in parts]).take(to_arrow(first)))

    def only(self, codes: np.ndarray) -> Self:
        kept = np.flatnonzero(np.isin(self.codes, codes))
        return type(self)(self.codes[kept], self.texts.take(to_arrow(kept)))

    def by_code(self) -> dict[float, str]:
        return dict(zip(self.codes.tolist(), self.texts.to_pylist(), strict=True))
