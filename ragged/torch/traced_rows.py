"""Makes a ragged tensor from offsets or lengths inside a compiled or exported graph."""

from __future__ import annotations

from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from .internals import assert_async
from .tensor_buffer import is_traced

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def can_trace(data: Any, rows: Any) -> bool:
    """Whether a graph is being traced, and can divide `data` by these offsets or lengths."""
    return (
        isinstance(rows, torch.Tensor)
        and isinstance(data, torch.Tensor)
        and (is_dynamo_compiling() or is_traced(rows))
        and rows.dtype in _INTEGERS
        and rows.ndim == 1
        and rows.shape[0] > 0
        and data.ndim > 0
    )


def from_offsets(data: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
    """A copy of the offsets that the graph checks when it runs."""
    offsets, total = offsets.to(data.device, torch.int64), data.shape[0]
    in_order = (offsets.roll(1) <= offsets) | (_positions(offsets) == 0)
    valid = (offsets[0] == 0) & (offsets[-1] == total) & in_order.all()
    assert_async(
        valid, "offsets must rise from 0 to len(data), and lengths must add up to len(data)."
    )
    # A compiler may run the check after a kernel, so kernels get harmless offsets if it fails.
    return torch.where(valid, offsets, (_positions(offsets) > 0) * total)


def from_lengths(data: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    ends = lengths.cumsum(0, dtype=torch.int64)
    return from_offsets(data, torch.nn.functional.pad(ends, (1, 0)))


def _positions(x: torch.Tensor) -> torch.Tensor:
    return torch.arange(x.shape[0], device=x.device)
