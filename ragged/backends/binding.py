"""How a back end offers a primitive that it prepares once for each signature."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple, TypeAlias

from ..basics.dtypes import DType

Launcher: TypeAlias = Callable[..., Any]
"""A function that takes a primitive's own arguments, allocates the result and runs the kernels."""


class Signature(NamedTuple):
    """What a back end may know about a call of a primitive before it sees the arguments."""

    primitive: str
    device: str
    dtype: DType  # of the primitive's main input
    item_shape: tuple[int, ...]  # of the primitive's main input
    options: tuple[Any, ...]  # the other arguments that choose a kernel; each primitive has its own

    @property
    def item_bytes(self) -> int:
        return self.dtype.itemsize * prod(self.item_shape)


class Binder(NamedTuple):
    """Decorates ``bind(signature, *options) -> Launcher`` in a back end.

    A back end's function without this decorator needs no preparation, and is its own launcher.
    """

    bind: Callable[..., Launcher]


def launcher_from(implementation: Binder | Launcher, signature: Signature) -> Launcher:
    if isinstance(implementation, Binder):
        return implementation.bind(signature, *signature.options)
    return implementation
