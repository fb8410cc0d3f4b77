"""Methods that report a ragged tensor's shape or dtype, and factories such as ``new_zeros``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..internals import is_called_by_a_recurrent_module
from .axes import axis_of
from .recurrent import NEEDS_BATCH_FIRST
from .table import handles

_ASKED_OF_THE_DATA = (
    torch.numel, Tensor.numel, Tensor.nelement, Tensor.element_size, Tensor.get_device,
    torch.is_floating_point, Tensor.is_floating_point, torch.is_complex, Tensor.is_complex,
    Tensor.is_signed, Tensor.is_contiguous, Tensor.is_pinned, Tensor.retain_grad,
)  # fmt: skip
_FACTORIES = (Tensor.new_zeros, Tensor.new_ones, Tensor.new_empty, Tensor.new_full)


@handles(Tensor.size, moved=True)
def _size(input: Any, dim: int | None = None) -> Any:
    """The shape, or the size of one axis. The size of a ragged axis is None."""
    size = input.shape if dim is None else input.shape[axis_of(input, dim)]
    # A recurrent module without batch_first would use None as its batch size, and fail before it
    # reached a handler. Raise a clear error here instead.
    if size is None and not is_dynamo_compiling() and is_called_by_a_recurrent_module():
        raise ValueError(NEEDS_BATCH_FIRST)
    return size


@handles(Tensor.dim, Tensor.ndimension, moved=True)
def _dim(input: Any) -> int:
    return input.ndim


def _on_the_data(name: str) -> Callable[..., Any]:
    def handler(input: Any, *arguments: Any, **options: Any) -> Any:
        return getattr(input._values, name)(*arguments, **options)

    return handler


def _factory(name: str) -> Callable[..., Any]:
    """Return a handler for a method such as ``new_zeros``.

    The result is dense, unless the size contains None. It is then ragged, with the input's rows.
    """

    def handler(input: Any, *arguments: Any, **options: Any) -> Any:
        if "size" in options:
            arguments = (options.pop("size"), *arguments)
        is_sequence = isinstance(arguments[0], (tuple, list))
        size, rest = (tuple(arguments[0]), arguments[1:]) if is_sequence else (arguments, ())
        make = getattr(input._values, name)
        if not any([each is None for each in size]):
            return make(size, *rest, **options)
        depth = len(input._offsets)
        items = [each for each in size[depth:] if each is not None]
        if size[:depth] != input.shape[:depth] or len(items) != len(size) - depth - 1:
            raise ValueError(f"The size {size} must have the rows of shape {input.shape}.")
        made = input._unmoved().with_data(make((input._values.shape[0], *items), *rest, **options))
        return made._like(made._values, [each is None for each in size[depth:]].index(True))

    return handler


for _function in (*_ASKED_OF_THE_DATA, Tensor.new_tensor):
    handles(_function, moved=True)(_on_the_data(_function.__name__))
for _method in _FACTORIES:
    handles(_method, moved=True)(_factory(_method.__name__))
