"""A random draw of rows, at a rate that depends on each row's label."""

import numpy as np

from .jit import kernel


def draw_by_label(labels: np.ndarray, rates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The positions of the drawn rows, for (n,) labels from -1 and the rates at `label + 1`."""
    drawn = np.empty(len(labels) + 1, np.int64)
    return drawn[: _draw(labels, rates, int(rng.integers(2**63)), drawn)]


@kernel
def _draw(labels: np.ndarray, rates: np.ndarray, seed: int, drawn: np.ndarray) -> int:
    """Knuth's linear congruential generator, whose high bits are good enough for this."""
    state, n = np.uint64(seed), 0
    for i in range(len(labels)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        drawn[n] = i
        n += np.int64(state >> np.uint64(11)) * 2.0**-53 < rates[labels[i] + 1]
    return n
