"""One object per GPU: its primary context, its memory and its transfers.

All work goes on the legacy default stream, so a block freed by Python may be handed out again at
once: whatever is queued on it next runs after whatever was queued before.
"""

from __future__ import annotations

import ctypes
import gc
import os
import shutil
import sys
import threading
from typing import Any

import numpy as np

from ...errors import DeviceError
from . import driver_api

pooling = os.environ.get("RAGGED_DEVICE_POOL", "1") != "0"

_SMALLEST_BLOCK = 512
_MOST_LENT_BYTES = 256 << 20

_runtimes: dict[str, Runtime] = {}
_starting = threading.RLock()
_forked = False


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


def _fork_error() -> DeviceError:
    return DeviceError(
        "CUDA cannot be used in a process forked from one that had used it. Start workers with "
        "the 'spawn' method, or keep their arrays on the host and call to_device in the parent."
    )


def require_nvcc() -> None:
    if not shutil.which("nvcc"):
        raise DeviceError(
            "GPU kernels are compiled on first use, and nvcc is not on PATH. Install the CUDA "
            "toolkit and add its bin folder (often /usr/local/cuda/bin) to PATH."
        )


def runtime_of(device: str) -> Runtime:
    if device not in _runtimes:
        with _starting:
            if device not in _runtimes:
                _runtimes[device] = Runtime(device)
    return _runtimes[device]


def cuda_available() -> bool:
    """Whether PyCUDA, a driver, a GPU and nvcc are all there.

    This starts CUDA, which a process forked afterwards cannot use. To learn what is missing,
    call ``to_device`` and read the :class:`DeviceError`.

    >>> device = "cuda" if ragged.cuda_available() else "cpu"
    >>> ragged.array([[2, 7], []], device=device).tolist()
    [[2, 7], []]
    """
    try:
        start_driver("cuda:0")
        require_nvcc()
    except DeviceError:
        return False
    return True


def start_driver(device: str) -> Any:
    if _forked:
        raise _fork_error()
    driver = _driver()
    try:
        driver.init()
        found = driver.Device.count()
    except driver.Error as error:
        if "initialization error" in str(error):
            raise _fork_error() from error
        raise DeviceError(
            f"CUDA found no usable GPU ({error}). Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        ) from error
    if int(device[5:]) >= found:
        raise DeviceError(f"There is no {device}: CUDA sees {found} GPU(s), numbered from 0.")
    return driver


def release_memory() -> None:
    for runtime in [] if _forked else list(_runtimes.values()):
        runtime.release()


class Allocation:
    """Owns a block of device memory. Set `lent` once another library may have work on it."""

    __slots__ = ("lent", "pointer", "runtime", "size")

    def __init__(self, runtime: Runtime, pointer: int, size: int) -> None:
        self.runtime, self.pointer, self.size, self.lent = runtime, pointer, size, False

    def __del__(self) -> None:
        self.runtime.recycle(self.pointer, self.size, self.lent)


class Runtime:
    """As a context manager, makes the GPU current on this thread and translates PyCUDA's errors.

    A context left on PyCUDA's stack aborts the process when its thread ends, so none ever is.
    """

    def __init__(self, device: str) -> None:
        self.device, self.driver = device, start_driver(device)
        try:
            gpu = self.driver.Device(int(device[5:]))
            self.context = gpu.retain_primary_context()
        except self.driver.Error as error:
            raise DeviceError(f"{device} could not be opened ({error}). See nvidia-smi.") from error
        self.name: str = gpu.name()
        self.architecture = "sm_{}{}".format(*gpu.compute_capability())
        self.capacity: int = gpu.total_memory()
        self.kernels: dict[Any, Any] = {}
        self.modules: dict[str, Any] = {}
        self.borrowed: list[Any] = []  # event, size and owner of memory that may still be read
        # Finalizers change these from any thread, so each use is one atomic operation.
        self._blocks: dict[int, Any] = {}
        self._idle: dict[int, list[int]] = {}
        self._lent: list[tuple[int, int]] = []
        # PyCUDA's destructors warn or abort at exit, on other threads and after fork. They are
        # never run: the driver takes everything back when the process ends.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def __enter__(self) -> Any:
        if _forked:
            raise _fork_error()
        self.context.push()
        return self.driver

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self.context.pop()
        if error is not None and isinstance(error, self.driver.Error):
            raise DeviceError(
                f"A CUDA call failed on {self.device}: {error}. After a fault in any library's "
                "kernel, CUDA fails until the process restarts; compute-sanitizer finds the cause."
            ) from error

    def usable(self, is_finalizing: Any = sys.is_finalizing) -> bool:
        """Whether a finalizer may call CUDA. Globals may be gone by the time one runs."""
        return not is_finalizing() and not _forked

    def allocate(self, size: int) -> Allocation | None:
        """`size` bytes, or None if the GPU does not have them."""
        if _forked:
            raise _fork_error()
        if size > self.capacity:
            return None
        if pooling:  # round up to an eighth of a power of two, so that like sizes share blocks
            unit = max(_SMALLEST_BLOCK, 1 << max(size.bit_length() - 4, 0))
            size = -(-size // unit) * unit
            if not self._idle.get(size) and sum(n for _, n in self._lent[:]) > _MOST_LENT_BYTES:
                self._recall()
            try:
                return Allocation(self, self._idle[size].pop(), size)
            except (KeyError, IndexError):
                pass
        pointer = self._new_block(size)
        if pointer is None:
            gc.collect()
            self.release()
            pointer = self._new_block(size)
        return None if pointer is None else Allocation(self, pointer, size)

    def _new_block(self, size: int) -> int | None:
        with self as driver:
            try:
                block = driver.mem_alloc(size)
            except driver.MemoryError:
                return None
            self._blocks[int(block)] = block
            return int(block)

    def recycle(self, pointer: int, size: int, lent: bool) -> None:
        if not self.usable():
            return
        if not pooling:
            with self:
                self._blocks.pop(pointer).free()
        elif lent:
            self._lent.append((pointer, size))
        else:
            self._idle.setdefault(size, []).append(pointer)

    def _recall(self) -> None:
        """Wait for every stream, after which blocks that were lent out are safe to reuse."""
        returned = _drain(self._lent)
        self.synchronize()
        for pointer, size in returned:
            self._idle.setdefault(size, []).append(pointer)

    def release(self) -> None:
        self._recall()
        with self:
            for pointers in list(self._idle.values()):
                for pointer in _drain(pointers):
                    self._blocks.pop(pointer).free()

    def synchronize(self) -> None:
        with self:
            finished = _drain(self.borrowed)
            self.context.synchronize()
            finished.clear()

    def forget_finished(self) -> None:
        """Let go of the foreign memory whose work is done, without waiting for the rest."""
        with self:
            self.borrowed.extend([entry for entry in _drain(self.borrowed) if not entry[0].query()])

    def upload(self, pointer: int, array: np.ndarray) -> None:
        """Queue a copy, after which the caller may change or free `array`."""
        with self as driver:
            # CUDA has read pageable memory by the time the call returns, but not pinned memory.
            pinned = not array.flags.owndata and driver_api.is_pinned(array.ctypes.data)
            (driver.memcpy_htod if pinned else driver.memcpy_htod_async)(pointer, _bytes(array))

    def download(self, array: np.ndarray, pointer: int) -> None:
        if array.nbytes:
            with self as driver:
                finished = _drain(self.borrowed)
                driver.memcpy_dtoh(_bytes(array), pointer)
                finished.clear()


def _drain(shared: list[Any]) -> list[Any]:
    """Take the entries of a list that other threads may be changing."""
    taken = []
    try:
        while True:
            taken.append(shared.pop())
    except IndexError:
        return taken


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


def _after_fork() -> None:
    global _forked, _starting
    _forked, _starting = bool(_runtimes), threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
