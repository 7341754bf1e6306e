"""The commands that cluster one set of cells several times: `sweep` and `compare`."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from gridpeak_algorithms.choose import elbow
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.ladder import kmeans_ladder
from gridpeak_algorithms.registry import ALGORITHMS

from .commands import reader_for
from .fitting import assemble, cluster, digest_rows
from .job import Inputs, Job, Path, start
from .judging import Evidence, draw_rows, truth_scores
from .model import Digest, Model, ModelLabeller
from .options import Options, flag
from .result import Result
from .stability import feature_sets, pc_charts
from .steps.label import Labelled
from .summary import plain

_UNDIVIDED = 0.05  # the contact beyond which one cluster is the better answer
_DEFAULT_LEAD = 0.01  # how much less contact it takes to be preferred to the default algorithm


def sweep(input: Inputs, output: Path, **options: Any) -> Result:
    """Cluster INPUT for several numbers of clusters, and save the recommended model."""
    parsed = Options.parse("sweep", options)
    _refuse(parsed, "sweep", "ks", ("init", "distance", "passes"))
    if parsed.algorithm == "dbscan" or "k" not in ALGORITHMS[parsed.algorithm].keywords:
        raise InputError(f"{parsed.algorithm} takes no number of clusters; sweep another algorithm")
    with start("sweep", parsed, input, output) as job:
        reader = reader_for(job)
        sets = feature_sets(reader, parsed)
        digest = digest_rows(
            job.source,
            reader,
            replace(parsed, k=max(parsed.ks)),
            job.runner,
            job.pairs(),
            sample_will_do=ALGORITHMS[parsed.algorithm].fits_on_sample,
        )
        with job.log.step("cluster"):
            models = _each_k(digest, job.options)
            natural = len(cluster(digest, parsed).ids)
        with job.log.step("score"):
            rows = draw_rows(digest, max(models), parsed.seed)
            table = [{"k": k, **Evidence.of(one, rows=rows).scores()} for k, one in models.items()]
            sections = _choose_k(table, natural) | pc_charts(models, rows, sets, parsed)
        best = models[sections["best_k"]]
        return job.publish(best, _against_truth(job, best), **plain(sections))


def compare(input: Inputs, output: Path, **options: Any) -> Result:
    """Run several algorithms on the same cells, and save the recommended model."""
    parsed = Options.parse("compare", options)
    _refuse(parsed, "compare", "algorithms", ("passes",))
    names = list(dict.fromkeys(parsed.algorithms))
    with start("compare", parsed, input, output) as job:
        digest = digest_rows(
            job.source,
            reader_for(job),
            parsed,
            job.runner,
            job.pairs(),
            sample_will_do=all(ALGORITHMS[name].fits_on_sample for name in names),
        )
        models, passes, table = zip(*(_trial(job, digest, name) for name in names), strict=True)
        best = max(range(len(names)), key=lambda at: _merit(table[at]))
        sections = {"best_algorithm": names[best], "comparison": table}
        return job.publish(models[best], passes[best], models, **plain(sections))


def _refuse(options: Options, command: str, needed: str, unused: tuple[str, ...]) -> None:
    if not getattr(options, needed):
        raise InputError(f"{flag(needed)} is empty; give {command} something to try")
    for name in options.changed("algorithm").keys() & unused:
        raise InputError(f"{command} does not use {flag(name)}; leave it out")


def _each_k(digest: Digest, options: Options) -> dict[int, Model]:
    """The models by rising k. The default range stops at the number of cells."""
    ks, cells = sorted(set(options.ks)), digest.atlas.cells
    if "ks" not in options.given:
        ks = [k for k in ks if k <= len(cells)] or [1]
    if options.algorithm != "kmeans":
        return {k: cluster(digest, replace(options, k=k)) for k in ks}
    rows, space = digest.rows, digest.reader.space
    return {
        k: assemble(digest, clustering, replace(options, k=k), rows)
        for k, clustering in zip(
            ks, kmeans_ladder(cells, rows, ks, options.seed, space), strict=True
        )
    }


def _choose_k(table: list[dict[str, Any]], natural: int) -> dict[str, Any]:
    """Recommend the algorithm's own count where it was tried, else the best silhouette.

    The silhouette alone would join two close groups wherever the others lie further away.
    """
    ks = [row["k"] for row in table]
    scored = [row for row in table if np.isfinite(row["silhouette"])]
    by_silhouette = max(scored, key=lambda row: row["silhouette"])["k"] if scored else None
    return {
        "best_k": natural if natural in ks else by_silhouette or ks[0],
        "natural_k": natural,
        "silhouette_k": by_silhouette,
        "elbow_k": elbow(ks, [row["inertia"] for row in table]) if len(ks) > 2 else None,
        "sweep": table,
    }


def _trial(job: Job, digest: Digest, name: str) -> tuple[Model, Labelled | None, dict[str, Any]]:
    """One algorithm's model, its pass against --truth, and its line of the comparison."""
    foreign = job.options.changed("algorithm").keys() - ALGORITHMS[name].keywords
    options = replace(job.options, algorithm=name, **{n: getattr(Options, n) for n in foreign})
    started = time.perf_counter()
    with job.log.step(name):
        model = cluster(digest, options)
    seconds = round(time.perf_counter() - started, 3)
    labelled = _against_truth(job, model)
    evidence, found = Evidence.of(model, labelled), (labelled or model).clusters
    line = {
        "algorithm": name,
        "n_clusters": len(model.ids),
        "noise_share": found.weight[found.key < 0].sum() / found.weight.sum(),
        "seconds": seconds,
        "contact": evidence.contact(),
        **evidence.scores(),
        **(truth_scores(labelled.contingency) if labelled else {}),
    }
    return model, labelled, line


def _merit(line: dict[str, Any]) -> tuple[float, bool, float, int]:
    """Agreement with --truth, then keeping most rows, then little contact, then more clusters.

    The silhouette would prefer round slices of a ring to the ring.
    """
    touching = np.nan_to_num(line["contact"], nan=_UNDIVIDED)
    lead = _DEFAULT_LEAD * (line["algorithm"] == Options.algorithm)
    return line.get("ari", 0), line["noise_share"] < 0.5, lead - touching, line["n_clusters"]


def _against_truth(job: Job, model: Model) -> Labelled | None:
    """With --truth, one more read of the rows, which writes nothing."""
    return job.label(ModelLabeller.of(model), None) if job.options.truth else None
