"""Arithmetic, comparisons and reductions on SIMD vectors, as Numba intrinsics.

A *lane* is one element of a vector, and a *mask* is a vector of bools. The second operand of a
binary operation may be a scalar or a narrower vector, which is repeated to fill the lanes. An
*emitter* is a function that writes the LLVM instructions of one binary operation.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .vectors import INT32, Vector, emit_call, emit_shuffle, emit_widened, primitive

Emitter = Callable[[Any, Any, Any, Any], Any]  # takes (builder, lane dtype, x, y)


def _operand(like: Vector, given: Any) -> Any:
    return Vector(like.dtype, given.lanes) if isinstance(given, Vector) else like.dtype


def _lane_by_lane(emit: Emitter, result: Any = None) -> Any:
    """Make an elementwise function of two vectors. `result` overrides the result's dtype."""

    def function(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            x, y = arguments
            return emit(builder, a.dtype, x, emit_widened(builder, y, a.lanes))

        return Vector(result or a.dtype, a.lanes)(a, _operand(a, b)), generate

    return intrinsic(function)


def across_lanes(emit: Emitter, left: int = 1) -> Any:
    """Make a function that reduces a vector by repeatedly combining its two halves.

    The function returns a vector of `left` lanes, or a scalar if `left` is 1.
    """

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


def _min_or_max(sign: str, nan_wins: bool = True) -> Emitter:
    """Make the emitter of a minimum ("<") or maximum (">"). `nan_wins` propagates NaN."""

    def emit(builder: Any, dtype: Any, x: Any, y: Any) -> Any:
        best = builder.select(_comparison(sign)(builder, dtype, y, x), y, x)
        if nan_wins and isinstance(dtype, types.Float):
            return builder.select(builder.fcmp_unordered("uno", y, y), y, best)
        return best

    return emit


FOLDS = {"sum": _instruction("add"), "min": _min_or_max("<"), "max": _min_or_max(">")}
add, minimum, maximum = map(_lane_by_lane, FOLDS.values())
total, least, greatest = map(across_lanes, FOLDS.values())
COMBINE = {"sum": add, "min": minimum, "max": maximum}
subtract, multiply, divide = (_lane_by_lane(_instruction(name)) for name in ("sub", "mul", "div"))
# `lower` and `higher` are a minimum and a maximum that ignore a NaN in their second operand.
lower, higher = (_lane_by_lane(_min_or_max(sign, nan_wins=False)) for sign in "<>")
less, greater, equal, unequal = (
    _lane_by_lane(_comparison(sign), types.boolean) for sign in ("<", ">", "==", "!=")
)
either = _lane_by_lane(_instruction("or_"))


@primitive
def choose(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return the lanes of `a` where `mask` is true, and those of `b` elsewhere."""
    kind = Vector(a.dtype, mask.lanes)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        flags, *choices = arguments
        return builder.select(flags, *(emit_widened(builder, x, kind.lanes) for x in choices))

    return kind(mask, a, _operand(a, b)), generate


@primitive
def bits(_: Any, mask: Any) -> Any:
    """Return an integer whose bit ``i`` is lane ``i`` of `mask`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), generate


@primitive
def root(_: Any, a: Any) -> Any:
    """Return the square root of each lane."""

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
    """Return ``exp(a)`` for float32 lanes that are at most 0. Subnormal results become 0.

    The result is ``2**n * exp(rest)``, where ``n`` is the integer nearest to ``a / log(2)``.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (x,) = arguments
        each, words = x.type, ir.VectorType(INT32, a.lanes)
        rounder = each(1.5 * 2**23 + 127)  # adding it leaves n's biased exponent in the low bits
        biased = _times_plus(builder, x, each(1 / math.log(2)), rounder)
        # `coarse` approximates log(2) with so few bits that its product with n is exact.
        n, coarse = builder.fsub(biased, rounder), 355 / 512
        rest = _times_plus(builder, n, each(-coarse), x)
        rest = _times_plus(builder, n, each(coarse - math.log(2)), rest)
        series = _polynomial(builder, rest, [1 / math.factorial(power) for power in range(8)])
        scale = builder.bitcast(builder.shl(builder.bitcast(biased, words), words(23)), each)
        tiny = builder.fcmp_ordered("<", x, each(-87.3))
        return builder.select(tiny, each(0.0), builder.fmul(series, scale))

    return a(a), generate


@primitive
def logarithm(_: Any, a: Any) -> Any:
    """Return ``log(a)`` for float32 lanes that are finite and at least 1, or NaN.

    With ``a = 2**n * rest``, the result is ``n * log(2) + 2 * atanh((rest - 1) / (rest + 1))``.
    """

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
