"""The flag of ``sort``, ``argsort`` and ``topk``, which stands where PyTorch takes an axis."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np


def flag_and_axis(
    name: str, flag: Any, axis: int | None, warn: Callable[[str], Any]
) -> tuple[Any, int | None]:
    """Interpret an integer given as `flag`: 0 or 1 is the flag, and any other is the axis."""
    if axis is not None or isinstance(flag, bool) or not isinstance(flag, (int, np.integer)):
        return flag, axis
    number = operator.index(flag)  # a constant, even under torch.compile
    if number not in (0, 1):
        return name == "topk", number
    start, keyword = ("topk(k, ", "largest") if name == "topk" else (f"{name}(", "descending")
    warn(
        f"{start}{number}) means {keyword}={number == 1} here, but PyTorch reads the {number} as "
        f"an axis. Write {start}{keyword}={number == 1}, axis=-1) for this result, or name only "
        f"the axis, as in {start}axis=-1)."
    )
    return number == 1, None
