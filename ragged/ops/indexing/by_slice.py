"""Applying a Python slice to every row: `slice`, `head` and `tail`.

Each bound may be one integer or one for each row. `HUGE` is larger than any row's length, and
stands for an open end.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import primitives
from ...basics.layouts import HUGE, Packed, Spans
from ...basics.signature_cache import by_signature
from ...core.form import Form, bound
from ...core.level import Level
from ...core.nested import Nested, level_of
from ...primitives import CPU, Buffer, transfer
from ..inputs import clip, per_row, per_row_count
from .selection import select_spans

_SAFE_STEP = 1 << 10  # multiplied by any length or item size, this cannot overflow

Bound = Buffer | int
"""A slice's start or stop: one for all rows, or one for each."""


def slice_rows(x: Nested, start: Any, stop: Any, step: Any, axis: int | None) -> Nested:
    k, run = bound(_bind_slice, x, step, axis, "slice")
    first, beyond = (0, HUGE) if step is None or step > 0 else (-1, -HUGE)
    rows, device = x.levels[k].count, x.data.device
    start = first if start is None else per_row(start, "start", rows, device)
    stop = beyond if stop is None else per_row(stop, "stop", rows, device)
    return run(x, start, stop)


def head(x: Nested, n: Any, axis: int | None) -> Nested:
    k, run = bound(_bind_slice, x, 1, axis, "head")
    return run(x, 0, per_row_count(n, "n", x.levels[k].count, x.data.device))


def tail(x: Nested, n: Any, axis: int | None) -> Nested:
    k, run = bound(_bind_slice, x, 1, axis, "tail")
    n = per_row_count(n, "n", x.levels[k].count, x.data.device)
    return run(x, (-n or HUGE) if type(n) is int else np.where(n == 0, HUGE, -n), HUGE)


def plan_slices(
    level: Level, start: Bound, stop: Bound, step: int, device: str
) -> tuple[Buffer, Level]:
    """Where each row's slice starts, and the level of the slices. `device` is the data's."""
    device = level.planning_device(device, start, stop)
    start = start if isinstance(start, int) else transfer(start, device)
    stop = stop if isinstance(stop, int) else transfer(stop, device)
    plan = primitives.plan_slices(level.on(device), start, stop, step)
    return plan.starts, Level.of(plan)


@by_signature
def _bind_slice(
    form: Form, given_step: Any, axis: int | None, name: str
) -> tuple[int, Callable[[Nested, Bound, Bound], Nested]]:
    """Return the index of the level to slice, and the function that slices it."""
    k, device = level_of(form, axis, name), form.device
    step = 1 if given_step is None else clip(operator.index(given_step))
    if not step:
        raise ValueError("A slice's step cannot be zero.")
    in_order = step == 1

    def as_a_selection(x: Nested, start: Bound, stop: Bound) -> Nested:
        starts, level = plan_slices(x.levels[k], start, stop, step, device)
        stride = (
            step if abs(step) <= _SAFE_STEP or level.longest > 1 else 1
        )  # a huge step takes one item, and would overflow
        spans = Spans(starts, stride, True, in_order)
        return select_spans(x, spans, level, k + 1, x.levels[:k]).apply(x.data)

    if k < form.depth - 1 or device != CPU or abs(step) > _SAFE_STEP:
        return k, as_a_selection
    plan_rows = form.of_indices().launcher(primitives.plan_slices)
    copy = form.launcher(primitives.copy_spans, in_order)

    def directly(x: Nested, start: Bound, stop: Bound) -> Nested:
        plan = plan_rows(x.levels[k].on(CPU), start, stop, step)
        level = Level.of(plan)
        data = copy(
            x.data, Spans(plan.starts, step, True, in_order), Packed(plan.offsets, level.total)
        )
        return Nested(data, (*x.levels[:k], level))

    return k, directly
