"""Short vectors as values in kernels, for loops that must keep their sums in registers.

LLVM maps a vector to whatever the processor has. Each lane rounds as a scalar would, so results
do not depend on the width. Numba's cache does not notice changes here: clear it after one.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# A function below is given the arguments' types, and returns its signature and what emits its code.
_intrinsic: Callable[..., Any] = intrinsic(prefer_literal=True)
# The processor's feature, LLVM's name for the instruction, and the lanes that it fills.
_BYTE_PRODUCTS = (
    ("+avx512bw", "llvm.x86.avx512.pmaddubs.w.512", 32),
    ("+avx2", "llvm.x86.avx2.pmadd.ub.sw", 16),
)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a line of the cache, so that no vector straddles two."""
    spare = np.zeros(np.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][: len(spare) - 64].view(dtype).reshape(shape)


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
    """`width` values of a contiguous array from the flat index `at`. Bounds are not checked.

    The width 0 stands for as many as fill 64 bytes.
    """
    kind = Vector(array.dtype, width.literal_value or 512 // array.dtype.bitwidth)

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


@_intrinsic
def across(_: Any, vector: Vector, name: Any) -> Any:
    """The "sum" of a vector of floats, by halves, or the "min" of one of unsigned integers."""
    join = {"sum": ir.IRBuilder.fadd, "min": _extreme("minnum", "umin")}[name.literal_value]

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        rest = args[0]
        while (half := rest.type.count // 2) > 0:
            low, high = (_lanes(builder, rest, range(at, at + half)) for at in (0, half))
            rest = join(builder, low, high)
        return builder.extract_element(rest, cgutils.int32_t(0))

    return vector.dtype(vector, name), emit


@_intrinsic
def at_most(_: Any, a: Vector, b: Vector) -> Any:
    """For unsigned integers, a bit for each lane in which `a <= b`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.icmp_unsigned("<=", *args), ir.IntType(a.width))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, a), emit


@_intrinsic
def byte_products(_: Any, unsigned: Vector, signed: Any) -> Any:
    """Both are read as bytes. A 16-bit lane gets the sum of its two products, which must fit."""
    kind = Vector(types.uint16, signed.width * signed.dtype.bitwidth // 16)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        words, features = context.get_value_type(kind), context.codegen().magic_tuple()[2]
        # LLVM does not find x86's instruction for this by itself.
        for feature, name, step in _BYTE_PRODUCTS:
            if feature in features.split(","):
                as_bytes = ir.VectorType(cgutils.int8_t, 2 * kind.width)
                both, parts = [builder.bitcast(one, as_bytes) for one in args], []
                for at in range(0, 2 * kind.width, 2 * step):
                    some = [_lanes(builder, one, range(at, at + 2 * step)) for one in both]
                    parts.append(_call(builder, name, ir.VectorType(words.element, step), some))
                while len(parts) > 1:
                    a, b, *parts = parts
                    parts.append(_lanes(builder, a, range(2 * a.type.count), b))
                return parts[0]
        a, b = (builder.bitcast(one, words) for one in args)
        eight = ir.Constant(words, [8] * kind.width)
        low = builder.lshr(builder.shl(a, eight), eight), builder.ashr(builder.shl(b, eight), eight)
        high = builder.lshr(a, eight), builder.ashr(b, eight)
        return builder.add(builder.mul(*low), builder.mul(*high))

    return kind(unsigned, signed), emit


@_intrinsic
def transpose_tile(_: Any, source: Any, at: Any, target: Any, to: Any) -> Any:
    """Eight rows by eight columns of one contiguous matrix into another, at flat indices."""
    kind = Vector(source.dtype, 8)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def lines(array: Any, value: Any, first: Any) -> list[Any]:
            step = builder.extract_value(
                context.make_array(array)(context, builder, value).shape, 1
            )
            places = (builder.add(first, builder.mul(step, step.type(i))) for i in range(8))
            return [_address(context, builder, array, kind, value, one) for one in places]

        rows = [builder.load(one, align=1) for one in lines(source, *args[:2])]
        for bit in 1, 2, 4:  # Each round swaps this bit of the row with that of the column.
            low = [j - bit + 8 if j & bit else j for j in range(8)]
            high = [j + 8 if j & bit else j + bit for j in range(8)]
            rows = [
                _lanes(builder, rows[i & ~bit], high if i & bit else low, rows[i | bit])
                for i in range(8)
            ]
        for row, address in zip(rows, lines(target, *args[2:]), strict=True):
            builder.store(row, address, align=1)

    return types.void(source, types.intp, target, types.intp), emit


@_intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return bits(bits), emit


def _lanes(builder: Any, vector: Any, lanes: Iterable[int], more: Any = None) -> Any:
    """These lanes of a vector, and of `more` after it."""
    picked = list(lanes)
    mask = ir.Constant(ir.VectorType(cgutils.int32_t, len(picked)), picked)
    return builder.shuffle_vector(vector, vector if more is None else more, mask)


def _call(builder: Any, name: str, result: Any, args: list[Any], **flags: Any) -> Any:
    kind = ir.FunctionType(result, [one.type for one in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **flags)


def _address(context: Any, builder: Any, array: Any, kind: Vector, value: Any, at: Any) -> Any:
    start = builder.gep(context.make_array(array)(context, builder, value).data, [at])
    return builder.bitcast(start, context.get_value_type(kind).as_pointer())


def _extreme(of_floats: str, of_integers: str) -> Callable[..., Any]:
    """Unlike a comparison, this never becomes a masked store, which is slow. NaN is not allowed."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        ending = f"v{a.type.count}{a.type.element.intrinsic_name}"
        if isinstance(a.type.element, ir.IntType):
            return _call(builder, f"llvm.{of_integers}.{ending}", a.type, [a, b])
        return _call(
            builder, f"llvm.{of_floats}.{ending}", a.type, [a, b], fastmath=["nnan", "nsz"]
        )

    return emit


def _add(builder: Any, a: Any, b: Any) -> Any:
    """Integers wrap around."""
    return builder.add(a, b) if isinstance(a.type.element, ir.IntType) else builder.fadd(a, b)


def _define(operation: Callable[..., Any], emit: Callable[..., Any]) -> None:
    @type_callable(operation)
    def _typing(_: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) and a == b else None

    @lower_builtin(operation, Vector, Vector)
    def _lowering(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return emit(builder, *args)


_define(operator.add, _add)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.rshift, ir.IRBuilder.lshr)
_define(min, _extreme("minnum", "umin"))
_define(max, _extreme("maxnum", "umax"))
