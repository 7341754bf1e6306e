"""Every option, declared once for the command line, job files and Python."""

import difflib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, get_args

import click
from click import Choice, FloatRange, IntRange

from gridpeak.methods import COMPARED, DEFAULT, METHODS
from gridpeak_algorithms.choices import Covariance, Kernel, Linkage, Metric, Missing, Projection
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.rules import Rule

from .keywords import DecimalMark, LogFormat, Quoting, Scale
from .kinds import Amount, Encoding, Many, MethodName, Rules, Table, convert
from .requirements import Requirement, Requirements

MAX_CELLS = 1_048_576
MAX_CLUSTERS, MAX_CENTRES = 10_000, 100_000  # The second is for the methods with `many_clusters`.
LENGTHS = ("eps", "cutoff", "distance")  # options that are distances between rows
# These say how a row becomes a point.
TRANSFORM_OPTIONS = ("features", "exclude", "geo", "metric", "scale", "transform", "missing")

# Which groups of options each command takes.
SCOPES = {
    "run": {"job", "read", "cells", "choice", "algorithm", "history", "empty", "write"},
    "fit": {"job", "read", "cells", "choice", "algorithm", "history", "empty"},
    "predict": {"job", "read", "empty", "write"},
    "update": {"job", "read", "update", "empty", "write"},
    "sweep": {"job", "read", "cells", "choice", "algorithm", "sweep"},
    "compare": {"job", "read", "cells", "algorithm", "compare"},
    "recut": {"job", "algorithm", "recut"},
}
_WAYS_TO_CUT = ("k", "level", "centres", "distance", "init")
_SYNONYMS = {"clusters": "k", "n_clusters": "k"}


def one_of(choices: Any) -> Choice:
    return Choice(get_args(choices))


def option(scope: str, kind: Any, text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"scope": scope, "type": kind, "help": text})


NAMES = Many(click.STRING, "a,b")
NUMBERS = Many(click.FLOAT, "x,y")
TEXT, FLAG = click.STRING, click.BOOL
POSITIVE, COUNT = FloatRange(0, min_open=True), IntRange(1)
OUTPUTS = list(dict.fromkeys(name for method in METHODS.values() for name in method.outputs))
CLUSTERS = IntRange(1, MAX_CLUSTERS)


# fmt: off
@dataclass(frozen=True)
class Options:
    features: tuple[str, ...] | None = option(
        "cells", NAMES,
        "Columns to cluster: numbers, categories, times, embeddings. Default: the measurements.")
    exclude: tuple[str, ...] | None = option(
        "cells", NAMES, "Columns to leave out of the default features.")
    algorithm: str = option("choice", MethodName("run"), "The clustering algorithm.", DEFAULT)
    k: int | None = option(
        "algorithm", IntRange(1, MAX_CENTRES), "Number of clusters. Default: chosen.")
    level: int | None = option(
        "algorithm", IntRange(0),
        "Which of the nested levels gives the clusters, 0 being the coarsest (gsdpc). "
        "Default: chosen.")
    ks: tuple[int, ...] = option(
        "sweep", Many(CLUSTERS, "2..12"), "The numbers of clusters to try.", tuple(range(2, 13)))
    chart_features: tuple[tuple[str, ...], ...] | None = option(
        "sweep", Many(NAMES, "a;b;c,d", ";"), "Feature sets to rank by their PC charts.")
    algorithms: tuple[str, ...] = option(
        "compare", Many(MethodName("compare"), "a,b"), "The algorithms to compare.", COMPARED)

    scale: str = option(
        "cells", one_of(Scale),
        "Scaling. auto rescales numbers in different units and compresses heavy tails, unless a "
        "distance such as --eps is given; always does so even then.", "auto")
    transform: tuple[str, ...] | None = option(
        "cells", Rules(),
        "How to prepare single columns: none, standard, robust, minmax, log, rank, category or "
        "cyclic:PERIOD, and *WEIGHT to weigh one.")
    missing: str = option(
        "cells", one_of(Missing), "Give a row with a missing number no label, or fill it in.",
        "skip")
    metric: str = option(
        "cells", one_of(Metric), "How rows are compared.", "euclidean")
    geo: tuple[str, ...] | None = option(
        "cells", Many(TEXT, "lat,lon"), "Cluster on the globe; distances are in metres.")
    sample: float | None = option(
        "cells", FloatRange(0, 1, min_open=True), "Fit on this share of the rows.")
    max_cells: int | None = option(
        "cells", IntRange(2, MAX_CELLS), "The most cells. Default: 16,384, or as the data needs.")
    seed: int = option("cells", IntRange(0, 2**32 - 1), "Seed of every random choice.", 0)

    id: str | None = option("read", TEXT, "Column that identifies a row.")
    weight: str | None = option("read", TEXT, "Column of row weights.")
    truth: str | None = option("read", TEXT, "Column of reference labels to score against.")
    filter: tuple[str, ...] | None = option(
        "read", Many(TEXT, "a=1;b>2", ";"), "Use only the rows that meet all these conditions.")
    snapshot: str | None = option(
        "read", TEXT,
        "A Delta table's version, or an Iceberg table's snapshot id, tag or branch. "
        "Default: the latest.")
    max_invalid: float = option(
        "read", FloatRange(0, 1), "Share of rows that one column may invalidate.", 0.1)
    encoding: str = option("read", Encoding(), "Encoding of CSV files.", "utf-8")
    decimal: str | None = option(
        "read", one_of(DecimalMark), "Decimal mark of CSV files. Default: as their numbers show.")
    quoting: str | None = option(
        "read", one_of(Quoting),
        "How CSV files quote a field. Default: the way that fits every row.")
    allow_removed: bool = option(
        "update", FLAG, "Counted files that are gone were deleted, not compacted.", False)

    constraints: str | None = option(
        "algorithm", TEXT, "CSV or Parquet file of must-link and cannot-link pairs of --id.")
    neighbors: int | None = option(
        "algorithm", IntRange(1, 1000), "Cells in a neighbourhood. Default: chosen.")
    min_cluster_size: int | None = option("algorithm", COUNT, "Fewest rows in a cluster.")
    noise: bool = option("algorithm", FLAG, "Mark noise, or label every row (gsdpc).", True)
    eps: float | None = option("algorithm", POSITIVE, "Radius (dbscan). Default: chosen.")
    min_samples: float | None = option(
        "algorithm", Amount(0, min_open=True),
        "Weight within eps that makes a core row (dbscan). Default: 5, or chosen with eps.")
    init: tuple[tuple[float, ...], ...] | None = option(
        "algorithm", Many(NUMBERS, "x,y;x,y", ";"), "Initial centres (kmeans).")
    passes: int | None = option(
        "algorithm", IntRange(0), "Most exact Lloyd passes over all rows (kmeans).")
    covariance: str | None = option(
        "algorithm", one_of(Covariance), "Shape of a component (gmm).")
    fuzzifier: float | None = option(
        "algorithm", FloatRange(1, min_open=True), "Softness of the memberships (fcm).")
    linkage: str | None = option(
        "algorithm", one_of(Linkage), "Linkage (hierarchical).")
    distance: float | None = option("algorithm", POSITIVE, "Height of the cut (hierarchical).")
    kernel: str | None = option("algorithm", one_of(Kernel), "Kernel (dpc).")
    cutoff: float | None = option("algorithm", POSITIVE, "The kernel's width (dpc).")
    halo: bool = option("algorithm", FLAG, "Mark each cluster's halo as noise (dpc).", False)
    divisions: int | None = option("algorithm", COUNT, "Cuts of each axis (gsdpc-paper).")
    density: float | None = option("algorithm", POSITIVE, "Least weight per volume (sting).")
    centres: tuple[int, ...] | None = option(
        "recut", Many(IntRange(0), "i,j"), "Cells of the decision graph to use as centres.")
    previous: str | None = option(
        "history", TEXT, "An earlier OUTPUT whose features, scaling and cluster ids are kept.")
    allow_empty: bool = option(
        "empty", FLAG, "If the input has no rows, pass the earlier model on as it is.", False)

    keep: tuple[str, ...] | None = option(
        "write", NAMES, "Input columns to carry to the output. Default: all.")
    label_column: str = option("write", TEXT, "Name of the column of labels.", "cluster")
    add: tuple[str, ...] = option(
        "write", Many(Choice(OUTPUTS), "a,b"),
        "More columns for each row: strength, probabilities, distance, outlier, levels, core.", ())
    examples: bool = option(
        "write", FLAG, "Show each cluster's example rows in the report too.", False)

    scheduler: str | None = option("job", TEXT, "Address of a running Dask scheduler.")
    cluster_config: str | None = option("job", TEXT, "File that describes a Dask cluster.")
    workers: int | None = option(
        "job", IntRange(1, 100_000), "Workers to start. Default: one for each core.")
    worker_timeout: float = option(
        "job", POSITIVE, "Seconds that a cluster may have no worker before the job gives up.", 7200)
    storage_options: Mapping[str, Any] | None = option(
        "job", Table(), "fsspec's options for URLs. They are never recorded.")
    config: str | None = option("job", TEXT, "TOML file of options; those given here win.")
    require: tuple[str, ...] = option(
        "job", Requirements(),
        "Conditions on the summary, such as n_rows>=1000;noise_share<0.3. If one fails, nothing "
        "is written.", ())
    overwrite: bool = option("job", FLAG, "Replace an earlier OUTPUT.", False)
    report: bool = option("job", FLAG, "Write report.html.", True)
    projection: Projection = option(  # noqa: RUF009
        "job", one_of(Projection),
        "How the report maps over two features. auto takes umap for embeddings, else pca.", "auto")
    log_format: str = option("job", one_of(LogFormat), "Form of the log lines.", "text")
    quiet: bool = option("job", FLAG, "Print errors only.", False)

    given: frozenset[str] = frozenset()  # the options that the user named, whatever their values

    @classmethod
    def parse(cls, command: str, given: Mapping[str, Any]) -> Self:
        """Check and convert a command's options, laid over those of its job file."""
        values = _canonical(command, given)
        if "config" in values:
            values = _canonical(command, _read_job_file(Path(values["config"]))) | values
        options = cls(**values, given=frozenset(values))
        options._check_combination()
        if "cells" in SCOPES[command]:
            options.check_algorithm(*(options.algorithms if command == "compare" else ()))
        return options

    def changed(self, *scopes: str) -> dict[str, Any]:
        """The options of these groups that are not at their defaults."""
        return {
            name: getattr(self, name)
            for name, declared in DECLARED.items()
            if declared.metadata["scope"] in scopes and getattr(self, name) != declared.default
        }

    def named(self, *scopes: str) -> dict[str, Any]:
        """The options of these groups that are changed, or were given at their defaults."""
        given = [name for name in self.given if DECLARED[name].metadata["scope"] in scopes]
        return self.changed(*scopes) | {name: getattr(self, name) for name in sorted(given)}

    def rules(self) -> dict[str, Rule]:
        """What --transform asks for each column that it names."""
        terms = (term.rpartition("=") for term in self.transform or ())
        return {name: Rule.parse(rule) for name, _, rule in terms}

    @property
    def adds_need_points(self) -> bool:
        """Whether a column of --add needs a row's own values, and not only its cell."""
        return not {"distance", "outlier"}.isdisjoint(self.add)

    def named_columns(self) -> list[str]:
        """The columns that the options on features name."""
        return [*(self.geo or ()), *(self.features or ()), *(self.exclude or ()), *self.rules()]

    def stored(self) -> dict[str, Any]:
        """What a model keeps as its parameters. A constraints file's URL may be secret."""
        kept = self.changed("cells", "algorithm", "recut") | {"seed": self.seed}
        kept.pop("constraints", None)
        limit = self.changed("read").get("max_invalid")
        return kept if limit is None else kept | {"max_invalid": limit}

    def following(self, parameters: Mapping[str, Any], features: tuple[str, ...]) -> Self:
        """These options, with the features and the transform of the model of --previous."""
        kept = {name: parameters.get(name, DECLARED[name].default) for name in TRANSFORM_OPTIONS}
        kept["features"] = features
        for name, value in self.named("cells").items():
            if name == "features":  # The model lists those of --geo first.
                value = tuple(dict.fromkeys([*(kept["geo"] or ()), *value]))
            if value != kept.get(name, value) and {value, kept[name]} != {"auto", "always"}:
                raise InputError(f"--previous keeps its own {flag(name)}; leave that option out")
        return replace(self, **kept)

    def resuming(self, algorithm: str, parameters: Mapping[str, Any]) -> Self:
        """These options, laid over those that a saved model was fitted with."""
        new = self.named("read", "algorithm", "recut")
        if new.keys() & set(_WAYS_TO_CUT):
            new = dict.fromkeys(_WAYS_TO_CUT) | new
        # Only a fit makes passes over all rows.
        options = replace(self, **{**parameters, "passes": None, **new}, algorithm=algorithm)
        options.check_algorithm()
        return options

    def check_algorithm(self, *names: str) -> None:
        """Refuse an option that the algorithm, or all of those named, would ignore."""
        names = names or (self.algorithm,)
        for name in self.changed("algorithm", "recut"):
            if not any(name in METHODS[algorithm].options for algorithm in names):
                raise InputError(f"{' or '.join(names)} does not use {flag(name)}; leave it out")
        if (self.k or 0) > MAX_CLUSTERS and not all(METHODS[one].many_clusters for one in names):
            able = " or ".join(name for name, one in METHODS.items() if one.many_clusters)
            raise InputError(f"for over {MAX_CLUSTERS} clusters, use --algorithm {able}")
        for name in set(self.add).difference(METHODS[self.algorithm].outputs):
            raise InputError(f"{self.algorithm} gives no {name}; leave it out of --add")

    def _check_combination(self) -> None:
        if METHODS[self.algorithm].exact and self.sample:
            raise InputError(f"{self.algorithm} is exact and does not use --sample; leave it out")
        if self.level is not None and (self.k or self.centres):
            other = "--clusters" if self.k else "--centres"
            raise InputError(f"--level and {other} both set the clusters; leave one out")
        if self.constraints and not self.id:
            raise InputError("--constraints names rows by their id; add --id COLUMN")
        if self.geo is not None and len(self.geo) != 2:
            raise InputError("--geo takes two columns, as in --geo latitude,longitude")
        if self.features and self.exclude:
            raise InputError("--exclude is for the default features; drop it or --features")
        is_sphere = self.geo and set(self.features or self.rules()) <= set(self.geo)
        if is_sphere and self.metric != "euclidean":
            raise InputError("--geo sets the metric; leave --metric out")
        if (is_sphere or self.metric == "cosine") and self.scale not in ("auto", "always", "none"):
            raise InputError("--geo and --metric cosine cannot be scaled; leave --scale out")
        if not self.truth and any(Requirement.parse(one).figure == "ari" for one in self.require):
            raise InputError("--require can check ari only against labels; add --truth COLUMN")
        if self.scheduler and (self.cluster_config or self.workers):
            raise InputError("--scheduler brings its workers; drop --workers and --cluster-config")


# fmt: on
DECLARED = {declared.name: declared for declared in fields(Options) if declared.metadata}


def flag(name: str) -> str:
    """An option as the command line spells it."""
    if name in ("k", "ks"):
        return "--clusters"
    return switch(name, on=DECLARED[name].default is not True)


def switch(name: str, *, on: bool) -> str:
    """The word that turns an option on or off."""
    return ("--" if on else "--no-") + name.replace("_", "-")


def repeated(command: str, options: Options) -> dict[str, Any]:
    """The options that repeat a command's result. Secrets are left out."""
    unsaid = ("storage_options", "config", "overwrite", "quiet")
    named = options.named(*SCOPES[command])
    return {name: value for name, value in named.items() if name not in unsaid}


def arguments(command: str, options: Options) -> list[str]:
    """The same as words of the command line."""
    words = []
    for name, value in repeated(command, options).items():
        kind = DECLARED[name].metadata["type"]
        words += [switch(name, on=value)] if kind is FLAG else [flag(name), _spell(kind, value)]
    return words


def _spell(kind: Any, value: Any) -> str:
    if isinstance(kind, Many):
        return kind.separator.join(_spell(kind.item, item) for item in value)
    return str(value)


def taken_by(command: str) -> list[str]:
    """The names of a command's options. In `sweep`, --clusters is the list `ks`."""
    names = [name for name, one in DECLARED.items() if one.metadata["scope"] in SCOPES[command]]
    return [name for name in names if name not in ("k", "level") or "ks" not in names]


def _canonical(command: str, given: Mapping[str, Any]) -> dict[str, Any]:
    known, values = taken_by(command), {}
    for spelled, value in given.items():
        name = spelled.replace("-", "_")
        negated = name.startswith("no_") and name[3:] in ("report", "noise", "halo")
        name = name[3:] if negated else _SYNONYMS.get(name, name)
        name = "ks" if name == "k" and "ks" in known else name
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, 1)
            fix = f"did you mean {close[0]!r}?" if close else f"see `gridpeak {command} --help`"
            raise InputError(f"{command} has no option {spelled!r}; {fix}")
        if value is not None:
            try:
                value = convert(DECLARED[name].metadata["type"], value)
            except click.BadParameter as error:
                raise InputError(f"bad value for {flag(name)}: {error.message}") from None
            values[name] = not value if negated else value
    return values


def _read_job_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the job file {path} as UTF-8 TOML: {error}") from None
    for name in ("constraints", "previous", "cluster_config", "cluster-config"):
        if isinstance(values.get(name), str) and "://" not in values[name]:
            values[name] = path.parent / Path(values[name]).expanduser()
    return values
