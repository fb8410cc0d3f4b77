"""Starting CUDA, and a GPU's primary context."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

from ....errors import DeviceError
from . import driver_api

_opened = forked = False


def _driver() -> Any:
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
    if forked:
        raise fork_error()
    driver = _driver()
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
    """This thread's GPU. PyTorch is asked if it is running, as it may not have told CUDA yet."""
    if forked or not _opened:
        start_driver()
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is not None and cuda.is_initialized():
        return f"cuda:{cuda.current_device()}"
    return f"cuda:{driver_api.current_ordinal()}"


class Gpu:
    """As a context manager, makes the GPU current on this thread and translates PyCUDA's errors.

    The thread's own context is current again afterwards. One left on PyCUDA's stack would abort
    the process when its thread ends.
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
        _opened = True
        # PyCUDA's destructors warn or abort at exit, on other threads and after fork. They are
        # never run: the driver takes everything back when the process ends.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def __enter__(self) -> Any:
        if forked:
            raise fork_error()
        self.context.push()
        return self.driver

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self.context.pop()
        if error is not None and isinstance(error, self.driver.Error):
            raise driver_api.failure(f"on {self.device}, {error}") from error

    def usable(self, is_finalizing: Any = sys.is_finalizing) -> bool:
        """Whether a finalizer may call CUDA. Globals may be gone by the time one runs."""
        return not is_finalizing() and not forked


def _after_fork() -> None:
    global forked
    forked = _opened


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
