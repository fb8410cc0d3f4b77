"""`Call`, which describes a primitive's input to a binder (see ``numba/__init__.py``)."""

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
    """The item type of a primitive's main input, and the kernels that a binder requests for it.

    `missing` collects the requested kernels that are not loaded yet. Unless the call is `large`, no
    row is long enough to need several threads.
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
        """Return the kernel ``"module.function"`` in ``kernels``, built for `variant`.

        A kernel that is not loaded yet is added to `missing`, and its first call waits for it to
        load or compile.
        """
        kernel = Kernel.named(name, variant)
        if kernel.function is None:
            self.missing.append(kernel)
        return kernel.function or kernel

    def on(self, dtype: DType, item_shape: tuple[int, ...] | None = None) -> Call:
        """Return a `Call` for another dtype or item shape, which shares this one's `missing`."""
        shape = self.item_shape if item_shape is None else item_shape
        return Call(dtype, shape, self.large, self.missing)

    def as_numbers(self, data: np.ndarray) -> np.ndarray:
        """Return `data` as `number_dtype`. The converted values compare as the originals do."""
        if self.number_dtype == self.dtype:
            return data
        return data.view(np.uint8) if self.dtype == BOOL else data.astype(self.number_dtype)


def narrowed(result: np.ndarray, dtype: DType) -> np.ndarray:
    """Convert `result` to `dtype` without warnings, typically from float32 to a half float."""
    if result.dtype == dtype:
        return result
    with np.errstate(all="ignore"):
        return result.astype(dtype)
