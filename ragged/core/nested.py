"""`Nested`, the internal array type that operations take and return, and checks on its axes.

A *level* is one array of offsets. Axis 0 counts the rows, axis ``k + 1`` is the ragged axis of
level ``k``, and any later axes are *item axes*: the fixed shape of one item of the flat data.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.exceptions import AxisError

from ..primitives import CPU, Buffer, transfer
from .level import Level

MOST_LEVELS = 32


@dataclass(slots=True, eq=False)
class Nested:
    """Flat data under a tuple of levels, outermost first. With no levels, it is a dense array."""

    data: Buffer
    levels: tuple[Level, ...] = ()
    # True if the array has no items and was given no dtype, as when it is made from empty lists.
    # Its placeholder dtype, which is the default float, is ignored in dtype promotion.
    untyped: bool = False
    form: Any = None  # cached by `form.form_of`

    @property
    def depth(self) -> int:
        return len(self.levels)

    @property
    def rows(self) -> int:
        return self.levels[0].count if self.levels else self.data.shape[0]

    @property
    def ndim(self) -> int:
        return len(self.levels) + len(self.data.shape)

    @property
    def shape(self) -> tuple[int | None, ...]:
        return (self.rows, *[None] * len(self.levels), *self.data.shape[1:])

    def inside(self, level: int) -> Nested:
        """Return the array without `level` and the levels outside it.

        The result's rows are the items or sub-rows that the rows of `level` hold.
        """
        return Nested(self.data, self.levels[level + 1 :])

    def under(self, levels: tuple[Level, ...]) -> Nested:
        """Return the array with `levels` added outside its own."""
        return Nested(self.data, stacked(levels + self.levels), self.untyped)

    def made_from(self, *sources: Any) -> Nested:
        """Return this result, marked `untyped` if its dtype came only from untyped `sources`."""
        for x in sources:
            if type(x) is not Nested or not x.untyped:
                return self
        if not self.data.shape[0] and self.data.dtype == sources[0].data.dtype:
            return Nested(self.data, self.levels, True)
        return self

    def to(self, device: str, non_blocking: bool = False) -> Nested:
        """Move the data to `device`. Offsets are copied to a GPU only when they are needed there.

        They are copied to the host at once, so that a host array never needs the GPU again.
        """
        levels = self.levels if device == self.data.device else self.levels_for_copy(device)
        if device == CPU and self.data.device != CPU:
            for level in levels:
                level.on(CPU)
        return Nested(transfer(self.data, device, non_blocking), levels, self.untyped)

    def levels_for_copy(self, device: str) -> tuple[Level, ...]:
        """The levels for a copy of the data on `device`, which a refill must not change."""
        for level in self.levels:
            if level.live:
                return tuple([each.snapshot(device) for each in self.levels])
        return self.levels


class HasAxes(Protocol):
    """A `Nested` or its `Form`."""

    @property
    def depth(self) -> int: ...
    @property
    def ndim(self) -> int: ...
    @property
    def shape(self) -> tuple[int | None, ...]: ...


def stacked(levels: tuple[Level, ...]) -> tuple[Level, ...]:
    """Return `levels`, after checking that there are not too many for one array."""
    if len(levels) > MOST_LEVELS:
        raise ValueError(f"An array has at most {MOST_LEVELS} levels. Flatten some first.")
    return levels


def axis_index(axis: int, ndim: int) -> int:
    axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise AxisError(axis, ndim)
    return axis % ndim


def level_of(x: HasAxes, axis: int | None, name: str) -> int:
    """Return the index of the level for ragged `axis`, or of the innermost level for None.

    `name` is the operation's name, for the error message.
    """
    depth = x.depth
    if axis is None:
        return depth - 1
    index = axis_index(axis, x.ndim)
    if not 1 <= index <= depth:
        choices = "axis 1" if depth == 1 else f"an axis from 1 to {depth}"
        raise ValueError(
            f"{name} works along a ragged axis, and axis {axis} of shape {x.shape} is not one. "
            f"Use {choices}."
        )
    return index - 1


def require_innermost(x: HasAxes, axis: int | None, name: str) -> None:
    if axis is not None and level_of(x, axis, name) != x.depth - 1:
        raise outer_axis_error(x, axis, name)


def outer_axis_error(x: HasAxes, axis: int, name: str) -> ValueError:
    depth = x.depth
    merged = f", and after a.flatten({depth}), on each group of those as one row"
    return ValueError(
        f"{name} cannot work along axis {axis} of shape {x.shape}, which holds rows of different "
        f"lengths. The last ragged axis works within each innermost row"
        f"{merged if axis_index(axis, x.ndim) else ''}."
    )


def require_equal_levels(ours: Sequence[Level], theirs: Sequence[Level], name: str) -> None:
    if ours == theirs:  # the same objects
        return
    for axis, (a, b) in enumerate(zip(ours, theirs, strict=True), 1):
        if a.equals(b):
            continue
        if a.count != b.count:
            raise ValueError(
                f"{name} needs the same number of rows in each array, not {a.count} and {b.count}."
            )
        lengths, others = a.host_lengths(), b.host_lengths()
        row = np.argmax(lengths != others)
        raise ValueError(
            f"{name} needs equal lengths on axis {axis}, but row {row} has {lengths[row]} in one "
            f"array and {others[row]} in another. Cut or pad them to match."
        )
