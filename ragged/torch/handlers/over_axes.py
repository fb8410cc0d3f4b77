"""Helpers for reducing and scanning ragged tensors, with PyTorch's rules for axes and dtypes.

To reduce only item axes, PyTorch's own function runs on the flat data. To reduce a ragged axis, the
handler is given a tensor that has just one ragged axis, always named `rows` here, and `reduced`
puts the outer axes back on the result. `items` lists the item axes that are reduced too, numbered
as axes of the flat data.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..array_methods import ARRAY_METHODS
from .axes import axis_of
from .table import ON_EACH_ROW, handles, renamed

_HALVES = (torch.float16, torch.bfloat16)
_FLOAT32_UNDER_AUTOCAST = {
    "cuda": [
        "sum",
        "prod",
        "cumsum",
        "cumprod",
        "softmax",
        "log_softmax",
        "logsumexp",
        "norm",
        "cosine_similarity",
    ],
    "cpu": ["prod", "quantile"],
}


def handles_dim(*functions: Any, **accepts: bool) -> Callable[[Any], Any]:
    """Like `handles`, but also accept ``axis`` and ``keepdims`` for ``dim`` and ``keepdim``."""

    def register(handler: Callable[..., Any]) -> Callable[..., Any]:
        for function in functions:
            handles(function, **accepts)(_taking_axis(renamed(handler, function.__name__)))
        return handler

    return register


def _taking_axis(handler: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        return handler(*arguments, **in_pytorchs_words(options))

    call.__doc__ = handler.__doc__
    return call


def in_pytorchs_words(options: dict[str, Any]) -> dict[str, Any]:
    names = {"axis": "dim", "keepdims": "keepdim"}
    return {names.get(name, name): value for name, value in options.items()}


def converted(name: str, t: Any, dtype: Any = None) -> Any:
    """Cast `t` as PyTorch's function `name` casts its input: to `dtype`, or else by autocast."""
    if dtype is not None:
        return t.to(dtype)
    if t.dtype in _HALVES:
        kind = t.device.type
        if name in _FLOAT32_UNDER_AUTOCAST[kind] and torch.is_autocast_enabled(kind):
            return t.float()
    return t


def widened(t: Any) -> Any:
    """Convert half floats to float32, so that a result is rounded only once."""
    return t.float() if t.dtype in _HALVES else t


def is_integral(t: Any) -> bool:
    return not (t.dtype.is_floating_point or t.dtype.is_complex)


def axes_of(t: Any, dim: Any) -> list[int]:
    """Return the axes that `dim` names, sorted. None and an empty tuple mean all axes."""
    dims = [] if dim is None else dim if isinstance(dim, (tuple, list)) else [dim]
    axes = sorted([axis_of(t, each) for each in dims])
    if len(set(axes)) < len(axes):
        raise ValueError(f"dim names an axis of shape {t.shape} twice.")
    return axes or list(range(t.ndim))


def on_data(t: Any, dim: int) -> int:
    """Return the axis of the flat data for `dim`.

    The result is positive for an item axis, 0 for the innermost ragged axis, and negative for the
    batch axis or an outer ragged axis.
    """
    return axis_of(t, dim) - len(t._offsets)


def wrapped(t: Any, result: Any) -> Any:
    """Wrap a flat result, or each member of a named tuple of them, with the offsets of `t`."""
    if isinstance(result, Tensor):
        return t.with_data(result)
    return type(result)([t.with_data(x) for x in result])


def _with_levels(t: Any, values: Tensor, start: int, stop: int) -> Any:
    """Wrap `values` with ``t._offsets[start:stop]``. With no offsets, return it as it is."""
    if start == stop:
        return values
    levels = None if is_dynamo_compiling() or t._levels is None else t._levels[start:stop]
    return t._of(values, t._offsets[start:stop], levels)


def rows_along(t: Any, axis: int) -> Any:
    """View `t` with one ragged axis: its ragged `axis`, merged with the ragged axes inside it."""
    depth = len(t._offsets)
    if axis == depth:
        return t if depth == 1 else _with_levels(t, t._values, depth - 1, depth)
    offsets = t._offsets[axis - 1]
    for inner in t._offsets[axis:]:
        offsets = inner[offsets]
    return t._of(t._values, (offsets,))


def reduced(
    name: str,
    t: Any,
    dim: Any,
    keepdim: bool,
    dense: Callable[[Tensor, list[int], bool], Tensor],
    along_rows: Callable[[Any, list[int]], Tensor],
) -> Any:
    """Reduce `t` over the axes `dim`.

    ``dense(data, axes, keepdim)`` reduces flat data. ``along_rows(rows, items)`` reduces each row
    together with the axes `items` of its data, which it leaves with size 1.
    """
    depth, axes = len(t._offsets), axes_of(t, dim)
    first, items = axes[0], [axis - depth for axis in axes if axis > depth]
    if first > depth:
        return t.with_data(dense(t._values, items, keepdim))
    if len(axes) - len(items) != depth + 1 - first:
        raise ValueError(
            f"{name} cannot reduce the axes {tuple(axes)} of shape {t.shape}. With the axis of the "
            f"rows or an outer ragged axis, name every ragged axis after it too. {ON_EACH_ROW}"
        )
    if first == 0:
        result = dense(t._values, [0, *items], keepdim)
        return result[(None,) * depth] if keepdim else result
    result = along_rows(rows_along(t, first), items)
    return for_each_row(
        t, result.squeeze(items) if items and not keepdim else result, keepdim, first
    )


def for_each_row(t: Any, result: Tensor, keepdim: bool, axis: int) -> Any:
    """Wrap `result`, which has one entry per row on ragged `axis`, in the outer offsets of `t`."""
    if keepdim:
        result = result[(slice(None), *[None] * (len(t._offsets) + 1 - axis))]
    return _with_levels(t, result, 0, axis - 1)


def dense_reduction(name: str) -> Callable[[Tensor, list[int], bool], Tensor]:
    """PyTorch's reduction, over a list of axes."""

    def product(x: Tensor, axes: list[int], keepdim: bool) -> Tensor:
        for axis in axes[::-1]:  # torch.prod takes only one
            x = x.prod(axis, keepdim)
        return x

    function = getattr(torch, f"a{name}" if name in ("min", "max") else name)
    return product if name == "prod" else function


def fold(name: str, rows: Any, items: list[int]) -> Tensor:
    """Reduce the item axes `items`, and then each row.

    This serves as the `along_rows` of `reduced` for a reduction that can be done in stages, such as
    a sum.
    """
    if items:
        rows = rows.with_data(dense_reduction(name)(rows._values, items, True))
    return ARRAY_METHODS[name](rows, 1)


def sizes(rows: Any, items: list[int]) -> Tensor:
    """How many elements `fold` combines for each row, shaped to broadcast with its result."""
    offsets, shape = rows._offsets[0], rows._values.shape
    counts = (offsets[1:] - offsets[:-1]) * prod([shape[axis] for axis in items])
    return counts[(slice(None), *[None] * (len(shape) - 1))]


def power(x: Tensor, exponent: float) -> Tensor:
    """``x ** exponent``, with a gradient of 0 at 0, as PyTorch's norms and ``std`` have."""
    is_zero = x == 0
    return (x.masked_fill(is_zero, 1) ** exponent).masked_fill(
        is_zero, 0 if exponent > 0 else torch.inf
    )


def without_empty_rows(name: str, method: str, t: Any, axis: int, **options: Any) -> Any:
    """Call an array `method` that refuses empty rows, and reword the error for PyTorch's `name`."""
    try:
        return ARRAY_METHODS[method](t, axis, **options)
    except ValueError as error:
        cause = str(error).removeprefix(method).partition(" Pass fill=")
        if not cause[1]:
            raise
        raise ValueError(
            f"{name}{cause[0]} The method takes a result for empty rows, as in "
            f"t.{name}(axis=..., fill=0)."
        ) from None
