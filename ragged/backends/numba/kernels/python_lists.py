"""Reading Python's lists of ints through CPython's C API. These kernels keep the GIL."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ....basics.dtypes import DType
from .decorators import Compiled, keeps_the_gil
from .simd.memory import items_at, load, on_stack
from .simd.vectors import address

_TYPE_FIELD = object.__basicsize__ // 8 - 1  # an object's header ends with its type
# The next fields of a list are those that PyList_GET_SIZE and PyList_GET_ITEM read.
_SIZE_FIELD, _ITEMS_FIELD = _TYPE_FIELD + 1, _TYPE_FIELD + 2


def _c_function(name: str) -> Any:
    """Make an intrinsic that calls the C function `name`, with two int64s or pointers."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t] * 2)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return intrinsic(lambda _, a, b: (types.int64(types.int64, types.int64), generate))


_as_int64 = _c_function("PyLong_AsLongLongAndOverflow")


def copy_ints(dtype: DType) -> Compiled:
    """Copy the ints in a list of `count` lists to `out`, and return 1 on success.

    The kernel returns 0 if a row is not a list of the expected length, or if an item is not an int
    that fits `dtype`. `rows`, `list_type` and `int_type` are the addresses of Python objects.
    """
    least, greatest = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)

    @keeps_the_gil
    def copy(out: int, offsets: int, rows: int, count: int, list_type: int, int_type: int) -> int:
        to, overflowed = items_at(out, dtype), on_stack(np.int32(0), 1)
        for row in range(count):
            items, start = load(load(rows, _ITEMS_FIELD), row), load(offsets, row)
            length = load(offsets, row + 1) - start
            if load(items, _TYPE_FIELD) != list_type or load(items, _SIZE_FIELD) != length:
                return 0
            for t in range(length):
                item = load(load(items, _ITEMS_FIELD), t)
                if load(item, _TYPE_FIELD) != int_type:
                    return 0
                value = _as_int64(item, address(overflowed, 0))
                if overflowed[0] or not least <= value <= greatest:
                    return 0
                to[start + t] = value
        return 1

    return copy
