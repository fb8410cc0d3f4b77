"""Layers that transform each item of a ragged tensor on its own: linear maps and layer norms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from .axes import require_item_axes
from .table import handles


@handles(functional.linear)
def _linear(input: Any, weight: Any, bias: Any = None) -> Any:
    require_item_axes("linear", input, 1)
    if bias is not None and bias.ndim >= input._values.ndim:  # it broadcasts over the ragged axis
        result = _linear(input, weight)
        return result + bias.to(result.dtype)
    return input.with_data(functional.linear(input.data, weight, bias))


@handles(functional.bilinear)
def _bilinear(input1: Any, input2: Any, weight: Any, bias: Any = None) -> Any:
    require_item_axes("bilinear", input1, 1)
    if input2.shape[1:-1] != input1.shape[1:-1]:
        raise ValueError(
            f"The inputs of bilinear may differ only in their last axis, but have shapes "
            f"{input1.shape} and {tuple(input2.shape)}. To repeat a vector for each item of its "
            "row, use ragged.expand(vectors, t)."
        )
    require_item_axes("bilinear", input2, 1)
    input1._require_rows_of(input2)
    return input1.with_data(functional.bilinear(input1.data, input2.data, weight, bias))


def _norm_layer(function: Callable[..., Any]) -> Callable[..., Any]:
    def normalise(input: Any, normalized_shape: Any, *arguments: Any, **options: Any) -> Any:
        require_item_axes("A norm", input, len(normalized_shape))
        return input.with_data(function(input.data, normalized_shape, *arguments, **options))

    return normalise


for _function in (torch.layer_norm, functional.layer_norm, torch.rms_norm, functional.rms_norm):
    handles(_function)(_norm_layer(_function))
