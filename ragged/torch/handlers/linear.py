"""Layers that transform each item on its own: linear maps, embeddings and layer norms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .axes import require_item_axes
from .table import ON_EACH_ROW, handles


@handles(functional.linear)
def _linear(input: Any, weight: Any, bias: Any = None) -> Any:
    require_item_axes("linear", input, 1)
    return input.with_data(functional.linear(input.data, weight, bias))


@handles(torch.matmul, dense_input=True)
def matmul(input: Any, other: Any) -> Any:
    if not isinstance(other, torch.Tensor) or isinstance(input, torch.Tensor):
        raise TypeError(f"Only a ragged tensor times a dense one is supported. {ON_EACH_ROW}")
    require_item_axes("matmul", input, max(other.ndim - 1, 1) + (other.ndim > 2))
    return input.with_data(input.data @ other)


@handles(Tensor.matmul, Tensor.__matmul__, dense_input=True)
def _matmul_operator(input: Any, other: Any) -> Any:
    """Under ``torch.compile``, ``t @ w`` arrives with its operands swapped."""
    swapped = torch.compiler.is_compiling() and isinstance(input, torch.Tensor)
    return matmul(other, input) if swapped else matmul(input, other)


@handles(functional.embedding)
def _embedding(input: Any, weight: Any, *arguments: Any, **options: Any) -> Any:
    ids = input.data.long() if input._untyped else input.data
    return input.with_data(functional.embedding(ids, weight, *arguments, **options))


def _norm_layer(function: Callable[..., Any]) -> Callable[..., Any]:
    def normalise(input: Any, normalized_shape: Any, *arguments: Any, **options: Any) -> Any:
        require_item_axes("A norm", input, len(normalized_shape))
        return input.with_data(function(input.data, normalized_shape, *arguments, **options))

    return normalise


for _function in (torch.layer_norm, functional.layer_norm, torch.rms_norm, functional.rms_norm):
    handles(_function)(_norm_layer(_function))
