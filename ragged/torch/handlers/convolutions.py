"""1-D convolutions along the ragged axis of ``(B, C, None)``. Each row has its own zero padding."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..wrap_arguments import Parts
from .sliding import require_channels_first, single, slide
from .table import handles


def _span(name: str, input: Any, weight: Any, bias: Any, dilation: Any) -> int:
    """Check the tensors, and return how many steps one window covers."""
    require_channels_first(name, input)
    if isinstance(weight, Parts) or isinstance(bias, Parts) or weight.ndim != 3:
        raise ValueError(f"{name} needs a dense weight with 3 axes, and a dense bias or none.")
    return single("dilation", dilation, 1) * (weight.shape[2] - 1) + 1


@handles(torch.conv1d, moved=True)
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _conv1d(
    input: Any,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    span, step = _span("conv1d", input, weight, bias, dilation), single("stride", stride, 1)
    if isinstance(padding, str):  # PyTorch refuses any string other than "same" and "valid"
        added = span - 1 if padding == "same" else 0
    else:
        added = 2 * single("padding", padding, 0)
    return slide(
        input,
        lambda x: [torch.conv1d(x, weight, bias, stride, padding, dilation, groups)],
        lambda lengths: (lengths + added - span) // step + 1,
        span,
    )[0]


@handles(torch.conv_transpose1d, moved=True)
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _conv_transpose1d(
    input: Any,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Any:
    span = _span("conv_transpose1d", input, weight, bias, dilation)
    step, removed = single("stride", stride, 1), 2 * single("padding", padding, 0)
    added = single("output_padding", output_padding, 0)
    options = stride, padding, output_padding, groups, dilation
    return slide(
        input,
        lambda x: [torch.conv_transpose1d(x, weight, bias, *options)],
        lambda lengths: (lengths - 1) * step + span + added - removed,
        removed + 1,
    )[0]
