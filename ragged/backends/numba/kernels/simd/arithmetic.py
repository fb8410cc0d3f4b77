"""Arithmetic on vectors. A second operand may be a scalar or a narrower vector, which repeats."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .vectors import INT32, Vector, emit_call, emit_shuffle, emit_widened, primitive

Emitter = Callable[[Any, Any, Any, Any], Any]  # builder, the lanes' type, two vectors


def _operand(like: Vector, given: Any) -> Any:
    return Vector(like.dtype, given.lanes) if isinstance(given, Vector) else like.dtype


def _lane_by_lane(emit: Emitter, result: Any = None) -> Any:
    def function(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            x, y = arguments
            return emit(builder, a.dtype, x, emit_widened(builder, y, a.lanes))

        return Vector(result or a.dtype, a.lanes)(a, _operand(a, b)), generate

    return intrinsic(function)


def across_lanes(emit: Emitter, left: int = 1) -> Any:
    """A function that folds a vector's halves until `left` lanes, or a scalar, are left."""

    def function(_: Any, a: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            (x,) = arguments
            while (half := x.type.count // 2) >= left:
                low, high = (emit_shuffle(builder, x, range(k, k + half)) for k in (0, half))
                x = emit(builder, a.dtype, low, high)
            return builder.extract_element(x, INT32(0)) if left == 1 else x

        return (a.dtype if left == 1 else Vector(a.dtype, left))(a), generate

    return intrinsic(function)


def _instruction(name: str) -> Emitter:
    def emit(builder: Any, dtype: Any, x: Any, y: Any) -> Any:
        return getattr(builder, "f" * isinstance(dtype, types.Float) + name)(x, y)

    return emit


def _comparison(sign: str) -> Emitter:
    def emit(builder: Any, dtype: Any, x: Any, y: Any) -> Any:
        if isinstance(dtype, types.Float):
            return (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(sign, x, y)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(sign, x, y)

    return emit


def _better(sign: str, nan_wins: bool = True) -> Emitter:
    def emit(builder: Any, dtype: Any, x: Any, y: Any) -> Any:
        best = builder.select(_comparison(sign)(builder, dtype, y, x), y, x)
        if nan_wins and isinstance(dtype, types.Float):
            return builder.select(builder.fcmp_unordered("uno", y, y), y, best)
        return best

    return emit


FOLDS = {"sum": _instruction("add"), "min": _better("<"), "max": _better(">")}
add, minimum, maximum = map(_lane_by_lane, FOLDS.values())
total, least, greatest = map(across_lanes, FOLDS.values())
COMBINE = {"sum": add, "min": minimum, "max": maximum}
subtract, multiply, divide = (_lane_by_lane(_instruction(name)) for name in ("sub", "mul", "div"))
# These two pass over a NaN in their second operand.
lower, higher = (_lane_by_lane(_better(sign, nan_wins=False)) for sign in "<>")
less, greater, equal, unequal = (
    _lane_by_lane(_comparison(sign), types.boolean) for sign in ("<", ">", "==", "!=")
)
either = _lane_by_lane(_instruction("or_"))


@primitive
def choose(_: Any, mask: Any, a: Any, b: Any) -> Any:
    kind = Vector(a.dtype, mask.lanes)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        flags, *choices = arguments
        return builder.select(flags, *(emit_widened(builder, x, kind.lanes) for x in choices))

    return kind(mask, a, _operand(a, b)), generate


@primitive
def bits(_: Any, mask: Any) -> Any:
    """Lane ``i`` as bit ``i`` of an integer."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), generate


@primitive
def root(_: Any, a: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (x,) = arguments
        return emit_call(builder, f"llvm.sqrt.v{a.lanes}f{a.dtype.bitwidth}", x.type, x)

    return a(a), generate


def _times_plus(builder: Any, x: Any, y: Any, z: Any) -> Any:
    return builder.fadd(builder.fmul(x, y, flags=("contract",)), z, flags=("contract",))


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    result = x.type(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = _times_plus(builder, result, x, x.type(coefficient))
    return result


@primitive
def exponential(_: Any, a: Any) -> Any:
    """Of float32s up to 0, as ``2**n * exp(rest)``. What would be subnormal is 0."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (x,) = arguments
        each, words = x.type, ir.VectorType(INT32, a.lanes)
        rounder = each(1.5 * 2**23 + 127)  # adding it leaves n's biased exponent in the low bits
        biased = _times_plus(builder, x, each(1 / math.log(2)), rounder)
        n, coarse = builder.fsub(biased, rounder), 355 / 512  # few bits, so n times it is exact
        rest = _times_plus(builder, n, each(-coarse), x)
        rest = _times_plus(builder, n, each(coarse - math.log(2)), rest)
        series = _polynomial(builder, rest, [1 / math.factorial(power) for power in range(8)])
        scale = builder.bitcast(builder.shl(builder.bitcast(biased, words), words(23)), each)
        tiny = builder.fcmp_ordered("<", x, each(-87.3))
        return builder.select(tiny, each(0.0), builder.fmul(series, scale))

    return a(a), generate


@primitive
def logarithm(_: Any, a: Any) -> Any:
    """Of finite float32s from 1, or NaN, as ``n * log(2) + 2 * atanh((rest - 1) / (rest + 1))``."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (x,) = arguments
        each, words = x.type, ir.VectorType(INT32, a.lanes)
        raw, root_of_a_half = builder.bitcast(x, words), words(0x3F3504F3)
        n = builder.ashr(builder.sub(raw, root_of_a_half), words(23))
        rest = builder.bitcast(builder.sub(raw, builder.shl(n, words(23))), each)
        ratio = builder.fdiv(builder.fsub(rest, each(1.0)), builder.fadd(rest, each(1.0)))
        series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / k for k in range(1, 10, 2)])
        whole = builder.fmul(builder.sitofp(n, each), each(math.log(2)))
        result = _times_plus(builder, ratio, series, whole)
        return builder.select(builder.fcmp_unordered("uno", x, x), x, result)

    return a(a), generate
