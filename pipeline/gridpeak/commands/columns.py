"""Which columns are clustered and which are carried, checked before any work starts."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gridpeak.methods import METHODS
from gridpeak.options import Options
from gridpeak.rows.arrow import to_vector
from gridpeak.rows.reader import Reader
from gridpeak.storage.inputs import FileSource, require_columns, require_numbers
from gridpeak_algorithms.errors import InputError
from gridpeak_algorithms.features.transform import Transform

MAX_FEATURES = 8192
_LARGE_TABLE = 1000  # rows from which all-distinct integers are an id rather than a measurement
_NARROW_FROM = 16  # dimensions from which float32 input is worked on as it is, for speed


def choose_reader(source: FileSource, options: Options) -> Reader:
    """The reader for a new fit."""
    _check_roles(source, options)
    features = tuple(options.geo or options.features or _default_features(source, options))
    for name in features:
        if features.count(name) > 1:
            raise InputError(f"the feature {name!r} is named twice; name it once")
    widths = tuple(_width(source, name) for name in features)
    narrow = all(_number_type(source, name) in (pa.float32(), pa.float16()) for name in features)
    return reader_of(features, widths, narrow, options)


def reader_of(
    features: Sequence[str], widths: Sequence[int], narrow: bool, options: Options
) -> Reader:
    """The reader of these columns. `narrow` says that they all fit in float32."""
    transform = Transform.of("geo" if options.geo else options.metric)
    reader = Reader(
        tuple(features), tuple(widths), "float64", transform, options.weight, options.id
    )
    if options.geo and len(reader.names) != 2:
        raise InputError("the globe takes two columns of plain numbers: latitude and longitude")
    if reader.n_dimensions > MAX_FEATURES:
        raise InputError(
            f"{reader.n_dimensions:,} features are above the limit of {MAX_FEATURES:,}; "
            "reduce the dimensions first"
        )
    narrow &= reader.n_dimensions >= _NARROW_FROM and not METHODS[options.algorithm].exact
    return replace(reader, dtype="float32") if narrow else reader


def adopt_reader(reader: Reader, source: FileSource, options: Options) -> Reader:
    """A model's reader, for other rows. Its id column is used where these rows have one."""
    _check_roles(source, options)
    for name, width in zip(reader.features, reader.widths, strict=True):
        if bool(width) != _is_list(_feature_type(source, name)):
            form = "lists of numbers" if width else "plain numbers"
            raise InputError(f"the model was fitted on {form} in column {name!r}; supply those")
    known_id = reader.id if reader.id in source.schema.names else None
    return replace(reader, weight=options.weight, id=options.id or known_id)


def carried_columns(source: FileSource, options: Options) -> list[str]:
    """The input columns that go to the output files. Partition keys stay in the folder names."""
    keep = source.schema.names if options.keep is None else list(dict.fromkeys(options.keep))
    for name in keep:
        _require(source, name, "--keep")
    label = options.label_column
    added = tuple(f"{label}_{what.replace('ies', 'y')}" for what in options.add)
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
            kind = _require(source, name, f"--{role}")
            if pa.types.is_nested(kind) or (role == "weight" and not _is_number(kind)):
                raise InputError(f"column {name!r} holds {kind}, which cannot be the --{role}")


def _default_features(source: FileSource, options: Options) -> list[str]:
    taken = {options.id, options.weight, options.truth, *source.partition_keys}
    taken.update(source.metadata.index_columns)
    free = {
        column.name: _plain(column.type)
        for column in source.schema
        if column.name not in taken and not column.name.startswith("__index_level_")
    }
    require_numbers(source, free)
    numeric = [name for name, kind in free.items() if _is_number(kind) and kind != pa.bool_()]
    integers = [name for name in numeric if pa.types.is_integer(free[name])]
    ids = _identifiers(source, integers) if integers else []
    lists = [name for name, kind in free.items() if _is_list(kind) and _is_number(kind.value_type)]
    features = [name for name in numeric if name not in ids] or (lists if len(lists) == 1 else [])
    if not features:
        raise InputError(
            f"found nothing to cluster among {_listed(source.schema.names)}; name numeric columns "
            "with --features"
        )
    return features


def _identifiers(source: FileSource, integers: Sequence[str]) -> list[str]:
    """The columns whose first rows look like ids: a row counter, or many distinct values."""
    tables, n_rows = [], 0
    for block in (block for part in source.parts for block in part.blocks(integers)):
        tables.append(block.table)
        if (n_rows := n_rows + len(block.table)) >= 50_000:
            break

    def identifies(name: str) -> bool:
        column = pa.concat_arrays([table[name] for table in tables])
        values = np.sort(to_vector(column.drop_null() if column.null_count else column, "int64"))
        steps = np.diff(values)
        return len(values) >= 20 and bool(
            steps.all() if n_rows >= _LARGE_TABLE else all(steps == 1)
        )

    return [name for name in integers if tables and identifies(name)]


def _width(source: FileSource, name: str) -> int:
    kind = _feature_type(source, name)
    if not _is_list(kind):
        return 0
    if pa.types.is_fixed_size_list(kind) and kind.list_size:
        return int(kind.list_size)
    for block in (block for part in source.parts for block in part.blocks([name])):
        if width := next((len(row) for row in block.table[name] if row.is_valid and len(row)), 0):
            return width
    raise InputError(f"column {name!r} has no values; choose other --features")


def _feature_type(source: FileSource, name: str) -> pa.DataType:
    kind = _require(source, name, "the features")
    require_columns(source, [name])
    require_numbers(source, [name])
    number = _plain(kind.value_type) if _is_list(kind) else kind
    if not (_is_number(number) or pa.types.is_null(number)):
        what = "text" if "string" in str(kind) else str(kind)
        raise InputError(
            f"column {name!r} holds {what}, not numbers; convert it or leave it out of --features"
        )
    return kind


def _number_type(source: FileSource, name: str) -> pa.DataType:
    kind = _feature_type(source, name)
    return kind.value_type if _is_list(kind) else kind


def _require(source: FileSource, name: str, role: str) -> pa.DataType:
    names = source.schema.names
    if name not in names:
        close = [one for one in names if one.lower() == name.lower()]
        close = close or difflib.get_close_matches(name, names, 1)
        fix = f"did you mean {close[0]!r}?" if close else f"it has {_listed(names)}"
        raise InputError(f"the input has no column {name!r} for {role}; {fix}")
    return _plain(source.schema.field(name).type)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")


def _plain(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests)
