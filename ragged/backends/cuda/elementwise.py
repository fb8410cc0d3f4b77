"""NumPy's ufuncs, ``where`` and ``astype`` on the device."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np

from ...basics import checks
from ...basics.dtypes import BOOL, INT64, DType, is_float, require_arithmetic
from . import strided
from .buffer import D, DeviceBuffer
from .dtypes import code_of, value_type
from .plan import extremes
from .runtime.launch import THREADS, Kernel, blocks_for, divisor, launch
from .ufunc_table import CHEAP, FAMILIES, ON_BOOLS, UFUNCS

_MAP = Kernel("map.cu", "map", ("Value", "OPERANDS", "CASES"))
_FORMATS = {"float": "<fxxxx", "double": "<d", "int": "<q", "i64": "<q", "u64": "<Q"}
_PLAIN = (0, 0, 0, 0)


@cache
def _variant(name: str, value: str) -> tuple[tuple[str, int, str], int] | None:
    """The module that holds the expression `name` for this type, and its number there."""
    column = 1 if value in ("float", "double") else 0
    for operands, family in FAMILIES:
        if name in family and family[name][column]:
            expressions = [pair[column] for pair in family.values()]
            cases = " ".join(f"CASE({i}, {text})" for i, text in enumerate(expressions) if text)
            return (value, operands, cases), list(family).index(name)
    return None


def _operand(x: Any, shape: tuple[int, ...], value: str) -> tuple[Any, ...]:
    """map.cu's `Operand`."""
    if not isinstance(x, DeviceBuffer):
        number = float(x) if value in ("float", "double") else int(x)
        return (0, 0, struct.unpack("<q", struct.pack(_FORMATS[value], number))[0], *_PLAIN)
    if x.shape != shape and x.size != prod(shape):
        sizes = (1,) * (len(shape) - x.ndim) + x.shape
        real = [axis for axis, size in enumerate(sizes) if size > 1] or [0]
        if sizes[real[0] : real[-1] + 1] == shape[real[0] : real[-1] + 1] or x.size == 1:
            repeats = prod(shape[real[-1] + 1 :])
            return (x, code_of(x.dtype), 0, *divisor(repeats), *divisor(x.size))
        narrow, x = x, x._new(shape)
        strided.assign(x, narrow)
    return (x, code_of(x.dtype), 0, *_PLAIN)


def _is_bytes(x: Any, size: int) -> bool:
    """Whether an operand suits the kernel that moves 16 bytes at once."""
    if isinstance(x, DeviceBuffer):
        return x.dtype.itemsize == 1 and x.size == size and x.pointer % 16 == 0
    return -128 <= int(x) < 256


def _map(name: str, value: str, operands: Sequence[Any], dtype: DType) -> Any:
    arrays = [x for x in operands if isinstance(x, DeviceBuffer)]
    shape = arrays[0].shape
    if len(arrays) > 1:
        checks.require_one_device([x.device for x in arrays])
        if any(x.shape != shape for x in arrays):
            shape = np.broadcast_shapes(*(x.shape for x in arrays))
    size = prod(shape)
    on_bytes = value == "i64" and dtype.itemsize == 1 and name in CHEAP
    if on_bytes and all(_is_bytes(x, size) for x in operands):
        value = "int"
    found = _variant(name, value)
    if found is None:
        raise TypeError(f"numpy.{name} does not take {dtype} on the GPU. Convert with astype.")
    variant, case = found
    out = arrays[0]._new(shape, dtype)
    if size:
        table = [n for x in operands for n in _operand(x, shape, value)]
        table += [0] * 7 * (variant[1] - len(operands))
        blocks = blocks_for(size, (16 if value == "int" else 4) * THREADS)
        launch(out.runtime, _MAP, variant, blocks, out, code_of(dtype), size, case, *table)
    return out


def cast(array: D, dtype: DType) -> D:
    for each in (array.dtype, dtype):
        require_arithmetic(each, "Converting on the GPU")
    return _map("positive", value_type(array.dtype), [array], dtype)


def apply(ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any = None) -> Any:
    """`inputs` are device arrays, Python numbers or NumPy scalars."""
    checks.require_arithmetic_operands(ufunc.__name__, inputs)
    name = ufunc.__name__
    if name == "divmod":
        return apply(np.floor_divide, inputs), apply(np.remainder, inputs)
    if name not in UFUNCS:
        raise TypeError(
            f"numpy.{name} is not available on the GPU. Call to_host() first, or build it from: "
            f"{', '.join(sorted(UFUNCS))}."
        )
    kinds: Any = tuple(type(x) if type(x) in (int, float) else x.dtype for x in inputs)
    *loop, result = _loop(ufunc, kinds, dtype)
    if name in _COMPARISONS and loop[0].kind in "iu":
        return _compare_integers(ufunc, inputs)
    if name == "power" and loop[1].kind == "i":
        _refuse_negative_powers(inputs[1])
    common = loop[0]
    if common == BOOL:
        name = ON_BOOLS.get(name, name)
    operands = [_as(x, common) for x in inputs]
    return _map(name, value_type(common), operands, result)


@cache
def _loop(ufunc: np.ufunc, kinds: tuple[Any, ...], dtype: Any) -> tuple[DType, ...]:
    signature = {} if dtype is None else {"signature": (None,) * ufunc.nin + (np.dtype(dtype),)}
    return ufunc.resolve_dtypes((*kinds, None), **signature)  # type: ignore[arg-type]


def _as(x: Any, dtype: DType) -> Any:
    """`x` in a form that a kernel for `dtype` loads as NumPy would convert it."""
    if not isinstance(x, DeviceBuffer):
        return np.asarray(x, dtype)[()]
    if x.dtype == dtype or (dtype != BOOL and np.can_cast(x.dtype, dtype)):
        return x
    return cast(x, dtype)


_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}


def _compare_integers(ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    """NumPy compares integers by value, whatever their types."""
    arrays = [x for x in inputs if isinstance(x, DeviceBuffer)]
    unsigned = [value_type(x.dtype) == "u64" for x in arrays]
    value, limits = ("u64", range(2**64)) if any(unsigned) else ("i64", range(-(2**63), 2**63))
    if len(arrays) == 1:
        if any(not isinstance(x, DeviceBuffer) and int(x) not in limits for x in inputs):
            answer = ufunc(*[np.zeros((), x.dtype) if x is arrays[0] else x for x in inputs])
            return _map("positive", value, [answer, arrays[0]], BOOL)
    elif any(unsigned) and any(x.dtype.kind == "i" for x in arrays):
        signed = arrays[unsigned.index(False)]
        if_negative = ufunc(*[-1 if x is signed else 0 for x in inputs])
        return where(
            apply(np.less, [signed, 0]), if_negative, _map(ufunc.__name__, value, inputs, BOOL)
        )
    return _map(ufunc.__name__, value, inputs, BOOL)


def _refuse_negative_powers(exponent: Any) -> None:
    if isinstance(exponent, DeviceBuffer):
        signed = exponent.size and exponent.dtype.kind == "i"
        exponent = extremes(cast(exponent, INT64)._view(0, (exponent.size,)))[0] if signed else 0
    if exponent < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")


def where(condition: Any, x: Any, y: Any) -> Any:
    checks.require_arithmetic_operands("where", (condition, x, y))
    dtype = np.result_type(*[z if type(z) in (int, float) else z.dtype for z in (x, y)])
    operands = [_as(condition, BOOL), _as(x, dtype), _as(y, dtype)]
    return _map("where", value_type(dtype) if is_float(dtype) else "i64", [
        z if isinstance(z, DeviceBuffer) or is_float(dtype) else z.astype(INT64) for z in operands
    ], dtype)  # fmt: skip
