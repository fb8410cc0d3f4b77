"""The private parts of PyTorch that this package uses.

Most have a fallback. On a release that lacks one of those, calls are slower, or the one guard or
tool that needs it stops working.
"""

from __future__ import annotations

import inspect
import operator
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from operator import attrgetter
from types import FrameType, SimpleNamespace
from typing import Any

import torch
import torch._dynamo
from torch._subclasses import fake_tensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.utils import _pytree

pytree = _pytree

DataDependentOutputException = fake_tensor.DataDependentOutputException

assert_async = torch._assert_async
"""Fails with a message unless a tensor is true. It does not wait for a GPU, or break a graph."""

_STAYS_OUT_OF_GRAPHS = torch.__version__ < "2.6"
"""Whether each ragged call breaks the graph, because this compiler crashes on many of them."""
if _STAYS_OUT_OF_GRAPHS:
    torch._dynamo.trace_rules.add("ragged.torch")


def _find(name: str, fallback: Any, owner: Any = torch._C) -> Any:
    try:
        return attrgetter(name)(owner)
    except AttributeError:
        return fallback


# In PyTorch 2.6 this function returns a reference that it does not own, which crashes Python later.
# So it is used only from the oldest release on which it has been tested.
frame_hook = (
    _find("_dynamo.eval_frame.get_eval_frame_callback", lambda: True)
    if torch.__version__ >= "2.13"
    else lambda: True
)
"""Returns None unless ``torch.compile`` may intercept the Python functions that are called next."""

func_transform_is_active = _find("_are_functorch_transforms_active", lambda: True)
"""Returns False unless a ``torch.func`` transform, such as ``vmap``, may be running."""

unwrap_if_dead = _find("_functorch.unwrap_if_dead", lambda tensor: tensor)
"""Returns the ordinary tensor inside one that has outlived its ``torch.func`` transform."""

is_func_wrapper = _find("_functorch.is_functorch_wrapped_tensor", lambda tensor: False)
"""Whether a ``torch.func`` transform made the tensor, which then has no memory of its own."""

is_batched = _find("_functorch.is_batchedtensor", lambda tensor: False)
"""Whether the tensor is a wrapper that ``vmap`` made."""

is_batched_gradient = _find("_functorch.is_legacy_batchedtensor", lambda tensor: True)
"""Returns False unless the tensor may be a wrapper that ``is_grads_batched=True`` made."""

is_grad_wrapper = _find("_functorch.is_gradtrackingtensor", lambda tensor: False)
"""Whether the tensor is a wrapper that ``grad``, ``vjp`` or ``jvp`` made."""

unwrap = _find("_functorch.get_unwrapped", None)
"""Returns the tensor inside a wrapper."""

outside_func_transforms = _find("_DisableFuncTorch", nullcontext)
"""A context in which new tensors are not wrapped."""

mask_is_left_aligned = _find("_nested_tensor_from_mask_left_aligned", lambda: None, torch)
"""The check that ``nn.TransformerEncoder`` makes of a padding mask."""

forward_grad_is_enabled = _find("_is_fwd_grad_enabled", lambda: True)
"""Returns False inside the `forward` of an ``autograd.Function``, and in inference mode."""

forward_ad_state: Any = (
    forward_ad if hasattr(forward_ad, "_current_level") else SimpleNamespace(_current_level=-1)
)
"""Its `_current_level` is negative unless forward-mode gradients are being computed."""

jit_is_tracing = _find("_is_tracing", torch.jit.is_tracing)  # type: ignore[attr-defined]
"""Whether ``torch.jit.trace`` is running. The public function costs two Python frames."""

dispatch_modes = _find("_len_torch_dispatch_stack", lambda: 1)
"""Returns 0 unless a mode, such as that of ``make_fx``, sees each operator."""

outside_dispatch_modes = _find("_DisableTorchDispatch", nullcontext)
"""A context in which those modes see nothing."""

has_pre_dispatch_mode = partial(
    _find("_dispatch_tls_is_dispatch_key_included", lambda key: True),
    _find("DispatchKey.PreDispatch", None),
)
"""Returns False unless ``make_fx(pre_dispatch=True)`` may be running."""

proxy_mode = _find("fx.experimental.proxy_tensor.get_proxy_mode", lambda: None, torch)
"""Returns None unless ``make_fx`` is tracing."""

CHECKPOINT_OPERATOR = "tag_activation_checkpoint"
"""The name of what ``torch.compile`` calls in place of ``torch.utils.checkpoint.checkpoint``."""

_APPLY = _find("autograd.Function.apply.__code__", None, torch)
_PYTREE_MODULES = (
    "torch.utils._pytree", "torch.utils._cxx_pytree", "torch._dynamo.polyfills", "optree",
    "ragged.torch.containers",
)  # fmt: skip
_CAPTURING_MODULES = (
    "torch.export", "torch._export", "torch.fx", "torch._inductor", "torch.onnx",
    "torch._dynamo.functional_export", "torch._functorch._aot_autograd",
    "torch._functorch.aot_autograd",
)  # fmt: skip


def is_fake(tensor: torch.Tensor) -> bool:
    """Whether the tensor has no values to read. PyTorch 2.6 overlooks a `FunctionalTensor`."""
    return isinstance(tensor, FunctionalTensor) or fake_tensor.is_fake(tensor)


def runs_while_tracing(function: Callable[..., bool]) -> Callable[..., bool]:
    """Make Dynamo call `function` as it traces, and record only its result.

    PyTorch 2.6 stores that result among the caller's globals, under the name of the function's
    code. With its own name, the function would be overwritten by its result.
    """
    code = function.__code__
    function.__code__ = code.replace(co_name=f"ragged_constant_{code.co_name}")
    return torch.compiler.assume_constant_result(function)


def running_function(frame: FrameType) -> tuple[tuple[Any, ...], Any]:
    """The arguments of the innermost ``Function.apply`` that led to `frame`, or none.

    Also returns the first argument of its `forward`, which is usually autograd's context.
    """
    while (caller := frame.f_back) is not None:
        if caller.f_code is _APPLY:
            names = frame.f_code.co_varnames
            return caller.f_locals.get("args", ()), frame.f_locals.get(names[0]) if names else None
        frame = caller
    return (), None


def caller_outside(frame: FrameType | None, *modules: str) -> FrameType | None:
    """`frame`, or its nearest caller, that is not in `modules` or ``torch.compiler.disable``."""
    skipped = (*modules, "torch._dynamo.eval_frame")
    while frame is not None and frame.f_globals.get("__name__") in skipped:
        frame = frame.f_back
    return frame


def _compiler_frame(name: str) -> FrameType | None:
    """The innermost running function of this name in ``torch.compile``'s tracer."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == name and frame.f_globals["__name__"].startswith("torch._dynamo"):
            break
        frame = frame.f_back
    return frame


def traced_function_loses_a_gradient() -> bool:
    """Whether the compiler is in a ``Function.apply`` of a ragged tensor that requires grad.

    It follows `forward` without running it, so the arguments are the compiler's own stand-ins.
    """
    if (frame := _compiler_frame("call_apply")) is None:
        return False
    try:
        arguments = [x.realize() for x in frame.f_locals["args"]]
        ragged = [x for x in arguments if hasattr(getattr(x, "value", None), "__ragged_dispatch__")]
        values = [x.var_getattr(frame.f_locals["tx"], "_values").realize() for x in ragged]
        return any(x.requires_grad and not any(x is each for each in arguments) for x in values)
    except (AttributeError, KeyError):
        return False


@runs_while_tracing
def compiler_is_flattening_outputs() -> bool:
    """Whether strict export, and not the model that it traces, has called a pytree function."""
    frame = _compiler_frame("step")
    tracer = frame and frame.f_locals.get("self")
    while hasattr(tracer, "f_globals"):  # each function that is being traced has its own tracer
        module = tracer.f_globals.get("__name__") or ""  # type: ignore[union-attr]
        if not module.startswith(_PYTREE_MODULES):
            return module.startswith(_CAPTURING_MODULES)
        tracer = getattr(tracer, "parent", None)
    return False


def is_called_by_graph_capture(frame: FrameType | None) -> bool:
    """Whether the pytree call in `frame` comes from ``torch.export`` or a tracer that it uses.

    ``torch.compiler.is_exporting`` cannot tell. It is false while export flattens the inputs and
    while an exported program runs, and true for a ``tree_map`` in the user's own model.
    """
    while frame is not None:
        module = frame.f_globals.get("__name__") or ""
        if not module.startswith(_PYTREE_MODULES):
            return module.startswith(_CAPTURING_MODULES)
        frame = frame.f_back
    return False


def direct_apply(function: type[torch.autograd.Function]) -> Callable[..., torch.Tensor]:
    """``function.apply`` without the Python code that prepares it for ``torch.func``.

    Call it only if `func_transform_is_active` is false, on tensors passed through `unwrap_if_dead`.
    """
    return getattr(super(torch.autograd.Function, function), "apply", function.apply)


def l1_loss_weight() -> Any:
    """The `weight` of the ``l1_loss`` call that is being dispatched, or None.

    PyTorch leaves that argument out when it calls ``__torch_function__``, so it can only be read
    from the frame of ``l1_loss``. Without it, the loss would silently be unweighted.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not _L1_LOSS_CODE:
        frame = frame.f_back
    return None if frame is None else frame.f_locals.get("weight")


_L1_LOSS_CODE = torch.nn.functional.l1_loss.__code__


def is_called_by_a_recurrent_module() -> bool:
    """Whether the nearest caller outside this package is ``nn.LSTM`` or one of its relatives."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("ragged."):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") == torch.nn.RNNBase.__module__


def reflect_compiled_matmul() -> bool:
    """Make Dynamo dispatch ``t @ w`` as ``w.__rmatmul__(t)``, and return False if it cannot be.

    It does so for the other operators. For this one it calls ``w.matmul(t)``, which cannot be told
    from ``w @ t``.
    """
    if _STAYS_OUT_OF_GRAPHS:
        return True
    name, variables = "BUILTIN_TO_TENSOR_RFN_MAP", torch._dynamo.variables
    in_older_releases = _find(f"torch_function.{name}", None, variables)
    if (reflected := _find(f"builtin.{name}", in_older_releases, variables)) is None:
        return False
    for function in (operator.matmul, operator.imatmul):
        reflected.setdefault(function, torch.Tensor.__rmatmul__)
    return True


def traced_stack() -> list[Any]:
    """The lines that ``torch.compile`` is tracing, outermost first. Empty if it is not tracing."""
    try:
        return list(torch._guards.TracingContext.extract_stack())
    except AttributeError:
        return []
