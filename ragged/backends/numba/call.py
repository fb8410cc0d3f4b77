"""`Call`: what a binder of this back end knows about the calls that it prepares for."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from math import prod
from typing import Any, TypeAlias

import numpy as np

from ...basics.dtypes import BOOL, DType, widened
from .. import host_memory
from .kernel import Kernel

Compiled: TypeAlias = Callable[..., Any]
"""A kernel, ready to call with arrays and integers."""


class Call:
    """Describes the items of a primitive's main input, and collects the kernels that are named.

    A call that is not `large` has no row long enough to need several threads.
    """

    def __init__(
        self, dtype: DType, item_shape: tuple[int, ...], large: bool, missing: list[Kernel]
    ) -> None:
        self.dtype, self.item_shape, self.large, self.missing = dtype, item_shape, large, missing
        self.width = prod(item_shape)  # elements in an item
        self.item_bytes = self.width * dtype.itemsize
        # An item's size if one instruction can move it, or else 0.
        self.word_bytes = self.item_bytes if self.item_bytes in (1, 2, 4, 8) else 0
        self.empty = host_memory.allocator(large or dtype.itemsize > 8)
        # Numba has no half floats, and its bool is one bit.
        self.number_dtype = np.dtype(np.uint8) if dtype == BOOL else widened(dtype)

    def kernel(self, name: str, *variant: Hashable) -> Compiled:
        """The kernel ``"module.function"`` in ``kernels``. If it is missing, calling it waits."""
        kernel = Kernel.named(name, variant)
        if kernel.function is None:
            self.missing.append(kernel)
        return kernel.function or kernel

    def on(self, dtype: DType, item_shape: tuple[int, ...] | None = None) -> Call:
        """For a step of the same call that works on other items."""
        shape = self.item_shape if item_shape is None else item_shape
        return Call(dtype, shape, self.large, self.missing)

    def as_numbers(self, data: np.ndarray) -> np.ndarray:
        """The items in `number_dtype`, which keeps their order."""
        if self.number_dtype == self.dtype:
            return data
        return data.view(np.uint8) if self.dtype == BOOL else data.astype(self.number_dtype)


def narrowed(result: np.ndarray, dtype: DType) -> np.ndarray:
    """A result that was computed in float32 for a half float type, in that type."""
    if result.dtype == dtype:
        return result
    with np.errstate(all="ignore"):
        return result.astype(dtype)
