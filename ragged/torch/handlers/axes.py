"""Helpers that classify a ragged tensor's axis ``dim``, and find it in the tensor's flat data.

The flat data always has the items on its axis 0, followed by the item axes in order. A transpose
that moves the innermost ragged axis leaves the data alone, and records in the tensor's `_moved_by`
how many places that axis has moved.
"""

from __future__ import annotations

import operator
from typing import Any

from ...core.nested import axis_index
from .table import ON_EACH_ROW


def axis_of(t: Any, dim: int, new_axes: int = 0) -> int:
    """Return `dim` as a non-negative axis. `new_axes` is 1 for a call that inserts an axis."""
    dim, ndim = operator.index(dim), t.ndim + new_axes
    if not -ndim <= dim < ndim:
        axis_index(dim, ndim)  # raises
    return dim + ndim if dim < 0 else dim


def ragged_axis(t: Any) -> int:
    """The position of the innermost ragged axis in the shape of `t`."""
    # Under torch.compile, `index` turns a symbolic integer into a constant.
    return len(t._offsets) + (operator.index(t._moved_by) if t._moved_by else 0)


def is_item_axis(t: Any, dim: int) -> bool:
    axis = axis_of(t, dim)
    return axis != ragged_axis(t) and axis >= len(t._offsets) + (t._moved_by < 0)


def data_axis(t: Any, dim: int, name: str) -> int:
    """The axis of the flat data for the item axis `dim`. `name` is the function, for the error."""
    if not is_item_axis(t, dim):
        raise TypeError(
            f"{name} works only on the fixed item axes of a RaggedTensor, and axis {dim} of shape "
            f"{t.shape} is not one. {ON_EACH_ROW}"
        )
    axis = axis_of(t, dim)
    return axis - len(t._offsets) + (axis < ragged_axis(t))


def require_item_axes(name: str, t: Any, axes: int) -> None:
    """Check that the last `axes` axes of `t`, whose ragged axis has not moved, are item axes."""
    if t._values.ndim - 1 < axes:
        raise ValueError(
            f"{name} works on the last {axes} item axes, and would mix the rows of shape "
            f"{t.shape}. Add an item axis with t[..., None]; or, for vectors in nested lists, make "
            "it from ragged.array(rows, levels=1)."
        )
