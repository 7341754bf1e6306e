"""The content of summary.json."""

from typing import Any

import numpy as np

from . import __version__
from .model import Model
from .steps.label import Labelled

FORMAT_VERSION = 1
LISTED_CLUSTERS = 1000


def summarise(model: Model, labelled: Labelled | None) -> dict[str, Any]:
    """Exact figures where there was a label pass, else estimates from the fit."""
    digest = model.digest
    counts = labelled.counts if labelled else digest.counts
    found = labelled.clusters if labelled else model.clusters
    scale = 1 if labelled else (counts.n_rows - counts.n_invalid) / found.count.sum()
    sizes = np.rint(found.count * scale).astype(int)
    centres = digest.reader.space.restore(found.mean)
    largest = [at for at in np.argsort(-sizes, kind="stable") if found.key[at] >= 0]
    return {
        "format_version": FORMAT_VERSION,
        "gridpeak_version": __version__,
        "algorithm": model.algorithm,
        "features": list(digest.reader.features),
        "estimated": labelled is None,
        "n_rows": counts.n_rows,
        "n_invalid": counts.n_invalid,
        "n_noise": int(sizes[found.key < 0].sum()),
        "n_clusters": len(model.ids),
        "n_cells": len(digest.atlas.cells),
        "smallest_visible_cluster": digest.smallest_visible,
        "clusters": [
            {"id": int(found.key[at]), "size": int(sizes[at]), "centre": centres[at].tolist()}
            for at in sorted(largest[:LISTED_CLUSTERS])
        ],
        "scores": {},
        "parameters": model.parameters | model.clustering.chosen,
        "notes": list(model.clustering.notes),
    }
