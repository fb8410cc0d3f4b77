"""Generates most of `RaggedTensor`'s methods, from those of `RaggedArray` and ``torch.Tensor``.

`add_methods` at the end of the file lists the groups of methods, and which factory makes each.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.compiler import is_dynamo_compiling

from ..arrays.ragged_array import RaggedArray
from ..ops.inputs import as_data
from . import functions
from .dynamo import FUNCTIONS, call, run_eagerly
from .internals import frame_hook
from .memory import to_tensor
from .wrap_arguments import run

# A graph cannot hold these methods, because they return several values.
_RETURN_SEVERAL = ("topk", "unique", "combinations", "varlen", "to_packed_sequence")
_CONVERSIONS = "cpu cuda float double half bfloat16 long int bool detach pin_memory contiguous"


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


def _on_the_data(name: str) -> Callable[..., Any]:
    """A method that calls the tensor method of this name on the flat data, and keeps the rows."""

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return self.with_data(getattr(self._values, name)(*arguments, **options))

    return method


def _pointwise(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    """A method or operator that applies an elementwise function to the operands' flat data."""

    def method(self: Any, *others: Any, **options: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        return functions.apply_pointwise(function, operands, options)

    return method


def add_methods(kind: type) -> None:
    """Add the generated methods to the class `kind`."""
    methods: dict[str, Any] = {"__getitem__": _method("__getitem__")}
    for name in ("tolist", "plot", "to_arrow", "to_awkward", "_repr_html_"):
        methods[name] = _without_gradient(name)
    for name, member in inspect.getmembers(RaggedArray, callable):
        if not (name[0] == "_" or name in methods or name in vars(kind)):
            methods[name] = _constructor(name) if inspect.ismethod(member) else _method(name)
    methods |= {name: _on_the_data(name) for name in _CONVERSIONS.split()}
    for name in functions.POINTWISE_NAMES:
        if hasattr(torch.Tensor, name):
            methods[name] = _pointwise(getattr(torch.Tensor, name))
    methods |= {name: _pointwise(function) for name, function in functions.OPERATORS.items()}
    methods |= {
        name: _pointwise(function, reflected=True) for name, function in functions.REFLECTED.items()
    }
    for name, member in methods.items():
        setattr(kind, name, member)
    for name in dir(RaggedArray):
        if name[0] != "_" and not inspect.ismethod(member := getattr(kind, name)):
            member.__doc__ = member.__doc__ or f"As :attr:`ragged.RaggedArray.{name}`."
