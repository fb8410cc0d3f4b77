"""One object for each GPU: the stream that a thread's work goes to, its memory and its copies."""

from __future__ import annotations

import ctypes
import gc
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ....basics.dtypes import DType
from ....errors import DeviceError
from . import context, driver_api
from .driver_api import LEGACY_STREAM, PER_THREAD_STREAM, Event
from .pool import Pool, drain
from .streams import Memory, Stream, tick

Allocator: TypeAlias = Callable[[tuple[int, ...], DType, Stream], tuple[int, Memory]]
"""Another library's: a pointer for an array's shape and dtype, good for use on that stream."""

_MOST_KEPT_STREAMS = 16
_MOST_BORROWED, _MOST_BORROWED_BYTES = 16, 16 << 20
_STAGING_BYTES = 1 << 16

_runtimes: dict[str, Runtime] = {}
_starting = threading.RLock()


class Borrowed(NamedTuple):
    """Foreign memory that no array holds, until the work on it is done."""

    events: list[Event]
    size: int
    owner: Any


class _Choice(threading.local):
    stream: Stream
    allocator: Allocator | None = None

    def __init__(self, stream: Stream) -> None:
        self.stream = stream


class Runtime(context.Gpu):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.legacy = Stream(self, LEGACY_STREAM)
        self.chosen, self.pool = _Choice(self.legacy), Pool(self)
        self.kernels: dict[Any, int] = {}
        self.modules: dict[str, int] = {}
        self.borrowed: list[Borrowed] = []
        self._lasting = {0: self.legacy, LEGACY_STREAM: self.legacy}
        self._kept: dict[int, Stream] = {}  # those that we keep alive, but no thread has chosen
        self._staging: list[np.ndarray] = []

    def lasting_stream(self, handle: int) -> Stream:
        """For a stream that is never destroyed."""
        return self._lasting.get(handle) or self._lasting.setdefault(handle, Stream(self, handle))

    def lasts(self, stream: Stream) -> bool:
        return self._lasting.get(stream.handle) is stream

    @contextmanager
    def using(self, stream: Stream, allocator: Allocator | None = None) -> Iterator[None]:
        chosen = self.chosen
        before = chosen.stream, chosen.allocator
        chosen.stream, chosen.allocator = stream, allocator
        try:
            yield
        finally:
            chosen.stream, chosen.allocator = before

    @contextmanager
    def using_mortal(self, handle: int, owner: Any) -> Iterator[None]:
        """For a stream that lives as long as its `owner` or, with none, only until the end."""
        stream = self._kept.pop(handle, None) or Stream(self, handle, owner)
        try:
            with self.using(stream):
                yield
        finally:
            if stream.owner is None or self._kept.setdefault(handle, stream) is not stream:
                stream.close()
            self._close_kept(_MOST_KEPT_STREAMS)

    def _close_kept(self, spared: int) -> None:
        for handle in list(self._kept)[: -spared or None]:
            if (stream := self._kept.pop(handle, None)) is not None:
                stream.close()

    def allocate(self, shape: tuple[int, ...], dtype: DType, size: int) -> tuple[int, Memory]:
        chosen = self.chosen
        if context.forked:
            raise context.fork_error()
        if self.borrowed:
            self.forget_finished()
        if chosen.allocator is not None:
            return chosen.allocator(shape, dtype, chosen.stream)
        block = self.pool.allocate(size, chosen.stream) if size <= self.capacity else None
        if block is None and size <= self.capacity:
            gc.collect()
            self.release()
            block = self.pool.allocate(size, chosen.stream)
        if block is None:
            raise MemoryError(
                f"A {dtype} result of shape {shape} needs {size / 2**30:,.2f} GiB, more than "
                f"{self.device} has free. Delete other arrays, or work on fewer rows at a time."
            )
        return block.pointer, block

    def queue(self, work: Callable[[int], object], memories: Sequence[Memory | None]) -> None:
        """Call `work` with this thread's stream, in order with all that wrote these `memories`."""
        stream = self.chosen.stream
        with self:
            for memory in memories:
                if memory is not None:
                    memory.prepare(stream)
            work(stream.handle)
        stamp = stream.busy = tick()
        for memory in memories:
            if memory is not None:
                memory.uses[stream] = stamp

    def copy(self, call: str, memories: Sequence[Memory | None], *arguments: Any) -> None:
        self.queue(lambda stream: driver_api.call(call, *arguments, stream), memories)

    def upload(self, pointer: int, array: np.ndarray, memory: Memory | None) -> None:
        """Queue a copy, after which the caller may change or free `array`."""
        source = array.ctypes.data
        self.copy("cuMemcpyHtoDAsync_v2", [memory], pointer, source, array.nbytes)
        with self:  # CUDA has read pageable memory by now, but not pinned memory
            if driver_api.is_pinned(source):
                driver_api.call("cuStreamSynchronize", self.chosen.stream.handle)

    def download(self, array: np.ndarray, pointer: int, memory: Memory | None) -> None:
        def fetch(stream: int) -> None:
            if stream == LEGACY_STREAM:
                driver_api.call("cuMemcpyDtoH_v2", to, pointer, size)
                return
            # A copy to pageable memory may or may not wait, so a small one goes through pinned.
            staging = self._pinned() if size <= _STAGING_BYTES else array
            driver_api.call("cuMemcpyDtoHAsync_v2", staging.ctypes.data, pointer, size, stream)
            driver_api.call("cuStreamSynchronize", stream)
            if staging is not array:
                ctypes.memmove(to, staging.ctypes.data, size)
                self._staging.append(staging)

        to, size = array.ctypes.data, array.nbytes
        self.queue(fetch, [memory])
        if self.borrowed:
            self.forget_finished(always=True)

    def _pinned(self) -> np.ndarray:
        try:
            return self._staging.pop()
        except IndexError:
            return self.driver.pagelocked_empty(_STAGING_BYTES, np.uint8)

    def forget_finished(self, always: bool = False) -> None:
        """Let go of the foreign memory whose work is done, once there is enough to matter."""
        sizes = [entry.size for entry in self.borrowed[:]]
        if always or len(sizes) > _MOST_BORROWED or sum(sizes) > _MOST_BORROWED_BYTES:
            with self:  # the owners' destructors may need the context too
                self.borrowed.extend(
                    [x for x in drain(self.borrowed) if not all(map(Event.is_done, x.events))]
                )

    def synchronize(self) -> None:
        with self:
            self.context.synchronize()
        self.forget_finished(always=True)

    def release(self) -> None:
        self._close_kept(0)
        self.pool.release()
        self.forget_finished(always=True)


def runtime_of(device: str) -> Runtime:
    if device not in _runtimes:
        with _starting:
            if device not in _runtimes:
                _runtimes[device] = Runtime(device)
    return _runtimes[device]


def _handle_of(stream: Any) -> int:
    if protocol := getattr(stream, "__cuda_stream__", None):
        return int((protocol() if callable(protocol) else protocol)[1])
    names = ("cuda_stream", "ptr", "handle")  # older PyTorch, older CuPy, and PyCUDA
    handle = next((getattr(stream, name) for name in names if hasattr(stream, name)), stream)
    if isinstance(handle, ctypes.c_void_p):
        handle = handle.value or 0
    if isinstance(handle, (bool, float, str)) or not hasattr(handle, "__int__") or int(handle) < 0:
        raise TypeError(
            "stream takes a PyCUDA, PyTorch or CuPy stream, an object with __cuda_stream__, or a "
            f"handle, not {stream!r}."
        )
    return int(handle)


@contextmanager
def use_stream(stream: Any) -> Iterator[None]:
    handle, kind = _handle_of(stream), type(stream)
    library = kind.__module__.partition(".")[0] if kind.__name__ == "Stream" else ""
    if library == "torch":
        runtime = runtime_of(f"cuda:{stream.device.index}")
    elif handle <= PER_THREAD_STREAM:  # these name a stream of whichever GPU is current
        runtime = runtime_of(context.current_device())
    else:
        context.start_driver()
        stream_context, ordinal = driver_api.stream_context(handle)
        runtime = runtime_of(f"cuda:{ordinal}")
        if stream_context != runtime.context.handle:
            raise DeviceError(
                "The stream is not in its GPU's primary context. With PyCUDA, import "
                "pycuda.autoprimaryctx in place of pycuda.autoinit."
            )
    chosen = runtime.chosen.stream
    if library == "torch" or handle < PER_THREAD_STREAM:  # PyTorch never destroys a stream
        block = runtime.using(runtime.lasting_stream(handle))
    elif chosen.handle == handle:
        block = runtime.using(chosen)
    else:
        owns = library in ("pycuda", "cupy") and handle != PER_THREAD_STREAM
        block = runtime.using_mortal(handle, stream if owns else None)
    with block:
        yield


def release_memory() -> None:
    for runtime in [] if context.forked else list(_runtimes.values()):
        runtime.release()


def _after_fork() -> None:
    global _starting
    _starting = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
