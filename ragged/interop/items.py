"""Other libraries' strings and null items, as NumPy holds them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..basics.dtypes import DType
from ..ops.fills import as_fill

_NULLS = {"f": np.nan, "c": np.nan, "m": "NaT", "M": "NaT"}
# NumPy pads every string to the longest, which suits keys and labels but not documents.
_LONG, _MOST_BYTES = 1000, 2**31


def text_dtype(kind: str, width: int, count: int, label: str) -> DType:
    dtype = np.dtype(f"{kind}{max(width, 1)}")
    if width > _LONG and count * dtype.itemsize > _MOST_BYTES:
        raise ValueError(
            f"{label} has {count} strings of up to {width} characters, which would take "
            f"{count * dtype.itemsize / 2**30:.1f} GiB as NumPy's. Leave it out of the columns, "
            "or tokenise it first."
        )
    return dtype


def as_text(strings: list[Any], kind: str, count: int, label: str) -> np.ndarray:
    """`strings` in a dtype that `count` items are about to have."""
    zero = "\0" if kind == "U" else b"\0"
    if any(string.endswith(zero) for string in strings):
        raise ValueError(
            f"{label} has a string that ends in a zero byte, which NumPy would drop. Leave it out "
            "of the columns, or encode it first."
        )
    return np.array(strings, text_dtype(kind, max(map(len, strings), default=1), count, label))


def needs_fill(dtype: DType) -> bool:
    return dtype.kind not in _NULLS


def filled(data: np.ndarray, missing: np.ndarray, fill: Any, label: str) -> np.ndarray:
    dtype = data.dtype
    if fill is None and needs_fill(dtype):
        raise ValueError(
            f"{label} has null items, which {dtype} cannot hold. Pass fill= to from_arrow or "
            "read_parquet: one value, or a dict by column."
        )
    if dtype.kind in "SU" and isinstance(fill, (str, bytes)):
        dtype = np.promote_types(dtype, f"{dtype.kind}{max(len(fill), 1)}")
    try:
        value = as_fill(_NULLS[dtype.kind] if fill is None else fill, dtype, data.shape[1:])
    except ValueError as error:
        raise ValueError(
            f"{label} cannot be filled. {error} fill may be a dict by column."
        ) from None
    return np.where(missing, value, data)
