"""Handlers for the activations that depend on an axis: ``glu``, ``gumbel_softmax`` and ``prelu``.

Activations that treat every element alike are in pointwise.py.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .axes import data_axis, ragged_axis
from .table import handles


@handles(functional.glu, moved=True)
def _glu(input: Any, dim: int = -1) -> Any:
    return input.with_data(functional.glu(input._values, data_axis(input, dim, "glu")))


@handles(functional.gumbel_softmax, moved=True)
def _gumbel_softmax(
    logits: Any, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Any:
    axis = data_axis(logits, dim, "gumbel_softmax")
    return logits.with_data(functional.gumbel_softmax(logits._values, tau, hard, eps, axis))


@handles(torch.prelu, Tensor.prelu, moved=True)
def _prelu(input: Any, weight: Any) -> Any:
    if weight.numel() != 1 and (len(input._offsets) > 1 or ragged_axis(input) < 2):
        raise ValueError(
            f"prelu takes axis 1 as the channels, and in shape {input.shape} that is not a fixed "
            "item axis. For channels on the last axis, use torch.where(t > 0, t, weight * t)."
        )
    return input.with_data(torch.prelu(input._values, weight))
