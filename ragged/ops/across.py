"""Reducing across rows: position by position, over the rows that reach that position."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from .. import primitives
from ..basics.dtypes import INT64
from ..core.level import Level
from ..core.nested import Nested, axis_index
from ..primitives import Buffer
from .elementwise import one_for_each_item
from .grouping import bags_of
from .numbering import positions
from .selection import gather, span_indices, spread


def is_outer(x: Nested, axis: int | None) -> bool:
    return axis is not None and axis != len(x.levels) and axis_index(axis, x.ndim) < len(x.levels)


class Across:
    """The items that meet in each result, gathered into a row of their own."""

    def __init__(self, x: Nested, axis: int) -> None:
        self.source, self.axis = x, axis_index(axis, x.ndim)
        device = x.data.device
        self.groups = x.levels[self.axis - 1] if self.axis else Level.uniform(1, x.rows, device)
        bags, order = self.groups, primitives.arange(self.groups.total, device)
        ids = spread(primitives.arange(bags.count, device), bags)
        self.levels: tuple[Level, ...] = ()
        for level in x.levels[self.axis :]:
            lengths, zero = gather(level.lengths(device), order), np.zeros((), INT64)
            longest = primitives.reduce("max", lengths, bags.on(device), INT64, zero)
            merged = Level.of(primitives.plan_lengths(longest))
            ids = span_indices(gather(merged.on(device), ids), level)
            order, bags = bags_of(ids, merged.total)
            self.levels += (merged,)
        self.order, self.bags = order, bags
        self.rows = Nested(gather(x.data, order, distinct=True), (bags,))

    def beside(self, argument: Any, name: str) -> Any:
        """A mask or weights, for `rows`."""
        if argument is None:
            return None
        flat = gather(one_for_each_item(argument, self.source, name), self.order, distinct=True)
        return Nested(flat, (self.bags,), getattr(argument, "untyped", False))

    def on_the_axis(self, found: Buffer) -> Buffer:
        """Positions in `rows`, as positions on the axis that was reduced."""
        x, device = self.source, found.device
        numbers = positions(Nested(x.data, (self.groups,)), None).data
        for level in x.levels[self.axis :]:
            numbers = spread(numbers, level)
        starts = self.bags.on(device)[:-1].reshape((self.bags.count, 1))
        places = starts + found.reshape((self.bags.count, prod(found.shape[1:])))
        return gather(numbers, gather(self.order, places)).reshape(found.shape)

    def result(self, data: Buffer, keepdims: bool) -> Nested:
        if not self.axis:
            return Nested(data, self.levels[not keepdims :])
        kept = (Level.uniform(self.groups.count, 1, data.device),) if keepdims else ()
        return Nested(data, (*self.source.levels[: self.axis - 1], *kept, *self.levels))
