"""`group_by` for tensors."""

from __future__ import annotations

from typing import Any

from ..api.group_by import group_by as group_arrays
from .dynamo import run_eagerly
from .ragged_tensor import RaggedTensor


def group_by(keys: Any, *, order_by: Any = None, groups: Any = None) -> tuple[Any, RaggedTensor]:
    """As :func:`ragged.group_by`, but the keys are returned as tensors, and the plan is ragged.

    :func:`ragged.take` and :func:`ragged.ungroup` carry gradients through this plan. In a mixture
    of experts, pass ``groups`` so that an expert with no tokens still has a row.

    >>> import torch
    >>> tokens, experts = torch.tensor([[1.0], [2.0], [3.0]]), torch.tensor([2, 0, 2])
    >>> weights = torch.tensor([[[10.0]], [[20.0]], [[30.0]]])
    >>> _, plan = ragged.torch.group_by(experts, groups=range(3))
    >>> plan.tolist()
    [[1], [], [0, 2]]
    >>> ragged.ungroup(ragged.take(tokens, plan) @ weights, plan).tolist()
    [[30.0], [20.0], [90.0]]
    """
    options = {"order_by": order_by, "groups": groups}
    return run_eagerly(RaggedTensor, group_arrays, (keys,), options)
