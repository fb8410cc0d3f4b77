"""Direct calls of the CUDA driver, through ctypes.

These need nothing but the driver, and they can queue work on any library's streams.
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
_MAJOR, _MINOR = 75, 76  # CUdevice_attribute, for the compute capability

_ADDRESS = c_void_p
_ARGUMENT_TYPES = {
    "cuInit": (c_uint,),
    "cuDriverGetVersion": (_ADDRESS,),
    "cuDeviceGetCount": (_ADDRESS,),
    "cuDeviceGet": (_ADDRESS, c_int),
    "cuDeviceGetName": (_ADDRESS, c_int, c_int),
    "cuDeviceGetAttribute": (_ADDRESS, c_int, c_int),
    "cuDeviceTotalMem_v2": (_ADDRESS, c_int),
    "cuDevicePrimaryCtxRetain": (_ADDRESS, c_int),
    "cuMemAlloc_v2": (_ADDRESS, c_size_t),
    "cuMemFree_v2": (c_uint64,),
    "cuMemHostAlloc": (_ADDRESS, c_size_t, c_uint),
    "cuCtxSynchronize": (),
    "cuCtxGetCurrent": (_ADDRESS,),
    "cuCtxSetCurrent": (_ADDRESS,),
    "cuCtxGetDevice": (_ADDRESS,),
    "cuStreamGetCtx": (_ADDRESS, _ADDRESS),
    "cuStreamIsCapturing": (_ADDRESS, _ADDRESS),
    "cuStreamSynchronize": (_ADDRESS,),
    "cuStreamWaitEvent": (_ADDRESS, _ADDRESS, c_uint),
    "cuEventCreate": (_ADDRESS, c_uint),
    "cuEventRecord": (_ADDRESS, _ADDRESS),
    "cuEventQuery": (_ADDRESS,),
    "cuEventSynchronize": (_ADDRESS,),
    "cuEventElapsedTime": (_ADDRESS, _ADDRESS, _ADDRESS),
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


def describe(code: int) -> str:
    """The driver's own words for an error code."""
    text = c_char_p()
    function("cuGetErrorString")(code, byref(text))
    return text.value.decode() if text.value else f"error {code}"


def failure_of(name: str, code: int) -> DeviceError:
    """The error to raise when the driver function `name` has returned this error code."""
    return DeviceError(
        f"A CUDA call failed: {name}: {describe(code)}. After a fault in any library's kernel, "
        "CUDA fails until the process restarts; compute-sanitizer finds the cause."
    )


def query(name: str, *arguments: Any, kind: Any = c_int) -> int:
    """Return the number that a driver function writes through its first argument.

    The function must be one that needs no current context.
    """
    value = kind()
    if code := function(name)(byref(value), *arguments):
        raise failure_of(name, code)
    return value.value


def cuda_version() -> tuple[int, int]:
    """The newest version of CUDA that the driver supports, as ``(major, minor)``."""
    major, rest = divmod(query("cuDriverGetVersion"), 1000)
    return major, rest // 10


def device_attribute(ordinal: int, attribute: int) -> int:
    return query("cuDeviceGetAttribute", attribute, query("cuDeviceGet", ordinal))


def architecture_of(ordinal: int) -> str:
    """The name by which compilers know this kind of GPU, such as ``"sm_90"``."""
    return f"sm_{device_attribute(ordinal, _MAJOR)}{device_attribute(ordinal, _MINOR)}"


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
