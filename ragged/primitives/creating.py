"""The primitives that make a buffer from nothing."""

from __future__ import annotations

from ..basics.dtypes import INT64
from .devices import Buffer, transfer
from .dispatch import Items, items_of, launcher


def arange(count: int, device: str, step: int = 1) -> Buffer:
    """`count` int64 multiples of `step`, from 0."""
    return launcher("arange", Items(device, INT64, (0,)), 0)(count, device, step)


def full(shape: tuple[int, ...], value: Buffer, device: str) -> Buffer:
    """`value`, from any place, broadcast to `shape`."""
    value = transfer(value, device)
    return launcher("full", items_of(value, value.ndim), 0)(shape, value)
