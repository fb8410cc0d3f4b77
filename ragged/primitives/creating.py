"""The primitives that create a buffer (a dense array) from a range, a value or Python lists."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..basics.dtypes import INT64, DType
from .devices import CPU, Buffer, transfer
from .dispatch import Items, bind, items_of, launcher, size_class


def arange(count: int, device: str, step: int = 1) -> Buffer:
    """Return the `count` int64 values ``0, step, 2 * step, ...`` on `device`."""
    return launcher("arange", Items(device, INT64, (0,)), 0)(count, device, step)


def full(shape: tuple[int, ...], value: Buffer, device: str) -> Buffer:
    """Return `value` broadcast to `shape` on `device`. `value` may be on any device."""
    value = transfer(value, device)
    return launcher("full", items_of(value, value.ndim), 0)(shape, value)


def read_ints(rows: list[Any], offsets: np.ndarray, dtype: DType) -> np.ndarray | None:
    """Concatenate the Python lists in `rows` into a NumPy array. `offsets` gives their bounds.

    The result is None unless every item is a Python int that fits in `dtype`. Python ints have no
    gradient, so this function calls `bind` directly: autograd would intercept `launcher`.
    """
    return bind("read_ints", CPU, dtype, (), size_class(offsets.item(-1)))(rows, offsets, dtype)
