"""Saving a primitive's call for autograd, and running its backward rule later.

Eager calls (``eager.py``) and the operators in compiled graphs (``operators.py``) share this code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from ..basics.dtypes import DType
from ..basics.layouts import Packed, Spans
from ..basics.signature_cache import by_signature
from ..primitives.dispatch import Layer, thread
from . import refills
from .gradients import RULES, Rule
from .memory import as_pytorch_would, to_tensor
from .tensor_buffer import Tracked

Path: TypeAlias = tuple[Any, ...]
"""The indices and field names that lead from a call's arguments to one value among them."""

_CONTAINERS = (tuple, list, Packed, Spans)


@dataclass(slots=True, frozen=True)
class CallPlan:
    """Where the tensors are among a primitive's arguments, and what its backward rule needs.

    The numbers in it are positions in the arguments or, if `unflatten` is set, in their flat list.
    """

    rule: Rule | None  # None if the primitive has no gradient
    tensors: tuple[int, ...]
    containers: tuple[int, ...]  # arguments, such as lists, that may have tensors inside
    read: frozenset[int]  # the float tensors whose values the rule reads
    reads_result: bool
    gradient_keys: Sequence[int | Path]  # for each position, its key in what the rule returns
    unflatten: Callable[[list[Any]], Any] | None = None


@by_signature
def plan_for(primitive: str, op: str | None, *kinds: type) -> CallPlan:
    """The plan for arguments of these types. `op` is the first argument, if that is a string."""
    rule = RULES.get(primitive)
    outline = [op if kind is str else None if kind is NoneType else kind for kind in kinds]
    reads = rule.reads(*outline) if rule else ()
    return CallPlan(
        rule,
        tuple(i for i, kind in enumerate(kinds) if kind is Tracked),
        tuple(i for i, kind in enumerate(kinds) if kind in _CONTAINERS),
        frozenset(i for i in reads if isinstance(i, int)),
        "result" in reads,
        range(len(kinds)),
    )


def holds_tensor(x: Any) -> bool:
    """Whether `x` is a `Tracked` buffer, or a container with one inside."""
    kind = type(x)
    if kind is tuple or kind is list:
        return any(map(holds_tensor, x))
    return type(x.offsets if kind is Packed else x.starts if kind is Spans else x) is Tracked


def map_leaves(function: Callable[[Any, Path], Any], x: Any, path: Path = ()) -> Any:
    """A copy of `x` in which ``function(value, path)`` replaces each value that is no container."""
    kind = type(x)
    if kind is tuple or kind is list:
        return kind([map_leaves(function, each, (*path, i)) for i, each in enumerate(x)])
    if kind is Packed:
        return Packed(function(x.offsets, (*path, "offsets")), x.total)
    if kind is Spans:
        return Spans(function(x.starts, (*path, "starts")), x.stride, x.distinct, x.in_order)
    return function(x, path)


def flatten(primitive: str, arguments: Sequence[Any]) -> tuple[CallPlan, tuple[Any, ...]]:
    """The arguments with their containers opened into one flat sequence, and the plan for that."""
    op = arguments[0] if type(arguments[0]) is str else None
    plan = plan_for(primitive, op, *map(type, arguments))
    leaves: list[Any] = []
    paths: list[Path] = []

    def numbered(x: Any, path: Path) -> int:
        leaves.append(x)
        paths.append(path)
        return len(leaves) - 1

    positions = map_leaves(numbered, arguments)
    flat_plan = CallPlan(
        plan.rule,
        tuple(i for i, x in enumerate(leaves) if type(x) is Tracked),
        (),
        frozenset(i for i, path in enumerate(paths) if path[0] in plan.read),
        plan.reads_result,
        [path if len(path) > 1 else path[0] for path in paths],
        lambda values: map_leaves(lambda i, _: values[i], positions),
    )
    return flat_plan, tuple(leaves)


def with_layer(layer: Layer | None, gpu: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` while this thread's primitives go through `layer`.

    `gpu` is a CUDA device or None. Work on it uses PyTorch's current stream and its allocator.
    """
    outer_layer, outer_in_model = thread.layer, thread.in_model
    thread.layer, thread.in_model = layer, True
    try:
        if gpu is None:
            return function(*arguments)
        with as_pytorch_would(gpu):
            return function(*arguments)
    finally:
        thread.layer, thread.in_model = outer_layer, outer_in_model


class _ShapeOnly(NamedTuple):
    """Replaces a tensor whose values the backward rule does not read, so that it can be freed."""

    shape: tuple[int, ...]
    dtype: DType
    device: str
    ndim: int


Call: TypeAlias = tuple[CallPlan, Sequence[Any], Sequence[int | None], torch.Tensor]
"""A plan, the arguments, the positions of those that need a gradient, and the result."""


def save(ctx: Any, call: Call, *_: torch.Tensor) -> torch.Tensor:
    """Store on autograd's `ctx` what `input_gradients` will need, and return the call's result.

    Tensors go through ``save_for_backward``, so that autograd raises if they are modified.
    """
    plan, arguments, wanted, result = call
    values, saved, positions = list(arguments), [], []
    for i in plan.tensors:
        x = values[i]
        if i in plan.read or x.dtype.kind in "iubc":  # integers may be indices, so they are kept
            values[i] = None
            saved.append(x.tensor)
            positions.append(i)
        else:
            values[i] = tuple.__new__(_ShapeOnly, (x.shape, x.dtype, x.device, x.ndim))
    if plan.reads_result:
        saved.append(result)
    if saved:
        ctx.save_for_backward(*saved)
    ctx.call = plan, values, positions, wanted, refills.latest
    return result


@np.errstate(all="ignore")
def input_gradients(ctx: Any, gradient: torch.Tensor, as_buffer: Callable[[Any], Any]) -> list[Any]:
    """Run the backward rule of the call that `save` stored, given its result's `gradient`.

    Returns a tensor for each position that needs a gradient, and None where the position is None.
    """
    plan, values, positions, wanted, refill = ctx.call
    if refill != refills.latest:
        map_leaves(lambda x, _: refills.require_unchanged(x, refill), values)
    saved, result = ctx.saved_tensors, None
    if positions:
        values = values.copy()
        for i, tensor in zip(positions, saved, strict=False):
            values[i] = as_buffer(tensor)
    if plan.reads_result:
        result = as_buffer(saved[-1])
    arguments = values if plan.unflatten is None else plan.unflatten(values)
    functions = plan.rule.gradients(as_buffer(gradient), result, *arguments)
    gradients: list[Any] = []
    for i in wanted:
        if i is None:
            gradients.append(None)
            continue
        buffer = functions[plan.gradient_keys[i]]()
        if buffer.dtype != values[i].dtype:
            buffer = buffer.astype(values[i].dtype)
        gradients.append(buffer.tensor if type(buffer) is Tracked else to_tensor(buffer))
    return gradients
