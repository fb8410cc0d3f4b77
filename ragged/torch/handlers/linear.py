"""Layers that transform each item on its own: linear maps and layer norms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn import functional

from ..internals import reflect_compiled_matmul
from .axes import require_item_axes
from .pointwise import OPERATORS
from .table import HANDLERS, ON_EACH_ROW, handles


@handles(functional.linear)
def _linear(input: Any, weight: Any, bias: Any = None) -> Any:
    require_item_axes("linear", input, 1)
    if bias is not None and bias.ndim >= input._values.ndim:  # it reaches the ragged axis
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


@handles(torch.matmul, dense_input=True)
def matmul(input: Any, other: Any) -> Any:
    if not isinstance(other, torch.Tensor) or isinstance(input, torch.Tensor):
        raise TypeError(f"Only a ragged tensor times a dense one is supported. {ON_EACH_ROW}")
    require_item_axes("matmul", input, 1)
    if other.ndim > 2 and other.ndim >= input._values.ndim:
        raise ValueError(
            f"matmul would pair the leading axes of shape {tuple(other.shape)} with the rows or "
            f"the ragged axis of shape {input.shape}. Name the axes with torch.einsum, as in "
            "'bld,bde->ble' for a matrix for each row."
        )
    return input.with_data(input.data @ other)


def _reflected_matmul(input: Any, other: Any) -> Any:
    return HANDLERS[torch.matmul](other, input)


OPERATORS["__rmatmul__"] = _reflected_matmul
_MATMUL_IS_REFLECTED = reflect_compiled_matmul()


@handles(Tensor.matmul, Tensor.__matmul__, dense_input=True)
def _matmul_operator(input: Any, other: Any) -> Any:
    if not _MATMUL_IS_REFLECTED and is_dynamo_compiling() and isinstance(input, Tensor):
        return matmul(other, input)  # `t @ w` arrives with its operands swapped
    return matmul(input, other)


def _norm_layer(function: Callable[..., Any]) -> Callable[..., Any]:
    def normalise(input: Any, normalized_shape: Any, *arguments: Any, **options: Any) -> Any:
        require_item_axes("A norm", input, len(normalized_shape))
        return input.with_data(function(input.data, normalized_shape, *arguments, **options))

    return normalise


for _function in (torch.layer_norm, functional.layer_norm, torch.rms_norm, functional.rms_norm):
    handles(_function)(_norm_layer(_function))
