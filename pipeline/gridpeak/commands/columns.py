"""Which columns are clustered and which are carried, checked before any work starts."""

import difflib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from gridpeak.methods import METHODS
from gridpeak.options import Options
from gridpeak.rows import kinds
from gridpeak.rows.kinds import TIMES, WORDS, Kind, Path, can_read, kind_of, plain_type
from gridpeak.rows.reader import MAX_FEATURES, NARROW_FROM, Reader
from gridpeak.rows.source import Source
from gridpeak.rows.values import parse_times
from gridpeak.storage.inputs import FileSource, require_columns, require_numbers
from gridpeak.text.features import reasons
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.rules import Rule
from gridpeak_algorithms.features.transform import Transform

from . import peek
from .default_features import default_features

_SCALINGS = ("auto", "none", "standard", "robust", "minmax")
_STEMS = {"probabilities": "probability", "levels": "level_"}  # where --add numbers its columns
_RULES_FOR = {  # the transforms that suit a kind of column, where not all do
    "text": ("auto", "category"),
    "vector": _SCALINGS,
    **dict.fromkeys(["time", "date"], (*_SCALINGS, "rank", "category", "cyclic")),
}
_FIT_FLOAT32 = {pa.float32(), pa.float16(), pa.int16(), pa.uint16(), pa.int8(), pa.uint8()}


def choose_reader(source: FileSource, options: Options) -> Reader:
    """The reader for a new fit."""
    _check_roles(source, options)
    for name in options.exclude or ():
        _require(source, name, "--exclude")
    for name in options.rules():
        _require(source, name, "--transform")
    if options.geo or options.features:
        named = options.features or options.rules()
        others = [name for name in named if name not in (options.geo or ())]
        return reader_of(source, [*(options.geo or ()), *others], options)
    features, left_out = default_features(source, options)
    if not features:
        among = reasons(left_out.items()) or _listed(source.schema.names)
        raise InputError(f"found nothing to cluster among {among}; name columns with --features")
    reader, unnamed = reader_of(source, features, options), set(features) - set(options.rules())
    return replace(reader, left_out=tuple(left_out.items()), unnamed=frozenset(unnamed))


def reader_of(source: Source, names: Sequence[str], options: Options) -> Reader:
    """The reader of these columns, of which those of --geo come first."""
    features = [
        leaf
        for name in names
        for leaf in kinds.leaves(name, _require(source, name, "the features")[1])
    ]
    for name in (name for name, n in Counter(features).items() if n > 1):
        raise InputError(f"the feature {name!r} is named twice; name it once")
    rules = options.rules()
    for name in rules:
        if name not in features or name in (options.geo or ()):
            fix = "weigh the other columns" if name in features else "add it to --features"
            raise InputError(f"--transform cannot change {name!r}; {fix}")
    paths, types = zip(*(_require(source, name, "the features") for name in features), strict=True)
    read_as = tuple(
        _kind(source, name, path, stored, rules.get(name, Rule()))
        for name, path, stored in zip(features, paths, types, strict=True)
    )
    reader = Reader(
        tuple(features),
        tuple(_width(source, *one) for one in zip(features, paths, types, strict=True)),
        transform=_metric(read_as, options),
        weight=options.weight,
        id=options.id,
        kinds=read_as,
        impute=options.missing == "impute",
        paths=_nested(paths),
    )
    if reader.n_dimensions > MAX_FEATURES:
        raise InputError(
            f"{reader.n_dimensions:,} features are above the limit of {MAX_FEATURES:,}; "
            "reduce the dimensions first"
        )
    numbers = {one.value_type if kinds.is_list(one) else one for one in types}
    narrow = numbers <= _FIT_FLOAT32 and reader.is_numeric
    narrow &= reader.n_dimensions >= NARROW_FROM and not METHODS[options.algorithm].exact
    return replace(reader, dtype="float32") if narrow else reader


def adopt_reader(reader: Reader, source: FileSource, options: Options) -> Reader:
    """A model's reader, for other rows. Its id column is used where these rows have one."""
    _check_roles(source, options)
    known_id = reader.id if reader.id in source.schema.names else None
    return replace(
        pointed_at(reader, source),
        unnamed=frozenset(),
        weight=options.weight,
        id=options.id or known_id,
    )


def pointed_at(reader: Reader, source: Source) -> Reader:
    """A fitted reader for this source, whose columns must be of the kinds that it knows."""
    paths = []
    for name, kind in zip(reader.features, reader.kinds, strict=True):
        path, stored = _require(source, name, "the features")
        paths.append(path)
        require_columns(source, path[:1])
        if kind not in kinds.CATEGORIES:
            require_numbers(source, path[:1])
        found = kind_of(stored)
        if can_read(kind, found) or (kind in TIMES and found == "text"):
            continue
        # A writer may give any type to a column that is all null.
        if stored != pa.null() and (kind == "number" or len(peek.first_values(source, path))):
            raise InputError(
                f"the model was fitted on {WORDS[kind]} in column {name!r}, which now holds "
                f"{WORDS[found] if found else stored}; convert it, or fit again"
            )
    return replace(reader, paths=_nested(paths))


def carried_columns(source: FileSource, options: Options) -> list[str]:
    """The input columns that go to the output files. Partition keys stay in the folder names."""
    keep = source.schema.names if options.keep is None else list(dict.fromkeys(options.keep))
    for name in keep:
        _require(source, name, "--keep", fields=False)
    label = options.label_column
    added = tuple(f"{label}_{_STEMS.get(what, what)}" for what in options.add)
    for name in [*keep, *source.partition_keys]:
        if name.lower() == label.lower() or name.startswith(added):
            raise InputError(
                f"the input already has a column {name!r}; choose another name for the labels "
                "with --label-column"
            )
    source.metadata.check(keep)
    return [name for name in keep if name not in source.partition_keys]


def _check_roles(source: FileSource, options: Options) -> None:
    require_columns(source, [options.id, options.weight])
    require_numbers(source, [options.weight])
    for role in ("id", "weight", "truth"):
        if (name := getattr(options, role)) is not None:
            kind = _require(source, name, f"--{role}", fields=False)[1]
            is_wrong = role == "weight" and not (kinds.is_number(kind) or kind == pa.bool_())
            if pa.types.is_nested(kind) or is_wrong:
                raise InputError(f"column {name!r} holds {kind}, which cannot be the --{role}")


def _kind(source: Source, name: str, path: Path, stored: pa.DataType, rule: Rule) -> Kind:
    require_columns(source, path[:1])
    if rule.name != "category":
        require_numbers(source, path[:1])
    if (kind := kind_of(stored)) is None:
        raise InputError(
            f"column {name!r} holds {stored}, which cannot be a feature; convert it or leave it "
            "out of --features"
        )
    if kind == "text" and rule.name != "category":
        times = parse_times(peek.first_values(source, path))
        kind = "time" if times is not None and times.null_count < len(times) else kind
    if rule.name not in (suited := _RULES_FOR.get(kind, (rule.name,))):
        raise InputError(
            f"column {name!r} holds {WORDS[kind]}, which {rule.name} cannot transform; "
            f"use {', '.join(suited)}"
        )
    if rule.name == "cyclic" and rule.in_seconds != (kind in (*TIMES, "duration")):
        example = "no unit, as in cyclic:24" if rule.in_seconds else "a unit, as in cyclic:24h"
        raise InputError(f"column {name!r} holds {WORDS[kind]}; give its period {example}")
    if rule.name == "category" and kind != "text":
        return "code"
    return "wall time" if rule.name == "cyclic" and kind == "time" else kind


def _metric(read_as: Sequence[Kind], options: Options) -> Transform:
    """A sphere if it takes in every feature. Beside others, the fit gives it axes of its own."""
    if options.geo and read_as[:2] != ("number", "number"):
        raise InputError("the globe takes two columns of plain numbers: latitude and longitude")
    if options.geo and len(read_as) == 2:
        return Transform.of("geo")
    if options.metric == "euclidean" or ("vector" in read_as and len(read_as) > 1):
        return Transform()
    if options.transform or options.geo or not set(read_as) <= {"number", "flag", "vector"}:
        raise InputError(
            "--metric cosine takes an embedding, or plain numbers with no --transform; leave it out"
        )
    return Transform.of(options.metric)


def _width(source: Source, name: str, path: Path, stored: pa.DataType) -> int:
    if kind_of(stored) != "vector":
        return 0
    if pa.types.is_fixed_size_list(stored) and stored.list_size:
        return int(stored.list_size)
    if not len(lengths := peek.first_lengths(source, path)):
        raise InputError(f"column {name!r} has no values; choose other --features")
    return int(lengths[0])


def _nested(paths: Sequence[Path]) -> tuple[Path, ...]:
    return tuple(paths) if any(len(path) > 1 for path in paths) else ()


def _require(
    source: Source, name: str, role: str, *, fields: bool = True
) -> tuple[Path, pa.DataType]:
    """The column of this name, or with `fields` also the field of a struct."""
    if source.schema.get_field_index(name) >= 0:
        return (name,), plain_type(source.schema.field(name).type)
    if fields and (found := kinds.find(source.schema, name)):
        return found[0], plain_type(found[1])
    names = source.schema.names
    if fields:
        names = [leaf for one in source.schema for leaf in kinds.leaves(one.name, one.type)]
    close = [one for one in names if one.lower() == name.lower()]
    close = close or difflib.get_close_matches(name, names, 1)
    fix = f"did you mean {close[0]!r}?" if close else f"it has {_listed(names)}"
    raise InputError(f"the input has no column {name!r} for {role}; {fix}")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
