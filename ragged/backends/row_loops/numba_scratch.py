"""Scratch memory for the small arrays that a function makes for each row.

Allocating and freeing an array takes about as long as computing a tiny row. No array outlives its
row, because the loop copies the results. So the function is compiled with a stand-in for the NumPy
module, whose ``empty``, ``empty_like``, ``zeros`` and ``full`` take memory from the task's
*state*, an int64 array that the loop resets for each row. Other arrays are allocated as usual.
"""
# mypy: allow-untyped-decorators

from __future__ import annotations

import ctypes
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, overload
from numba.np.numpy_support import as_dtype, is_nonelike

from .fingerprint import names_in

# A state holds the current row, the bytes of scratch memory in use, and that memory. The padding
# before them keeps them out of the cache lines that other threads write.
ROW, USED, _HEADER_BYTES = 8, 9, 128
_SCRATCH_BYTES = 1 << 14
STATE_SIZE = (_HEADER_BYTES + _SCRATCH_BYTES) // 8


def _c_function(name: str, *signature: Any) -> Any:
    return ctypes.CFUNCTYPE(*signature)((name, ctypes.pythonapi))


# Each thread's state is found through CPython's thread-specific storage, which needs no GIL.
_ADDRESS = ctypes.c_ssize_t
_KEY = _c_function("PyThread_tss_alloc", _ADDRESS)()
_get_state = _c_function("PyThread_tss_get", _ADDRESS, _ADDRESS)
_set_state = _c_function("PyThread_tss_set", ctypes.c_int, _ADDRESS, _ADDRESS)
if _c_function("PyThread_tss_create", ctypes.c_int, _ADDRESS)(_KEY):
    raise MemoryError("The process has no thread-specific storage left.")


def lending_state(loop: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `loop`, so that the thread can use its state's scratch memory while it runs."""

    def call(first: int, last: int, state: np.ndarray, *buffers: Any) -> Any:
        outer = _get_state(_KEY)
        try:
            _set_state(_KEY, ctypes.addressof(ctypes.c_char.from_buffer(state.data)))
            return loop(first, last, state, *buffers)
        finally:
            _set_state(_KEY, outer)

    return call


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.intp), generate


@numba.njit(forceinline=True)
def _take(length: int, dtype: Any, itemsize: int) -> Any:
    address = _get_state(_KEY)
    if address != 0 and length >= 0 and length <= _SCRATCH_BYTES:
        state = numba.carray(_pointer(address), STATE_SIZE, np.int64)
        start = state[USED]
        stop = start + (length * itemsize + 15 & -16)
        if stop <= _SCRATCH_BYTES:
            state[USED] = stop
            return numba.carray(_pointer(address + _HEADER_BYTES + start), length, dtype)
    return np.empty(length, dtype)


@numba.njit(forceinline=True)
def _filled(array: Any, value: Any) -> Any:
    for i in range(len(array)):
        array[i] = value
    return array


def _vector_dtype(shape: Any, dtype: Any, default: Any) -> np.dtype[Any] | None:
    """From the arguments' Numba types, the result's dtype, or None unless it is a number vector."""
    given = dtype.dtype if isinstance(dtype, types.DTypeSpec) else None
    item = default if is_nonelike(dtype) else given
    is_vector = isinstance(shape, types.Integer) and isinstance(item, (types.Number, types.Boolean))
    return as_dtype(types.unliteral(item)) if is_vector else None


# Each of these is a Numba overload of itself. It receives types and returns an implementation.


def empty(shape: Any, dtype: Any = None) -> Any:
    if (chosen := _vector_dtype(shape, dtype, types.float64)) is not None:
        scalar, size = chosen.type, chosen.itemsize
        return lambda shape, dtype=None: _take(np.intp(shape), scalar, size)
    if is_nonelike(dtype):
        return lambda shape, dtype=None: np.empty(shape)
    return lambda shape, dtype=None: np.empty(shape, dtype)


def zeros(shape: Any, dtype: Any = None) -> Any:
    if _vector_dtype(shape, dtype, types.float64) is not None:
        return lambda shape, dtype=None: _filled(empty(shape, dtype), 0)
    if is_nonelike(dtype):
        return lambda shape, dtype=None: np.zeros(shape)
    return lambda shape, dtype=None: np.zeros(shape, dtype)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    chosen = _vector_dtype(shape, dtype, fill_value)
    if chosen is not None and isinstance(fill_value, (types.Number, types.Boolean)):
        scalar = chosen.type
        return lambda shape, fill_value, dtype=None: _filled(empty(shape, scalar), fill_value)
    return lambda shape, fill_value, dtype=None: np.full(shape, fill_value, dtype)


def empty_like(a: Any, dtype: Any = None) -> Any:
    if isinstance(a, types.Array) and a.ndim == 1 and is_nonelike(dtype):
        return lambda a, dtype=None: empty(len(a), a.dtype)
    return lambda a, dtype=None: np.empty_like(a, dtype)


_NUMPY = ModuleType("numpy")
vars(_NUMPY).update(vars(np))
_STAND_INS = {x.__name__: x for x in (empty, zeros, full, empty_like)}
vars(_NUMPY).update(_STAND_INS)
for _each in _STAND_INS.values():
    overload(_each, strict=False)(_each)


def with_scratch(function: Any) -> Any:
    """Return a copy of `function` that uses scratch memory, or `function` if it would use none."""
    if type(function) is not FunctionType:
        return function
    code, scope = function.__code__, function.__globals__
    if _STAND_INS.keys().isdisjoint((names := names_in(code)).attributes):
        return function
    used = [name for name in (*names.globals, "__name__", "__builtins__") if name in scope]
    scope = {name: _NUMPY if scope[name] is np else scope[name] for name in used}
    copy = FunctionType(code, scope, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
