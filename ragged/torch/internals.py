"""The private parts of PyTorch that make small calls cheaper.

Each has a fallback on PyTorch's public interface, so a release that lacks one is only slower.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import torch


def _find(name: str, fallback: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return attrgetter(name)(torch._C)
    except AttributeError:
        return fallback


frame_hook = _find("_dynamo.eval_frame.get_eval_frame_callback", lambda: True)
"""Returns None unless ``torch.compile`` may intercept the Python functions that are called next."""

func_transform_is_active = _find("_are_functorch_transforms_active", lambda: True)
"""Returns False unless a ``torch.func`` transform, such as ``vmap``, may be running."""

unwrap_if_dead = _find("_functorch.unwrap_if_dead", lambda tensor: tensor)
"""Returns the ordinary tensor inside one that has outlived its ``torch.func`` transform."""


def direct_apply(function: type[torch.autograd.Function]) -> Callable[..., torch.Tensor]:
    """``function.apply`` without the Python code that prepares it for ``torch.func``.

    Call it only if `func_transform_is_active` is false, on tensors passed through `unwrap_if_dead`.
    """
    return getattr(super(torch.autograd.Function, function), "apply", function.apply)
