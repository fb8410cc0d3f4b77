"""Reducing across rows: each result combines the items at one position of different rows.

Rows that are too short to have that position are left out.
"""

from __future__ import annotations

from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from .. import primitives
from ..basics.dtypes import FLOAT64, INT64, DType, is_float
from ..core.level import Level
from ..core.nested import HasAxes, Nested, axis_index
from ..primitives import Buffer, cast
from .elementwise import one_for_each_item
from .group_by import bags_of
from .indexing.selection import gather, span_indices, spread
from .positions import positions


def is_outer(x: HasAxes, axis: int | None) -> bool:
    """Whether `axis` comes before the innermost ragged axis."""
    return axis is not None and axis_index(axis, x.ndim) < x.depth


def _sums_exactly(x: Nested, axis: int) -> bool:
    """Whether float64 can accumulate the sums: the items are floats, or the sums fit 53 bits."""
    dtype = x.data.dtype
    most = x.levels[axis].count << 8 * dtype.itemsize
    return is_float(dtype) or (dtype.kind in "biu" and most <= 2**53)


def is_flat_sum(x: Nested) -> bool:
    return len(x.levels) == 1 and _sums_exactly(x, 0)


def flat_sum(x: Nested, dtype: DType, keepdims: bool) -> Nested:
    """Sum a one-level array over axis 0, so that result ``t`` adds up item ``t`` of every row."""
    level, device = x.levels[0], x.data.device
    sums = primitives.sum_across(x.data, level.on(device), level.longest, dtype)
    return Nested(sums, (Level.uniform(1, level.longest, device),) if keepdims else ())


class Across:
    """Regroups an array so that a reduction across rows becomes a reduction within rows.

    `rows` has one row for each result, holding the items that are combined into it. `result` gives
    the reduced values their final levels.
    """

    def __init__(self, x: Nested, axis: int) -> None:
        self.source, self.axis = x, axis_index(axis, x.ndim)
        device = x.data.device
        self.groups = x.levels[self.axis - 1] if self.axis else Level.uniform(1, x.rows, device)
        count = self.groups.count
        ids = primitives.number(self.groups.packed(device), 1, 0)
        self.levels: tuple[Level, ...] = ()
        for level in x.levels[self.axis :]:
            lengths, bags = level.lengths(device), self.groups
            if self.levels:
                order, bags = bags_of(ids, count)
                lengths = gather(lengths, order)
            longest = primitives.reduce("max", lengths, bags.on(device), INT64, np.zeros((), INT64))
            merged = Level.of(primitives.plan_lengths(longest))
            ids, count = span_indices(gather(merged.on(device), ids), level), merged.total
            self.levels += (merged,)
        self.ids, self.count = ids, count  # the result that each item goes to

    @cached_property
    def _bags(self) -> tuple[Buffer, Level]:
        return bags_of(self.ids, self.count)

    @property
    def rows(self) -> Nested:
        return self._gathered(self.source.data)

    def _gathered(self, data: Buffer, untyped: bool = False) -> Nested:
        order, bags = self._bags
        return Nested(gather(data, order, distinct=True), (bags,), untyped)

    def sums(self) -> Buffer | None:
        """Return the sums in float64, without sorting, or None if that could round integers."""
        if not _sums_exactly(self.source, self.axis):
            return None
        return primitives.bag_spread(
            cast(self.source.data, FLOAT64), None, self.ids, None, self.count
        )

    def beside(self, argument: Any, name: str) -> Any:
        """Regroup a mask or weights in the same way as `rows`."""
        if argument is None:
            return None
        flat = one_for_each_item(argument, self.source, name)
        return self._gathered(flat, getattr(argument, "untyped", False))

    def on_the_axis(self, found: Buffer) -> Buffer:
        """Convert positions within `rows`, as argmax gives, to indices along the reduced axis."""
        x, (order, bags) = self.source, self._bags
        numbers = positions(Nested(x.data, (self.groups,)), None).data
        for level in x.levels[self.axis :]:
            numbers = spread(numbers, level)
        starts = bags.on(found.device)[:-1].reshape((self.count, 1))
        places = starts + found.reshape((self.count, prod(found.shape[1:])))
        return gather(numbers, gather(order, places)).reshape(found.shape)

    def result(self, data: Buffer, keepdims: bool) -> Nested:
        if not self.axis:
            return Nested(data, self.levels[not keepdims :])
        kept = (Level.uniform(self.groups.count, 1, data.device),) if keepdims else ()
        return Nested(data, (*self.source.levels[: self.axis - 1], *kept, *self.levels))
