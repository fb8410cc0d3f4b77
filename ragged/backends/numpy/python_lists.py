"""Reading Python's lists of ints, several times quicker than ``numpy.array`` does."""

from __future__ import annotations

import struct
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from ...basics.dtypes import DType


@np.errstate(all="ignore")
def read_ints(rows: list[Any], offsets: np.ndarray, dtype: DType) -> np.ndarray | None:
    items: list[Any] = reduce(iadd, rows, [])
    out = np.empty(len(items), dtype)
    try:
        struct.pack_into(f"{len(items)}{dtype.char}", out.data, 0, *items)
        # `struct` also accepts NumPy integers and tensors. The sum detects those, because it is
        # then not a Python int.
        return out if type(sum(items)) is int else None
    except (struct.error, TypeError, OverflowError):
        return None
