"""`DeviceArray`: the public dense array on a GPU, with NumPy's protocols and DLPack."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ...basics import checks
from ...basics.dtypes import is_time
from ...basics.operators import Operators
from ...basics.signature_cache import by_signature
from ...basics.wrapped import Wrapped
from .. import dlpack
from . import elementwise, foreign, strided, times
from .buffer import DeviceBuffer
from .constants import write_constant
from .runtime import driver_api


class DeviceArray(DeviceBuffer, Operators):
    """A C-contiguous dense array on a GPU: a ragged array's ``data``, or a dense result.

    Make one with :func:`ragged.to_device`. It has NumPy's basic indexing, operators and ufuncs.
    PyTorch, CuPy and JAX take it without a copy by their ``from_dlpack``. Numba and PyCUDA read its
    ``__cuda_array_interface__``, but that protocol cannot describe bfloat16.

    >>> x = ragged.to_device(np.arange(6)).reshape(2, 3)
    >>> x[1] * 10
    DeviceArray([30, 40, 50], dtype=int64, device='cuda:0')
    >>> x.shape, x.ndim, x.size, x.nbytes, x.dtype
    ((2, 3), 2, 6, 48, dtype('int64'))
    """

    __slots__ = ()
    __module__ = "ragged"  # so that pickles refer to the public name, ragged.DeviceArray

    @classmethod
    def from_host(cls, array: np.ndarray, device: str, non_blocking: bool = False) -> DeviceArray:
        """Copy a NumPy array to a GPU. Stored pickles call this method by name.

        :meta private:
        """
        out, array = cls.empty(array.shape, array.dtype, device), np.asarray(array, order="C")
        if out.runtime.chosen.stream.is_captured():
            write_constant(out, array)
        elif array.nbytes:
            out.runtime.upload(out.pointer, array, out.owner, non_blocking)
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
        return self._only_element().item()

    def _only_element(self) -> Any:
        if self.size != 1:
            raise ValueError(f"Only an array of one element is a scalar; this has {self.size}.")
        return self.to_host().reshape(())

    def __bool__(self) -> bool:
        return bool(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def __float__(self) -> float:
        return float(self._only_element())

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
        like = strided.layout_of(self).view(dtype)
        if self.pointer % like.dtype.alignment:
            return self.copy().view(dtype)
        return DeviceArray(self.runtime, self.pointer, like.shape, like.dtype, self.owner)

    def copy(self) -> DeviceArray:
        """A copy on the same GPU.

        >>> ragged.to_device(np.array([2, 7])).copy().tolist()
        [2, 7]
        """
        out = self._new(self.shape)
        strided.assign(out, self)
        return out

    def astype(self, dtype: Any, copy: bool = True) -> DeviceArray:
        """The values as another arithmetic dtype, or a time.

        >>> ragged.to_device(np.array([2, 7])).astype("float32").tolist()
        [2.0, 7.0]
        """
        if np.dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        has_times = is_time(self.dtype) or is_time(np.dtype(dtype))
        return (times if has_times else elementwise).cast(self, np.dtype(dtype))

    def __getitem__(self, key: Any) -> DeviceArray:
        if type(key) is slice and key.step is None and self.shape:
            start, stop, _ = key.indices(self.shape[0])
            row = prod(self.shape[1:]) * self.dtype.itemsize
            return self._view(start * row, (max(stop - start, 0), *self.shape[1:]))
        return strided.basic_index(self, key)

    def __iter__(self) -> Iterator[DeviceArray]:
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError(f"This array is on {self.device}. Call to_host() for a NumPy array.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(map(_has_own_dispatch, map(type, inputs))):
            return NotImplemented
        checks.require_plain_call(ufunc, method, options)
        operands, kinds = [], []
        for x in inputs:
            operand = x if type(x) in _NEEDS_NO_CONVERSION else _operand(x, self)
            operands.append(operand)
            kinds.append(type(operand) if type(operand) in (int, float) else operand.dtype)
        return _bind_ufunc(ufunc, options.get("dtype"), *kinds)(*operands)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(map(_has_own_dispatch, types)):
            return NotImplemented
        if function is np.where and len(args) == 3:
            operands = [_operand(x, self) for x in args]
            has_times = any(type(x) not in (int, float) and is_time(x.dtype) for x in operands[1:])
            return (times if has_times else elementwise).where(*operands)
        if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not kwargs:
            return getattr(args[0], function.__name__)
        raise TypeError(
            f"numpy.{function.__name__} does not take a DeviceArray. Call to_host(), or pass it "
            "without a copy to cupy.from_dlpack or torch.from_dlpack."
        )

    def __repr__(self) -> str:
        text = np.array2string(
            strided.printed_part(self),
            separator=", ",
            prefix="DeviceArray(",
            threshold=(0 if self.size > np.get_printoptions()["threshold"] else None),
        )
        return f"DeviceArray({text}, dtype={self.dtype}, device='{self.device}')"

    def __reduce__(self) -> Any:
        return DeviceArray.from_host, (self.to_host(), self.device)

    def _lend_to_streams(self, *streams: int) -> None:
        """Mark the memory as shared with another library, whose streams must wait for its data."""
        if (memory := self.owner) is None:
            return
        memory.lend()
        runtime, home = self.runtime, memory.home
        for handle in streams:
            if handle == runtime.chosen.stream.handle:
                memory.make_ready_on(runtime.chosen.stream)
            elif handle <= driver_api.LEGACY_STREAM:
                memory.make_ready_on(runtime.legacy)
            elif memory.uses[home] and not (home.is_open and handle == home.visible_handle()):
                home.event_after(memory.uses[home])[1].hold_back(handle)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # Some consumers ignore the "stream" entry. They most likely use one of these two streams.
        self._lend_to_streams(driver_api.LEGACY_STREAM, self.runtime.chosen.stream.handle)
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
        return dlpack.CUDA, self.runtime.ordinal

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
            return dlpack.export(host, host.ctypes.data, (dlpack.CPU, 0), max_version, copied=True)
        array = self.copy() if copy else self
        capsule = dlpack.export(array, array.pointer, here, max_version, bool(copy))
        array._lend_to_streams(*[] if stream == -1 else [stream or driver_api.LEGACY_STREAM])
        return capsule


_NEEDS_NO_CONVERSION = (DeviceArray, int, float)


def as_device_array(x: Any) -> DeviceArray | None:
    """`x` as a `DeviceArray` if it is on a GPU, or else None."""
    return x if type(x) is DeviceArray else foreign.wrap(DeviceArray, x)


@by_signature
def _bind_ufunc(ufunc: np.ufunc, dtype: Any, *kinds: Any) -> Callable[..., Any]:
    """Choose the function that applies `ufunc` to operands of these `kinds`.

    A kind is an operand's dtype, or ``int`` or ``float`` for a Python number.
    """
    if dtype is None and any(isinstance(kind, np.dtype) and is_time(kind) for kind in kinds):
        return partial(times.apply, ufunc)
    return elementwise.bind_ufunc(ufunc, dtype, *kinds)


def _operand(x: Any, like: DeviceArray) -> Any:
    """Convert a ufunc's input to a device array, a Python number or a NumPy scalar."""
    if type(x) in _NEEDS_NO_CONVERSION:
        return x
    if (array := as_device_array(x)) is not None:
        return array
    x = np.asarray(x)
    if x.ndim:
        checks.require_one_device(["cpu", like.device])
    return x[()]


@by_signature
def _has_own_dispatch(kind: type) -> bool:
    """Whether `kind`, such as `RaggedArray`, handles NumPy calls that include a `DeviceArray`."""
    return hasattr(kind, "__ragged_dispatch__") or issubclass(kind, Wrapped)
