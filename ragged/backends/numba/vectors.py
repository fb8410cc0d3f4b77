"""SIMD vectors of numbers as a Numba type.

The loops that Numba vectorises end in scalar leftovers, which cost each row two or three
mispredicted branches. With these, a row's last items are one vector more, partly filled.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .raw import VECTOR

_FEWEST_LANES = 8
_INT32 = ir.IntType(32)

_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic

Emitter = Callable[[Any, Any, Any, Any], Any]  # builder, the lanes' type, two vectors


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.bits = dtype.bitwidth
        self.lanes = max(_FEWEST_LANES, 8 * VECTOR // self.bits)
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_data_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.lanes))


def _shuffle(builder: Any, vector: Any, order: Any) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(_INT32, len(order)), list(order))
    )


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INT32(0))
    return _shuffle(builder, one, [0] * lanes)


def _first_lanes(builder: Any, count: Any, kind: Vector) -> Any:
    """A mask, compared at the lanes' own width so that it needs no widening."""
    word, most = ir.IntType(min(kind.bits, 32)), count.type(kind.lanes)
    count = builder.trunc(builder.select(builder.icmp_signed("<", count, most), count, most), word)
    ramp = ir.Constant(ir.VectorType(word, kind.lanes), list(range(kind.lanes)))
    return builder.icmp_signed("<", ramp, _splat(builder, count, kind.lanes))


def _convert(builder: Any, vector: Any, source: Any, target: Any) -> Any:
    """Widen, or turn integers into floats."""
    if vector.type == target:
        return vector
    signed = getattr(source, "signed", False)
    if isinstance(source, types.Float):
        return builder.fpext(vector, target)
    if isinstance(target.element, ir.IntType):
        return (builder.sext if signed else builder.zext)(vector, target)
    return (builder.sitofp if signed else builder.uitofp)(vector, target)


def _masked(builder: Any, items: Any, at: Any, mask: Any, stored: Any = None) -> Any:
    """Load a vector, or store one. Memory is not touched where the mask is off."""
    vector = ir.VectorType(items.type.pointee, mask.type.count)
    arguments = [builder.bitcast(builder.gep(items, [at]), vector.as_pointer()), _INT32(1), mask]
    if stored is None:
        verb, result, arguments = "load", vector, [*arguments, vector(None)]
    else:
        verb, result, arguments = "store", ir.VoidType(), [stored, *arguments]
    name = f"llvm.masked.{verb}.v{vector.count}{vector.element.intrinsic_name}.p0"
    signature = ir.FunctionType(result, [x.type for x in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@_intrinsic
def address(_: Any, items: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.ptrtoint(builder.gep(arguments[0], arguments[1:]), cgutils.intp_t)

    return types.int64(items, types.int64), generate


@_intrinsic
def lanes(_: Any, scalar: Any) -> Any:
    """How many of this scalar's type a vector holds."""
    return types.int64(scalar), lambda *_: cgutils.intp_t(Vector(scalar).lanes)


@_intrinsic
def read(_: Any, items: Any, at: Any, count: Any, filler: Any) -> Any:
    """Up to `count` items from ``items[at]`` on and then `filler`s, all in the filler's type."""
    kind = Vector(filler)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source, at, count, rest = arguments
        mask = _first_lanes(builder, count, kind)
        loaded = _masked(builder, source, at, mask)
        loaded = _convert(builder, loaded, items.dtype, context.get_value_type(kind))
        rest = _splat(builder, context.get_value_as_data(builder, filler, rest), kind.lanes)
        return builder.select(mask, loaded, rest)

    return kind(items, types.int64, types.int64, filler), generate


@_intrinsic
def write(_: Any, items: Any, at: Any, count: Any, vector: Any) -> Any:
    """Up to `count` lanes, from ``items[at]`` on."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        to, at, count, values = arguments
        _masked(builder, to, at, _first_lanes(builder, count, vector), values)

    return types.void(items, types.int64, types.int64, Vector(items.dtype)), generate


def _lane_by_lane(emit: Emitter) -> Any:
    """A function of a vector and either another or a scalar."""

    def function(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            x, y = arguments
            return emit(builder, a.dtype, x, y if a == b else _splat(builder, y, a.lanes))

        return a(a, a if a == b else a.dtype), generate

    return intrinsic(function)


def _across_lanes(emit: Emitter) -> Any:
    """A function that folds a vector to a scalar, always in the same order."""

    def function(_: Any, a: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            (x,) = arguments
            while half := x.type.count // 2:
                low, high = (_shuffle(builder, x, range(k, k + half)) for k in (0, half))
                x = emit(builder, a.dtype, low, high)
            result = builder.extract_element(x, _INT32(0))
            return context.data_model_manager[a.dtype].from_data(builder, result)

        return a.dtype(a), generate

    return intrinsic(function)


def _add(builder: Any, dtype: Any, x: Any, y: Any) -> Any:
    return builder.fadd(x, y) if isinstance(dtype, types.Float) else builder.add(x, y)


def _better(comparison: str) -> Emitter:
    def emit(builder: Any, dtype: Any, x: Any, y: Any) -> Any:
        if isinstance(dtype, types.Float):
            best = builder.select(builder.fcmp_ordered(comparison, y, x), y, x)
            return builder.select(builder.fcmp_unordered("uno", y, y), y, best)  # NaN wins
        compare = builder.icmp_signed if getattr(dtype, "signed", False) else builder.icmp_unsigned
        return builder.select(compare(comparison, y, x), y, x)

    return emit


add, minimum, maximum = map(_lane_by_lane, (_add, _better("<"), _better(">")))
total, least, greatest = map(_across_lanes, (_add, _better("<"), _better(">")))
multiply_floats = _lane_by_lane(lambda builder, _, x, y: builder.fmul(x, y))


@_intrinsic
def exponential(_: Any, a: Any) -> Any:
    """Of float32s up to 0, as ``2**n * exp(rest)``. What would be subnormal is 0."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (x,), quick = arguments, ("contract",)
        each, words = x.type, ir.VectorType(_INT32, a.lanes)

        def times_plus(y: Any, z: Any, w: Any) -> Any:
            return builder.fadd(builder.fmul(y, z, flags=quick), w, flags=quick)

        rounder = each(1.5 * 2**23 + 127)  # adding it leaves n's biased exponent in the low bits
        biased = times_plus(x, each(1 / math.log(2)), rounder)
        n, coarse = builder.fsub(biased, rounder), 355 / 512  # few bits, so n times it is exact
        rest = times_plus(n, each(coarse - math.log(2)), times_plus(n, each(-coarse), x))
        series = each(1 / math.factorial(7))
        for power in reversed(range(7)):
            series = times_plus(series, rest, each(1 / math.factorial(power)))
        scale = builder.bitcast(builder.shl(builder.bitcast(biased, words), words(23)), each)
        tiny = builder.fcmp_ordered("<", x, each(-87.3))
        return builder.select(tiny, each(0.0), builder.fmul(series, scale))

    return a(a), generate


def _half_reader(widen: Callable[[Any, Any], Any]) -> Any:
    """`read`, from 16-bit words to float32, with zeros for the rest."""

    def function(_: Any, items: Any, at: Any, count: Any, zero: Any) -> Any:
        kind = Vector(types.float32)

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            source, at, count, _ = arguments
            words = _masked(builder, source, at, _first_lanes(builder, count, kind))
            bits = widen(builder, builder.zext(words, ir.VectorType(_INT32, kind.lanes)))
            return builder.bitcast(bits, context.get_value_type(kind))

        return kind(items, types.int64, types.int64, zero), generate

    return intrinsic(function)


def _from_float16(builder: Any, words: Any) -> Any:
    """By its bits, as not every CPU has an instruction for it."""
    each, floats = words.type, ir.VectorType(ir.FloatType(), words.type.count)
    size = builder.shl(builder.and_(words, each(0x7FFF)), each(13))
    finite = builder.bitcast(builder.fmul(builder.bitcast(size, floats), floats(2.0**112)), each)
    special = builder.icmp_unsigned(">=", size, each(0x7C00 << 13))
    size = builder.select(special, builder.or_(size, each(0x7F800000)), finite)
    return builder.or_(size, builder.shl(builder.and_(words, each(0x8000)), each(16)))


read_float16 = _half_reader(_from_float16)
read_bfloat16 = _half_reader(lambda builder, words: builder.shl(words, words.type(16)))
