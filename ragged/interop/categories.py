"""Reads the category order of an ordered categorical column, so that `group_by` can sort by it.

That order may differ from the sort order of the values themselves. Such a column is an ordered
pandas Categorical, a Polars Enum or an ordered Arrow dictionary.
"""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import numpy as np

from ..basics.dtypes import INT64
from . import columns
from .arrow import pyarrow


def ranks(x: Any) -> np.ndarray | None:
    """Return each value's position among the categories, or None if `x` has no ordered ones.

    Nulls come after all categories.
    """
    dtype: Any = getattr(x, "dtype", None)
    if getattr(dtype, "ordered", False):  # pandas
        codes = np.asarray(getattr(x, "cat", x).codes, INT64)
        return np.where(codes < 0, len(dtype.categories), codes)
    if type(dtype).__name__ == "Enum":  # Polars
        return np.asarray(x.to_physical().cast(int).fill_null(len(dtype.categories)))
    if columns.is_arrow(x) and find_spec("pyarrow") is not None:
        column, _ = columns.as_chunks(x)
        if getattr(column.type, "ordered", False):
            return _arrow_ranks(column)
    return None


def _arrow_ranks(column: Any) -> np.ndarray:
    """Return the `ranks` of an ordered Arrow dictionary column.

    Each chunk has its own dictionary. The longest dictionary gives the order, and must contain the
    values of every other dictionary in the same order.
    """
    pa = pyarrow()
    chunks = [(chunk.dictionary.to_pylist(), chunk.indices) for chunk in column.chunks]
    categories: list[Any] = max((own for own, _ in chunks), key=len, default=[])
    rank_of = {value: rank for rank, value in enumerate(categories)}
    parts = [np.zeros(0, INT64)]
    for own, indices in chunks:
        known = [rank_of.get(value, -1) for value in own]
        if -1 in known or known != sorted(known):
            raise ValueError(
                "The chunks of this ordered dictionary column have different categories, so they "
                "have no one order. Give every chunk the same dictionary, or to order by value, "
                "cast the column to its value type."
            )
        codes = indices.cast(pa.int64()).fill_null(len(own)).to_numpy()
        parts.append(np.array([*known, len(categories)], INT64)[codes])
    return np.concatenate(parts)
