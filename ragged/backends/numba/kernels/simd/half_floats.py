"""Reading float16 and bfloat16 arrays into float32 SIMD vectors. Numba has neither dtype."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .....basics.dtypes import DType, name_of
from .vectors import INT32, emit_first_lanes, emit_masked, read, vector_of


def _half_reader(widen: Callable[[Any, Any], Any]) -> Any:
    """Make a function like ``vectors.read`` that loads 16-bit floats as float32.

    `widen` converts their bits. Lanes beyond `count` are zero.
    """

    def function(_: Any, items: Any, at: Any, count: Any, zero: Any) -> Any:
        kind = vector_of(zero)

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            source, at, count, _ = arguments
            words = emit_masked(builder, source, at, emit_first_lanes(builder, count, kind))
            bits = widen(builder, builder.zext(words, ir.VectorType(INT32, kind.lanes)))
            return builder.bitcast(bits, context.get_value_type(kind))

        return kind(items, types.int64, types.int64, zero), generate

    return intrinsic(function)


def _from_float16(builder: Any, words: Any) -> Any:
    """Convert float16 bits to float32 bits by hand, because some CPUs lack an instruction."""
    each, floats = words.type, ir.VectorType(ir.FloatType(), words.type.count)
    # The shift moves the exponent and the mantissa to their float32 positions, and the factor
    # 2**112 corrects the exponent's bias from 15 to 127. Infinity and NaN get an all-ones exponent.
    size = builder.shl(builder.and_(words, each(0x7FFF)), each(13))
    finite = builder.bitcast(builder.fmul(builder.bitcast(size, floats), floats(2.0**112)), each)
    special = builder.icmp_unsigned(">=", size, each(0x7C00 << 13))
    size = builder.select(special, builder.or_(size, each(0x7F800000)), finite)
    return builder.or_(size, builder.shl(builder.and_(words, each(0x8000)), each(16)))


_READERS = {
    "float16": _half_reader(_from_float16),
    "bfloat16": _half_reader(lambda builder, words: builder.shl(words, words.type(16))),
}


def reader(dtype: DType) -> tuple[Any, DType]:
    """Return the function that reads vectors of `dtype`, and the dtype of the pointer it takes."""
    half = _READERS.get(name_of(dtype))
    return (half, np.dtype(np.uint16)) if half else (read, dtype)
