"""Calls the package's array functions on tensors.

`run` turns each ragged tensor into a `RaggedArray` and each dense tensor into a `Tracked` buffer,
calls the function, and turns its result back into tensors. So every operation, with its checks, is
written only once, in ``ops/``.
"""

from __future__ import annotations

import array
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch.compiler import is_dynamo_compiling

from ..arrays.ragged_array import RaggedArray
from ..backends.cuda import DeviceArray
from ..backends.dlpack import dtype_of_tensor
from ..core.level import Level
from ..core.nested import Nested
from ..primitives import CPU
from ..primitives.dispatch import Layer, thread
from .eager import EAGER
from .guards import (
    check_function_inputs,
    check_function_inputs_while_compiling,
    guarded_result,
    refuse_tracers,
)
from .internals import (
    dispatch_modes,
    forward_ad_state,
    forward_grad_is_enabled,
    has_pre_dispatch_mode,
    jit_is_tracing,
)
from .levels import levels_of, offset_tensors, tensor_of
from .memory import as_pytorch_would, to_tensor
from .operators import TRACING
from .tensor_buffer import Tracked

_SCALARS = {int, float, bool, str, type(None)}


class Parts:
    """The fields of a `RaggedTensor`, as a base class that lower modules can import.

    A compiled graph sees only `_values` and `_offsets`.
    """

    __slots__ = ("__weakref__", "_levels", "_moved_by", "_offsets", "_untyped", "_values")
    _values: torch.Tensor  # the items of all rows, flat
    _offsets: tuple[torch.Tensor, ...]  # one for each ragged axis, outermost first
    _levels: tuple[Level, ...] | None  # the same offsets; None in a graph's result until needed
    # How many places a transpose has moved the innermost ragged axis: 1 in (B, H, None, d), and -1
    # in (None, B, d). The data keeps its items on axis 0 either way. Zero is stored as False, which
    # torch.compile takes as a constant; it would make an integer a variable input of the graph.
    _moved_by: int
    _untyped: bool  # there are no items and no dtype was chosen, so dtype promotion ignores it

    @classmethod
    def _of(cls, values: torch.Tensor, offsets: Any, levels: Any = None, moved_by: int = 0) -> Any:
        if is_dynamo_compiling():
            check_function_inputs_while_compiling()
        elif not forward_grad_is_enabled() and not torch.is_inference_mode_enabled():
            values = guarded_result(values)
        made = object.__new__(cls)
        made._values, made._offsets, made._levels = values, offsets, levels
        made._moved_by, made._untyped = moved_by or False, False
        return made

    def _like(self, values: torch.Tensor, moved_by: int = 0) -> Any:
        """A tensor with these rows and other `values`, whose number of items is not checked."""
        levels = None if is_dynamo_compiling() else self._levels
        return self._of(values, self._offsets, levels, moved_by)

    def _unmoved(self) -> Any:
        """This tensor with its innermost ragged axis moved back in front of the item axes."""
        return self._like(self._values) if self._moved_by else self

    def _rows(self) -> tuple[Level, ...]:
        if self._levels is None:
            self._levels = levels_of(self._offsets, self._values.shape[0], {})
        return self._levels

    def _array(self) -> RaggedArray:
        return _wrapped(self, [], {})


def share_offsets(a: Parts, b: Parts) -> bool:
    """Whether both hold the very same offset tensors, which proves that their rows are equal."""
    if len(a._offsets) == 1 == len(b._offsets):
        return a._offsets[0] is b._offsets[0]
    if len(a._offsets) != len(b._offsets):
        return False
    return all([x is y for x, y in zip(a._offsets, b._offsets, strict=True)])


def moved_error(t: Any) -> TypeError:
    """The error for a call that needs the ragged axis of `t` in its usual place."""
    depth = len(t._offsets)
    return TypeError(
        f"This call needs the ragged axis in its usual place, but it has been moved, to give shape "
        f"{t.shape}. Move it back first, with t.movedim({depth + t._moved_by}, {depth})."
    )


def run(kind: type[Parts], function: Callable[..., Any], arguments: Any, options: Any) -> Any:
    """``function(*arguments, **options)``, with ragged results as instances of `kind`."""
    tensors: list[Tracked] = []
    traced_levels: dict[int, Level] = {}
    positional, named, operands = list(arguments), options.copy(), 0
    for i, x in enumerate(arguments):
        if type(x) not in _SCALARS:
            positional[i], operands = _wrapped(x, tensors, traced_levels), operands + 1
    for name, x in options.items():
        if type(x) not in _SCALARS:
            named[name], operands = _wrapped(x, tensors, traced_levels), operands + 1
    if operands > 1 and torch.is_grad_enabled() and any([x.tensor.requires_grad for x in tensors]):
        positional = list(map(safe_to_save, positional))
        named = dict(zip(named, map(safe_to_save, named.values()), strict=True))

    layer: Layer = EAGER
    gpu = None
    for x in tensors:
        if x.traced:
            layer, gpu = TRACING, None
            break
        if gpu is None and x.device != CPU and x.tensor.is_cuda:
            gpu = x.device

    # These tests are calls into C, so an ordinary call pays no Python frame for the guards.
    if layer is EAGER and (
        forward_ad_state._current_level >= 0
        or jit_is_tracing()
        or dispatch_modes()
        or has_pre_dispatch_mode()
    ):
        refuse_tracers([x.tensor for x in tensors])
    if not forward_grad_is_enabled() and not torch.is_inference_mode_enabled():
        check_function_inputs()

    # This repeats `calls.with_layer`, because two more Python frames would slow small batches.
    outer_layer, outer_in_model = thread.layer, thread.in_model
    thread.layer, thread.in_model = layer, True
    try:
        if gpu is None:
            return _unwrapped(function(*positional, **named), kind, layer is TRACING)
        with as_pytorch_would(gpu):
            return _unwrapped(function(*positional, **named), kind, False)
    finally:
        thread.layer, thread.in_model = outer_layer, outer_in_model


def _wrapped(x: Any, tensors: list[Tracked], traced_levels: dict[int, Level]) -> Any:
    """An argument in the form that array functions take. Its tensors are added to `tensors`."""
    if isinstance(x, Parts):
        if x._moved_by:
            raise moved_error(x)
        tensors.append(data := Tracked(x._values))
        if data.traced:
            levels = levels_of(x._offsets, data.shape[0], traced_levels)
            return RaggedArray._of(Nested(data, levels))
        levels = x._levels or x._rows()
        if not data.ndim or data.shape[0] != levels[-1].total:
            raise RuntimeError(
                f"The data was resized in place to {data.shape}, but its rows hold "
                f"{levels[-1].total} items. Use with_data or map, which leave it as it is."
            )
        # This is `RaggedArray._of(Nested(...))`, without its two Python frames.
        made, nested = object.__new__(RaggedArray), object.__new__(Nested)
        nested.data, nested.levels, nested.untyped, nested.form = data, levels, x._untyped, None
        made._nested, made._lod, made._shown = nested, None, None
        return made
    if isinstance(x, torch.Tensor):
        tensors.append(data := Tracked(x))
        return data
    kind = type(x)
    if kind is tuple or (kind is list and x and isinstance(x[0], (Parts, torch.Tensor))):
        return kind([_wrapped(each, tensors, traced_levels) for each in x])
    if kind is torch.dtype:
        return dtype_of_tensor(torch.empty(0, dtype=x))
    if kind is torch.SymFloat or kind is torch.SymInt:  # this specialises the graph on the value
        return float(x) if kind is torch.SymFloat else int(x)
    return x


def safe_to_save(x: Any) -> Any:
    """An argument that the backward pass can rely on: `x`, or a copy that the user cannot change.

    Autograd notices only the changes that PyTorch makes to a tensor. So other libraries' arrays
    are copied. So are integer and bool tensors on the host, which NumPy may share: kernels trust
    that indices and masks are still as they were checked.
    """
    kind = type(x)
    if kind in _SCALARS:
        return x
    if kind is Tracked:
        is_exposed = x.dtype.kind in "iub" and x.device == CPU and not x.traced
        return x.plain().copy() if is_exposed else x
    if kind is RaggedArray:
        nested = x._nested
        data = safe_to_save(nested.data)
        if data is nested.data:
            return x
        return RaggedArray._of(Nested(data, nested.levels, nested.untyped))
    if kind is np.ndarray or kind is DeviceArray:
        return x.copy()
    if kind is tuple or (kind is list and x and type(x[0]) not in _SCALARS):
        return kind(map(safe_to_save, x))
    if kind is slice:
        return slice(*map(safe_to_save, (x.start, x.stop, x.step)))
    if isinstance(x, (memoryview, array.array, bytearray)):
        return np.array(x)
    is_array = hasattr(kind, "__array__") or hasattr(kind, "__dlpack__")
    return deepcopy(x) if is_array else x


def _unwrapped(x: Any, ragged_kind: type[Parts], traced: bool) -> Any:
    """An array function's result, with tensors in place of its buffers and ragged arrays."""
    kind = type(x)
    if kind is Tracked:
        return x.tensor
    if kind is np.ndarray or kind is DeviceArray:
        return to_tensor(x)
    if kind is RaggedArray:
        nested = x._nested
        data: Any = nested.data
        made = object.__new__(ragged_kind)
        made._offsets, made._moved_by = (), False
        for level in nested.levels:
            known = offset_tensors.get((id(level), data.device))
            made._offsets += (known[0] if known else tensor_of(level, data.device),)
        made._values = data.tensor if type(data) is Tracked else to_tensor(data)
        if not forward_grad_is_enabled() and not torch.is_inference_mode_enabled():
            made._values = guarded_result(made._values)
        made._levels, made._untyped = None if traced else nested.levels, nested.untyped
        return made
    if isinstance(x, np.generic):
        return to_tensor(np.asarray(x))
    if isinstance(x, tuple):
        return getattr(kind, "_make", kind)([_unwrapped(each, ragged_kind, traced) for each in x])
    return x
