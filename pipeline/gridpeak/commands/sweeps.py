"""The commands that cluster one set of cells several times: `sweep` and `compare`."""

import time
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from gridpeak.evaluation.pc_charts import feature_sets, pc_charts
from gridpeak.evaluation.scores import Evidence, draw_rows, truth_scores
from gridpeak.evaluation.summary import plain
from gridpeak.evaluation.verdict import RANKS
from gridpeak.methods import DEFAULT, METHODS
from gridpeak.model.model import Model
from gridpeak.model.state import State
from gridpeak.options import Options, flag
from gridpeak.options.keywords import CompareOptions, Path, SweepOptions
from gridpeak.options.python import command
from gridpeak.steps.cluster import cluster, cluster_each
from gridpeak.steps.fit import build_state
from gridpeak.steps.grid import has_many_centres
from gridpeak.steps.label import Labelled
from gridpeak.steps.labeller import Labeller
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.metrics.scores import elbow

from .clustering import reader_for
from .job import Job, start
from .opening import Inputs
from .result import Result

_UNDIVIDED = 0.05  # the contact beyond which one cluster is the better answer
_DEFAULT_LEAD = 0.01  # how much less contact it takes to be preferred to the default algorithm


@command
def sweep(input: Inputs, output: Path | None = None, **options: Unpack[SweepOptions]) -> Result:
    """Cluster the input for several numbers of clusters, and save the recommended model.

    The rows are summarised once. `k` may be given in the place of `ks`.

    Parameters
    ----------
    {input}
    {output}
    {options}

    Returns
    -------
    Result
        The recommended model. The summary has `best_k`, and the scores of each k in `sweep`.

    Raises
    ------
    InputError
        For bad input or options. Nothing is written then.

    Examples
    --------
    >>> result = gridpeak.sweep("data/sample", "out", features="x,y", k="2..4")
    >>> [line["k"] for line in result.summary["sweep"]]
    [2, 3, 4]
    """
    parsed = Options.parse("sweep", options)
    _refuse(parsed, "sweep", "ks", ("init", "distance", "passes"))
    if not METHODS[parsed.algorithm].supports("sweep"):
        raise InputError(f"{parsed.algorithm} takes no number of clusters; sweep another algorithm")
    with start("sweep", parsed, input, output) as job:
        reader = reader_for(job)
        sets = feature_sets(reader, parsed)
        state = build_state(
            job.source,
            reader,
            replace(parsed, k=max(parsed.ks)),
            job.runner,
            job.pairs(),
            sample_will_do=METHODS[parsed.algorithm].centre_based,
        )
        with job.log.step("cluster"):
            is_many = has_many_centres(replace(parsed, k=max(parsed.ks)), state.reader.n_dimensions)
            ks = _range_of(parsed, len(state.all_sampled if is_many else state.cells))
            *fitted, natural = cluster_each(state, parsed, [*ks, None])
            models = dict(zip(ks, fitted, strict=True))
        with job.log.step("score"):
            rows = draw_rows(state, max(models), parsed.seed)
            table = [{"k": k, **_judged(Evidence.of(one, rows=rows))} for k, one in models.items()]
            sections = _choose_k(table, len(natural.ids)) | pc_charts(models, rows, sets, parsed)
        best = models[sections["best_k"]]
        return job.publish(best, _against_truth(job, best), **plain(sections))


@command
def compare(input: Inputs, output: Path | None = None, **options: Unpack[CompareOptions]) -> Result:
    """Run several algorithms on the same cells, and save the recommended model.

    The rows are summarised once. With `truth`, each algorithm costs one more read.

    Parameters
    ----------
    {input}
    {output}
    {options}

    Returns
    -------
    Result
        The recommended model. The summary has `best_algorithm`, and each one in `comparison`.

    Raises
    ------
    InputError
        For bad input or options. Nothing is written then.

    Examples
    --------
    >>> result = gridpeak.compare("data/sample", "out", features="x,y", algorithms="gsdpc,gmm")
    >>> [line["algorithm"] for line in result.summary["comparison"]]
    ['gsdpc', 'gmm']
    """
    parsed = Options.parse("compare", options)
    _refuse(parsed, "compare", "algorithms", ("passes",))
    names = list(dict.fromkeys(parsed.algorithms))
    with start("compare", parsed, input, output) as job:
        state = build_state(
            job.source,
            reader_for(job),
            parsed,
            job.runner,
            job.pairs(),
            sample_will_do=all(METHODS[name].centre_based for name in names),
        )
        models, passes, table = zip(*(_trial(job, state, name) for name in names), strict=True)
        best = max(range(len(names)), key=lambda at: _merit(table[at]))
        sections = {"best_algorithm": names[best], "comparison": table}
        return job.publish(models[best], passes[best], models, **plain(sections))


def _refuse(options: Options, command: str, needed: str, unused: tuple[str, ...]) -> None:
    if not getattr(options, needed):
        raise InputError(f"{flag(needed)} is empty; give {command} something to try")
    for name in options.changed("algorithm").keys() & unused:
        raise InputError(f"{command} does not use {flag(name)}; leave it out")


def _range_of(options: Options, n_cells: int) -> list[int]:
    """The rising ks. The default range stops at the number of cells."""
    ks = sorted(set(options.ks))
    return ks if "ks" in options.given else [k for k in ks if k <= n_cells] or [1]


def _judged(evidence: Evidence) -> dict[str, Any]:
    found = evidence.judgement
    return {
        "verdict": found.verdict,
        "n_real": np.count_nonzero(found.valleys),
        **evidence.scores(),
    }


def _choose_k(table: list[dict[str, Any]], natural: int) -> dict[str, Any]:
    """Recommend a k whose clusters are real, if there is one: the algorithm's own count if that is.

    Else take the most clusters with valleys, less those without; of segments, the best silhouette.
    The silhouette alone would join two close groups wherever the others lie further away.
    """
    ks = [row["k"] for row in table]
    scored = [row for row in table if np.isfinite(row["silhouette"])]
    by_silhouette = max(scored, key=lambda row: row["silhouette"])["k"] if scored else None
    real = [row for row in table if row["verdict"] != "continuous"]
    if natural in ([row["k"] for row in real] or ks):
        best = natural
    elif real:
        best = max(real, key=lambda row: (2 * row["n_real"] - row["k"], -row["k"]))["k"]
    else:
        best = by_silhouette or ks[0]
    return {
        "best_k": best,
        "natural_k": natural,
        "silhouette_k": by_silhouette,
        "elbow_k": elbow(ks, [row["inertia"] for row in table]) if len(ks) > 2 else None,
        "sweep": table,
    }


def _trial(job: Job, state: State, name: str) -> tuple[Model, Labelled | None, dict[str, Any]]:
    """One algorithm's model, its pass against --truth, and its line of the comparison."""
    foreign = job.options.changed("algorithm").keys() - set(METHODS[name].options)
    options = replace(job.options, algorithm=name, **{n: getattr(Options, n) for n in foreign})
    started = time.perf_counter()
    with job.log.step(name):
        model = cluster(state, options)
    seconds = round(time.perf_counter() - started, 3)
    labelled = _against_truth(job, model)
    evidence, found = Evidence.of(model, labelled), (labelled or model).clusters
    line = {
        "algorithm": name,
        "n_clusters": len(model.ids),
        "noise_share": found.weight[found.key < 0].sum() / found.weight.sum(),
        "seconds": seconds,
        "contact": evidence.contact(),
        **_judged(evidence),
        **(truth_scores(labelled.contingency) if labelled else {}),
    }
    return model, labelled, line


def _merit(line: dict[str, Any]) -> tuple[float, bool, int, float, int]:
    """Agreement with --truth, then keeping most rows, then the verdict, then little contact.

    The silhouette would prefer round slices of a ring to the ring.
    """
    touching = np.nan_to_num(line["contact"], nan=_UNDIVIDED)
    lead = _DEFAULT_LEAD * (line["algorithm"] == DEFAULT)
    kept, rank = line["noise_share"] < 0.5, RANKS[line["verdict"]]
    return line.get("ari", 0), kept, rank, lead - touching, line["n_clusters"]


def _against_truth(job: Job, model: Model) -> Labelled | None:
    """With --truth, one more read of the rows, which writes nothing."""
    return job.label(model, Labeller(model), None) if job.options.truth else None
