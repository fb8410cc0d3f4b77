"""Dtype constants and helpers that also handle bfloat16, whose NumPy ``kind`` is not a float's."""

from __future__ import annotations

from fractions import Fraction
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from ..errors import import_extra

DType: TypeAlias = "np.dtype[Any]"

BOOL = np.dtype(bool)
INT64 = np.dtype(np.int64)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
NAT = -(2**63)  # NumPy's NaT ("not a time"), as an int64

# In the order of `Dtype` in the CUDA kernels.
ARITHMETIC = (
    "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
    "float16", "bfloat16", "float32", "float64",
)  # fmt: skip

_MONTHS = {"Y": 12, "M": 1}
_SECONDS = {
    "W": 604_800, "D": 86_400, "h": 3600, "m": 60, "s": 1,
    **{f"{prefix}s": Fraction(1, 1000**i) for i, prefix in enumerate("munpfa", 1)},
}  # fmt: skip


@cache
def name_of(dtype: DType) -> str:
    """Return ``dtype.name``. It is cached because NumPy takes microseconds to compute it."""
    return dtype.name


def bfloat16() -> DType:
    return np.dtype(import_extra("ml_dtypes", "bfloat16").bfloat16)


@cache
def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or name_of(dtype) == "bfloat16"


def is_time(dtype: DType) -> bool:
    return dtype.kind in "mM"


@cache
def unit_ratio(x: DType, y: DType) -> Fraction | None:
    """Return the length of the time unit of `x`, divided by that of `y`.

    The result is None if only one unit is months or years, because those vary in length.
    """
    (ours, our_step), (theirs, their_step) = np.datetime_data(x), np.datetime_data(y)
    if "generic" in (ours, theirs):
        return Fraction(1)
    lengths: Any = _MONTHS if ours in _MONTHS else _SECONDS
    if theirs not in lengths:
        return None
    return Fraction(lengths[ours] * our_step, lengths[theirs] * their_step)


@cache
def widened(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` is done in: float32 for the half types."""
    return FLOAT32 if dtype.itemsize == 2 and is_float(dtype) else dtype


@cache
def neutral(name: str, dtype: DType) -> Any:
    """Return the identity of the reduction `name`: a value that does not affect its result."""
    if not name.endswith(("min", "max", "logsumexp")):
        return np.array(name in ("prod", "all"), dtype)
    if dtype == BOOL:
        return np.array(name.endswith("min"))
    low, high = (-np.inf, np.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array(high if name.endswith("min") else low, dtype)


@cache
def sort_key_masks(dtype: DType, descending: bool) -> tuple[int, int]:
    """Return two constants for sorting items as unsigned integers.

    The first is the mask of bits to flip. The second is the bit pattern of infinity, or 0 if
    `dtype` is not a float.
    """
    bits = 8 * dtype.itemsize
    flip = ((1 << bits) - 1 if descending else 0) ^ (1 << bits - 1 if dtype.kind == "i" else 0)
    return flip, np.array(np.inf, dtype).view(f"u{dtype.itemsize}").item() if is_float(dtype) else 0


@cache
def require_arithmetic(dtype: DType, what: str) -> None:
    if name_of(dtype) not in ARITHMETIC:
        raise TypeError(
            f"{what} needs bool, integer, float16, bfloat16, float32 or float64 items, "
            f"not {dtype}. Convert them first with astype, on the host."
        )
