"""Reshaping ragged tensors: ``view``, ``reshape``, ``flatten``, ``squeeze`` and their relatives.

None of these changes the order of the elements.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor

from ..array_methods import ARRAY_METHODS
from ..wrap_arguments import Parts, moved_error
from .axes import axis_of, data_axis, is_item_axis, ragged_axis
from .table import handles


def sizes_given(arguments: Sequence[Any]) -> tuple[Any, ...]:
    """The sizes in a call that takes them either as one sequence or as separate arguments."""
    is_sequence = len(arguments) == 1 and isinstance(arguments[0], (tuple, list))
    return tuple(arguments[0] if is_sequence else arguments)


def with_items(t: Any, values: Tensor, dim: int | None = None) -> Any:
    """Return a tensor with the rows of `t` and the flat data `values`.

    If `values` has gained or lost item axes, `dim` is the axis of `t` where that happened. It
    decides whether a transposed ragged axis changes its position.
    """
    moved_by = ragged_axis(t) - len(t._offsets)
    if dim is not None and axis_of(t, dim) < ragged_axis(t):
        moved_by += values.ndim - t._values.ndim
    return t._like(values, moved_by)


def with_longer_rows(t: Any, values: Tensor, factor: int) -> Any:
    """Return `t` with the flat data `values`, which has `factor` items for each item of `t`."""
    offsets = (*t._offsets[:-1], t._offsets[-1] * factor)
    return t._of(values, offsets, None, t._moved_by)


def _inferred(sizes: Sequence[int], elements: int) -> list[int]:
    """Replace a -1 in `sizes` with its real size, which PyTorch cannot infer from empty data."""
    known = prod([size for size in sizes if size != -1])
    return [elements // known if size == -1 and known else size for size in sizes]


def _reshaped(t: Any, sizes: tuple[Any, ...], method: str) -> Any:
    """``view`` or ``reshape``, whichever `method` names."""
    depth, values = len(t._offsets), t._values
    reshape = getattr(values, method)
    has_none = any([size is None for size in sizes])
    is_flat = len(sizes) > 0 and not has_none and sizes[0] == -1
    if t._moved_by < 0 or (is_flat and t._moved_by):
        raise moved_error(t)
    if is_flat:
        return reshape(sizes)

    inner = sizes[depth:]
    nones = [i for i, size in enumerate(inner) if size is None]
    places = nones or [i for i, size in enumerate(inner) if size == -1]
    if (
        places
        and len(nones) < 2
        and sizes[0] is not None
        and (sizes[0] == -1 or sizes[0] == len(t))
        and all([size is None or size == -1 for size in sizes[1:depth]])
    ):
        # The item axes on each side of the ragged axis must keep their elements.
        split = ragged_axis(t) - depth + 1
        leading, trailing = prod(values.shape[1:split]), prod(values.shape[split:])
        before = _inferred(inner[: places[0]], leading)
        after = _inferred(inner[places[0] + 1 :], trailing)
        if prod(before) == leading and prod(after) == trailing:
            return t._like(reshape((values.shape[0], *before, *after)), len(before))
        if not (nones or before or t._moved_by) and prod(after) > 0 and trailing % prod(after) == 0:
            factor = trailing // prod(after)
            return with_longer_rows(t, reshape((values.shape[0] * factor, *after)), factor)
    raise ValueError(
        f"Cannot {method} shape {t.shape} as {sizes}. Keep the number of rows, give each ragged "
        "axis as None, and keep the number of elements on each side of it. To reorder axes use "
        f"transpose, and for a dense result use t.data.{method}(...)."
    )


@handles(Tensor.view, moved=True)
def _view(input: Any, *sizes: Any, size: Any = None, dtype: Any = None) -> Any:
    """As ``reshape``, without a copy. Given a dtype, it reinterprets the bytes."""
    if len(sizes) == 1 and isinstance(sizes[0], torch.dtype):
        dtype = sizes[0]
    if dtype is None:
        return _reshaped(input, sizes_given(sizes if size is None else size), "view")
    if dtype.itemsize != input.dtype.itemsize:
        data_axis(input, -1, "A view as a dtype of another size")  # it resizes the last axis
    return with_items(input, input._values.view(dtype))


@handles(torch.reshape, Tensor.reshape, moved=True)
def _reshape(input: Any, *sizes: Any, shape: Any = None) -> Any:
    """Reshape the tensor. In the new shape, give a ragged axis as None or -1.

    A shape that starts with -1 and has no None gives a dense tensor of the flat data.
    """
    return _reshaped(input, sizes_given(sizes if shape is None else shape), "reshape")


def _shaped_as(method: str) -> Callable[..., Any]:
    def handler(input: Any, other: Any) -> Any:
        if not isinstance(input, Parts):  # flat data, as t.view(-1) gives, gets its rows back
            if other._moved_by:
                raise moved_error(other)
            return other.with_data(getattr(input, method)(other._values.shape))
        if isinstance(other, Parts):
            other._require_rows_of(input)  # type: ignore[attr-defined]
        return _reshaped(input, tuple(other.shape), method)

    return handler


handles(Tensor.view_as, moved=True, dense_input=True)(_shaped_as("view"))
handles(Tensor.reshape_as, moved=True, dense_input=True)(_shaped_as("reshape"))


@handles(torch.flatten, moved=True)
def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Any:
    start, end, depth = axis_of(input, start_dim), axis_of(input, end_dim), len(input._offsets)
    if start > end:
        raise ValueError(f"flatten's start_dim, {start_dim}, comes after its end_dim, {end_dim}.")
    if start == end:
        return input
    if all([is_item_axis(input, axis) for axis in range(start, end + 1)]):
        first = data_axis(input, start, "flatten")
        return with_items(input, input._values.flatten(first, first + end - start), start)
    if input._moved_by:
        raise moved_error(input)
    if end >= depth:
        values = input._values.flatten(0, end - depth)
        if start == 0:
            return values
        if end > depth:
            input = with_longer_rows(input, values, prod(input._values.shape[1 : end - depth + 1]))
    for _ in range(start, min(end, depth)):
        input = ARRAY_METHODS["flatten"](input, start + 1)
    return input


@handles(Tensor.flatten, moved=True)
def _flatten_method(input: Any, *arguments: Any, **options: Any) -> Any:
    """Flatten as :meth:`ragged.RaggedArray.flatten` does, given no axis or one ragged axis.

    With any other arguments, this is PyTorch's ``flatten``.
    """
    if "start_dim" in options or "end_dim" in options or len(arguments) > 1:
        return flatten(input, *arguments, **options)
    dim = arguments[0] if arguments else None
    if dim is not None and (input._moved_by or not 0 < axis_of(input, dim) <= len(input._offsets)):
        return flatten(input, dim, **options)
    return ARRAY_METHODS["flatten"](input, *arguments, **options)


@handles(torch.unflatten, Tensor.unflatten, moved=True)
def _unflatten(input: Any, dim: int, sizes: Sequence[int]) -> Any:
    values = input._values.unflatten(data_axis(input, dim, "unflatten"), sizes)
    return with_items(input, values, dim)


@handles(torch.squeeze, Tensor.squeeze, moved=True)
def _squeeze(input: Any, *dims: Any, dim: Any = None) -> Any:
    """Remove item axes of size 1. The axis of rows and the ragged axes always stay."""
    if dims or dim is not None:
        axes = [axis_of(input, each) for each in sizes_given(dims or (dim,))]
    else:
        axes = [axis for axis in range(input.ndim) if is_item_axis(input, axis)]
    for axis in sorted(set(axes), reverse=True):
        input = with_items(input, input._values.squeeze(data_axis(input, axis, "squeeze")), axis)
    return input


@handles(torch.unsqueeze, Tensor.unsqueeze, moved=True)
def unsqueeze(input: Any, dim: int) -> Any:
    axis, depth, ragged = axis_of(input, dim, 1), len(input._offsets), ragged_axis(input)
    if axis < depth + (ragged < depth):
        raise TypeError(
            f"A new axis cannot come before the rows of shape {input.shape}. Put it later, or use "
            "t.to_padded()."
        )
    is_before = axis <= ragged
    values = input._values.unsqueeze(axis - depth + is_before)
    return input._like(values, ragged - depth + is_before)


@handles(torch.view_as_complex, moved=True)
def _view_as_complex(input: Any) -> Any:
    data_axis(input, -1, "view_as_complex")
    return with_items(input, torch.view_as_complex(input._values))


@handles(torch.view_as_real, moved=True)
def _view_as_real(input: Any) -> Any:
    return with_items(input, torch.view_as_real(input._values))
