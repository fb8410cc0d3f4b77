"""Scans (running sums, products, minima and maxima) and softmax.

Each ``_bind_*`` function checks the options once and returns a cached function that does the work
on each batch (see ``core/form.py``).
"""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from .. import primitives
from ..basics.dtypes import FLOAT32, FLOAT64, is_float, is_time, require_arithmetic, widened
from ..basics.layouts import Scan
from ..basics.signature_cache import by_signature
from ..basics.wrapped import Wrapped
from ..core.form import Form, bound
from ..core.nested import Nested
from ..primitives import Buffer, cast
from . import times
from .elementwise import one_for_each_element
from .reduce import as_floats, float_dtype, masked, sum_dtype
from .resolve_axis import AxisAsRows, along, axis_of_data
from .sort_keys import as_times, ordered


def scan(op: Scan, x: Nested, axis: int | None, backwards: bool, discount: Any = None) -> Nested:
    return bound(_bind_scan, x, op, axis, backwards, discount is not None)(x, discount)


@by_signature
def _bind_scan(
    form: Form, op: Scan, axis: int | None, backwards: bool, discounted: bool
) -> Callable[[Nested, Any], Nested]:
    name, backwards, device = f"cum{op}", bool(backwards), form.device
    if is_time(form.dtype) and not discounted:
        return lambda x, _: _scan_times(op, x, axis, backwards)
    require_arithmetic(form.dtype, name)
    if axis is None and (backwards or discounted):
        raise ValueError(
            f"{name} needs an axis with reverse or discount: for rows, axis={form.depth}."
        )
    if discounted:
        return lambda x, discount: _discounted(along(x, axis, name), backwards, discount)

    def on_a_view(x: Nested, _: None) -> Nested:
        view = along(x, axis, name)
        return view.per_item(scan(op, view.nested(), 1, backwards).data)

    if axis_of_data(form, axis, name) != 0:
        return on_a_view
    dtype = form.dtype if op in ("min", "max") else sum_dtype(form.dtype)
    launch = form.launcher(primitives.scan, op, dtype, None, backwards)
    return lambda x, _: Nested(
        launch(op, x.data, x.levels[-1].on(device), dtype, 0.0, backwards), x.levels
    )


def _discounted(view: AxisAsRows, backwards: bool, discount: Any) -> Nested:
    """Compute ``y[t] = x[t] + discount[t] * y[t - 1]`` along each row of the view."""
    data, dtype = view.data, float_dtype(view.data.dtype)
    factors: Buffer | float
    if isinstance(discount, (Nested, Wrapped)):
        each = one_for_each_element(discount, view.source, "discount")
        kept = each.dtype in (FLOAT32, FLOAT64) and not isinstance(each, Wrapped)
        factors = (each if kept else cast(each, widened(dtype))).reshape(data.shape)
    elif isinstance(discount, Real):
        factors = float(discount)
    else:
        raise TypeError(f"discount must be one real number or ragged, not {discount!r}.")
    return view.per_item(
        primitives.scan("discounted", data, view.offsets, dtype, factors, backwards)
    )


def _scan_times(op: Scan, x: Nested, axis: int | None, backwards: bool) -> Nested:
    """Scan datetimes or timedeltas as int64 counts. A NaT propagates, as NaN does."""
    if op not in ("min", "max") and (op, x.data.dtype.kind) != ("sum", "m"):
        require_arithmetic(x.data.dtype, f"cum{op}")
    counts = Nested(ordered(x.data, op, op != "max"), x.levels)
    result = scan(op, counts, axis, backwards)
    if op != "sum":
        return Nested(as_times(result.data, x.data, op != "max"), result.levels)
    estimated = scan(op, Nested(times.estimates(x.data), x.levels), axis, backwards).data
    return Nested(times.checked(result.data, estimated, "cumsum", x.data.dtype), result.levels)


def softmax(x: Nested, axis: int | None, log: bool, where: Any = None) -> Nested:
    return bound(_bind_softmax, x, axis, log, where is not None)(x, where)


@by_signature
def _bind_softmax(
    form: Form, axis: int | None, log: bool, has_mask: bool
) -> Callable[[Nested, Any], Nested]:
    name, device = "log_softmax" if log else "softmax", form.device
    require_arithmetic(form.dtype, name)
    if axis is None and form.item_shape:
        raise ValueError(
            f"{name} needs an axis for shape {form.shape}: axis={form.depth} to normalise along "
            "each row, or axis=-1 within each item."
        )
    axis = -1 if axis is None else axis

    def in_steps(x: Nested, where: Any) -> Nested:
        view = along(x, axis, name)
        data = as_floats(view.data)
        if where is None:
            return view.per_item(primitives.softmax(data, view.offsets, log))
        flags = view.flags(where)
        result = primitives.softmax(masked("max", flags, data), view.offsets, log)
        return view.per_item(np.where(flags, result, np.array(-np.inf if log else 0, data.dtype)))

    if axis_of_data(form, axis, name) != 0 or has_mask or not is_float(form.dtype):
        return in_steps
    launch = form.launcher(primitives.softmax, log)
    return lambda x, _: Nested(launch(x.data, x.levels[-1].on(device), log), x.levels)
