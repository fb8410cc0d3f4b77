"""``gather``, ``take_along_dim`` and ``masked_select`` on ragged tensors.

Each selects elements by a tensor of indices or bools that has the same axes as the input.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..internals import assert_async
from ..wrap_arguments import Parts
from .axes import axis_of, data_axis, is_item_axis, ragged_axis
from .pointwise import flat_operand, pointwise
from .shapes import flatten
from .table import ON_EACH_ROW, handles

_broadcast = pointwise(torch.broadcast_tensors)


def flat_indices(t: Any, rows: Tensor, positions: Tensor, message: str) -> Tensor:
    """Convert `positions` within the innermost `rows` of `t` to indices into its flat data.

    A position outside its row raises with `message`. The check does not wait for a GPU.
    """
    starts, stops = t._offsets[-1][rows], t._offsets[-1][rows + 1]
    indices = starts + positions
    assert_async(((positions >= 0) & (indices < stops)).all(), message)
    return indices


def _gather_broadcast(values: Tensor, axis: int, index: Tensor) -> Tensor:
    """Like ``torch.take_along_dim``, which makes ``torch.compile`` specialise on the item count."""
    sizes = [
        -1 if i == axis else values.shape[i] if index.shape[i] == 1 else index.shape[i]
        for i in range(values.ndim)
    ]
    return values.expand(sizes).gather(axis, index.expand(sizes))


def _along_rows(t: Any, index: Any, wraps: bool) -> Any:
    """Gather along the only ragged axis. With `wraps`, a negative index counts from the end."""
    if isinstance(index, Tensor):
        positions = index.flatten(0, 1)
        rows = torch.arange(len(t), device=t.device).repeat_interleave(index.shape[1])
    else:
        positions, rows = index._values, index.row_ids()._values
    rows = rows[(slice(None), *[None] * (positions.ndim - 1))]
    if wraps:
        positions = torch.where(positions < 0, positions + t._offsets[0].diff()[rows], positions)
    indices = flat_indices(t, rows, positions, "An index is out of range for its row.")
    values = _gather_broadcast(t._values, 0, indices)
    if isinstance(index, Tensor):
        return values.unflatten(0, index.shape[:2])
    return index.with_data(values)


def _check_index(name: str, t: Any, index: Any, dim: int) -> None:
    is_ragged = isinstance(index, Parts)
    if index.ndim != t.ndim or (is_ragged and ragged_axis(index) != ragged_axis(t)):
        raise TypeError(
            f"{name} needs an index with the axes of shape {t.shape}, not {tuple(index.shape)}."
        )
    if index.dtype not in (torch.int32, torch.int64) and index.numel():
        raise TypeError(f"{name} needs an index of int64, not {index.dtype}. Use index.long().")
    if not is_item_axis(t, dim):
        if axis_of(t, dim) == 0 or len(t._offsets) > 1:
            raise TypeError(f"{name} takes an item axis, or the only ragged axis. {ON_EACH_ROW}")
        if index.shape[0] != len(t):
            raise ValueError(f"{name} needs an index with {len(t)} rows, not {index.shape[0]}.")


@handles(torch.take_along_dim, Tensor.take_along_dim)
def _take_along_dim(input: Any, indices: Any, dim: int | None = None) -> Any:
    if dim is None:
        raise TypeError(f"take_along_dim needs a dim. {ON_EACH_ROW}")
    _check_index("take_along_dim", input, indices, dim)
    if not is_item_axis(input, dim):
        return _along_rows(input, indices, wraps=True)
    values, axis = input._values, data_axis(input, dim, "take_along_dim")
    flat = flat_operand(indices, input.with_data(values.narrow(axis, 0, 1)))  # `axis` may differ
    flat = torch.where(flat < 0, flat + values.shape[axis], flat)
    return input.with_data(_gather_broadcast(values, axis, flat))


@handles(torch.gather, Tensor.gather)
def _gather(input: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Any:
    _check_index("gather", input, index, dim)
    values = input._values
    if not is_item_axis(input, dim):
        for axis in range(1, values.ndim):  # gather ignores values beyond the index's shape
            values = values.narrow(axis, 0, index.shape[axis + 1])
        return _along_rows(input.with_data(values), index, wraps=False)
    if isinstance(index, Tensor):
        raise TypeError(
            "On an item axis, gather needs a ragged index. take_along_dim broadcasts a dense one."
        )
    input._require_rows_of(index)
    return input.with_data(values.gather(data_axis(input, dim, "gather"), index._values))


@handles(torch.masked_select, Tensor.masked_select, dense_input=True)
def _masked_select(input: Any, mask: Any) -> Any:
    """The selected elements of each row, in shape ``(rows, None)``."""
    if mask.dtype != torch.bool:
        raise TypeError(f"masked_select needs a mask of bools, not {mask.dtype}.")
    input, mask = _broadcast(input, mask)
    return flatten(input, 1)[flatten(mask, 1)]
