"""The conditions of --filter, typed by their columns."""

import re
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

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


class Condition(NamedTuple):
    column: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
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
        import pyarrow.compute as pc

        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if pa.types.is_float16(values.type):
            values = values.cast(pa.float32())
        text, kind = texts([self.value]), values.type
        try:
            value = text.cast(kind)
        except pa.ArrowInvalid:
            if pa.types.is_timestamp(kind):  # A time without an offset is in the column's zone.
                value = pc.assume_timezone(text.cast(pa.timestamp(kind.unit)), kind.tz or "UTC")
            elif pa.types.is_integer(kind) or pa.types.is_decimal(kind):  # as in count>2.5
                values, value = values.cast(pa.float64(), safe=False), text.cast(pa.float64())
            else:
                raise
        return pc.call_function(_FUNCTIONS[self.operator], [values, value[0]])


def matching(table: pa.RecordBatch, conditions: Sequence[Condition]) -> pa.BooleanArray:
    """Whether each row meets all of one or more conditions."""
    import pyarrow.compute as pc

    return reduce(pc.and_, [one.test(table[one.column]) for one in conditions])


def texts(values: Sequence[str]) -> pa.StringArray:
    """`pa.array(values)`, which would import pandas."""
    encoded = [value.encode(errors="replace") for value in values]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int32)
    return pa.StringArray.from_buffers(
        len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )
