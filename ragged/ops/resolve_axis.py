"""Computing along any axis but an outer ragged one, by viewing that axis as rows of flat data.

The innermost ragged axis needs no change. An item axis becomes rows of equal length, and
``axis=None`` becomes a single row of all the elements.
"""

from __future__ import annotations

from math import prod
from typing import Any

from ..basics.dtypes import BOOL
from ..core.level import Level
from ..core.nested import HasAxes, Nested, axis_index, outer_axis_error
from ..primitives import CPU, Buffer
from .elementwise import one_for_each_element, one_for_each_item


class AxisAsRows:
    """One axis of the array `source`, viewed as flat `data` that `level` divides into rows."""

    __slots__ = ("axis", "data", "level", "offsets", "source")

    def __init__(self, data: Buffer, level: Level, source: Nested, axis: int | None) -> None:
        self.data, self.level, self.source = data, level, source
        self.axis = axis  # the viewed axis of `source.data`, or None for all elements
        self.offsets = level.on(data.device)

    def nested(self) -> Nested:
        return Nested(self.data, (self.level,))

    def lengths(self) -> Buffer:
        """Return the row lengths, shaped to broadcast against a result with one item per row."""
        lengths = self.level.lengths(self.data.device)
        return lengths.reshape((self.level.count, *[1] * (self.data.ndim - 1)))

    def flags(self, where: Any) -> Buffer:
        """Return the user's `where` mask with an entry for each item of the view's data."""
        if self.axis == 0:
            flags = one_for_each_item(where, self.source, "where")
        else:
            flags = one_for_each_element(where, self.source, "where").reshape(self.data.shape)
        if flags.dtype != BOOL and not (type(where) is Nested and where.untyped):
            raise TypeError(f"where must be bools, not {flags.dtype}. Compare it, as in mask != 0.")
        return flags.astype(BOOL, copy=False)

    def per_item(self, result: Buffer) -> Nested:
        """Reshape `result`, which has an entry for each item of the view, like the source."""
        if self.axis is None:
            return Nested(result)
        return Nested(
            result.reshape(self.source.data.shape) if self.axis else result, self.source.levels
        )

    def per_row(self, result: Buffer, keepdims: bool) -> Nested:
        """Reshape `result`, which has an entry for each row of the view, as a reduction would."""
        x, axis = self.source, self.axis
        if axis is None:
            return Nested(result.reshape((1,) * x.ndim if keepdims else ()))
        if axis == 0:
            return Nested(result[:, None] if keepdims else result, x.levels[:-1])
        shape = x.data.shape
        return Nested(
            result.reshape((*shape[:axis], *[1] * bool(keepdims), *shape[axis + 1 :])), x.levels
        )


def axis_of_data(x: HasAxes, axis: int | None, name: str) -> int | None:
    """Which axis of the flat data `axis` is: 0 for the innermost ragged axis, and None for all."""
    if axis is None:
        return None
    if (inner := axis_index(axis, x.ndim) - x.depth) < 0:
        raise outer_axis_error(x, axis, name)
    return inner


def along(x: Nested, axis: int | None, name: str) -> AxisAsRows:
    """Return a view of `x` whose rows run along `axis`."""
    data, inner = x.data, axis_of_data(x, axis, name)
    if inner is None:
        return AxisAsRows(data.reshape(data.size), Level.uniform(1, data.size, CPU), x, None)
    if inner == 0 and x.levels:
        return AxisAsRows(data, x.levels[-1], x, 0)
    rows, length = prod(data.shape[:inner]), data.shape[inner]
    flat = data.reshape((rows * length, *data.shape[inner + 1 :]))
    return AxisAsRows(flat, Level.uniform(rows, length, data.device), x, inner)
