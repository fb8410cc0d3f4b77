"""Giving every batch one shape, by adding empty rows and one last row of filler."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import primitives
from ..core.level import Level
from ..core.nested import Nested
from .fills import fill_values
from .inputs import whole_number


def require_fit(levels: tuple[Level, ...], rows: int, items: int, name: str) -> Level:
    """Return the only one of `levels`, after checking that it is within the capacity."""
    if len(levels) != 1:
        raise ValueError(f"{name} takes one level, not {len(levels)}. Merge them with flatten.")
    (level,) = levels
    if level.count > rows or level.total > items:
        raise ValueError(
            f"{level.count} rows with {level.total} items do not fit in a capacity of {rows} rows "
            f"and {items} items. Raise the capacity, or make the batch smaller."
        )
    return level


def with_capacity(x: Nested, rows: int, items: int, fill: Any) -> Nested:
    rows, items = whole_number(rows, "rows"), whole_number(items, "items")
    level, data = require_fit(x.levels, rows, items, "with_capacity"), x.data
    rest = (items - level.total, *data.shape[1:])
    filler = primitives.full(rest, fill_values(fill, data, None), data.device)
    ends = np.full(rows + 1 - level.count, level.total, np.int64)
    ends[-1] = items
    offsets = primitives.join([level.on(level.home), primitives.transfer(ends, level.home)])
    return Nested(primitives.join([data, filler]), (Level(offsets, items),))
