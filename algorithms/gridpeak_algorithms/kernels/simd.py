"""Short vectors as values in kernels, for loops that must keep their sums in registers.

LLVM maps a vector to whatever the processor has. Each lane rounds as a scalar would, so results
do not depend on the width. Numba's cache does not notice changes here: clear it after one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# A function below is given the arguments' types, and returns its signature and what emits its code.
_intrinsic: Callable[..., Any] = intrinsic(prefer_literal=True)


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """float64 zeros that start on a line of the cache, so that no vector straddles two."""
    spare = np.zeros(np.prod(shape) + 8)
    return spare[-spare.ctypes.data // 8 % 8 :][: len(spare) - 8].reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.width))


@_intrinsic
def load(_: Any, array: Any, at: Any, width: Any) -> Any:
    """`width` values of a contiguous array from the flat index `at`. Bounds are not checked."""
    kind = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, kind, *args[:2]), align=1)

    return kind(array, types.intp, width), emit


@_intrinsic
def store(_: Any, array: Any, at: Any, vector: Vector) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, vector, *args[:2]), align=1)

    return types.void(array, types.intp, vector), emit


@_intrinsic
def pack(_: Any, values: Any) -> Any:
    """A tuple of numbers as a vector of float64."""
    kind = Vector(types.float64, len(values))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = context.get_constant_undef(kind)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, args[0])):
            wide = context.cast(builder, value, values[lane], kind.dtype)
            vector = builder.insert_element(vector, wide, cgutils.int32_t(lane))
        return vector

    return kind(values), emit


@_intrinsic
def fill(_: Any, like: Vector, value: Any) -> Any:
    """A vector of the type of `like`, with the value in each lane."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.insert_element(args[0], args[1], cgutils.int32_t(0))
        everywhere = ir.Constant(ir.VectorType(cgutils.int32_t, like.width), None)
        return builder.shuffle_vector(first, first, everywhere)

    return like(like, like.dtype), emit


@_intrinsic
def single(_: Any, vector: Vector) -> Any:
    """The vector in float32."""
    kind = Vector(types.float32, vector.width)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.fptrunc(args[0], context.get_value_type(kind))

    return kind(vector), emit


@_intrinsic
def if_less(_: Any, a: Vector, b: Vector, yes: Vector, no: Vector) -> Any:
    """Lane by lane, `yes if a < b else no`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args[:2]), *args[2:])

    return yes(a, a, yes, yes), emit


def _address(context: Any, builder: Any, array: Any, kind: Vector, value: Any, at: Any) -> Any:
    start = builder.gep(context.make_array(array)(context, builder, value).data, [at])
    return builder.bitcast(start, context.get_value_type(kind).as_pointer())


def _extreme(name: str) -> Callable[..., Any]:
    """Unlike a comparison, this never becomes a masked store, which is slow. NaN is not allowed."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        full_name = f"llvm.{name}.v{a.type.count}{a.type.element.intrinsic_name}"
        kind = ir.FunctionType(a.type, [a.type, a.type])
        function = cgutils.get_or_insert_function(builder.module, kind, full_name)
        return builder.call(function, [a, b], fastmath=["nnan", "nsz"])

    return emit


def _define(operation: Callable[..., Any], emit: Callable[..., Any]) -> None:
    @type_callable(operation)
    def _typing(_: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) and a == b else None

    @lower_builtin(operation, Vector, Vector)
    def _lowering(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return emit(builder, *args)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(min, _extreme("minnum"))
_define(max, _extreme("maxnum"))
