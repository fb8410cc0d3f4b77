"""Reductions, with NumPy's result dtypes, masks, weights and the rules for empty rows.

`name` is the reduction, such as ``"sum"``, and `fill` is the result for an empty row. `view`
presents the reduced axis as rows of flat data, and `flags` is the ``where`` mask for that data.
`_bind_reduce` chooses an implementation once for each kind of call (see ``core/form.py``).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from .. import primitives
from ..basics.checks import require_one_device
from ..basics.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    DType,
    is_float,
    is_time,
    neutral,
    require_arithmetic,
    widened,
)
from ..basics.layouts import Fold
from ..basics.signature_cache import by_signature
from ..core.form import Form, bound
from ..core.nested import Nested
from ..primitives import Buffer, cast, to_host, with_fill
from . import times
from .elementwise import one_for_each_item
from .fills import NUMBERS, as_fill, fill_values, is_variable
from .indexing.selection import spread
from .reduce_outer import Across, flat_sum, is_flat_sum, is_outer
from .resolve_axis import AxisAsRows, along, axis_of_data
from .sort_keys import as_times, ordered

_EXTREMES = ("min", "max", "argmin", "argmax")
_MOMENTS = ("mean", "var", "std")


@cache
def sum_dtype(dtype: DType) -> DType:
    return dtype if is_float(dtype) else np.dtype(np.uint64) if dtype.kind == "u" else INT64


def float_dtype(dtype: DType) -> DType:
    return dtype if is_float(dtype) else FLOAT64


def as_floats(data: Buffer) -> Buffer:
    return data if is_float(data.dtype) else cast(data, FLOAT64)


@cache
def _result_dtype(name: Fold, dtype: DType) -> DType:
    if name in ("sum", "prod"):
        return sum_dtype(dtype)
    if name in ("min", "max"):
        return dtype
    return BOOL if name in ("any", "all") else INT64 if name in _EXTREMES else float_dtype(dtype)


def reduce(
    name: Fold, x: Nested, axis: int | None, keepdims: bool, fill: Any, ddof: float = 0,
    where: Any = None, weights: Any = None,
) -> Any:  # fmt: skip
    """Returns a `Nested`, or a scalar for a reduction of everything."""
    is_plain = where is None and weights is None and (fill is None or type(fill) in NUMBERS)
    run = bound(_bind_reduce, x, name, axis, keepdims, is_plain, fill is not None)
    return run(x, fill, float(ddof), where, weights)


@by_signature
def _bind_reduce(
    form: Form, name: Fold, axis: int | None, keepdims: bool, is_plain: bool, has_fill: bool
) -> Callable[..., Any]:
    """Return the function that reduces arrays of this form.

    `is_plain` means that the call has no mask and no weights, and any fill is a Python number.
    """
    if is_outer(form, axis):
        return partial(_on_outer_axis, name, axis, keepdims)
    if is_time(form.dtype):
        return partial(_of_times, name, axis, keepdims)
    require_arithmetic(form.dtype, name)
    converts = name == "logsumexp" and not is_float(form.dtype)
    if not is_plain or converts or axis_of_data(form, axis, name) != 0:
        return partial(_reduce_general, name, axis, keepdims)
    dtype, device = _result_dtype(name, form.dtype), form.device
    launch = form.launcher(primitives.reduce, name, dtype, has_fill)
    refuses_empty_rows = name in _EXTREMES and not has_fill

    def in_one_launch(x: Nested, fill: Any, ddof: float, *_: None) -> Nested:
        level = x.levels[-1]
        if refuses_empty_rows and (form.size is None or not level.shortest):
            _refuse_empty_rows(name, along(x, axis, name), None)
        value = as_fill(fill, dtype) if has_fill else None
        result = launch(name, x.data, level.on(device), dtype, value, ddof)
        return Nested(result[:, None] if keepdims else result, x.levels[:-1])

    return in_one_launch


def _reduce_general(
    name: Fold, axis: int | None, keepdims: bool, x: Nested, fill: Any, ddof: float, where: Any,
    weights: Any,
) -> Any:  # fmt: skip
    """Reduce when the axis, mask, weights or fill needs work before or after the primitive."""
    view, counts = along(x, axis, name), None
    flags = None if where is None else view.flags(where)
    if flags is not None and (fill is not None or name in _EXTREMES + _MOMENTS):
        counts = primitives.reduce("sum", flags, view.offsets, INT64)
    if fill is None and name in _EXTREMES:
        _refuse_empty_rows(name, view, counts)
    if weights is not None:
        result = _reduce_weighted(name, view, flags, weights)
    elif flags is not None and name == "mean" and fill is not None:
        result = _masked_mean_or_zero(view, flags, counts)
        fill = None if type(fill) is int and not fill else fill
    elif flags is not None:
        result = _reduce_masked(name, view, flags, counts, ddof)
    else:
        result, fill = _reduce_unmasked(name, view, view.data, fill, ddof)
    if fill is not None:
        filled = (view.lengths() if counts is None else counts) > 0
        result = with_fill(filled, result, fill_values(fill, result, None))
    if axis is None and not keepdims:
        return primitives.as_scalar(result)
    return view.per_row(result, keepdims)


def _on_outer_axis(
    name: Fold, axis: Any, keepdims: bool, x: Nested, fill: Any, ddof: float, where: Any,
    weights: Any,
) -> Nested:  # fmt: skip
    """Reduce across rows, combining the items at the same position of different rows."""
    if name == "sum" and where is None and weights is None and is_flat_sum(x):
        return flat_sum(x, sum_dtype(x.data.dtype), keepdims)
    across = Across(x, axis)
    if name == "sum" and where is None and weights is None and (sums := across.sums()) is not None:
        with np.errstate(over="ignore"):
            return across.result(cast(sums, sum_dtype(across.source.data.dtype)), keepdims)
    rows, where = across.rows, across.beside(where, "where")
    weights = across.beside(weights, "weights")
    if not name.startswith("arg"):
        return across.result(
            reduce(name, rows, 1, False, fill, ddof, where, weights).data, keepdims
        )
    found = across.on_the_axis(
        reduce(name, rows, 1, False, None if fill is None else 0, 0, where).data
    )
    if fill is not None and where is not None:
        filled = reduce("any", where, 1, False, None).data
        found = with_fill(filled, found, fill_values(fill, found, None))
    return across.result(found, keepdims)


def _of_times(
    name: Fold, axis: int | None, keepdims: bool, x: Nested, fill: Any, ddof: float, where: Any,
    weights: Any,
) -> Any:  # fmt: skip
    if weights is not None:
        require_arithmetic(x.data.dtype, name)
    result = _reduce_times(name, x, axis, keepdims or axis is None, fill, where)
    return primitives.as_scalar(result.data.reshape(1)) if axis is None and not keepdims else result


def _reduce_times(
    name: Fold, x: Nested, axis: int | None, keepdims: bool, fill: Any, where: Any
) -> Nested:
    """Reduce datetimes or timedeltas as int64 counts. A NaT in a row propagates, as NaN does."""
    data, least = x.data, name not in ("max", "argmax")
    if name not in _EXTREMES and not (name in ("sum", "mean") and data.dtype.kind == "m"):
        require_arithmetic(data.dtype, name)
    counts = Nested(ordered(data, name, least), x.levels)

    def of(name: Fold, fill: Any, items: Nested = counts) -> Nested:
        return reduce(name, items, axis, keepdims, fill, 0, where)

    if name.startswith("arg"):
        return of(name, fill)
    result = of(name if name in _EXTREMES else "sum", None if fill is None else 0)
    if name == "mean" or fill is not None:
        sizes = of("sum", None, Nested(counts.data == counts.data, x.levels)).data
    if name in _EXTREMES:
        values = as_times(result.data, data, least)
    else:
        estimated = of("sum", None, Nested(times.estimates(data), x.levels)).data
        if name == "sum":
            values = times.checked(result.data, estimated, name, data.dtype)
        else:
            values = times.mean(result.data, estimated, sizes, data.dtype)
    if fill is not None:
        values = with_fill(sizes > 0, values, as_fill(fill, data.dtype))
    return Nested(values, result.levels)


def _reduce_unmasked(
    name: Fold, view: AxisAsRows, data: Buffer, fill: Any = None, ddof: float = 0
) -> tuple[Buffer, Any]:
    """Reduce without a mask or weights. Return the result, and the fill if it was not applied."""
    dtype, scalar = _result_dtype(name, data.dtype), None
    if fill is not None and not is_variable(fill, data):
        value = as_fill(fill, dtype, data.shape[1:])
        scalar, fill = (None, fill) if value.ndim else (value, None)
    if name == "logsumexp":
        data = as_floats(data)
    return primitives.reduce(name, data, view.offsets, dtype, scalar, ddof), fill


def masked(name: str, flags: Buffer, data: Buffer) -> Buffer:
    """Replace the items whose flags are false with the identity of the reduction `name`."""
    return primitives.apply(np.where, flags, data, neutral(name, data.dtype))


def _reduce_masked(name: Fold, view: AxisAsRows, flags: Buffer, counts: Any, ddof: float) -> Buffer:
    data = masked(name, flags, as_floats(view.data) if name == "logsumexp" else view.data)
    if name in _MOMENTS:
        return _masked_moments(name, view, data, flags, counts, ddof)
    if not name.startswith("arg"):
        return _reduce_unmasked(name, view, data)[0]
    # A selected item may equal the identity that replaced a masked one, so find the extreme first
    # and then the first selected item that equals it.
    best = spread(_reduce_unmasked("min" if name == "argmin" else "max", view, data)[0], view.level)
    return _reduce_unmasked("argmax", view, flags & ((data == best) | (data != data)))[0]


def _masked_mean_or_zero(view: AxisAsRows, flags: Buffer, counts: Any) -> Buffer:
    """The mean of each row's selected items, and 0 for a row that has none."""
    dtype = float_dtype(view.data.dtype)
    totals = primitives.reduce("sum", masked("sum", flags, view.data), view.offsets, widened(dtype))
    return cast(totals / np.maximum(counts, 1).astype(totals.dtype), dtype)


def _safe_divide(
    totals: Buffer, divisors: Buffer, defined: Buffer, otherwise: Any = np.nan
) -> Buffer:
    """Return ``totals / divisors`` where `defined` is true, and `otherwise` elsewhere.

    The other divisors are replaced by 1 first, because dividing by them would make the gradient
    NaN.
    """
    one = np.ones((), totals.dtype)
    with np.errstate(all="ignore"):
        quotients = totals / np.where(defined, divisors.astype(totals.dtype, copy=False), one)
    return np.where(defined, quotients, one * otherwise)


def _masked_moments(
    name: str, view: AxisAsRows, data: Buffer, flags: Buffer, counts: Buffer, ddof: float
) -> Buffer:
    dtype = float_dtype(data.dtype)
    working = widened(dtype)
    result = _safe_divide(primitives.reduce("sum", data, view.offsets, working), counts, counts > 0)
    with np.errstate(all="ignore"):
        if name != "mean":
            apart = masked(
                "sum", flags, data.astype(working, copy=False) - spread(result, view.level)
            )
            squares = primitives.reduce("sum", apart * apart, view.offsets, working)
            result = _safe_divide(squares, np.maximum(counts - ddof, 0), counts > 0)
        if name == "std":  # the root has no gradient at zero
            roots = np.sqrt(np.where(result > 0, result, np.ones((), working)))
            result = np.where(result > 0, roots, result)
        return result.astype(dtype, copy=False)


def as_weights(weights: Any, x: Nested, items: DType) -> tuple[Buffer, DType]:
    """Return one weight for each item of `x`, as `bag_sum` takes them, and the sum's dtype.

    `items` is the dtype of the values that the weights multiply.
    """
    if type(weights) is not Nested or any(size != 1 for size in weights.data.shape[1:]):
        raise ValueError("weights must be ragged, with one scalar for each item.")
    require_arithmetic(weights.data.dtype, "weights")
    if weights.levels == x.levels and weights.data.ndim == 1:  # reshapes would slow autograd
        require_one_device([x.data.device, weights.data.device])
        flat = weights.data
    else:
        flat = one_for_each_item(weights, x, "weights").reshape(x.levels[-1].total)
    dtype = sum_dtype(
        items if weights.untyped else np.multiply.resolve_dtypes((items, flat.dtype, None))[2]
    )
    return cast(flat, widened(dtype)), dtype


def _reduce_weighted(name: Fold, view: AxisAsRows, flags: Buffer | None, weights: Any) -> Buffer:
    if view.axis != 0:
        depth = len(view.source.levels)
        raise ValueError(f"weights apply along the innermost ragged axis. Pass axis={depth}.")
    data = view.data if flags is None else masked("sum", flags, view.data)
    each, dtype = as_weights(weights, view.source, data.dtype)
    if name == "mean" and not is_float(dtype):
        each, dtype = each.astype(FLOAT64), FLOAT64
    if name == "sum" and flags is None:
        return primitives.bag_sum(data, view.offsets, None, each, dtype)
    column = each.reshape((view.level.total, *[1] * (data.ndim - 1)))
    if flags is not None:
        column = masked("sum", flags, column)
        if column.size != each.size:  # the mask varies within an item
            data = data * column
    scales = column.reshape(each.shape) if column.size == each.size else None
    working = dtype if name == "sum" else widened(dtype)
    totals = primitives.bag_sum(data, view.offsets, None, scales, working)
    if name == "sum":
        return totals
    divisors = primitives.reduce("sum", column, view.offsets, working)
    return _safe_divide(totals, divisors, divisors != 0).astype(dtype, copy=False)


def _refuse_empty_rows(name: str, view: AxisAsRows, counts: Buffer | None) -> None:
    """Raise if a row is empty. With a mask, `counts` is the number of items left in each row."""
    remedy = "Pass fill= to say what it gives."
    message = f"{name} needs at least one item, but a row is empty. {remedy}"
    if primitives.checks_later(lambda: (view.lengths() if counts is None else counts) > 0, message):
        return
    if counts is None:
        passes = not view.level.count or view.level.shortest
    else:
        passes = not counts.size or primitives.extremes(counts.reshape(counts.size))[0]
    if not passes:
        sizes = view.level.host_lengths() if counts is None else to_host(counts)
        row = np.unravel_index(sizes.argmin(), sizes.shape)[0]
        what = {0: f"row {row}", None: "the array"}.get(view.axis, "that axis")
        raise ValueError(f"{name} needs at least one item, but {what} is empty. {remedy}")
