"""Selecting elements by a tensor of indices or flags that has the same axes."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..dynamo import FUNCTIONS
from ..wrap_arguments import Parts
from .axes import axis_of, data_axis, is_item_axis, ragged_axis
from .pointwise import flat_operand, pointwise
from .shapes import flatten
from .table import ON_EACH_ROW, handles

FUNCTIONS["take_along_axis"] = np.take_along_axis
_broadcast = pointwise(torch.broadcast_tensors)


def _require_same_axes(name: str, t: Any, index: Any) -> None:
    if index.ndim != t.ndim or (isinstance(index, Parts) and ragged_axis(index) != ragged_axis(t)):
        raise TypeError(
            f"{name} needs an index with the axes of shape {t.shape}, not {tuple(index.shape)}."
        )


@handles(torch.take_along_dim, Tensor.take_along_dim)
def _take_along_dim(input: Any, indices: Any, dim: int | None = None) -> Any:
    if dim is None or axis_of(input, dim) == 0:
        raise TypeError(f"take_along_dim needs a ragged axis or an item axis. {ON_EACH_ROW}")
    _require_same_axes("take_along_dim", input, indices)
    if not is_item_axis(input, dim):
        return input._call("take_along_axis", (input, indices, axis_of(input, dim)), {})
    flat, axis = flat_operand(indices, input), data_axis(input, dim, "take_along_dim")
    flat = flat[(None,) * (input._values.ndim - flat.ndim)]
    return input.with_data(torch.take_along_dim(input._values, flat, axis))


@handles(torch.gather, Tensor.gather)
def _gather(input: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Any:
    _require_same_axes("gather", input, index)
    if isinstance(index, Parts) and is_item_axis(input, dim):
        input._require_rows_of(index)
        axis = data_axis(input, dim, "gather")
        return input.with_data(torch.gather(input._values, axis, index._values))
    if axis_of(input, dim) != ragged_axis(input) or index.shape[0] != len(input):
        raise TypeError(
            "gather needs an index with the tensor's rows, and an item axis or the innermost ragged "
            "axis. On an item axis the index must be ragged; take_along_dim broadcasts a dense one."
        )
    values = input._values
    for axis in range(1, values.ndim):  # gather does not broadcast, and ignores the excess
        values = values.narrow(axis, 0, index.shape[ragged_axis(input) + axis])
    return _take_along_dim(input.with_data(values), index, dim)


@handles(torch.masked_select, Tensor.masked_select, dense_input=True)
def _masked_select(input: Any, mask: Any) -> Any:
    """The selected elements of each row, in shape ``(rows, None)``."""
    if mask.dtype != torch.bool:
        raise TypeError(f"masked_select needs a mask of bools, not {mask.dtype}.")
    input, mask = _broadcast(input, mask)
    return flatten(input, 1)[flatten(mask, 1)]
