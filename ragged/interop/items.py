"""Converts other libraries' strings and null values to forms that NumPy can hold.

Arguments named `label` name the column in error messages.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..basics.dtypes import DType
from ..ops.fills import as_fill

_NULL_BY_DTYPE_KIND = {"f": np.nan, "c": np.nan, "m": "NaT", "M": "NaT"}
# NumPy pads every string to the longest, which suits keys and labels but not documents. A column is
# refused if it exceeds both of these limits.
_LONG_STRING, _MAX_PADDED_BYTES = 1000, 2**31


def text_dtype(kind: str, width: int, count: int, label: str) -> DType:
    """Return the "U" or "S" dtype of `width`, or raise if `count` such strings are too large."""
    dtype = np.dtype(f"{kind}{max(width, 1)}")
    if width > _LONG_STRING and count * dtype.itemsize > _MAX_PADDED_BYTES:
        raise ValueError(
            f"{label} has {count} strings of up to {width} characters, which would take "
            f"{count * dtype.itemsize / 2**30:.1f} GiB as NumPy's. Leave it out of the columns, "
            "or tokenise it first."
        )
    return dtype


def as_text(strings: list[Any], kind: str, count: int, label: str) -> np.ndarray:
    """Convert Python strings or bytes to an array whose dtype kind is `kind`, "U" or "S".

    `count` is the length of the column that will be built from them, for the memory check. It
    exceeds ``len(strings)`` if these are only the distinct values.
    """
    zero = "\0" if kind == "U" else b"\0"
    if any(string.endswith(zero) for string in strings):
        raise ValueError(
            f"{label} has a string that ends in a zero byte, which NumPy would drop. Leave it out "
            "of the columns, or encode it first."
        )
    return np.array(strings, text_dtype(kind, max(map(len, strings), default=1), count, label))


def needs_fill(dtype: DType) -> bool:
    """Whether `dtype` has no NaN or NaT to represent a null."""
    return dtype.kind not in _NULL_BY_DTYPE_KIND


def filled(data: np.ndarray, missing: np.ndarray, fill: Any, label: str) -> np.ndarray:
    """Return a copy of `data` with `fill` wherever `missing` is true.

    If `fill` is None, NaN or NaT is used. A string dtype is widened to hold the fill.
    """
    dtype = data.dtype
    if fill is None and needs_fill(dtype):
        raise ValueError(
            f"{label} has null items, which {dtype} cannot hold. Pass fill= to from_arrow or "
            "read_parquet: one value, or a dict by column."
        )
    if dtype.kind in "SU" and isinstance(fill, (str, bytes)):
        dtype = np.promote_types(dtype, f"{dtype.kind}{max(len(fill), 1)}")
    try:
        value = as_fill(
            _NULL_BY_DTYPE_KIND[dtype.kind] if fill is None else fill, dtype, data.shape[1:]
        )
    except ValueError as error:
        raise ValueError(
            f"{label} cannot be filled. {error} fill may be a dict by column."
        ) from None
    return np.where(missing, value, data)
