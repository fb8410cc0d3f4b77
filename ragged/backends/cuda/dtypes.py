"""How dtypes reach kernels.

A kernel is compiled for the type that it computes in, and converts as it loads and stores. That
takes a handful of modules for thirteen dtypes, and no extra pass over the data.
"""

from __future__ import annotations

from functools import cache

from ...basics.dtypes import ARITHMETIC, DType, is_float, name_of

_STORED = (
    "Bool", "signed char", "u8", "short", "u16", "int", "u32", "i64", "u64",
    "Half", "Bfloat", "float", "double",
)  # fmt: skip


def stored_type(dtype: DType) -> str:
    """For a kernel that reads in too many places to choose at run time."""
    return _STORED[code_of(dtype)]


@cache
def code_of(dtype: DType) -> int:
    return ARITHMETIC.index(name_of(dtype))


@cache
def value_type(dtype: DType) -> str:
    """The CUDA type that holds every value of `dtype`."""
    if is_float(dtype):
        return "double" if dtype.itemsize == 8 else "float"
    return "u64" if name_of(dtype) == "uint64" else "i64"
