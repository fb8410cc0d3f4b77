"""Parsing the ``descending`` or ``largest`` flag of ``sort``, ``argsort`` and ``topk``.

PyTorch takes an axis in the same argument position, so an integer there is ambiguous.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np


def flag_and_axis(
    name: str, flag: Any, axis: int | None, warn: Callable[[str], Any]
) -> tuple[Any, int | None]:
    """Return ``(flag, axis)`` for a call of the method `name`.

    If no axis is given, an integer `flag` other than 0 or 1 is read as the axis. A 0 or 1 is read
    as the flag, and `warn` is called with a message about the ambiguity.
    """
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
