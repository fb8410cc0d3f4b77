"""Dense memory on a GPU: all that launching a kernel needs of an array."""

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
    """What `DeviceArray` is built on. The kernels that serve its methods see only this."""

    __slots__ = ("__weakref__", "device", "dtype", "owner", "pointer", "runtime", "shape")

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

    @classmethod
    def empty(cls: type[D], shape: tuple[int, ...], dtype: DType, device: str) -> D:
        """An array that nothing has written yet.

        :meta private:
        """
        runtime, size = runtime_of(device), prod(shape) * dtype.itemsize
        if not size:
            return cls(runtime, 0, shape, dtype, None)
        pointer, memory = runtime.allocate(shape, dtype, size)
        return cls(runtime, pointer, shape, dtype, memory)

    @classmethod
    def from_host(cls: type[D], array: np.ndarray, device: str) -> D:
        """A copy of `array`. Stored pickles call this by name.

        :meta private:
        """
        out, array = cls.empty(array.shape, array.dtype, device), np.asarray(array, order="C")
        if array.nbytes:
            out.runtime.upload(out.pointer, array, out.owner)
        return out

    def _new(self: D, shape: tuple[int, ...], dtype: DType | None = None) -> D:
        """An unwritten array in the same place."""
        return self.empty(shape, self.dtype if dtype is None else dtype, self.device)

    def _view(self: D, skipped_bytes: int, shape: tuple[int, ...]) -> D:
        return type(self)(self.runtime, self.pointer + skipped_bytes, shape, self.dtype, self.owner)

    def _to_peer(self: D, device: str) -> D:
        out = self.empty(self.shape, self.dtype, device)
        if size := self.nbytes:
            to, source = ((x.pointer, x.runtime.context.handle) for x in (out, self))
            out.runtime.copy("cuMemcpyPeerAsync", [out.owner, self.owner], *to, *source, size)
        return out

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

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
