"""Python's slices, in every row."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..backends import backend_for, transfer
from ..backends.rows import HUGE
from .inputs import clip, per_row, per_row_count
from .level import Level
from .nested import Nested, level_of
from .take import take_spans


def _slice(x: Nested, k: int, start: Any, stop: Any, step: int) -> Nested:
    source = x.levels[k]
    device = source.planning_device(x.data.device, start, stop)
    start, stop = (
        bound if type(bound) is int else transfer(bound, device) for bound in (start, stop)
    )
    offsets = source.on(device)
    plan = backend_for(offsets, source.count).plan_slices(offsets, start, stop, step)
    level = Level.of(plan)
    stride = step if level.longest > 1 else 1  # a huge step takes one item, and would overflow
    return take_spans(x.inside(k), plan.starts, level, stride).under(x.levels[:k])


def slice_rows(x: Nested, start: Any, stop: Any, step: Any, axis: int | None) -> Nested:
    k = level_of(x, axis, "slice")
    step = 1 if step is None else clip(operator.index(step))
    if not step:
        raise ValueError("A slice's step cannot be zero.")
    rows, device = x.levels[k].count, x.data.device
    first, beyond = (0, HUGE) if step > 0 else (-1, -HUGE)
    start = first if start is None else per_row(start, "start", rows, device)
    stop = beyond if stop is None else per_row(stop, "stop", rows, device)
    return _slice(x, k, start, stop, step)


def head(x: Nested, n: Any, axis: int | None, name: str = "n") -> Nested:
    k = level_of(x, axis, "head")
    return _slice(x, k, 0, per_row_count(n, name, x.levels[k].count, x.data.device), 1)


def tail(x: Nested, n: Any, axis: int | None) -> Nested:
    k = level_of(x, axis, "tail")
    n = per_row_count(n, "n", x.levels[k].count, x.data.device)
    start = (-n or HUGE) if type(n) is int else np.where(n == 0, HUGE, -n)
    return _slice(x, k, start, HUGE, 1)
