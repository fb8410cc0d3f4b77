"""Telling each item about its row: its number, its position in it, or a value."""

from __future__ import annotations

from ..basics.checks import require_one_device
from ..core.nested import Nested, level_of, require_equal_levels
from ..primitives import number
from .indexing.selection import spread


def row_ids(x: Nested, axis: int | None) -> Nested:
    k = level_of(x, axis, "row_ids")
    return Nested(number(x.levels[k].packed(x.data.device), 1, 0), x.levels[: k + 1])


def positions(x: Nested, axis: int | None) -> Nested:
    k = level_of(x, axis, "positions")
    return Nested(number(x.levels[k].packed(x.data.device), 0, 1), x.levels[: k + 1])


def expand(values: Nested, like: Nested) -> Nested:
    require_one_device([values.data.device, like.data.device])
    depth = len(values.levels)
    if values.rows != like.rows or depth > len(like.levels):
        raise ValueError(
            f"expand needs one value for each row of shape {like.shape}, not shape {values.shape}."
        )
    require_equal_levels(values.levels, like.levels[:depth], "expand")
    data = values.data
    for level in like.levels[depth:]:
        data = spread(data, level)
    return Nested(data, like.levels)
