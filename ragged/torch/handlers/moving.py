"""``flip``, ``roll`` and ``pad`` on ragged tensors, within each row or along an item axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..wrap_arguments import moved_error
from .axes import axis_of, data_axis, is_item_axis, ragged_axis
from .gathering import flat_indices
from .joining import cat
from .shapes import sizes_given, with_items
from .table import ON_EACH_ROW, handles


@handles(torch.flip, Tensor.flip, moved=True)
def _flip(input: Any, *axes: Any, dims: Any = None) -> Any:
    axes = tuple([axis_of(input, dim) for dim in sizes_given(axes or (dims,))])
    if len(set(axes)) < len(axes):
        raise ValueError(f"flip was given an axis twice, in {axes}.")
    for axis in axes:
        if is_item_axis(input, axis):
            input = with_items(input, input._values.flip(data_axis(input, axis, "flip")))
        elif axis == ragged_axis(input):
            input = with_items(input, input._unmoved().reverse()._values)
        elif input._moved_by:
            raise moved_error(input)
        else:
            input = input.reverse(axis=axis) if axis else input[::-1]
    return input


def _positions_and_lengths(t: Any) -> tuple[Tensor, Tensor]:
    """For each item of `t`, its position in its innermost row and the length of that row."""
    positions = t._unmoved().positions()
    return positions._values, positions._values + positions.reverse()._values + 1


@handles(torch.roll, Tensor.roll, moved=True)
def _roll(input: Any, shifts: Any, dims: Any = None) -> Any:
    shifts, dims = sizes_given((shifts,)), () if dims is None else sizes_given((dims,))
    if len(shifts) != len(dims):
        raise TypeError(f"roll needs one dim for each shift. {ON_EACH_ROW}")
    values = input._values
    for shift, dim in zip(shifts, dims, strict=True):
        if axis_of(input, dim) == ragged_axis(input):
            positions, lengths = _positions_and_lengths(input)
            starts = torch.arange(values.shape[0], device=values.device) - positions
            values = values.index_select(0, starts + (positions - shift) % lengths)
        else:
            values = values.roll(shift, data_axis(input, dim, "Apart from along rows, roll"))
    return with_items(input, values)


def _sources(positions: Tensor, length: Any, mode: str) -> Tensor:
    """Return the position that each of `positions` is copied from, when padding in this `mode`.

    If the padding is too wide for `length`, some of the results are out of range.
    """
    if mode == "reflect":
        early, late = -positions, 2 * length - 2 - positions
    elif mode == "circular":
        early, late = positions + length, positions - length
    elif mode == "replicate":
        early, late = positions * 0, positions * 0 + length - 1
    else:
        raise ValueError(f"mode must be constant, reflect, replicate or circular, not {mode!r}.")
    return torch.where(positions < 0, early, torch.where(positions < length, positions, late))


def _pad_items(values: Tensor, axis: int, left: int, right: int, mode: str, value: Any) -> Tensor:
    if mode == "constant":
        widths = (0, 0) * (values.ndim - 1 - axis) + (left, right)
        return functional.pad(values, widths, value=value)
    size = values.shape[axis]
    positions = torch.arange(-left, size + right, device=values.device)
    return values.index_select(axis, _sources(positions, size, mode))


def _pad_rows(t: Any, left: int, right: int, mode: str, value: Any) -> Any:
    """Pad the innermost rows of `t`, whose ragged axis has not moved."""
    if mode != "constant":
        padded = _pad_rows(t.positions(), left, right, "constant", 0)
        positions, lengths = _positions_and_lengths(padded)
        sources = _sources(positions - left, lengths - left - right, mode)
        message = f"A row is too short for this much padding in mode {mode}."
        indices = flat_indices(t, padded.row_ids()._values, sources, message)
        return padded.with_data(t._values.index_select(0, indices))
    start, end = (
        t._values.new_full((1, max(width, 0), *t._values.shape[1:]), value or 0)
        for width in (left, right)
    )
    if left < 0 or right < 0:
        t = t.slice(max(-left, 0), right if right < 0 else None)
    parts = [start] * (left > 0) + [t] + [end] * (right > 0)
    return cat(parts, len(t._offsets))


@handles(functional.pad, moved=True)
def _pad(input: Any, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Any:
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise ValueError(f"pad needs two widths for each of the last axes of shape {input.shape}.")
    for i in range(len(pad) // 2):
        dim, left, right = -1 - i, pad[2 * i], pad[2 * i + 1]
        if left == 0 and right == 0:
            continue
        if axis_of(input, dim) == ragged_axis(input):
            padded = _pad_rows(input._unmoved(), left, right, mode, value)
            input = padded._like(padded._values, input._moved_by)
        else:
            axis = data_axis(input, dim, "Apart from along rows, pad")
            input = with_items(input, _pad_items(input._values, axis, left, right, mode, value))
    return input
