"""The few calls of the CUDA driver that PyCUDA lacks: on foreign pointers and foreign streams."""

from __future__ import annotations

import ctypes
import sys
from ctypes import byref, c_int, c_uint64, c_void_p
from functools import cache
from typing import Any

from ...errors import DeviceError

LEGACY_STREAM = 1
_MEMORY_TYPE, _DEVICE_ORDINAL = 2, 9  # CUpointer_attribute
_HOST_MEMORY = 1  # CUmemorytype
_DISABLE_TIMING = 2  # CUevent_flags


@cache
def _library() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if code := getattr(_library(), name)(*arguments):
        raise DeviceError(f"{name} failed with CUDA error {code}. Is the stream still alive?")


def _attribute(pointer: int, attribute: int) -> int | None:
    value = c_int()
    failed = _library().cuPointerGetAttribute(byref(value), attribute, c_uint64(pointer))
    return None if failed else value.value


def device_ordinal(pointer: int) -> int | None:
    """The GPU that `pointer` belongs to, or None if CUDA does not know it."""
    return _attribute(pointer, _DEVICE_ORDINAL)


def is_pinned(pointer: int) -> bool:
    return _attribute(pointer, _MEMORY_TYPE) == _HOST_MEMORY


def order_streams(earlier: int, later: int) -> None:
    """Make `later` wait for what is now queued on `earlier`. The host does not wait."""
    event = c_void_p()
    _call("cuEventCreate", byref(event), _DISABLE_TIMING)
    try:
        _call("cuEventRecord", event, c_void_p(earlier))
        _call("cuStreamWaitEvent", c_void_p(later), event, 0)
    finally:
        _call("cuEventDestroy_v2", event)
