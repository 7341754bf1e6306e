"""A sweep's PC charts, as its summary lists them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gridpeak.methods import CHARTED, METHODS
from gridpeak.model.model import Model
from gridpeak.options import Options
from gridpeak.rows.reader import Reader
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.metrics.pc_chart import PCChart
from gridpeak_algorithms.metrics.scores import EXACT_ROWS, Draw

LARGEST_K = 30  # More bars in a column could not be read.

FeatureSets = Sequence[tuple[str, ...]]


def feature_sets(reader: Reader, options: Options) -> FeatureSets:
    """The sets that --chart-features names, checked. `each` stands for every single feature."""
    sets = options.chart_features or ()
    if sets == (("each",),):
        sets = tuple((name,) for name in reader.features)
    if sets and not reader.transform.is_per_column:
        raise InputError("--geo and --metric cosine use all features as one; drop --chart-features")
    if sets and not any(1 < k <= LARGEST_K for k in options.ks):
        raise InputError(f"--chart-features needs --clusters between 2 and {LARGEST_K}")
    for names in sets:
        if not names or not set(names) <= set(reader.features):
            raise InputError(
                f"--chart-features names {','.join(names)!r}, which is not among the features; "
                "add it to --features"
            )
    return sets


def pc_charts(
    models: dict[int, Model], rows: Draw, sets: FeatureSets, options: Options
) -> dict[str, Any]:
    """The chart of the sweep itself, and those of the feature sets with the most stable first."""
    ks = [k for k in models if 1 < k <= LARGEST_K]
    if not ks:
        return {}
    reader = models[ks[0]].reader
    points, weights = rows.points[:EXACT_ROWS], rows.weights[:EXACT_ROWS]
    owners = np.repeat(reader.features, np.maximum(reader.widths, 1))
    owners = owners[reader.transform.sources(len(owners))] if sets else owners
    algorithm = CHARTED if METHODS[options.algorithm].nested else options.algorithm
    sweep = partial(METHODS[algorithm].sweep, seed=options.seed)
    if algorithm == options.algorithm:
        whole = PCChart.of(ks, [models[k].labels_of(points) for k in ks], weights)
    else:
        whole = PCChart.fit(points, weights, ks, sweep)
    charts = [PCChart.fit(points[:, np.isin(owners, names)], weights, ks, sweep) for names in sets]
    # A feature with too few values to go all the way is stable only for want of a choice.
    ranked = sorted(
        zip(charts, sets, strict=True),
        key=lambda pair: (pair[0].ks[-1] < ks[-1], -np.nan_to_num(pair[0].stability, nan=-1)),
    )
    return {
        "pc_chart": _listed(whole, reader.features, algorithm),
        "feature_charts": [_listed(chart, names, algorithm) for chart, names in ranked],
    }


def _listed(chart: PCChart, features: Sequence[str], algorithm: str) -> dict[str, Any]:
    return {
        "features": features,
        "algorithm": algorithm,
        "stability": chart.stability,
        "ks": chart.ks,
        "ribbons": [
            [[a, b, round(flow[a, b], 6)] for a, b in np.argwhere(flow).tolist()]
            for flow in chart.flows
        ],
    }
