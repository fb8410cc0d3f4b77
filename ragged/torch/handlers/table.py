"""`HANDLERS`, which maps PyTorch's functions to their implementations for ragged tensors.

This file also builds the errors for the functions that have no handler.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

import torch

from ..wrap_arguments import Parts, moved_error

Handler = TypeVar("Handler", bound=Callable[..., Any])

HANDLERS: dict[Any, Callable[..., Any]] = {}
"""Each PyTorch function's handler. The handler of ``Tensor.name`` is also the method ``t.name``."""


def handles(
    *functions: Any, moved: bool = False, dense_input: bool = False
) -> Callable[[Handler], Handler]:
    """Decorate a handler, which takes the same arguments as each of PyTorch's `functions`.

    The options state what the handler accepts, and other calls raise before they reach it. With
    `moved`, a tensor's ragged axis may have been moved by a transpose. With `dense_input`, the
    first argument need not be a ragged tensor.
    """

    def register(handler: Handler) -> Handler:
        for function in functions:
            HANDLERS[function] = _checked(handler, function.__name__, moved, dense_input)
        return cast(Handler, renamed(handler, functions[0].__name__))  # other handlers may call it

    return register


def renamed(handler: Any, name: str) -> Callable[..., Any]:
    """Return a copy of `handler` that Python calls `name` in its errors about wrong arguments.

    It is a copy because one handler may serve several of PyTorch's functions.
    """
    copy = FunctionType(
        handler.__code__, handler.__globals__, name, handler.__defaults__, handler.__closure__
    )
    copy.__qualname__, copy.__kwdefaults__ = name, handler.__kwdefaults__
    copy.__doc__ = handler.__doc__
    return copy


def _checked(
    handler: Callable[..., Any], name: str, moved: bool, dense_input: bool
) -> Callable[..., Any]:
    named_handler = renamed(handler, name)

    def call(*arguments: Any, **options: Any) -> Any:
        if options.pop("out", None) is not None:
            raise TypeError(NO_OUT)
        if not dense_input and arguments and not isinstance(arguments[0], Parts):
            raise refusal(f"{name}, with a dense first argument,")
        if not moved:
            for x in (*arguments, *options.values()):
                for each in x if isinstance(x, (list, tuple)) else (x,):
                    if isinstance(each, Parts) and each._moved_by:
                        raise moved_error(each)
        return named_handler(*arguments, **options)

    call.__name__, call.__doc__ = name, handler.__doc__
    return call


NO_OUT = "A RaggedTensor never changes, so there is no out=. Use the result."
ON_EACH_ROW = (
    "Call it on each row, as in [function(row) for row in t], or on padded groups of rows, with "
    "ragged.torch.map_padded."
)
"""Advice that is right for any function, including one that mixes the items of a row."""

_ADVICE = {
    "numpy": "Use t.to_array(), or t.data.numpy() for the flat items.",
    "backward": "Reduce it to a scalar first, as in t.sum().backward().",
    "item": "Use t.tolist(), or reduce it to a scalar first.",
    "values": "The flat items are t.data.",
    "unique": "For the distinct items of each row, call the method, t.unique().",
    "unique_consecutive": "To collapse the repeats in each row, call t.unique_consecutive().",
    "_pack_padded_sequence": (
        "Pass it directly to a recurrent layer that has batch_first=True. If you need a "
        "PackedSequence, call t.to_packed_sequence()."
    ),
    "T": "Name the axes, as in t.transpose(1, 2).",
}


def refusal(name: str) -> TypeError:
    """The error for a PyTorch function that has no handler."""
    return TypeError(f"{name} does not take a RaggedTensor. {_advice(name)}")


class UnsupportedAttribute(AttributeError, TypeError):
    """A tensor's method is unsupported. This is an `AttributeError` so that ``hasattr`` works."""


def missing_attribute(name: str) -> AttributeError:
    if name.startswith("_") or not hasattr(torch.Tensor, name):
        return AttributeError(f"'RaggedTensor' object has no attribute {name!r}")
    return UnsupportedAttribute(f"A RaggedTensor does not support Tensor.{name}. {_advice(name)}")


def _advice(name: str) -> str:
    if name in _ADVICE:
        return _ADVICE[name]
    if name.endswith("_") and not name.endswith("__"):
        if getattr(torch.Tensor, name[:-1], None) in HANDLERS:
            return f"It never changes in place, so write t = t.{name[:-1]}(...)."
        return "It never changes in place. To make a new one with the same rows, use t.with_data."
    return ON_EACH_ROW
