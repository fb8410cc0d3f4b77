"""Each item beside its neighbours: differences, gaps and moving windows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .. import primitives
from ..basics.dtypes import BOOL, INT64, NAT, is_float, is_time, require_arithmetic, widened
from ..basics.layouts import HUGE, Spans
from ..core.nested import Nested, level_of, require_innermost
from ..primitives import Buffer
from .by_slice import slice_rows
from .converting import cast
from .elementwise import apply_ufunc, one_for_each_item
from .inputs import clip, whole_number
from .keys import as_times, ordered, reinterpreted
from .reduce import float_dtype, neutral, sum_dtype
from .regrouping import chunk
from .selection import gather, select_rows


def diff(x: Nested, axis: int | None) -> Nested:
    k = level_of(x, axis, "diff")
    earlier = slice_rows(x, None, -1, None, k + 1)
    if k == len(x.levels) - 1 and isinstance(earlier.items, tuple):  # one plan serves both
        spans, level = earlier.items
        starts = np.minimum(spans.starts + 1, x.data.shape[0])
        later = replace(earlier, items=(replace(spans, starts=starts), level))
    else:
        later = slice_rows(x, 1, None, None, k + 1)
    ufunc = np.not_equal if x.data.dtype == BOOL else np.subtract
    return apply_ufunc(ufunc, "__call__", [later.apply(x.data), earlier.apply(x.data)], {})[0]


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
    own = primitives.number(x.levels[k].packed(device), offsets[:-1], 1)
    like = x if innermost else Nested(own, x.levels[: k + 1])
    gaps = data != data if missing is None else one_for_each_item(missing, like, "missing")
    if gaps.dtype != BOOL and not getattr(missing, "untyped", False):
        raise TypeError(f"missing must be bools, not {gaps.dtype}. Compare it, as in a == -1.")
    if whole_items := gaps.size == own.size:
        gaps = gaps.reshape(own.shape)
    else:
        own = primitives.arange(data.size, device).reshape(data.shape)
    none = HUGE if backwards else -1
    marked = primitives.apply(np.where, gaps, none, own)
    nearest = primitives.scan("min" if backwards else "max", marked, offsets, INT64, 0.0, backwards)
    sources = primitives.apply(np.where, primitives.apply(np.equal, nearest, none), own, nearest)
    if not whole_items:
        return Nested(gather(data.reshape(data.size), sources), x.levels)
    return select_rows(x.inside(k), sources).under(x.levels[: k + 1]).apply(data)


def rolling(x: Nested, size: int, op: str, axis: int | None) -> Nested:
    if op not in ("sum", "mean", "min", "max"):
        raise ValueError(f"op must be 'sum', 'mean', 'min' or 'max', not {op!r}.")
    require_innermost(x, axis, "rolling")
    size, data = clip(whole_number(size, "size", 1)), x.data
    if op in ("min", "max"):
        timed, least = is_time(data.dtype), op == "min"
        keys = ordered(data, "rolling", least) if timed else data
        require_arithmetic(keys.dtype, "rolling")
        result = _over_windows(op, keys, x, size, keys.dtype)
        return Nested(as_times(result, data, least) if timed else result, x.levels)
    if data.dtype.kind == "m":
        counts = reinterpreted(data, INT64)
        spoilt = _over_windows("min", counts, x, size, INT64) == NAT
        totals = np.where(spoilt, NAT, _over_windows("sum", counts, x, size, INT64))
        result, dtype, working = reinterpreted(totals, data.dtype), data.dtype, INT64
    else:
        require_arithmetic(data.dtype, "rolling")
        dtype = sum_dtype(data.dtype) if op == "sum" else float_dtype(data.dtype)
        working = widened(dtype)
        result = _over_windows("sum", cast(data, working), x, size, working)
    if op == "mean":
        level, device = x.levels[-1], data.device
        ramp = np.minimum(primitives.arange(level.longest + 1, device)[1:], size).astype(working)
        zeros = primitives.arange(level.count, device, 0)
        sizes = primitives.copy_spans(ramp, Spans(zeros), level.packed(device))
        result = primitives.apply(
            np.divide, result, sizes.reshape((sizes.size, *[1] * (data.ndim - 1)))
        )
    with np.errstate(over="ignore"):
        return Nested(result.astype(dtype, copy=False), x.levels)


def _over_windows(op: Any, data: Buffer, x: Nested, size: int, dtype: Any) -> Buffer:
    """With rows cut into blocks of `size`, a window is the end of one and the start of the next.

    So nothing is ever subtracted, and no value reaches a window that does not hold it.
    """
    device, rest = data.device, neutral(op, dtype)
    blocks = chunk(Nested(data, x.levels[-1:]), size, None, None).levels[-1].on(device)
    starts = primitives.scan(op, data, blocks, dtype, 0.0, False)
    ends = primitives.shift(primitives.scan(op, data, blocks, dtype, 0.0, True), blocks, 1, rest)
    ends = primitives.shift(ends, x.levels[-1].on(device), -size, rest)
    with np.errstate(all="ignore"):
        return primitives.apply(
            {"sum": np.add, "min": np.minimum, "max": np.maximum}[op], ends, starts
        )
