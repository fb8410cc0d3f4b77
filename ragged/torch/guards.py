"""Refuses the PyTorch tools under which a result would silently lose its gradient or its inputs.

Kernels run on a tensor's memory, where tracers and forward-mode autograd cannot see them. And an
``autograd.Function`` tracks only the arguments and results that are plain tensors.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.autograd.function import FunctionCtx

from . import internals

_INSTEAD = (
    "For checkpoint, pass use_reentrant=False. For your own Function, pass t.data, return a plain "
    "tensor, and give that its rows with t.with_data."
)
_LOST_INPUT = (
    "A RaggedTensor that requires grad was passed to an autograd.Function or a reentrant "
    f"checkpoint, so the layers before it would get no gradient. {_INSTEAD} If only its rows are "
    "needed, pass t.detach()."
)
NO_VMAP = (
    "vmap, which jacrev also uses, does not work on a RaggedTensor. Its methods already treat each "
    "row on its own; for any other axis, use a loop."
)


def refuse_tracers(tensors: Iterable[torch.Tensor]) -> None:
    """Raise if a tool is running that would take a kernel's result on `tensors` as a constant."""
    if internals.jit_is_tracing() or internals.proxy_mode() is not None:
        raise RuntimeError(
            "This tracer would record the result of a RaggedTensor operation as a constant. "
            "Instead of torch.jit.trace, make_fx on real tensors, or torch.onnx.export with "
            "dynamo=False, use torch.export.export or torch.compile."
        )
    if internals.forward_ad_state._current_level >= 0 and (
        internals.func_transform_is_active()  # whose wrappers may hide a tangent
        or any([forward_ad.unpack_dual(x).tangent is not None for x in tensors])
    ):
        raise RuntimeError(
            "This RaggedTensor operation has no forward-mode gradient, which jvp and jacfwd need. "
            "Use backward, torch.func.grad or torch.func.vjp."
        )


def check_function_inputs() -> bool:
    """Raise if an ``autograd.Function`` is running on a ragged argument that needs a gradient.

    Returns whether one is running whose results need a gradient. Autograd turns forward mode off
    inside `forward`, so callers skip this search while `forward_grad_is_enabled`.
    """
    if internals.forward_grad_is_enabled() or torch.is_inference_mode_enabled():
        return False
    return _check_running_function()


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _check_running_function() -> bool:
    arguments, ctx = internals.running_function(sys._getframe())
    recorded = [x for x in arguments if isinstance(x, torch.Tensor) and x.requires_grad]
    if recorded and isinstance(ctx, FunctionCtx) and not ctx.next_functions:  # type: ignore[attr-defined]
        return False  # it was called under no_grad
    for x in arguments:
        values = getattr(x, "_values", None) if hasattr(type(x), "__ragged_dispatch__") else None
        if getattr(values, "requires_grad", False) and not any([values is y for y in recorded]):
            raise RuntimeError(_LOST_INPUT)
    return bool(recorded)


@internals.runs_while_tracing
def check_function_inputs_while_compiling() -> bool:
    """The same check, which ``torch.compile`` runs once as it traces."""
    if internals.traced_function_loses_a_gradient():
        raise RuntimeError(_LOST_INPUT)
    return check_function_inputs()


class _NoWayBack(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: torch.Tensor) -> torch.Tensor:
        return values.detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        raise RuntimeError(
            "A RaggedTensor was returned from an autograd.Function or a reentrant checkpoint, so "
            f"the layers before it would get no gradient. {_INSTEAD}"
        )


@torch.compiler.disable  # type: ignore[untyped-decorator]
def guarded_result(values: Any) -> Any:
    """The data for a new ragged tensor, which may be inside an ``autograd.Function``.

    There it gets a backward step that raises. Autograd replaces that step if the Function returns
    the data as a plain tensor, so it runs only if the ragged tensor itself gets out.
    """
    if (
        not check_function_inputs()
        or torch.is_grad_enabled()
        or type(values) is not torch.Tensor
        or values.requires_grad
        or not (values.is_floating_point() or values.is_complex())
        or internals.func_transform_is_active()
    ):
        return values
    with torch.enable_grad():
        return _NoWayBack.apply(values.detach().requires_grad_())  # type: ignore[no-untyped-call]
