"""Selecting by Python's slices, in every row."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ... import primitives
from ...basics.layouts import HUGE, Spans
from ...core.level import Level
from ...core.nested import Nested, level_of
from ...primitives import CPU, Buffer, transfer
from ..inputs import clip, per_row, per_row_count
from .selection import Selection, select_spans


def _slice(x: Nested, k: int, start: Buffer | int, stop: Buffer | int, step: int) -> Selection:
    source, device = x.levels[k], x.data.device
    if device != CPU:
        device = source.planning_device(device, start, stop)
        start = start if isinstance(start, int) else transfer(start, device)
        stop = stop if isinstance(stop, int) else transfer(stop, device)
    plan = primitives.plan_slices(source.on(device), start, stop, step)
    level = Level.of(plan)
    stride = 1 if step == 1 or level.longest <= 1 else step  # a huge step would overflow
    return select_spans(x, Spans(plan.starts, stride, True, step == 1), level, k + 1, x.levels[:k])


def slice_rows(x: Nested, start: Any, stop: Any, step: Any, axis: int | None) -> Selection:
    k = level_of(x, axis, "slice")
    step = 1 if step is None else clip(operator.index(step))
    if not step:
        raise ValueError("A slice's step cannot be zero.")
    rows, device = x.levels[k].count, x.data.device
    first, beyond = (0, HUGE) if step > 0 else (-1, -HUGE)
    start = first if start is None else per_row(start, "start", rows, device)
    stop = beyond if stop is None else per_row(stop, "stop", rows, device)
    return _slice(x, k, start, stop, step)


def head(x: Nested, n: Any, axis: int | None, name: str = "n") -> Selection:
    k = level_of(x, axis, "head")
    return _slice(x, k, 0, per_row_count(n, name, x.levels[k].count, x.data.device), 1)


def tail(x: Nested, n: Any, axis: int | None) -> Selection:
    k = level_of(x, axis, "tail")
    n = per_row_count(n, "n", x.levels[k].count, x.data.device)
    start = (-n or HUGE) if type(n) is int else np.where(n == 0, HUGE, -n)
    return _slice(x, k, start, HUGE, 1)
