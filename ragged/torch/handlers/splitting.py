"""``chunk``, ``split``, ``unbind`` and ``narrow`` on a ragged tensor's batch axis or item axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...arrays.ragged_array import RaggedArray
from ..array_methods import ARRAY_METHODS
from ..wrap_arguments import Parts
from .axes import axis_of, data_axis
from .rows import each_row
from .shapes import with_items
from .table import handles


def _parts(t: Any, method: str, sizes: Any, dim: int) -> tuple[Any, ...]:
    """``Tensor.chunk`` or ``Tensor.split``, whichever `method` names."""
    if axis_of(t, dim) != 0:
        parts = getattr(t._values, method)(sizes, data_axis(t, dim, method))
        return tuple([with_items(t, part) for part in parts])
    groups, start = [], 0
    for part in getattr(torch.empty(len(t), 0), method)(sizes):  # PyTorch works out the sizes
        groups.append(t[start : start + part.shape[0]])
        start += part.shape[0]
    return tuple(groups)


@handles(torch.chunk, moved=True)
def _chunk(input: Any, chunks: int, dim: int = 0) -> Any:
    return _parts(input, "chunk", chunks, dim)


@handles(Tensor.chunk, moved=True)
def _chunk_method(input: Any, *arguments: Any, **options: Any) -> Any:
    """Chunk as :meth:`ragged.RaggedArray.chunk` does, if that method accepts the arguments.

    Otherwise this is PyTorch's ``chunk``. A positive second argument is read as the array method's
    ``step``, not as ``dim``. To cut item axis 2, write ``t.chunk(n, dim=2)``.
    """
    if "size" in options or "step" in options or "axis" in options:
        is_pytorchs = False
    elif "chunks" in options or input._moved_by:
        is_pytorchs = True
    elif options.get("dim") is not None:
        is_pytorchs = not 0 < axis_of(input, options["dim"]) <= len(input._offsets)
    else:
        is_pytorchs = len(arguments) == 2 and arguments[1] is not None and arguments[1] < 1
    return (_chunk if is_pytorchs else ARRAY_METHODS["chunk"])(input, *arguments, **options)


@handles(torch.split, moved=True)
def _split(tensor: Any, split_size_or_sections: Any, dim: int = 0) -> Any:
    return _parts(tensor, "split", split_size_or_sections, dim)


@handles(Tensor.split, moved=True)
def _split_method(input: Any, *arguments: Any, **options: Any) -> Any:
    """Split as :meth:`ragged.RaggedArray.split` does, given a ragged mask.

    Given sizes, this is PyTorch's ``split``.
    """
    if "split_size" in options:
        return _split(input, options.pop("split_size"), **options)
    if arguments and not isinstance(arguments[0], (Parts, RaggedArray)):
        return _split(input, *arguments, **options)
    return ARRAY_METHODS["split"](input, *arguments, **options)


@handles(torch.split_with_sizes, Tensor.split_with_sizes, moved=True)
def _split_with_sizes(input: Any, split_sizes: Sequence[int], dim: int = 0) -> Any:
    return _parts(input, "split", list(split_sizes), dim)


@handles(torch.unbind, Tensor.unbind, moved=True)
def _unbind(input: Any, dim: int = 0) -> Any:
    if axis_of(input, dim) == 0:
        return each_row(input)
    parts = input._values.unbind(data_axis(input, dim, "unbind"))
    return tuple([with_items(input, part, dim) for part in parts])


@handles(torch.narrow, Tensor.narrow, moved=True)
def _narrow(input: Any, dim: int, start: int, length: int) -> Any:
    if axis_of(input, dim) == 0:
        torch.empty(len(input), 0).narrow(0, start, length)  # PyTorch checks the bounds
        first = start + len(input) if start < 0 else start
        return input[first : first + length]
    return with_items(input, input._values.narrow(data_axis(input, dim, "narrow"), start, length))
