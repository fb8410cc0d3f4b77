"""Giving `RaggedTensor` the methods of a `RaggedArray`, and those of a tensor that suit it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch

from ..arrays.ragged_array import RaggedArray
from ..ops.inputs import as_data
from . import functions
from .dynamo import FUNCTIONS, run_eagerly
from .memory import to_tensor

_SPELLINGS = {"dim": "axis", "keepdim": "keepdims"}
_CONVERSIONS = "cpu cuda float double half bfloat16 long int bool detach pin_memory contiguous"


def as_tensors(data: Any) -> Any:
    """Python's floats take PyTorch's default dtype."""
    if not isinstance(data, (list, tuple)):
        return data
    array = as_data(data)
    return to_tensor(array).to(torch.get_default_dtype()) if array.dtype == float else array  # type: ignore[arg-type]


def _method(name: str) -> Callable[..., Any]:
    """`RaggedArray`'s own, on tensors."""
    FUNCTIONS[name] = getattr(RaggedArray, name)
    returns_several = name in ("topk", "unique", "combinations", "varlen", "to_packed_sequence")

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        options = {_SPELLINGS.get(key, key): value for key, value in options.items()}
        if arguments and name in ("softmax", "log_softmax"):  # as in PyTorch
            options["axis"], arguments = arguments[0], arguments[1:]
        if returns_several:
            return run_eagerly(type(self), FUNCTIONS[name], (self, *arguments), options)
        return self._call(name, (self, *arguments), options)

    return method


def _without_gradient(name: str) -> Callable[..., Any]:
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return getattr(self.to_array(), name)(*arguments, **options)

    return torch.compiler.disable(method)


def _constructor(name: str) -> Any:
    def construct(cls: Any, *arguments: Any, **options: Any) -> Any:
        options = {k: as_tensors(x) if k in ("data", "padded") else x for k, x in options.items()}
        given = (*map(as_tensors, arguments[:1]), *arguments[1:])
        return run_eagerly(cls, getattr(RaggedArray, name), given, options)

    construct.__name__ = name
    return classmethod(torch.compiler.disable(construct))


def _on_the_data(name: str) -> Callable[..., Any]:
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return self.with_data(getattr(self._values, name)(*arguments, **options))

    return method


def _pointwise(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Any, *others: Any, **options: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        return functions.deepest(operands)._pointwise(function, operands, options)

    return method


def add_methods(kind: type) -> None:
    made: dict[str, Any] = {"__getitem__": _method("__getitem__")}
    for name in ("tolist", "plot", "to_arrow", "to_awkward", "_repr_html_"):
        made[name] = _without_gradient(name)
    for name, member in inspect.getmembers(RaggedArray, callable):
        if not (name[0] == "_" or name in made or name in vars(kind)):
            made[name] = _constructor(name) if inspect.ismethod(member) else _method(name)
    made |= {name: _on_the_data(name) for name in _CONVERSIONS.split()}
    for name in functions.POINTWISE_NAMES:
        if hasattr(torch.Tensor, name):
            made[name] = _pointwise(getattr(torch.Tensor, name))
    made |= {name: _pointwise(function) for name, function in functions.OPERATORS.items()}
    made |= {
        name: _pointwise(function, reflected=True) for name, function in functions.REFLECTED.items()
    }
    for name, member in made.items():
        setattr(kind, name, member)
    for name in dir(RaggedArray):
        if name[0] != "_" and not inspect.ismethod(member := getattr(kind, name)):
            member.__doc__ = member.__doc__ or f"As :attr:`ragged.RaggedArray.{name}`."
