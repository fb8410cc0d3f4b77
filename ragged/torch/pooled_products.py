"""``items @ matrix`` on the CPU, with the gradient of large `items` in the host's memory pool.

That gradient is as large as the items. PyTorch takes so large a tensor from the operating system
at every step, and the first write to each of its pages can take longer than the arithmetic.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..backends.dlpack import dtype_of_tensor
from ..backends.host_memory import empty
from . import internals

_POOLED_FROM = 1 << 22  # bytes; a smaller product would notice the time of a backward in Python


def product(items: Tensor, other: Tensor) -> Tensor:
    """The same as ``items @ other``."""
    if (
        not is_dynamo_compiling()
        and _is_ordinary(items)
        and items.nbytes >= _POOLED_FROM
        and _is_ordinary(other)
        and items.requires_grad
        and items.ndim == 2 >= other.ndim
        and not torch.is_autocast_enabled("cpu")
        and not internals.jit_is_tracing()
    ):
        return _Product.apply(items, other)  # type: ignore[no-untyped-call]
    return items @ other


def _is_ordinary(x: Tensor) -> bool:
    """Whether `x` is a dense tensor of floats on the CPU, which no transform is acting on."""
    return (
        type(x) in (Tensor, torch.nn.Parameter)
        and x.is_cpu
        and x.dtype in (torch.float32, torch.float64)
        and x.layout is torch.strided
        and not internals.func_transform_is_active()
        and internals.forward_ad_state._current_level < 0
    )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, items: Tensor, other: Tensor) -> Tensor:
        ctx.save_for_backward(items if ctx.needs_input_grad[1] else None, other)
        return items @ other

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        items, other = ctx.saved_tensors
        out = _pooled((gradient.shape[0], other.shape[0]), gradient)
        if other.ndim == 1:
            of_items = torch.mul(gradient[:, None], other, out=out)
        else:
            of_items = torch.mm(gradient, other.T, out=out)
        return of_items, None if items is None else items.T @ gradient


def _pooled(shape: tuple[int, int], gradient: Tensor) -> Tensor | None:
    """Memory for a result of `gradient`, or None if something may be recording that result."""
    if (
        is_dynamo_compiling()
        or torch.is_grad_enabled()
        or not _is_ordinary(gradient)
        or internals.is_batched_gradient(gradient)
        or internals.dispatch_modes()
    ):
        return None
    return torch.from_numpy(empty(shape, dtype_of_tensor(gradient)))
