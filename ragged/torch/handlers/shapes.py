"""Changing the item axes, and joining tensors."""

from __future__ import annotations

from typing import Any

import torch

from .table import handles


@handles(torch.cat, torch.concat, dense_input=True)
def _cat(tensors: Any, dim: int = 0) -> Any:
    like = next(t for t in tensors if hasattr(t, "_offsets"))
    return like._call("ragged._concatenate", tuple(tensors), {"axis": dim})
