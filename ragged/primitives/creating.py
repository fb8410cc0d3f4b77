"""The primitives that make a buffer from nothing."""

from __future__ import annotations

from .dispatch import Buffer, run, transfer


def arange(count: int, device: str, step: int = 1) -> Buffer:
    """`count` int64 multiples of `step`, from 0."""
    return run("arange", device, 0, count, device, step)


def full(shape: tuple[int, ...], value: Buffer, device: str) -> Buffer:
    """`value`, from any place, broadcast to `shape`."""
    return run("full", device, 0, shape, transfer(value, device))
