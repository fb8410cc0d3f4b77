"""Runs primitives on tensors outside ``torch.compile``, and records them for autograd.

`EAGER` is a layer: while it is set, it receives every call of a primitive on the thread. It runs
the ordinary kernel on the tensors' own memory, and adds one node to autograd's graph if needed.
"""

from __future__ import annotations

from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from ..primitives import CPU
from ..primitives.dispatch import bind, size_class
from ..primitives.numba_policy import SMALL
from .calls import flatten, holds_tensor, input_gradients, plan_for, save, with_layer
from .guards import NO_VMAP
from .internals import direct_apply, func_transform_is_active, unwrap_if_dead
from .memory import to_buffer, to_tensor
from .tensor_buffer import Tracked


class _Primitive(torch.autograd.Function):
    """Autograd's node for any primitive. The kernel has already run when `forward` is called."""

    forward = staticmethod(save)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        # Grad mode is on here only for create_graph=True. Otherwise nothing needs recording.
        layer, as_buffer = (EAGER, Tracked) if torch.is_grad_enabled() else (None, to_buffer)
        gpu = gradient.device if gradient.is_cuda else None
        return None, *with_layer(layer, gpu, input_gradients, ctx, gradient, as_buffer)


class _TransformedPrimitive(_Primitive):
    """The same node in the slower form that ``torch.func`` needs.

    Each nested transform calls `setup_context` with its own wrappers of the tensors.
    """

    @staticmethod
    def forward(call: Any, *tensors: torch.Tensor) -> torch.Tensor:  # type: ignore[override]
        return to_tensor(call.data)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: torch.Tensor) -> None:
        call, *tensors = inputs
        arguments, wanted = list(call.arguments), []
        for i, tensor in zip(call.plan.tensors, tensors, strict=True):
            arguments[i] = Tracked(tensor)
            wanted.append(i if tensor.requires_grad else None)
        save(ctx, (call.plan, arguments, wanted, output))

    # torch.func.grad runs the backward pass itself, where torch.compile would try to trace it.
    backward = staticmethod(torch.compiler.disable(_Primitive.backward))

    @staticmethod
    def vmap(*_: Any) -> Any:
        """PyTorch requires this, but calls it only if an input is batched."""
        raise RuntimeError(NO_VMAP)


_apply_directly = direct_apply(_Primitive)


def _run(primitive: str, like: Any, elements: int, options: Any, *arguments: Any) -> Any:
    """Run one primitive. Its result is `Tracked` if it has a gradient, and otherwise plain."""
    op = arguments[0] if type(arguments[0]) is str else None
    plan = plan_for(primitive, op, *map(type, arguments))
    for i in plan.containers:
        if holds_tensor(arguments[i]):
            plan, arguments = flatten(primitive, arguments)
            break

    values, inputs, wanted = list(arguments), [], []
    transformed = func_transform_is_active()
    for i in plan.tensors:
        x = values[i]
        if x.buffer is None:
            x.buffer = to_buffer(x.tensor)
        values[i] = x.buffer
        if x.tensor.requires_grad or (transformed and x.recorded):
            inputs.append(x.tensor)
            wanted.append(i)
    if plan.unflatten is not None:
        values = plan.unflatten(values)
    needs_gradient = inputs and torch.is_grad_enabled()
    if needs_gradient and primitive == "full":
        return Tracked(inputs[0].expand(values[0]).contiguous())

    size = size_class(elements) if like.device == CPU else SMALL  # only the host chooses by size
    result = bind(primitive, like.device, like.dtype, like.shape[1:], size, *options)(*values)
    if not needs_gradient or plan.rule is None:
        return result

    data = result[0] if primitive == "interleave" else result  # which also returns offsets
    if data.dtype.kind in "iub":
        return result
    if transformed:
        call = SimpleNamespace(plan=plan, arguments=arguments, data=data)
        tensors = [arguments[i].tensor for i in plan.tensors]
        tensor = _TransformedPrimitive.apply(call, *tensors)  # type: ignore[no-untyped-call]
    else:
        saved = plan, arguments, wanted, to_tensor(data)
        tensor = _apply_directly(saved, *map(unwrap_if_dead, inputs))
    return Tracked(tensor, data) if data is result else (Tracked(tensor, data), result[1])


class _Eager:
    runs_kernels = True  # unlike the layer that traces, so it needs no operator for a primitive

    # Returns `_run` with its first four arguments filled in, at the cost of no Python frame.
    launcher = staticmethod(partial(partial, _run))

    def checks_later(self, passes: Any, message: str) -> bool:
        return False


EAGER = _Eager()
