"""Reordering the axes of a ragged tensor: ``permute``, ``transpose`` and ``movedim``.

The innermost ragged axis may move among the item axes. That copies no data, and only changes the
tensor's `_moved_by`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .axes import axis_of, data_axis, is_item_axis, ragged_axis
from .table import handles


def _permuted(t: Any, order: Sequence[int]) -> Any:
    """`t` with its axes in this `order`, which has no negative numbers."""
    if sorted(order) != list(range(t.ndim)):
        raise ValueError(f"{tuple(order)} does not name each axis of shape {t.shape} once.")
    depth, ragged = len(t._offsets), ragged_axis(t)
    others = [axis for axis in order if axis != ragged]
    outer = [axis for axis in range(t.ndim) if axis != ragged][:depth]
    moved_by = list(order).index(ragged) - depth
    # PyTorch's attention modules swap the first two axes of a batch, and later swap them back.
    if others[:depth] != outer or (moved_by < 0 and depth > 1):
        raise TypeError(
            f"The order {tuple(order)} would move the rows of shape {t.shape}. Only the innermost "
            "ragged axis and the item axes can move. For any other order, use t.to_padded()."
        )
    items = [data_axis(t, axis, "permute") for axis in order if is_item_axis(t, axis)]
    values = t._values if items == sorted(items) else t._values.permute(0, *items)
    return t._like(values, moved_by)


@handles(torch.permute, Tensor.permute, moved=True)
def _permute(input: Any, *order: Any, dims: Any = None) -> Any:
    if dims is None:
        dims = order[0] if len(order) == 1 and isinstance(order[0], (tuple, list)) else order
    return _permuted(input, [axis_of(input, dim) for dim in dims])


@handles(torch.transpose, Tensor.transpose, torch.swapdims, Tensor.swapdims, moved=True)
def transpose(input: Any, dim0: int, dim1: int) -> Any:
    order = list(range(input.ndim))
    first, second = axis_of(input, dim0), axis_of(input, dim1)
    order[first], order[second] = second, first
    return _permuted(input, order)


@handles(torch.swapaxes, Tensor.swapaxes, moved=True)
def _swapaxes(input: Any, axis0: int, axis1: int) -> Any:
    return transpose(input, axis0, axis1)


@handles(torch.movedim, Tensor.movedim, torch.moveaxis, Tensor.moveaxis, moved=True)
def _movedim(input: Any, source: Any, destination: Any) -> Any:
    sources, places = (
        [axis_of(input, dim) for dim in (dims if isinstance(dims, (tuple, list)) else [dims])]
        for dims in (source, destination)
    )
    if len(sources) != len(places) or len(set(places)) < len(places):
        raise ValueError(f"movedim needs a different destination for each of the axes {source}.")
    rest = [axis for axis in range(input.ndim) if axis not in sources]
    order = [
        sources[places.index(place)] if place in places else rest.pop(0)
        for place in range(input.ndim)
    ]
    return _permuted(input, order)
