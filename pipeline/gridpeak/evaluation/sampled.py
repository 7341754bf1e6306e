"""The sampled rows that a model is judged and described on, with their labels."""

import numpy as np

from gridpeak.model.model import Model
from gridpeak.steps.label import Labelled
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE
from gridpeak_algorithms.grid.bottom_k import Sample
from gridpeak_algorithms.kernels.arrays import WIDE


def sampled_rows(model: Model, labelled: Labelled | None, size: int) -> tuple[Sample, np.ndarray]:
    """Up to `size` distinct rows and their cluster ids: of the label pass, or else of the fit."""
    if labelled and labelled.sample.ids is not None:
        return labelled.sample.head(size), labelled.sample.ids[:size]
    if model.known_state is None:
        assert labelled is not None  # None of its rows has weight.
        return labelled.sample, np.zeros(0, np.int32)
    return model.state.survey.sample.head(size), model.sample_labels(size)


def cells_of(sample: Sample) -> Cells:
    """Wide rows stay in their own float width, which is enough to judge them."""
    return sample.cells(sample.points.dtype if sample.points.shape[1] >= WIDE else np.float64)


def positions(keys: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Where each id lies among the rising `keys`, or NOISE if it is not among them."""
    return np.where(np.isin(ids, keys), np.searchsorted(keys, ids), NOISE)
