"""NumPy's ufuncs, ``where`` and ``astype`` on the GPU. All of them launch the kernel in map.cu.

An *operand* is a device array, a Python number or a NumPy scalar. `value`, wherever it is an
argument, names the CUDA type that the kernel computes in.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ...basics import checks
from ...basics.dtypes import BOOL, INT64, DType, is_float, require_arithmetic
from ...basics.signature_cache import by_signature
from . import strided
from .buffer import D, DeviceBuffer
from .dtypes import code_of, is_half, value_type
from .plan import extremes
from .runtime.launch import THREADS, Kernel, divisor, launch, loading, preload
from .ufunc_table import CHEAP, FAMILIES, MEMORY_BOUND, ON_BOOLS, UFUNCS

_MAP = Kernel("map.cu", "map", ("Value", "OPERANDS", "CASES", "PACKED"))
_SCALAR_FORMATS = {"float": "<fxxxx", "double": "<d", "int": "<q", "i64": "<q", "u64": "<Q"}
_NOT_BROADCAST = (0, 0, 0, 0)  # the last fields of an `Operand` in map.cu
_UNUSED_OPERAND = (0, 0, 0, *_NOT_BROADCAST)
_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}


def _variant(
    name: str, value: str, packed: bool = False
) -> tuple[tuple[str, int, str, bool], int] | None:
    """The macro values of the kernel that holds the function `name`, and its case number there."""
    column = 1 if value in ("float", "double") else 0
    for operands, family in FAMILIES:
        if name in family and family[name][column]:
            expressions = [pair[column] for pair in family.values()]
            cases = " ".join(f"CASE({i}, {text})" for i, text in enumerate(expressions) if text)
            return (value, operands, cases, packed), list(family).index(name)
    return None


def _operand_fields(x: Any, shape: tuple[int, ...], value: str) -> tuple[Any, ...]:
    """The fields of `Operand` in map.cu, for a scalar or an array that is broadcast to `shape`."""
    if not isinstance(x, DeviceBuffer):
        number = float(x) if value in ("float", "double") else int(x)
        bits = struct.unpack("<q", struct.pack(_SCALAR_FORMATS[value], number))[0]
        return (0, 0, bits, *_NOT_BROADCAST)
    sizes = (1,) * (len(shape) - x.ndim) + x.shape
    long_axes = [axis for axis, size in enumerate(sizes) if size > 1] or [0]
    start, stop = long_axes[0], long_axes[-1] + 1
    if sizes[start:stop] == shape[start:stop] or x.size == 1:
        return (x, code_of(x.dtype), 0, *divisor(prod(shape[stop:])), *divisor(x.size))
    expanded = x._new(shape)  # the kernel broadcasts only over leading and trailing axes
    strided.assign(expanded, x)
    return (expanded, code_of(x.dtype), 0, *_NOT_BROADCAST)


def _suits_byte_kernel(x: Any, size: int) -> bool:
    """Whether an operand suits the variant that loads 16 one-byte elements at once."""
    if isinstance(x, DeviceBuffer):
        return x.dtype.itemsize == 1 and x.size == size and x.pointer % 16 == 0
    return -128 <= int(x) < 256


@by_signature
def _bind_map(
    name: str, value: str, result: DType, convert_to: DType | None = None
) -> Callable[..., Any]:
    """Return a function that applies `name` to operands, at least one of which is an array.

    If `convert_to` is given, the operands are first converted to that dtype.
    """
    for_halves = (
        value == "float"
        and name in CHEAP
        and (is_half(result) or (convert_to is not None and is_half(convert_to)))
        and (is_half(result) or result in (BOOL, np.float32))  # as `PACKED_DTYPES` in map.cu
    )
    general = _variant(name, value, for_halves)
    if general is None:
        raise TypeError(f"numpy.{name} does not take {result} on the GPU. Convert with astype.")
    may_be_bytes = value == "i64" and result.itemsize == 1 and name in MEMORY_BOUND
    for_bytes = _variant(name, "int", packed=True) if may_be_bytes else None
    result_code = code_of(result)

    def run(*given: Any) -> Any:
        operands: list[Any] = []
        first: Any = None  # the first array
        shape: tuple[int, ...] = ()
        for x in given:
            is_array = isinstance(x, DeviceBuffer)
            convert = convert_to is not None and not (is_array and x.dtype == convert_to)
            operands.append(_converted(x, convert_to) if convert else x)  # type: ignore[arg-type]
            if is_array and first is None:
                first, shape = x, x.shape
            elif is_array and (x.shape != shape or x.device != first.device):
                checks.require_one_device([first.device, x.device])
                shape = np.broadcast_shapes(shape, x.shape)
        out = first._new(shape, result)
        size, (variant, case), per_thread = out.size, general, 8 if for_halves else 4
        if for_bytes is not None:
            if loading:  # the choice depends on alignment, and so on the sizes of rows
                preload(out.runtime, _MAP, variant)
                preload(out.runtime, _MAP, for_bytes[0])
            if all(map(_suits_byte_kernel, operands, (size,) * len(operands))):
                (variant, case), per_thread = for_bytes, 16
        fields: list[Any] = []
        for x in operands if size else ():
            if isinstance(x, DeviceBuffer) and x.size == size:
                fields += x, code_of(x.dtype), 0, *_NOT_BROADCAST
            else:
                fields += _operand_fields(x, shape, variant[0])
        fields += _UNUSED_OPERAND * (variant[1] - len(operands))
        blocks = -(-size // (per_thread * THREADS))
        launch(out.runtime, _MAP, variant, blocks, out, result_code, size, case, *fields)
        return out

    return run


def _converted(x: Any, dtype: DType) -> Any:
    """Convert the operand `x` to `dtype`, unless the kernel can do that itself as it loads `x`."""
    if not isinstance(x, DeviceBuffer):
        return np.asarray(x, dtype)[()]
    if x.dtype == dtype or (dtype != BOOL and np.can_cast(x.dtype, dtype)):
        return x  # the kernel widens as it loads
    return cast(x, dtype)


def cast(array: D, dtype: DType) -> D:
    for each in (array.dtype, dtype):
        require_arithmetic(each, "Converting on the GPU")
    return _bind_map("positive", value_type(array.dtype), dtype, array.dtype)(array)


def bind_ufunc(ufunc: np.ufunc, dtype: Any, *kinds: Any) -> Callable[..., Any]:
    """Return a function that applies `ufunc`, with its ``dtype=`` option, to operands.

    `kinds` has each operand's dtype, or ``int`` or ``float`` for a Python number.
    """
    name, dtypes = ufunc.__name__, [kind for kind in kinds if isinstance(kind, np.dtype)]
    for each in dtypes:
        require_arithmetic(each, f"numpy.{name}")
    if name == "divmod":
        parts = [bind_ufunc(part, None, *kinds) for part in (np.floor_divide, np.remainder)]
        return lambda *operands: tuple(part(*operands) for part in parts)
    if name not in UFUNCS:
        raise TypeError(
            f"numpy.{name} is not available on the GPU. Call to_host() first, or build it from: "
            f"{', '.join(sorted(UFUNCS))}."
        )
    signature = {} if dtype is None else {"signature": (None,) * ufunc.nin + (np.dtype(dtype),)}
    *inputs, result = ufunc.resolve_dtypes((*kinds, None), **signature)  # type: ignore[arg-type]
    common = inputs[0]
    if name in _COMPARISONS and common.kind in "iu":
        return partial(_compare_integers, ufunc)
    function = ON_BOOLS.get(name, name) if common == BOOL else name
    run = _bind_map(function, value_type(common), result, common)
    return partial(_integer_power, run) if name == "power" and inputs[1].kind == "i" else run


def _compare_integers(ufunc: np.ufunc, x: Any, y: Any) -> Any:
    """Compare by exact value, as NumPy does, even if no one integer type holds both operands."""
    arrays = [z for z in (x, y) if isinstance(z, DeviceBuffer)]
    unsigned = [value_type(z.dtype) == "u64" for z in arrays]
    value, limits = ("u64", range(2**64)) if any(unsigned) else ("i64", range(-(2**63), 2**63))
    compare = _bind_map(ufunc.__name__, value, BOOL)
    if len(arrays) == 1:
        if int(y if x is arrays[0] else x) not in limits:  # so every element has the same answer
            answer = ufunc(*[np.zeros((), z.dtype) if z is arrays[0] else z for z in (x, y)])
            return _bind_map("positive", value, BOOL)(answer, arrays[0])
    elif any(unsigned) and any(z.dtype.kind == "i" for z in arrays):
        signed = arrays[unsigned.index(False)]
        if_negative = ufunc(*[-1 if z is signed else 0 for z in (x, y)])
        return where(_compare_integers(np.less, signed, 0), if_negative, compare(x, y))
    return compare(x, y)


def _integer_power(power: Callable[..., Any], base: Any, exponent: Any) -> Any:
    """Refuse negative exponents, as NumPy does. For an array of them, this waits for the GPU."""
    least = exponent
    if isinstance(exponent, DeviceBuffer):
        signed = exponent.size and exponent.dtype.kind == "i"
        least = extremes(cast(exponent, INT64)._view(0, (exponent.size,)))[0] if signed else 0
    if least < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    return power(base, exponent)


def where(condition: Any, x: Any, y: Any) -> Any:
    checks.require_arithmetic_operands("where", (condition, x, y))
    dtype = np.result_type(*[z if type(z) in (int, float) else z.dtype for z in (x, y)])
    operands = [_converted(condition, BOOL), _converted(x, dtype), _converted(y, dtype)]
    if is_float(dtype):
        return _bind_map("where", value_type(dtype), dtype)(*operands)
    # Choosing only moves bits, so the int64 kernel serves every integer type.
    operands = [z if isinstance(z, DeviceBuffer) else z.astype(INT64) for z in operands]
    return _bind_map("where", "i64", dtype)(*operands)
