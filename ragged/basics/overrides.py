"""Lets `ragged.torch.RaggedTensor` override the package's public functions.

The mechanism is like NumPy's ``__array_function__``. A class takes part by defining
``__ragged_function__(function, arguments, options)``.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, Protocol, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R", covariant=True)


class TakesOver(Protocol[R]):
    """For type checkers: an argument that overrides a function, which then returns an `R`."""

    def _taken_over(self) -> R: ...


def dispatching(function: F) -> F:
    """Decorate `function` so that an argument with ``__ragged_function__`` handles the call."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        for x in (*arguments, *options.values()) if options else arguments:
            if take_over := getattr(x, "__ragged_function__", None):
                return take_over(function, arguments, options)
        return function(*arguments, **options)

    return cast(F, call)
