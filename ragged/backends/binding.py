"""The types that the dispatcher and the back ends exchange: `Signature` and `Launcher`."""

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
