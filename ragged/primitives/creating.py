"""The primitives that make a buffer from Python's values."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..basics.dtypes import INT64, DType
from .devices import CPU, Buffer, transfer
from .dispatch import Items, bind, items_of, launcher, size_class


def arange(count: int, device: str, step: int = 1) -> Buffer:
    """`count` int64 multiples of `step`, from 0."""
    return launcher("arange", Items(device, INT64, (0,)), 0)(count, device, step)


def full(shape: tuple[int, ...], value: Buffer, device: str) -> Buffer:
    """`value`, from any place, broadcast to `shape`."""
    value = transfer(value, device)
    return launcher("full", items_of(value, value.ndim), 0)(shape, value)


def read_ints(rows: list[Any], offsets: np.ndarray, dtype: DType) -> np.ndarray | None:
    """The items of Python's lists, on the host, or None unless all are ints that `dtype` holds.

    `offsets` are those of the rows. There is no gradient to record, so no layer sees this.
    """
    return bind("read_ints", CPU, dtype, (), size_class(offsets.item(-1)))(rows, offsets, dtype)
