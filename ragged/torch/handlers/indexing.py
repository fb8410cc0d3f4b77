"""Selecting items by index or by mask."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ...core.nested import axis_index
from .table import handles


@handles(torch.gather, Tensor.gather)
def _gather(input: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Any:
    axis = axis_index(dim, input.ndim) - len(input._offsets)
    if axis < 1 or type(index) is not type(input) or index.ndim != input.ndim:
        raise TypeError(
            "gather takes an item axis, and a ragged index with as many axes. Along the rows, use "
            "numpy.take_along_axis."
        )
    input._require_rows_of(index)
    return input.with_data(torch.gather(input.data, axis, index.data))
