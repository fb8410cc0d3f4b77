"""Launching `reduce`: choosing the kernels for each kind of reduction."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...basics.dtypes import (
    BOOL,
    DType,
    is_float,
    widened,
)
from ...basics.layouts import (
    Fold,
)
from .. import numpy as numpy_backend
from ..binding import Launcher
from .bags import sum_items
from .call import Call, narrowed
from .fills import whole_item
from .find_first import any_or_all, arg_extremes
from .flags import count_flags
from .folds import fold_rows, moments
from .schedule import (
    ROW_COST,
    split_range,
)
from .softmax import logsumexp


def _reduction(call: Call, op: str, dtype: DType) -> tuple[Callable[..., np.ndarray], DType]:
    """Return a function that reduces each row with `op`, and the dtype that its data must have."""
    is_wide, computing = call.width > 1, call.on(widened(call.dtype))
    if call.dtype == BOOL and op in ("min", "max"):
        op = "all" if op == "min" else "any"
    if op in ("argmin", "argmax"):
        return arg_extremes(call, op), call.dtype
    if op in ("any", "all") and not is_wide:
        return any_or_all(call, op), call.dtype
    if op == "sum" and call.dtype == BOOL and not is_wide:
        return count_flags(call, dtype), call.dtype
    if op in ("sum", "mean") and is_wide and is_float(dtype):
        return sum_items(call, dtype, None, False, op == "mean"), call.dtype
    if op == "logsumexp":
        return logsumexp(computing), computing.dtype
    if op in ("mean", "var", "std"):
        return moments(computing, op, widened(dtype)), computing.dtype
    return fold_rows(computing, op, widened(dtype)), computing.dtype


def reduce(call: Call, op: Fold, dtype: DType, has_fill: bool) -> Launcher:
    run, wanted = _reduction(call, op, dtype)
    takes_ddof = op in ("var", "std") or (op == "mean" and call.width == 1)
    converts, narrows = wanted != call.dtype, widened(dtype) != dtype
    result, shape = call.on(dtype), call.item_shape
    fill_empty_rows = call.kernel("reduce.fill_empty_rows", result.word_bytes) if has_fill else None

    def launch(
        _: Fold, data: np.ndarray, offsets: np.ndarray, __: DType, fill: Any, ddof: float
    ) -> np.ndarray:
        if not len(data):
            return numpy_backend.reduce(op, data, offsets, dtype, fill, ddof)
        if converts:
            data = data.astype(wanted)
        out = run(data, offsets, ddof) if takes_ddof else run(data, offsets)
        if narrows:
            out = narrowed(out, dtype)
        if fill_empty_rows is not None:
            arguments = (
                out,
                offsets,
                whole_item(fill, shape) if shape else fill,
                result.item_bytes,
            )
            split_range(fill_empty_rows, arguments, len(out), ROW_COST * len(out))
        return out

    return launch
