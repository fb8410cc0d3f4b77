"""The axis to compute along (innermost ragged, an item axis, or all), as rows of flat data."""

from __future__ import annotations

from math import prod

from ..core.level import Level
from ..core.nested import Nested, axis_index, outer_axis_error
from ..primitives import CPU, Buffer


class Lanes:
    __slots__ = ("axis", "data", "level", "offsets", "source")

    def __init__(self, data: Buffer, level: Level, source: Nested, axis: int | None) -> None:
        self.data, self.level, self.source = data, level, source
        self.axis = axis  # of the source's flat data
        self.offsets = level.on(data.device)

    def per_item(self, result: Buffer) -> Nested:
        if self.axis is None:
            return Nested(result)
        return Nested(
            result.reshape(self.source.data.shape) if self.axis else result, self.source.levels
        )

    def per_row(self, result: Buffer, keepdims: bool) -> Nested:
        x, axis = self.source, self.axis
        if axis is None:
            return Nested(result.reshape((1,) * x.ndim if keepdims else ()))
        if axis == 0:
            return Nested(result[:, None] if keepdims else result, x.levels[:-1])
        shape = x.data.shape
        return Nested(
            result.reshape((*shape[:axis], *[1] * bool(keepdims), *shape[axis + 1 :])), x.levels
        )


def along(x: Nested, axis: int | None, name: str) -> Lanes:
    data = x.data
    if type(axis) is int and x.levels and axis == len(x.levels):
        return Lanes(data, x.levels[-1], x, 0)
    if axis is None:
        return Lanes(data.reshape(data.size), Level.uniform(1, data.size, CPU), x, None)
    inner = axis_index(axis, x.ndim) - len(x.levels)
    if inner < 0:
        raise outer_axis_error(x, axis, name)
    if inner == 0:
        return Lanes(data, x.levels[-1], x, 0)
    rows, length = prod(data.shape[:inner]), data.shape[inner]
    flat = data.reshape((rows * length, *data.shape[inner + 1 :]))
    return Lanes(flat, Level.uniform(rows, length, data.device), x, inner)
