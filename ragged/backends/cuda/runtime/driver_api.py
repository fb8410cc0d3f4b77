"""The calls of the CUDA driver that PyCUDA lacks: it cannot use a stream that it did not make."""

from __future__ import annotations

import ctypes
import struct
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any

from ....errors import DeviceError

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
_MEMORY_TYPE, _DEVICE_ORDINAL = 2, 9  # CUpointer_attribute
_HOST_MEMORY = 1  # CUmemorytype
_DISABLE_TIMING = 2  # CUevent_flags
_NOT_READY = 600  # CUresult

_ADDRESS = c_void_p
_Extra: Any = c_char_p * 5
_ARGUMENTS = {
    "cuCtxGetDevice": (_ADDRESS,),
    "cuCtxPushCurrent_v2": (_ADDRESS,),
    "cuCtxPopCurrent_v2": (_ADDRESS,),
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
    """It returns CUDA's error code, which is 0 for success."""
    found = getattr(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"), name)
    found.argtypes = _ARGUMENTS[name]
    return found


def failure(what: object) -> DeviceError:
    return DeviceError(
        f"A CUDA call failed: {what}. After a fault in any library's kernel, CUDA fails until the "
        "process restarts; compute-sanitizer finds the cause."
    )


def call(name: str, *arguments: Any) -> None:
    if code := function(name)(*arguments):
        text = c_char_p()
        function("cuGetErrorString")(code, byref(text))
        raise failure(f"{name}: {(text.value or b'').decode()}")


def new_handle(name: str, *arguments: Any) -> int:
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle.value or 0


def _attribute(pointer: int, attribute: int) -> int | None:
    value = c_int()
    failed = function("cuPointerGetAttribute")(byref(value), attribute, pointer)
    return None if failed else value.value


def device_ordinal(pointer: int) -> int | None:
    """The GPU that `pointer` belongs to, or None if CUDA does not know it."""
    return _attribute(pointer, _DEVICE_ORDINAL)


def is_pinned(pointer: int) -> bool:
    return _attribute(pointer, _MEMORY_TYPE) == _HOST_MEMORY


def current_ordinal() -> int:
    """The GPU of this thread's current context, or else 0."""
    ordinal = c_int()
    return 0 if function("cuCtxGetDevice")(byref(ordinal)) else ordinal.value


def stream_context(stream: int) -> tuple[int, int]:
    """A stream's context, and that context's GPU."""
    context = c_void_p()
    if function("cuStreamGetCtx")(stream, byref(context)):
        raise DeviceError(f"CUDA does not know the stream {stream:#x}. Was it destroyed?")
    call("cuCtxPushCurrent_v2", context)
    try:
        return context.value or 0, current_ordinal()
    finally:
        new_handle("cuCtxPopCurrent_v2")


def launch(kernel: int, blocks: int, threads: int, stream: int, words: list[int]) -> None:
    """`words` are the kernel's arguments, each an int64."""
    packed, size = struct.pack(f"{len(words)}q", *words), c_size_t(8 * len(words))
    extra = _Extra(1, packed, 2, ctypes.addressof(size), 0)  # CU_LAUNCH_PARAM_*
    call("cuLaunchKernel", kernel, blocks, 1, 1, threads, 1, 1, 0, stream, None, extra)


class Event:
    """Marks the work that is now queued on a stream, whose context must be current."""

    __slots__ = ("_gpu", "handle")

    def __init__(self, gpu: Any, stream: int) -> None:
        self._gpu, self.handle = gpu, 0
        self.handle = new_handle("cuEventCreate", _DISABLE_TIMING)
        call("cuEventRecord", self.handle, stream)

    def hold_back(self, stream: int) -> None:
        """Make later work on `stream` wait for this. The host does not wait."""
        call("cuStreamWaitEvent", stream, self.handle, 0)

    def is_done(self) -> bool:
        return function("cuEventQuery")(self.handle) != _NOT_READY

    def __del__(self) -> None:
        if self.handle and self._gpu.usable():
            function("cuEventDestroy_v2")(self.handle)
