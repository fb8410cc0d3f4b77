"""How NumPy dtypes are described to the CUDA kernels.

A kernel is compiled for the type that it computes in. It is told each array's dtype at run time,
and converts as it loads and stores. So a few variants cover all thirteen dtypes, with no extra pass
over the data.
"""

from __future__ import annotations

from ...basics.dtypes import ARITHMETIC, DType, is_float, name_of
from ...basics.signature_cache import by_signature

# In the order of `ARITHMETIC`.
_STORED = (
    "Bool", "signed char", "u8", "short", "u16", "int", "u32", "i64", "u64",
    "Half", "Bfloat", "float", "double",
)  # fmt: skip


def stored_type(dtype: DType) -> str:
    """The CUDA type with the layout of `dtype`, for a kernel that is compiled for each dtype."""
    return _STORED[code_of(dtype)]


def is_half(dtype: DType) -> bool:
    """Whether `dtype` is float16 or bfloat16."""
    return dtype.itemsize == 2 and is_float(dtype)


@by_signature
def code_of(dtype: DType) -> int:
    """The number of `dtype` in the kernels' `Dtype` enum."""
    return ARITHMETIC.index(name_of(dtype))


@by_signature
def value_type(dtype: DType) -> str:
    """The CUDA type to compute in, which holds every value of `dtype`."""
    if is_float(dtype):
        return "double" if dtype.itemsize == 8 else "float"
    return "u64" if name_of(dtype) == "uint64" else "i64"
