"""`DeviceBuffer`: the pointer, shape and dtype of a dense array on a GPU."""

from __future__ import annotations

from math import prod
from typing import TypeVar

import numpy as np

from ...basics.dtypes import DType
from .. import host_memory
from .runtime.streams import Memory
from .runtime.work_queue import Runtime, runtime_of

D = TypeVar("D", bound="DeviceBuffer")


class DeviceBuffer:
    """The base class of `DeviceArray`.

    The modules that implement the methods of `DeviceArray` import only this class, which avoids an
    import cycle. `owner` keeps the memory alive, and may be None if the array is empty.
    """

    __slots__ = (
        "__weakref__", "device", "dtype", "nbytes", "owner", "pointer", "runtime", "shape",
        "size",
    )  # fmt: skip

    def __init__(
        self,
        runtime: Runtime,
        pointer: int,
        shape: tuple[int, ...],
        dtype: DType,
        owner: Memory | None,
    ) -> None:
        self.runtime, self.pointer, self.owner = runtime, pointer, owner
        self.shape, self.dtype, self.device = shape, dtype, runtime.device
        self.size: int = prod(shape)
        self.nbytes: int = self.size * dtype.itemsize

    @classmethod
    def empty(cls: type[D], shape: tuple[int, ...], dtype: DType, device: str) -> D:
        """Allocate an uninitialised array.

        :meta private:
        """
        return cls(runtime_of(device), 0, (0,), dtype, None)._new(shape)

    def _new(self: D, shape: tuple[int, ...], dtype: DType | None = None) -> D:
        """Allocate an uninitialised array on the same GPU, by default with the same dtype."""
        dtype = self.dtype if dtype is None else dtype
        out = type(self)(self.runtime, 0, shape, dtype, None)
        if out.nbytes:
            out.pointer, out.owner = self.runtime.allocate(shape, dtype, out.nbytes)
        return out

    def _view(self: D, skipped_bytes: int, shape: tuple[int, ...]) -> D:
        return type(self)(self.runtime, self.pointer + skipped_bytes, shape, self.dtype, self.owner)

    def _to_peer(self: D, device: str) -> D:
        """Copy the array to another GPU."""
        out = self.empty(self.shape, self.dtype, device)
        if size := self.nbytes:
            to, source = ((x.pointer, x.runtime.context_handle) for x in (out, self))
            out.runtime.queue("cuMemcpyPeerAsync", [out.owner, self.owner], *to, *source, size)
        return out

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A 0-d DeviceArray has no len(). Use item() for its value.")
        return self.shape[0]

    def to_host(self) -> np.ndarray:
        """A NumPy copy. Waits for the GPU.

        >>> ragged.to_device(np.array([2, 7])).to_host()
        array([2, 7])
        """
        out = host_memory.empty(self.shape, self.dtype)
        if out.nbytes:
            self.runtime.download(out, self.pointer, self.owner)
        return out
