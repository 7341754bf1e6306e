"""From rows to an exact DBSCAN model: survey, shuffle, index, count, join."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gridpeak.execution.runner import Runner
from gridpeak.model.model import Model, to_cluster_ids
from gridpeak.model.state import State
from gridpeak.options import Options
from gridpeak.rows.reader import Reader
from gridpeak.rows.source import Source
from gridpeak.steps.fit import Workspace, build_state
from gridpeak_algorithms.cells import Cells
from gridpeak_algorithms.clustering import NOISE, Clustering
from gridpeak_algorithms.dbscan.auto_eps import choose
from gridpeak_algorithms.grid.box_tree import BoxTree
from gridpeak_algorithms.kernels.arrays import column_major
from gridpeak_algorithms.kernels.disjoint_set import components

from .codes import CodeFinder, FittedCodes
from .cost import check_cost, check_sample
from .count import count_tile
from .join import Join, Joined
from .shuffle import Spill
from .tiles import Tiles

TILE_VALUES = 2**22  # bounds a tile's rows times (dimensions + 2), and so a task's memory
_SMALL_TILE = 16_384  # rows below which more tiles cost more than they share out
_MIN_SAMPLES = 5  # as in scikit-learn


def fit_model(
    source: Source,
    reader: Reader,
    options: Options,
    runner: Runner,
    workspace: Workspace,
    pairs: None = None,
    previous: Model | None = None,
) -> tuple[Model, CodeFinder]:
    """Cluster all rows, and keep the core rows. The finder reads from the scratch folder."""
    log, scratch, cores = runner.log, workspace.scratch, workspace.cores
    assert scratch is not None
    state = build_state(source, reader, options, runner, sample_will_do=True)
    eps, min_samples, chosen = _parameters(state, options)
    check_sample(state, eps, min_samples, runner)
    spill = Spill(scratch, state.reader, TILE_VALUES // (state.reader.n_dimensions + 2))
    with log.step("shuffle"):
        layout = spill.write(_regions(state, spill.most_rows), source.parts, runner)
    with log.step("index"):
        tiles = Tiles(scratch, spill, layout, eps)
        tiles.index(spill, layout, runner)
        spill.rows.folder.remove()
        check_cost(tiles, runner)
    with log.step("count"):
        counted = tiles.each("count", partial(count_tile, tiles, min_samples), runner)
    with log.step("join"):
        join = Join(tiles, counted, _probes(state).T, scratch, cores, not runner.is_here)
        model = _assemble(state, options, chosen, join, tiles.each("join", join, runner))
        tiles.folder.remove()
    codes = FittedCodes(layout, join.codes, spill.order)
    cluster_of = model.clustering.details["core_clusters"]
    return model, CodeFinder(codes, cluster_of)


def _parameters(state: State, options: Options) -> tuple[float, float, dict[str, float]]:
    """eps as a straight line, min_samples, and those of the two that were chosen."""
    if options.eps is not None:
        return (
            state.reader.transform.to_straight(options.eps),
            options.min_samples or _MIN_SAMPLES,
            {},
        )
    eps, min_samples = choose(state.survey.sample, options.min_samples)
    chosen = {"eps": eps} | ({} if options.min_samples else {"min_samples": min_samples})
    return eps, min_samples, chosen


def _regions(state: State, most_rows: int) -> BoxTree:
    """Boxes that mostly fit one tile each, and enough of them to keep several workers busy."""
    n, points = state.counts.n_valid, state.survey.sample.points
    size = -(-n // min(max(n // 16, _SMALL_TILE), most_rows // 3))
    return BoxTree.build(points, size, max(len(points) // size // 4, 2))


def _probes(state: State) -> np.ndarray:
    """(m, d) the point whose label each cell takes: a sampled row in it, or else its mean."""
    points, probes = state.survey.sample.points, state.cells.mean.copy()
    cells, first = np.unique(state.index.locate(column_major(points))[0], return_index=True)
    probes[cells] = points[first]
    return probes


def _assemble(
    state: State, options: Options, chosen: dict[str, float], join: Join, joined: Sequence[Joined]
) -> Model:
    group_of = components(join.first[-1], *np.concatenate([one.links for one in joined]).T)
    groups = Cells.concatenate([join.statistics(tile) for tile in range(len(joined))])
    groups = groups.pool(to_cluster_ids(group_of, groups.key))
    rank = _ranks(groups)
    key = to_cluster_ids(rank, groups.key).astype(np.int64)
    clusters, cluster_of = replace(groups, key=key).take(np.argsort(key)), rank[group_of]
    pieces, squares = np.full(len(state.cells), NOISE), np.full(join.probes.shape[1], np.inf)
    for one in joined:
        nearer = one.probe_squares < squares[one.probes]
        pieces[one.probes[nearer]] = one.probe_pieces[nearer]
        squares[one.probes[nearer]] = one.probe_squares[nearer]
    details = {
        "core_eps": np.array([join.tiles.eps]),
        "core_counts": np.array([one.n_cores for one in joined]),
        "core_boxes": np.array([one.core_box for one in joined]),
        "core_checksums": np.array([one.checksum for one in joined]),
        "core_clusters": cluster_of,
    }
    labels = to_cluster_ids(cluster_of, pieces)
    clustering = Clustering(labels, marks_noise=True, details=details, chosen=chosen)
    parameters = options.stored()
    if options.eps is not None:
        parameters.setdefault("min_samples", _MIN_SAMPLES)
    ids = np.arange(len(rank), dtype=np.int32)
    return Model.of(options.algorithm, parameters, state, clustering, ids, clusters)


def _ranks(groups: Cells) -> np.ndarray:
    """(k,) int32 places by falling weight. Bounds break ties, so that the tiles have no say."""
    found = slice(int(groups.key[0] == NOISE), None)
    share = np.round(groups.weight[found] / groups.weight.sum(), 12)
    order = np.lexsort([*groups.high[found].T[::-1], *groups.low[found].T[::-1], -share])
    return np.argsort(order).astype(np.int32)
