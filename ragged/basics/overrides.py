"""Letting another kind of ragged array, `ragged.torch.RaggedTensor`, take over a function."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, Protocol, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R", covariant=True)


class TakesOver(Protocol[R]):
    """For type checkers: an array that makes a function return an `R`."""

    def _taken_over(self) -> R: ...


def dispatching(function: F) -> F:
    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        for x in (*arguments, *options.values()):
            if take_over := getattr(type(x), "__ragged_function__", None):
                return take_over(function, arguments, options)
        return function(*arguments, **options)

    return cast(F, call)
