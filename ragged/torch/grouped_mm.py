"""PyTorch's ``grouped_mm``: when to use it, and how to meet its conditions in both passes."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .internals import func_transform_is_active

_ALIGNMENT = 16  # in bytes, for strides and, on a GPU, for addresses
_MOST_GROUPS_ON_A_GPU = 1023
# On the CPU, grouped_mm makes one call for each group, while length classes copy the operands.
_ELEMENTS_COPIED_IN_A_CALL = 2048
_CALLS_TO_PLAN_CLASSES = 64


def applies(a: Tensor, b: Tensor, groups: int, steps: int, width: int, columns: int) -> bool:
    """Whether `product` can run, and should beat length classes.

    `a` will be reshaped to ``(steps, width)``, and the last axis of `b` to `columns`.
    """
    can_run = (
        hasattr(functional, "grouped_mm")  # from PyTorch 2.10
        and a.dtype == b.dtype
        and a.dtype in (torch.float32, torch.float16, torch.bfloat16)
        and 0 < steps < 2**31
        and all(size and size * a.itemsize % _ALIGNMENT == 0 for size in (width, columns))
        and not func_transform_is_active()
    )
    if not can_run:
        return False
    if a.is_cuda:
        # In any other case it waits for the offsets, and launches a kernel for each group.
        return (
            a.dtype == torch.bfloat16
            and groups <= _MOST_GROUPS_ON_A_GPU
            and torch.cuda.get_device_capability(a.device)[0] in (9, 10)
        )
    copied = groups * width * columns + steps * (width + columns)
    return copied >= (groups - _CALLS_TO_PLAN_CLASSES) * _ELEMENTS_COPIED_IN_A_CALL


def product(a: Tensor, b: Tensor, offsets: Tensor) -> Tensor:
    """One product for each group of the rows of the matrix `a`.

    If `b` has three axes, this is ``a[rows] @ b[group]``, joined. If it has two, this is
    ``a[rows].T @ b[rows]``, stacked.
    """
    return _Product.apply(a, b, offsets.int())  # type: ignore[no-untyped-call]


class _Product(torch.autograd.Function):
    """PyTorch's own backward pass refuses a broadcast gradient, such as that of a sum."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, offsets: Tensor) -> Tensor:
        ctx.save_for_backward(a, b, offsets)
        if b.ndim == 3:
            b = _row_major(b.mT).mT if b.mT.is_contiguous() else _row_major(b)
            return functional.grouped_mm(_row_major(a), b, offs=offsets[1:])
        # Only with these layouts does the GPU's kernel take groups of any size.
        sums = functional.grouped_mm(_row_major(a).mT, _row_major(b), offs=offsets[1:])
        if sums.is_cuda:  # some GPUs leave the result for an empty group unwritten
            sums.masked_fill_((offsets[1:] == offsets[:-1])[:, None, None], 0)
        return sums

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        a, b, offsets = ctx.saved_tensors
        gradient, of_a, of_b = gradient.contiguous(), None, None
        if ctx.needs_input_grad[0]:
            items, matrices = (gradient, b) if b.ndim == 3 else (b, gradient)
            of_a = product(items, matrices.mT, offsets)
        if ctx.needs_input_grad[1]:
            of_b = product(a, gradient, offsets)
        return of_a, of_b, None


def _row_major(x: Tensor) -> Tensor:
    x = x.contiguous()
    if x.data_ptr() % _ALIGNMENT:
        x = x.clone()
    return x.view(-1).view(x.shape) if 1 in x.shape else x  # such an axis may have any stride
