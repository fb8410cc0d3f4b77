"""Launching the kernel that reads Python's lists of ints."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.dtypes import DType
from .. import numpy as numpy_backend
from ..binding import Launcher
from .call import Call


def read_ints(call: Call) -> Launcher:
    copy = call.kernel("python_lists.copy_ints", call.dtype)

    def launch(rows: list[Any], offsets: np.ndarray, dtype: DType) -> np.ndarray | None:
        out = call.empty((offsets.item(-1),), dtype)
        if copy(out, offsets, id(rows), len(rows), id(list), id(int)):
            return out
        return numpy_backend.read_ints(rows, offsets, dtype)  # this also reads tuples and ranges

    return launch
