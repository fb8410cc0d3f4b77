"""Makes `RaggedTensor`'s versions of the methods and constructors of `RaggedArray`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.compiler import is_dynamo_compiling

from ..arrays.ragged_array import RaggedArray
from ..ops.inputs import as_data
from . import traced_rows
from .dynamo import FUNCTIONS, call, run_eagerly
from .internals import frame_hook
from .memory import to_tensor
from .wrap_arguments import run

# A graph cannot hold these methods, because they return several values.
_RETURN_SEVERAL = ("topk", "unique", "combinations", "varlen", "to_packed_sequence")


def as_tensors(data: Any) -> Any:
    """Convert a list of Python floats to PyTorch's default dtype, rather than to float64."""
    if type(data) is np.ndarray and data.dtype.kind in "iu":
        return data.copy()  # they may be indices, which autograd cannot watch in NumPy's memory
    if not isinstance(data, (list, tuple)):
        return data
    array = as_data(data)
    return to_tensor(array).to(torch.get_default_dtype()) if array.dtype == float else array  # type: ignore[arg-type]


def _method(name: str) -> Callable[..., Any]:
    """A method that runs the `RaggedArray` method of this name on tensors."""
    FUNCTIONS[name] = function = getattr(RaggedArray, name)
    returns_several, takes_dim_first = name in _RETURN_SEVERAL, name in ("softmax", "log_softmax")

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        if "dim" in options:
            options["axis"] = options.pop("dim")
        if "keepdim" in options:
            options["keepdims"] = options.pop("keepdim")
        if arguments and takes_dim_first:  # as PyTorch's methods do
            options["axis"], arguments = arguments[0], arguments[1:]
        if not is_dynamo_compiling() and frame_hook() is None:  # torch.compile is not involved
            return run(type(self), function, (self, *arguments), options)
        if returns_several:
            return run_eagerly(type(self), function, (self, *arguments), options)
        return call(type(self), name, (self, *arguments), options)

    return method


def _without_gradient(name: str) -> Callable[..., Any]:
    """A method that runs on a detached `RaggedArray`, because its result is not a tensor."""

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return getattr(self.to_array(), name)(*arguments, **options)

    return torch.compiler.disable(method)


def _constructor(name: str) -> Any:
    """A class method that runs the `RaggedArray` constructor of this name on tensors."""

    def construct(cls: Any, *arguments: Any, **options: Any) -> Any:
        options = {k: as_tensors(x) if k in ("data", "padded") else x for k, x in options.items()}
        given = (*map(as_tensors, arguments[:1]), *arguments[1:])
        return run_eagerly(cls, getattr(RaggedArray, name), given, options)

    construct.__name__ = name
    return classmethod(torch.compiler.disable(construct))


def from_lengths(cls: Any, *arguments: Any, **options: Any) -> Any:
    given = dict(zip(("data", "lengths"), arguments, strict=False), **options)
    data, lengths = given.get("data"), given.get("lengths")
    if len(arguments) + len(options) == 2 and traced_rows.can_trace(data, lengths):
        return cls._of(data, (traced_rows.from_lengths(data, lengths),))  # type: ignore[arg-type]
    return _from_lengths_eagerly(cls, *arguments, **options)


_from_lengths_eagerly = _constructor("from_lengths").__func__


def _all_methods() -> dict[str, Any]:
    methods = {"__getitem__": _method("__getitem__")}
    methods["from_lengths"] = classmethod(from_lengths)  # type: ignore[assignment]
    for name in ("tolist", "plot", "to_arrow", "to_awkward", "_repr_html_"):
        methods[name] = _without_gradient(name)
    for name, member in inspect.getmembers(RaggedArray, callable):
        if name[0] != "_" and name not in methods:
            methods[name] = _constructor(name) if inspect.ismethod(member) else _method(name)
    return methods


ARRAY_METHODS = _all_methods()
"""Each method by name. A handler that overrides one can still call it from here."""
