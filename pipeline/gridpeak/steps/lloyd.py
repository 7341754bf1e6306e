"""Lloyd: reads that move each centre of K-means to the exact mean of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gridpeak.execution.runner import Runner
from gridpeak.model.model import Model
from gridpeak.options import Options
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Part, Source
from gridpeak_algorithms.clustering import NOISE, Rule
from gridpeak_algorithms.spatial.nearest_centre import nearest_labels
lazy from gridpeak_algorithms.kmeans import Centres

from .cluster import assemble
from .grid import FEW_ROWS_EACH, ROWS_EACH, has_many_centres
from .label import LabelPass
from .labeller import Carry, Found, Labeller
from .subsample import Subsample


def lloyd_passes(model: Model, source: Source, options: Options, runner: Runner) -> Model:
    """The model after the passes of --passes, or until no centre moves.

    Without that option, there is one if the sample was too small for so many centres. It takes
    as many rows as the sample should have had.
    """
    state, k, share = model.state, len(model.ids), None
    sample, n_passes = state.survey.sample, options.passes or 0
    is_many = has_many_centres(options, state.reader.n_dimensions)
    if sample.complete and state.drawn == 1:  # The fit saw all rows; many centres may not be still.
        n_passes = n_passes - 1 if is_many else 0
    elif is_many and options.passes is None and len(sample) < FEW_ROWS_EACH * k:
        n_passes, share = 1, min(ROWS_EACH * k / state.counts.n_valid, state.drawn)
    for _ in range(n_passes):
        assert model.clustering.rule is not None
        finder = _Drawn(model.clustering.rule, share, options.seed) if share else None
        with runner.log.step("lloyd"):
            exact = LabelPass(Labeller(model, finder)).run(source, runner).clusters
        exact = exact.take((exact.weight > 0) & (exact.key != NOISE))
        own, centres = np.argsort(model.ids)[exact.key].astype(np.int32), model.centres.copy()
        centres[own] = state.reader.transform.project(exact.mean)
        if np.array_equal(centres, model.centres):
            break
        rule = Centres(centres)
        labels = nearest_labels(state.cells.mean, centres)
        moved = replace(model.clustering, rule=rule, labels=labels, of_rows=own)
        model = assemble(state, moved, options, exact)
    return model


@dataclass(frozen=True, eq=False)
class _Drawn:
    """Finds the labels of a share of the rows."""

    rule: Rule
    share: float
    seed: int

    def find(self, reader: Reader, number: int, part: Part, carry: Carry) -> Iterator[Found]:
        draw = Subsample(self.share, self.seed, number)
        for batch in reader.batches(part, by_row=True):
            points, weights, _ = draw(batch)
            yield Found(replace(batch, points=points, weights=weights), self.rule.labels(points))
