"""The conditions of --filter, typed by their columns."""

import re
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from gridpeak_algorithms.errors import InputError

_FUNCTIONS = {
    "=": "equal",
    "==": "equal",
    "!=": "not_equal",
    "<>": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_NUMBER = r"-?\d{1,15}(\.\d+)?"  # Longer ones are codes, which a float would round.
_TIME = (
    r"(?P<day>\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01]))"
    r"(?:[T ](?P<clock>\d\d(?::\d\d(?::\d\d(?:\.\d+)?)?)?)(?P<offset>Z|[+-]\d\d(?::?\d\d)?)?)?"
)


class Condition(NamedTuple):
    column: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Condition:
        match = re.fullmatch(r"\s*(.+?)\s*([!<>=]+)\s*(.+?)\s*", text)
        if not match or match[2] not in _FUNCTIONS:
            raise InputError(
                f"cannot read the filter {text!r}; write a column, one of = != < <= > >=, "
                "and a value, as in date=2026-01-02"
            )
        column, operator, value = match.groups()
        if quoted := re.fullmatch(r"'([^']*)'|\"([^\"]*)\"", value):
            value = quoted[0][1:-1]
        elif re.search(r"[<>=]", value):
            raise InputError(
                f"the filter {text!r} has more than one comparison; separate conditions with ';', "
                "or put the value in quotes"
            )
        return cls(column, operator, value)

    def check(self, schema: pa.Schema) -> None:
        """Refuse now what would fail on the rows."""
        if self.column not in schema.names:
            raise InputError(
                f"--filter names the column {self.column!r}, which the input lacks; "
                f"it has {', '.join(schema.names[:20])}"
            )
        kind = schema.field(self.column).type
        try:
            self.test(pa.nulls(1, kind))
        except pa.ArrowException:
            raise InputError(
                f"--filter cannot compare the column {self.column!r}, of type {kind}, "
                f"with {self.value!r}; give a value of that type"
            ) from None

    def test(self, values: pa.Array) -> pa.BooleanArray:
        """Whether each value meets the condition; null for a null."""

        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if pa.types.is_float16(values.type):
            values = values.cast(pa.float32())
        text, kind = texts([self.value]), values.type
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            return self._test_text(values.cast(pa.string()))
        try:
            value = self.value_as(kind)
        except pa.ArrowInvalid:
            if pa.types.is_date(kind):
                values, value = values.cast(pa.timestamp("us")), text.cast(pa.timestamp("us"))
            elif pa.types.is_integer(kind) or pa.types.is_decimal(kind):  # as in count>2.5
                values, value = values.cast(pa.float64(), safe=False), text.cast(pa.float64())
            else:
                raise
        return self._compare(values, value)

    def value_as(self, kind: pa.DataType) -> pa.Array:
        """The value in a column's type, as an array of one. Raises ArrowInvalid if it is none."""
        text = texts([self.value])
        try:
            return text.cast(kind)
        except pa.ArrowInvalid:
            if not pa.types.is_timestamp(kind):
                raise
        # A time without an offset is in the column's zone.
        return pc.assume_timezone(text.cast(pa.timestamp(kind.unit)), kind.tz or "UTC")

    def _test_text(self, values: pa.Array) -> pa.BooleanArray:
        """Where both sides spell times, or numbers that are to be ordered, they count as such."""
        value = texts([self.value])
        by_letters = self._compare(values, value)
        if time := re.fullmatch(_TIME, self.value):
            # A time without an offset is compared with the clock that the text shows.
            has_offset = bool(time["offset"])
            fits = pc.match_substring_regex(values, f"^{_TIME}$")
            try:
                spelled = [
                    _time(one, has_offset) for one in (pc.if_else(fits, values, None), value)
                ]
            except pa.ArrowInvalid as error:
                raise InputError(
                    f"--filter met a time that does not exist in {self.column!r}: {error}"
                ) from None
        elif self.is_ordering and re.fullmatch(_NUMBER, self.value):
            fits = pc.match_substring_regex(values, f"^{_NUMBER}$")
            spelled = [one.cast(pa.float64()) for one in (pc.if_else(fits, values, None), value)]
        else:
            return by_letters
        return pc.coalesce(self._compare(*spelled), by_letters)

    @property
    def is_ordering(self) -> bool:
        return self.operator in ("<", "<=", ">", ">=")

    def _compare(self, values: pa.Array, value: pa.Array) -> pa.BooleanArray:
        return pc.call_function(_FUNCTIONS[self.operator], [values, value[0]])


def _time(spelled: pa.Array, with_offset: bool) -> pa.Array:
    """ISO times to the microsecond. Read `with_offset`, one that has none is in UTC."""
    day, clock, offset = pc.extract_regex(spelled, f"^{_TIME}$").flatten()
    clock = pc.if_else(pc.equal(clock, ""), "00", pc.utf8_slice_codeunits(clock, 0, 15))
    offset = pc.if_else(pc.equal(offset, ""), "Z", offset) if with_offset else "Z"
    return pc.binary_join_element_wise(day, "T", clock, offset, "").cast(pa.timestamp("us", "UTC"))


def matching(table: pa.RecordBatch, conditions: Sequence[Condition]) -> pa.BooleanArray:
    """Whether each row meets all of one or more conditions."""
    return reduce(pc.and_, [one.test(table[one.column]) for one in conditions])


def filtered(table: pa.RecordBatch, wanted: pa.BooleanArray) -> pa.RecordBatch:
    """`table.filter(wanted)`, which Arrow cannot do for the views that deltalake writes."""
    plain = pa.schema([_without_views(field) for field in table.schema])
    if plain == table.schema:
        return table.filter(wanted)
    return table.cast(plain).filter(wanted).cast(table.schema)


def _without_views(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_without_views, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(_without_views(kind.key_field), _without_views(kind.item_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(_without_views(kind.value_field))
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_without_views(kind.value_field))
    elif pa.types.is_string_view(kind):
        kind = pa.large_string()
    elif pa.types.is_binary_view(kind):
        kind = pa.large_binary()
    return field.with_type(kind)


def as_text(conditions: Sequence[Condition]) -> str:
    """The conditions as one text, which is the same in any order."""
    return " ".join(sorted("".join(one) for one in conditions))


def texts(values: Sequence[str]) -> pa.StringArray:
    """`pa.array(values)`, which would import pandas."""
    encoded = [value.encode(errors="replace") for value in values]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int32)
    return pa.StringArray.from_buffers(
        len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )
