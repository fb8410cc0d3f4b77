"""One call of a primitive, with its tensors set apart from the rest of its arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from .. import primitives
from ..basics.dtypes import DType
from ..basics.layouts import Packed, Spans
from ..primitives.dispatch import thread
from .gradients import RULES
from .memory import as_pytorch_would
from .tensor_buffer import Tracked, as_tensor

Path: TypeAlias = tuple[Any, ...]
"""Where a buffer is among a call's arguments."""


class Unread(NamedTuple):
    """A tensor whose values the backward pass does without."""

    shape: tuple[int, ...]
    dtype: DType
    device: str

    @property
    def ndim(self) -> int:
        return len(self.shape)


def mapped(function: Callable[[Any, Path], Any], x: Any, path: Path = ()) -> Any:
    """Arguments, with `function` applied to each thing in them that is not a container."""
    kind = type(x)
    if kind is tuple or kind is list:
        return kind([mapped(function, each, (*path, i)) for i, each in enumerate(x)])
    if kind is Packed:
        return Packed(function(x.offsets, (*path, "offsets")), x.total)
    if kind is Spans:
        return Spans(function(x.starts, (*path, "starts")), x.stride, x.distinct, x.in_order)
    return function(x, path)


class through:
    """Inside, this thread's primitives go through `layer`, and use a GPU as PyTorch would."""

    __slots__ = ("before", "gpu", "layer")

    def __init__(self, layer: Any, device: torch.device | None = None) -> None:
        on_gpu = device is not None and device.type == "cuda"
        self.layer, self.gpu = layer, as_pytorch_would(device) if on_gpu else None

    def __enter__(self) -> None:
        if self.gpu is not None:
            self.gpu.__enter__()
        self.before = thread.layer, thread.in_model
        thread.layer, thread.in_model = self.layer, True

    def __exit__(self, *error: Any) -> None:
        thread.layer, thread.in_model = self.before
        if self.gpu is not None:
            self.gpu.__exit__(*error)


def call(primitive: str, arguments: Any) -> Any:
    """The result's data. `interleave`'s offsets are worked out apart, as they have no gradient."""
    result = getattr(primitives, primitive)(*arguments)
    return result[0] if primitive == "interleave" else result


def save(ctx: Any, primitive: str, arguments: Any, result: torch.Tensor) -> None:
    """Keep what the rule needs. Tensors go through autograd, which notices if they change."""
    reads, tensors = RULES[primitive].reads(*arguments), []

    def kept(x: Any, path: Path) -> Any:
        if type(x) is not Tracked:
            return x
        if x.tensor.is_floating_point() and path[0] not in reads:
            return Unread(x.shape, x.dtype, x.device)
        tensors.append(x.tensor)
        return _Saved(len(tensors) - 1)

    ctx.primitive, ctx.arguments = primitive, mapped(kept, arguments)
    ctx.save_for_backward(*tensors, result if "result" in reads else None)


class _Saved(NamedTuple):
    number: int


def backward(
    ctx: Any, gradient: torch.Tensor, wanted: list[Path | None], wrap: Callable[[Any], Any]
) -> list[torch.Tensor | None]:
    """The gradient of the tensor at each of these places. `wrap` makes a tensor a buffer."""
    *tensors, result = ctx.saved_tensors
    arguments = mapped(
        lambda x, _: wrap(tensors[x.number]) if type(x) is _Saved else x, ctx.arguments
    )
    out = None if result is None else wrap(result)
    with np.errstate(all="ignore"):
        rules = RULES[ctx.primitive].gradients(wrap(gradient), out, *arguments)
        return [
            None
            if path is None
            else _as_given(rules[path if len(path) > 1 else path[0]](), arguments, path)
            for path in wanted
        ]


def _as_given(gradient: Any, arguments: Any, path: Path) -> torch.Tensor:
    for step in path:
        arguments = arguments[step]
    return as_tensor(gradient.astype(arguments.dtype, copy=False))
