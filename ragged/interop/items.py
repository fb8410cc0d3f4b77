"""Replaces other libraries' null values with values that NumPy can hold.

Arguments named `label` name the column in error messages.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..basics.dtypes import DType
from ..ops.fills import as_fill

_NULL_BY_DTYPE_KIND = {"f": np.nan, "c": np.nan, "m": "NaT", "M": "NaT"}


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
            "read_parquet: one value, or a dict by column. For other functions, first replace the "
            "nulls with the column's fill_null or fillna."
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
