"""Joining and repeating ragged tensors: ``cat``, ``stack``, ``expand``, ``repeat`` and ``tile``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..array_methods import ARRAY_METHODS
from ..wrap_arguments import Parts, moved_error
from .axes import axis_of, data_axis, is_item_axis, ragged_axis
from .pointwise import flat_operand
from .shapes import sizes_given, unsqueeze, with_items, with_longer_rows
from .table import ON_EACH_ROW, handles


def _has_a_dtype(x: Any) -> bool:
    """Whether `x` is a tensor that counts in dtype promotion. A tensor made from [] does not."""
    if isinstance(x, Parts):
        return not x._untyped
    return isinstance(x, Tensor) and not (x.ndim == 1 and x.shape[0] == 0)


def _promoted(operands: Sequence[Any]) -> list[Any]:
    """The operands in the dtype that PyTorch would choose, which may differ from NumPy's choice."""
    dtype = None
    for x in operands:
        if _has_a_dtype(x):
            dtype = x.dtype if dtype is None else torch.promote_types(dtype, x.dtype)
    return [x.to(dtype) if _has_a_dtype(x) and x.dtype != dtype else x for x in operands]


@handles(torch.cat, torch.concat, torch.concatenate, moved=True, dense_input=True)
def cat(tensors: Sequence[Any], dim: int = 0, *, axis: int | None = None) -> Any:
    ragged: list[Any] = [x for x in tensors if isinstance(x, Parts)]
    like, dim = ragged[0], dim if axis is None else axis
    are_alike = len(ragged) == len(tensors) and all(
        [
            not x._untyped and x.ndim == like.ndim and ragged_axis(x) == ragged_axis(like)
            for x in ragged
        ]
    )
    if not (are_alike and is_item_axis(like, dim)):
        return like._call("ragged._concatenate", tuple(_promoted(tensors)), {"axis": dim})
    for x in ragged[1:]:
        like._require_rows_of(x)
    return with_items(like, torch.cat([x._values for x in ragged], data_axis(like, dim, "cat")))


@handles(torch.stack, moved=True, dense_input=True)
def _stack(tensors: Sequence[Any], dim: int = 0) -> Any:
    if not all([isinstance(x, Parts) for x in tensors]):
        raise TypeError("stack needs ragged tensors only. Convert a dense one with x.expand_as(t).")
    return cat([unsqueeze(x, dim) for x in tensors], dim)


@handles(Tensor.expand, torch.broadcast_to, Tensor.broadcast_to, moved=True)
def _expand(input: Any, *sizes: Any, size: Any = None) -> Any:
    sizes, shape = sizes_given(sizes if size is None else size), input.shape
    if len(sizes) != len(shape) or not all(
        [
            is_item_axis(input, axis) or sizes[axis] == -1 or sizes[axis] == shape[axis]
            for axis in range(len(shape))
        ]
    ):
        raise ValueError(
            f"Cannot expand shape {shape} to {sizes}. Give -1 for the rows and the ragged axes, "
            "and add any new axis first, with unsqueeze."
        )
    items = [each for axis, each in enumerate(sizes) if is_item_axis(input, axis)]
    return with_items(input, input._values.expand(-1, *items))


@handles(Tensor.expand_as, moved=True, dense_input=True)
def _expand_as(input: Any, other: Any) -> Any:
    if isinstance(other, Tensor):
        return _expand(input, tuple(other.shape))
    return with_items(other, flat_operand(input, other).expand_as(other._values))


def _repeated(t: Any, counts: tuple[int, ...]) -> Any:
    outer = [axis for axis in range(t.ndim) if not is_item_axis(t, axis)]
    if len(counts) != t.ndim or any([counts[axis] < 1 for axis in outer]):
        raise ValueError(
            f"repeat needs one count for each axis of shape {t.shape}, and at least 1 for the rows "
            f"and the ragged axes, but got {counts}. Add any new axis first, with unsqueeze."
        )
    items = [count for axis, count in enumerate(counts) if axis not in outer]
    result = with_items(t, t._values.repeat(1, *items))
    for axis in outer:
        if counts[axis] != 1:
            result = cat([result for _ in range(counts[axis])], axis)
    return result


@handles(Tensor.repeat, moved=True)
def _repeat(input: Any, *counts: Any, **options: Any) -> Any:
    """Repeat rows, given one count or one for each row, as :meth:`ragged.RaggedArray.repeat` does.

    Given one count for each axis, this is PyTorch's ``repeat``.
    """
    if "repeats" in options:
        return _repeated(input, tuple(options["repeats"]))
    sizes = sizes_given(counts)
    if len(counts) > 1 or (
        len(sizes) == input.ndim and (input._moved_by or len(sizes) != len(input))
    ):
        return _repeated(input, sizes)
    return ARRAY_METHODS["repeat"](input, *counts, **options)


@handles(torch.tile, Tensor.tile, moved=True)
def _tile(input: Any, *counts: Any, dims: Any = None) -> Any:
    counts = sizes_given(counts if dims is None else dims)
    return _repeated(input, (1,) * (input.ndim - len(counts)) + counts)


@handles(torch.repeat_interleave, Tensor.repeat_interleave, moved=True)
def _repeat_interleave(
    input: Any, repeats: Any, dim: int | None = None, *, output_size: int | None = None
) -> Any:
    if dim is not None and not isinstance(repeats, Parts):
        if is_item_axis(input, dim):
            axis = data_axis(input, dim, "repeat_interleave")
            values = input._values.repeat_interleave(repeats, axis, output_size=output_size)
            return with_items(input, values)
        if input._moved_by:
            raise moved_error(input)
        if axis_of(input, dim) == 0:
            return ARRAY_METHODS["repeat"](input, repeats)
        if axis_of(input, dim) == ragged_axis(input) and not isinstance(repeats, Tensor):
            return with_longer_rows(input, input._values.repeat_interleave(repeats, 0), repeats)
    raise TypeError(
        "repeat_interleave needs a dim. On ragged axes it takes only the innermost, and one "
        f"integer count. {ON_EACH_ROW}"
    )
