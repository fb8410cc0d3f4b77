"""Operations on neighbouring items of a row: differences, and filling gaps."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import primitives
from ..basics.dtypes import BOOL, is_float, is_time
from ..basics.layouts import Spans
from ..core.nested import Nested, level_of
from .elementwise import apply_ufunc, one_for_each_item
from .indexing.by_slice import plan_slices, slice_rows
from .indexing.selection import select_rows, select_spans
from .sort_keys import require_comparable


@np.errstate(all="ignore")
def diff(x: Nested, axis: int | None) -> Nested:
    k, data = level_of(x, axis, "diff"), x.data
    ufunc = np.not_equal if data.dtype == BOOL else np.subtract
    if k < len(x.levels) - 1 or is_time(data.dtype):  # steps between rows could overflow a time
        later, earlier = slice_rows(x, 1, None, 1, k + 1), slice_rows(x, None, -1, 1, k + 1)
        return apply_ufunc(ufunc, "__call__", [later, earlier], {})
    require_comparable(data, "diff")
    steps = primitives.apply(ufunc, data[1:], data[:-1])
    starts, level = plan_slices(x.levels[k], 0, -1, 1, data.device)
    starts = np.minimum(starts, steps.shape[0])  # trailing empty rows start beyond `steps`
    return select_spans(x, Spans(starts, 1, True, True), level, k + 1, x.levels[:k]).apply(steps)


def fill_gaps(x: Nested, missing: Any, axis: int | None, backwards: bool) -> Nested:
    name = "fill_backward" if backwards else "fill_forward"
    k, data, device = level_of(x, axis, name), x.data, x.data.device
    offsets, innermost = x.levels[k].on(device), k == len(x.levels) - 1
    if missing is None and not innermost:
        raise ValueError(f"On an outer ragged axis, {name} needs missing= to name the sub-rows.")
    if missing is None and is_float(data.dtype):
        return Nested(primitives.scan("valid", data, offsets, data.dtype, 0.0, backwards), x.levels)
    if missing is None and not is_time(data.dtype):
        return Nested(data.copy(), x.levels)
    items = data if innermost else primitives.arange(x.levels[k].total, device)
    like = Nested(items, x.levels[: k + 1])
    gaps = data != data if missing is None else one_for_each_item(missing, like, "missing")
    if gaps.dtype != BOOL and not getattr(missing, "untyped", False):
        raise TypeError(f"missing must be bools, not {gaps.dtype}. Compare it, as in a == -1.")
    gaps = gaps.reshape(gaps.shape[:1]) if gaps.size == gaps.shape[0] else gaps
    filled = primitives.fill_gaps(items, offsets, gaps.astype(BOOL, copy=False), backwards)
    if innermost:
        return Nested(filled, x.levels)
    return select_rows(x.inside(k), filled).under(like.levels).apply(data)
