"""`DeviceArray`: the CUDA back end's buffer."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .. import dlpack, host_memory
from ..dtypes import DType
from . import driver_api
from .runtime import Allocation, Runtime, runtime_of


class Operators(NDArrayOperatorsMixin):
    """Python's operators as ufuncs. The in-place ones rebind, as arrays never change."""

    __slots__ = ()

    def _rebind(self, other: Any) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __imatmul__ = __itruediv__ = __ifloordiv__ = _rebind
    __imod__ = __ipow__ = __ilshift__ = __irshift__ = __iand__ = __ixor__ = __ior__ = _rebind

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(
            f"A {type(self).__name__} cannot be changed. Make a new one, for example with "
            "numpy.where(condition, value, a)."
        )


class DeviceArray(Operators):
    """A C-contiguous dense array on a GPU: a ragged array's ``data``, or a dense result.

    Make one with :func:`ragged.to_device`. It has NumPy's basic indexing, operators and ufuncs.
    PyTorch, CuPy, Numba and PyCUDA take it without a copy, through ``__cuda_array_interface__``
    or ``__dlpack__``.

    >>> x = ragged.to_device(np.arange(6)).reshape(2, 3)
    >>> x[1] * 10
    DeviceArray([30, 40, 50], dtype=int64, device='cuda:0')
    >>> x.shape, x.ndim, x.size, x.nbytes, x.dtype
    ((2, 3), 2, 6, 48, dtype('int64'))
    """

    __slots__ = ("__weakref__", "device", "dtype", "owner", "pointer", "runtime", "shape")
    __module__ = "ragged"  # pickles name the class by this

    def __init__(
        self, runtime: Runtime, pointer: int, shape: tuple[int, ...], dtype: DType, owner: Any
    ) -> None:
        self.runtime, self.pointer, self.owner = runtime, pointer, owner
        self.shape, self.dtype, self.device = shape, dtype, runtime.device

    @staticmethod
    def empty(shape: tuple[int, ...], dtype: DType, device: str) -> DeviceArray:
        """An array that nothing has written yet.

        :meta private:
        """
        runtime, size = runtime_of(device), prod(shape) * dtype.itemsize
        if not size:
            return DeviceArray(runtime, 0, shape, dtype, None)
        block = runtime.allocate(size)
        if block is None:
            raise MemoryError(
                f"A {dtype} result of shape {shape} needs {size / 2**30:,.2f} GiB, more than "
                f"{device} has free. Delete other arrays, or work on fewer rows at a time."
            )
        return DeviceArray(runtime, block.pointer, shape, dtype, block)

    @staticmethod
    def from_host(array: np.ndarray, device: str) -> DeviceArray:
        """A copy of `array`.

        :meta private:
        """
        out, array = (
            DeviceArray.empty(array.shape, array.dtype, device),
            np.asarray(array, order="C"),
        )
        if array.nbytes:
            out.runtime.upload(out.pointer, array)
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
        out: np.ndarray = host_memory.empty(self.shape, self.dtype)
        self.runtime.download(out, self.pointer)
        return out

    def tolist(self) -> Any:
        """The values as Python lists. Waits for the GPU.

        >>> ragged.to_device(np.array([2, 7])).tolist()
        [2, 7]
        """
        return self.to_host().tolist()

    def item(self) -> Any:
        """The only value, as a Python scalar. Waits for the GPU.

        >>> ragged.to_device(np.array([2, 7]))[1].item()
        7
        """
        return self._only().item()

    def _only(self) -> Any:
        if self.size != 1:
            raise ValueError(f"Only an array of one element is a scalar; this has {self.size}.")
        return self.to_host().reshape(())

    def __bool__(self) -> bool:
        return bool(self._only())

    def __int__(self) -> int:
        return int(self._only())

    def __float__(self) -> float:
        return float(self._only())

    def _view(self, skipped_bytes: int, shape: tuple[int, ...]) -> DeviceArray:
        return DeviceArray(
            self.runtime, self.pointer + skipped_bytes, shape, self.dtype, self.owner
        )

    def reshape(self, *shape: Any) -> DeviceArray:
        """A view with another shape. One size may be -1.

        >>> ragged.to_device(np.arange(4)).reshape(-1, 2).tolist()
        [[0, 1], [2, 3]]
        """
        if len(shape) == 1 and isinstance(shape[0], (tuple, list)):
            shape = tuple(shape[0])
        shape = tuple(map(operator.index, shape))
        if prod(shape) != self.size or (shape and min(shape) < 0):
            shape = np.broadcast_to(False, self.shape).reshape(shape).shape
        return self._view(0, shape)

    def view(self, dtype: Any) -> DeviceArray:
        """The same bytes as another dtype; the last axis changes size if it must.

        >>> ragged.to_device(np.array([-1], np.int8)).view(np.uint8).tolist()
        [255]
        """
        like = dense.stand_in(self).view(dtype)
        if self.pointer % like.dtype.alignment:
            return self.copy().view(dtype)
        return DeviceArray(self.runtime, self.pointer, like.shape, like.dtype, self.owner)

    def copy(self) -> DeviceArray:
        """A copy on the same GPU.

        >>> ragged.to_device(np.array([2, 7])).copy().tolist()
        [2, 7]
        """
        out = DeviceArray.empty(self.shape, self.dtype, self.device)
        dense.assign(out, self)
        return out

    def astype(self, dtype: Any, copy: bool = True) -> DeviceArray:
        """The values as another arithmetic dtype.

        >>> ragged.to_device(np.array([2, 7])).astype("float32").tolist()
        [2.0, 7.0]
        """
        if np.dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        return elementwise.cast(self, np.dtype(dtype))

    def __getitem__(self, key: Any) -> DeviceArray:
        if type(key) is slice and key.step is None and self.shape:
            start, stop, _ = key.indices(self.shape[0])
            row = prod(self.shape[1:]) * self.dtype.itemsize
            return self._view(start * row, (max(stop - start, 0), *self.shape[1:]))
        return dense.basic_index(self, key)

    def __iter__(self) -> Iterator[DeviceArray]:
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError(f"This array is on {self.device}. Call to_host() for a NumPy array.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return elementwise.array_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return elementwise.array_function(function, types, args, kwargs)

    def __repr__(self) -> str:
        text = np.array2string(dense.shown(self), separator=", ", prefix="DeviceArray(", threshold=(
            0 if self.size > np.get_printoptions()["threshold"] else None))  # fmt: skip
        return f"DeviceArray({text}, dtype={self.dtype}, device='{self.device}')"

    def __reduce__(self) -> Any:
        return DeviceArray.from_host, (self.to_host(), self.device)

    def _lend(self) -> None:
        if type(self.owner) is Allocation:
            self.owner.lent = True

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self._lend()
        return {
            "shape": self.shape,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (self.pointer if self.nbytes else 0, False),  # PyTorch refuses read-only
            "strides": None,
            "stream": driver_api.LEGACY_STREAM,
            "version": 3,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, int(self.device[5:])

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        here = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != here:
            if copy is False or tuple(dl_device) != (dlpack.CPU, 0):
                raise BufferError(f"This array is on {self.device}. Move it with to_device first.")
            host = self.to_host()
            return dlpack.export(host, host.ctypes.data, (dlpack.CPU, 0), max_version)
        array = self.copy() if copy else self
        capsule = dlpack.export(array, array.pointer, here, max_version)
        array._lend()
        with self.runtime:
            if stream is not None and stream > driver_api.LEGACY_STREAM:
                driver_api.order_streams(driver_api.LEGACY_STREAM, stream)
        return capsule


# These need the class above.
from . import dense, elementwise  # noqa: E402
