"""Starting CUDA, and making calls in a GPU's primary context, which other libraries share."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ....errors import DeviceError, import_extra
from . import driver_api

T = TypeVar("T")

_OUT_OF_MEMORY, _NOT_INITIALIZED = 2, 3  # CUresult

_opened = False  # whether this process has opened a GPU
forked = False  # whether a parent had opened one before forking, which makes CUDA unusable


def fork_error() -> DeviceError:
    return DeviceError(
        "CUDA cannot be used in a process forked from one that had used it. Start workers with "
        "the 'spawn' method, or keep their arrays on the host and call to_device in the parent."
    )


def start_driver(ordinal: int = 0) -> int:
    """Initialise CUDA, check that GPU number `ordinal` exists, and return the number of GPUs."""
    if forked:
        raise fork_error()
    try:
        code = driver_api.function("cuInit")(0)
    except OSError as error:
        raise DeviceError(
            f"The CUDA driver could not be loaded ({error}). Install the NVIDIA driver and check "
            "that nvidia-smi runs; in a container, pass --gpus."
        ) from error
    if code == _NOT_INITIALIZED:
        raise fork_error()
    if code:
        raise DeviceError(
            f"CUDA found no usable GPU ({driver_api.describe(code)}). Check nvidia-smi and "
            "CUDA_VISIBLE_DEVICES."
        )
    found = driver_api.query("cuDeviceGetCount")
    if ordinal >= found:
        raise DeviceError(f"There is no cuda:{ordinal}: CUDA sees {found} GPU(s), numbered from 0.")
    return found


def current_device() -> str:
    """The name of this thread's current GPU.

    If PyTorch is using CUDA, its current device is returned, as it may not have told CUDA yet.
    """
    if forked or not _opened:
        start_driver()
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is not None and cuda.is_initialized():
        return f"cuda:{cuda.current_device()}"
    return f"cuda:{driver_api.current_ordinal()}"


class Gpu:
    """One GPU and its primary context.

    Each method leaves the thread's current context as it found it, even on a KeyboardInterrupt,
    because other libraries rely on that. The context is never released: the driver frees
    everything when the process ends.
    """

    def __init__(self, device: str) -> None:
        global _opened
        self.device, self.ordinal = device, int(device[5:])
        start_driver(self.ordinal)
        gpu = driver_api.query("cuDeviceGet", self.ordinal)
        context, name = c_void_p(), ctypes.create_string_buffer(256)
        code = driver_api.function("cuDevicePrimaryCtxRetain")(byref(context), gpu)
        if code := code or driver_api.function("cuDeviceGetName")(name, len(name), gpu):
            raise DeviceError(
                f"{device} could not be opened ({driver_api.describe(code)}). See nvidia-smi."
            )
        self.context_handle, self.name = context.value or 0, name.value.decode()
        self.architecture = driver_api.architecture_of(self.ordinal)
        self.capacity = driver_api.query("cuDeviceTotalMem_v2", gpu, kind=c_size_t)
        self._get_current = driver_api.function("cuCtxGetCurrent")
        self._set_current = driver_api.function("cuCtxSetCurrent")
        _opened = True

    def call(self, name: str, *arguments: Any) -> None:
        """Call the driver function `name` in this GPU's context, and raise if it fails."""
        if forked:
            raise fork_error()
        function, previous = driver_api.function(name), c_void_p()
        self._get_current(byref(previous))  # on every call, because other libraries change it
        if previous.value == self.context_handle:
            code = function(*arguments)
        else:
            # This restores the previous context instead of popping, because a pop would be wrong if
            # an interrupt arrived before the switch.
            try:
                code = self._set_current(self.context_handle) or function(*arguments)
            finally:
                self._set_current(previous)
        if code:
            raise driver_api.failure_of(name, code)

    def new_handle(self, name: str, *arguments: Any) -> int:
        """Call a driver function that returns a new handle through its first argument."""
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle.value or 0

    def run_in_context(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work` with this GPU's context current."""
        if forked:
            raise fork_error()
        previous = c_void_p()
        self._get_current(byref(previous))
        if previous.value == self.context_handle:
            return work(*arguments)
        try:
            if code := self._set_current(self.context_handle):
                raise driver_api.failure_of("cuCtxSetCurrent", code)
            return work(*arguments)
        finally:
            self._set_current(previous)

    def wait_until_idle(self) -> None:
        self.call("cuCtxSynchronize")

    def allocate_block(self, size: int) -> int | None:
        """Return a pointer to `size` bytes from the driver, or None if the GPU is out of memory."""
        pointer = ctypes.c_uint64()
        code = self.run_in_context(driver_api.function("cuMemAlloc_v2"), byref(pointer), size)
        if code not in (0, _OUT_OF_MEMORY):
            raise driver_api.failure_of("cuMemAlloc_v2", code)
        return None if code else pointer.value

    def free_block(self, pointer: int) -> None:
        """Return a block to the driver, which may wait for the GPU."""
        if code := self.run_in_context(driver_api.function("cuMemFree_v2"), pointer):
            raise driver_api.failure_of("cuMemFree_v2", code)

    def pinned_bytes(self, size: int) -> np.ndarray:
        """Allocate page-locked host memory. It is never freed, so the caller must reuse it."""
        address = self.new_handle("cuMemHostAlloc", size, 0)
        return np.asarray((ctypes.c_ubyte * size).from_address(address))

    def usable(self, is_finalizing: Any = sys.is_finalizing) -> bool:
        """Return whether a finalizer may call CUDA.

        `is_finalizing` is a default argument because Python may clear the module's globals at exit.
        """
        return not is_finalizing() and not forked

    # The rest is for programs that use PyCUDA directly. The package itself does not need it.

    @cached_property
    def driver(self) -> Any:
        """The module ``pycuda.driver``."""
        return import_extra("pycuda.driver", "cuda")

    @cached_property
    def context(self) -> Any:
        """PyCUDA's object for the primary context."""
        context = self.driver.Device(self.ordinal).retain_primary_context()
        # Its destructor warns or aborts at exit, on other threads and after fork. This extra
        # reference stops the destructor from running.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(context))
        return context

    def __enter__(self) -> Any:
        """Return ``pycuda.driver``, with the context on top of PyCUDA's stack."""
        if forked:
            raise fork_error()
        self.context.push()
        return self.driver

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self.context.pop()
        if error is not None and isinstance(error, self.driver.Error):
            raise DeviceError(f"A CUDA call failed: on {self.device}, {error}") from error


def _after_fork() -> None:
    global forked
    forked = _opened


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
