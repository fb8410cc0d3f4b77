"""The private parts of PyTorch that make small calls cheaper, or that guard against its bugs.

Each has a fallback, so a release that lacks one is only slower, or loses only that guard.
"""

from __future__ import annotations

import inspect
import operator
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


def l1_loss_weight() -> Any:
    """The `weight` of the ``l1_loss`` call that is being dispatched, or None.

    PyTorch leaves that argument out when it calls ``__torch_function__``, so it can only be read
    from the frame of ``l1_loss``. Without it, the loss would silently be unweighted.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not _L1_LOSS_CODE:
        frame = frame.f_back
    return None if frame is None else frame.f_locals.get("weight")


_L1_LOSS_CODE = torch.nn.functional.l1_loss.__code__


def reflect_compiled_matmul() -> bool:
    """Make Dynamo dispatch ``t @ w`` as ``w.__rmatmul__(t)``, and return whether that was possible.

    It does so for the other operators. For this one it calls ``w.matmul(t)``, which cannot be told
    from ``w @ t``.
    """
    try:
        from torch._dynamo.variables.builtin import BUILTIN_TO_TENSOR_RFN_MAP
    except ImportError:
        return False
    for function in (operator.matmul, operator.imatmul):
        BUILTIN_TO_TENSOR_RFN_MAP.setdefault(function, torch.Tensor.__rmatmul__)
    return True


def traced_stack() -> list[Any]:
    """The lines that ``torch.compile`` is tracing, outermost first. Empty if it is not tracing."""
    try:
        return list(torch._guards.TracingContext.extract_stack())
    except AttributeError:
        return []
