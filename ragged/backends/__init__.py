"""The back ends, the choice between them, and what they share: allocation and transfers."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any

import numpy as np

from ..errors import import_extra
from . import cuda, host_memory
from . import numpy as numpy_backend
from .cuda.array import DeviceArray as DeviceArray
from .dtypes import INT64, DType
from .protocol import Backend
from .rows import Buffer

CPU = "cpu"

# Below this many elements NumPy takes under a millisecond, and loading Numba would not pay.
NUMBA_FROM = 1 << 17

forced_host_backend = os.environ.get("RAGGED_HOST_BACKEND", "")

# Numba's kernels for small arrays replace this once something else has paid for loading Numba.
_for_small_arrays: Backend = numpy_backend


@cache
def _host_backend(name: str) -> Backend:
    """The back end of this name; with no name, the fastest that is installed."""
    if name not in ("", "numpy", "numba"):
        raise ValueError(f"RAGGED_HOST_BACKEND must be 'numpy' or 'numba', not {name!r}.")
    if name == "numpy":
        return numpy_backend
    try:
        import_extra("numba", "fast")
    except ImportError:
        if name:
            raise
        return numpy_backend
    from . import numba as numba_backend

    global _for_small_arrays
    _for_small_arrays = numba_backend.Small(numpy_backend)
    return numba_backend


@cache
def _forced_for_small_arrays(name: str) -> Backend:
    backend: Any = _host_backend(name)
    return backend if backend is numpy_backend else backend.Small(backend)


def backend_for(buffer: Buffer, elements: int) -> Backend:
    """The back end for a job of about `elements` where `buffer` lives."""
    if type(buffer) is DeviceArray:
        return cuda
    if elements >= NUMBA_FROM:
        return _host_backend(forced_host_backend)
    if forced_host_backend:
        return _forced_for_small_arrays(forced_host_backend)
    return _for_small_arrays


def host_backend() -> str:
    """The back end that large host arrays get: ``"numba"`` if it is installed, else ``"numpy"``.

    >>> ragged.host_backend() in ("numba", "numpy")
    True
    """
    return "numpy" if _host_backend(forced_host_backend) is numpy_backend else "numba"


def release_memory() -> None:
    """Give back the host and GPU memory that is being kept for reuse.

    >>> ragged.release_memory()
    """
    host_memory.release()
    cuda.release_memory()


def device_name(device: Any) -> str:
    """``"cpu"`` or ``"cuda:N"``, from a string or a ``torch.device``."""
    name = str(device)
    if name == "cuda":
        return "cuda:0"
    if name == CPU:
        return CPU
    if name.startswith("cuda:") and name[5:].isdecimal():
        return sys.intern(f"cuda:{int(name[5:])}")
    raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}.")


def empty(shape: tuple[int, ...], dtype: DType, device: str) -> Buffer:
    if device == CPU:
        return host_memory.empty(shape, dtype)
    return DeviceArray.empty(shape, dtype, device)


def arange(count: int, device: str, step: int = 1) -> Buffer:
    """`count` int64 multiples of `step`."""
    if device != CPU:
        return cuda.arange(count, step, device)
    values = np.arange(count, dtype=INT64)
    return values if step == 1 else np.multiply(values, step, out=values)


def transfer(buffer: Buffer, device: str) -> Buffer:
    """`buffer` itself if it is on `device`, or else a copy that is."""
    if buffer.device == device:
        return buffer
    if type(buffer) is DeviceArray:
        buffer = buffer.to_host()
    return buffer if device == CPU else DeviceArray.from_host(buffer, device)


def assign(out: Buffer, source: Buffer) -> None:
    """``out[...] = source``, for buffers of one dtype in one place. `source` may broadcast."""
    if type(out) is DeviceArray:
        cuda.assign(out, source)
    else:
        out[...] = source


def full(shape: tuple[int, ...], value: Buffer, device: str) -> Buffer:
    out = empty(shape, value.dtype, device)
    assign(out, transfer(value, device))
    return out
