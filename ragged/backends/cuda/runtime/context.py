"""Starting CUDA, and making calls in a GPU's primary context, which other libraries share."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import byref, c_void_p
from typing import Any, TypeVar

from ....errors import DeviceError
from . import driver_api

T = TypeVar("T")

_opened = False  # whether this process has opened a GPU
forked = False  # whether a parent had opened one before forking, which makes CUDA unusable


def _import_pycuda() -> Any:
    try:
        import pycuda.driver as driver
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError):
            raise DeviceError(
                f"The GPU needs PyCUDA ({error}). Install ragged-lod's 'cuda' extra: "
                'pip install ".[cuda]" in a checkout.'
            ) from error
        raise DeviceError(
            f"PyCUDA could not load the CUDA driver ({error}). Install the NVIDIA driver and "
            "check that nvidia-smi runs; in a container, pass --gpus."
        ) from error
    return driver


def fork_error() -> DeviceError:
    return DeviceError(
        "CUDA cannot be used in a process forked from one that had used it. Start workers with "
        "the 'spawn' method, or keep their arrays on the host and call to_device in the parent."
    )


def start_driver(ordinal: int = 0) -> Any:
    """Initialise CUDA, check that GPU number `ordinal` exists, and return ``pycuda.driver``."""
    if forked:
        raise fork_error()
    driver = _import_pycuda()
    try:
        driver.init()
        found = driver.Device.count()
    except driver.Error as error:
        if "initialization error" in str(error):
            raise fork_error() from error
        raise DeviceError(
            f"CUDA found no usable GPU ({error}). Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        ) from error
    if ordinal >= found:
        raise DeviceError(f"There is no cuda:{ordinal}: CUDA sees {found} GPU(s), numbered from 0.")
    return driver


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

    Each method leaves the thread's current context as it found it, even on a KeyboardInterrupt.
    Other libraries rely on that, and a context left on PyCUDA's stack aborts the process when its
    thread ends.
    """

    def __init__(self, device: str) -> None:
        global _opened
        self.device, self.ordinal = device, int(device[5:])
        self.driver = start_driver(self.ordinal)
        try:
            gpu = self.driver.Device(self.ordinal)
            self.context = gpu.retain_primary_context()
        except self.driver.Error as error:
            raise DeviceError(f"{device} could not be opened ({error}). See nvidia-smi.") from error
        self.name: str = gpu.name()
        self.architecture = "sm_{}{}".format(*gpu.compute_capability())
        self.capacity: int = gpu.total_memory()
        self._handle: int = self.context.handle
        self._get_current = driver_api.function("cuCtxGetCurrent")
        self._set_current = driver_api.function("cuCtxSetCurrent")
        _opened = True
        # PyCUDA's destructors warn or abort at exit, on other threads and after fork. This extra
        # reference stops them from running; the driver frees everything when the process ends.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def call(self, name: str, *arguments: Any) -> None:
        """Call the driver function `name` in this GPU's context, and raise if it fails."""
        if forked:
            raise fork_error()
        function, previous = driver_api.function(name), c_void_p()
        self._get_current(byref(previous))  # on every call, because other libraries change it
        if previous.value == self._handle:
            code = function(*arguments)
        else:
            # This restores the previous context instead of popping, because a pop would be wrong if
            # an interrupt arrived before the switch.
            try:
                code = self._set_current(self._handle) or function(*arguments)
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
        """Call `work`, which may use PyCUDA, with the context on top of PyCUDA's own stack."""
        if forked:
            raise fork_error()
        pushed = True  # set first, because Python raises an interrupt just after a call returns
        try:
            try:
                self.context.push()
            except self.driver.Error:
                pushed = False
                raise
            return work(*arguments)
        except self.driver.Error as error:
            raise driver_api.failure(f"on {self.device}, {error}") from error
        finally:
            if pushed:
                self.context.pop()

    def wait_until_idle(self) -> None:
        self.run_in_context(self.context.synchronize)

    def __enter__(self) -> Any:
        """Return ``pycuda.driver`` with the context current, for scripts that use PyCUDA directly.

        The package itself uses `run_in_context`, as an interrupt can skip an ``__exit__`` method.
        """
        if forked:
            raise fork_error()
        self.context.push()
        return self.driver

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self.context.pop()
        if error is not None and isinstance(error, self.driver.Error):
            raise driver_api.failure(f"on {self.device}, {error}") from error

    def usable(self, is_finalizing: Any = sys.is_finalizing) -> bool:
        """Return whether a finalizer may call CUDA.

        `is_finalizing` is a default argument because Python may clear the module's globals at exit.
        """
        return not is_finalizing() and not forked


def _after_fork() -> None:
    global forked
    forked = _opened


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
