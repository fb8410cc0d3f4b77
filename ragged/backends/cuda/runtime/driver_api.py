"""Direct calls of the CUDA driver, through ctypes.

PyCUDA can queue work only on streams that it created, and this package must use any library's.
"""

from __future__ import annotations

import ctypes
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any

from ....errors import DeviceError

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
_MEMORY_TYPE, _DEVICE_ORDINAL = 2, 9  # CUpointer_attribute
_HOST_MEMORY = 1  # CUmemorytype

_ADDRESS = c_void_p
_ARGUMENT_TYPES = {
    "cuCtxGetCurrent": (_ADDRESS,),
    "cuCtxSetCurrent": (_ADDRESS,),
    "cuCtxGetDevice": (_ADDRESS,),
    "cuStreamGetCtx": (_ADDRESS, _ADDRESS),
    "cuStreamSynchronize": (_ADDRESS,),
    "cuStreamWaitEvent": (_ADDRESS, _ADDRESS, c_uint),
    "cuEventCreate": (_ADDRESS, c_uint),
    "cuEventRecord": (_ADDRESS, _ADDRESS),
    "cuEventQuery": (_ADDRESS,),
    "cuEventDestroy_v2": (_ADDRESS,),
    "cuPointerGetAttribute": (_ADDRESS, c_int, c_uint64),
    "cuMemcpyHtoDAsync_v2": (c_uint64, _ADDRESS, c_size_t, _ADDRESS),
    "cuMemcpyDtoHAsync_v2": (_ADDRESS, c_uint64, c_size_t, _ADDRESS),
    "cuMemcpyDtoH_v2": (_ADDRESS, c_uint64, c_size_t),
    "cuMemcpyDtoDAsync_v2": (c_uint64, c_uint64, c_size_t, _ADDRESS),
    "cuMemcpyPeerAsync": (c_uint64, _ADDRESS, c_uint64, _ADDRESS, c_size_t, _ADDRESS),
    "cuMemsetD8Async": (c_uint64, ctypes.c_ubyte, c_size_t, _ADDRESS),
    "cuModuleLoadData": (_ADDRESS, c_char_p),
    "cuModuleGetFunction": (_ADDRESS, _ADDRESS, c_char_p),
    "cuLaunchKernel": (_ADDRESS, *[c_uint] * 7, _ADDRESS, _ADDRESS, _ADDRESS),
    "cuGetErrorString": (c_int, _ADDRESS),
}


@cache
def function(name: str) -> Any:
    """Look up a function of the driver. Each returns an error code, which is 0 for success."""
    found = getattr(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"), name)
    found.argtypes = _ARGUMENT_TYPES[name]
    return found


def failure(what: object) -> DeviceError:
    return DeviceError(
        f"A CUDA call failed: {what}. After a fault in any library's kernel, CUDA fails until the "
        "process restarts; compute-sanitizer finds the cause."
    )


def failure_of(name: str, code: int) -> DeviceError:
    """The error to raise when the driver function `name` has returned this error code."""
    text = c_char_p()
    function("cuGetErrorString")(code, byref(text))
    return failure(f"{name}: {(text.value or b'').decode()}")


def _attribute(pointer: int, attribute: int) -> int | None:
    value = c_int()
    failed = function("cuPointerGetAttribute")(byref(value), attribute, pointer)
    return None if failed else value.value


def device_ordinal(pointer: int) -> int | None:
    """The GPU that `pointer` belongs to, or None if CUDA does not know it."""
    return _attribute(pointer, _DEVICE_ORDINAL)


def is_pinned(pointer: int) -> bool:
    """Whether `pointer` is in page-locked host memory."""
    return _attribute(pointer, _MEMORY_TYPE) == _HOST_MEMORY


def current_ordinal() -> int:
    """The GPU of this thread's current context, or 0 if the thread has no context."""
    ordinal = c_int()
    return 0 if function("cuCtxGetDevice")(byref(ordinal)) else ordinal.value


def stream_context(stream: int) -> tuple[int, int]:
    """Return the handle of a stream's context, and the number of that context's GPU.

    The stream must exist. CUDA does not check that, and may crash on a destroyed one.
    """
    context, previous, set_current = c_void_p(), c_void_p(), function("cuCtxSetCurrent")
    if code := function("cuStreamGetCtx")(stream, byref(context)):
        raise failure_of("cuStreamGetCtx", code)
    function("cuCtxGetCurrent")(byref(previous))
    try:
        if code := set_current(context):
            raise failure_of("cuCtxSetCurrent", code)
        return context.value or 0, current_ordinal()
    finally:
        set_current(previous)
