"""`Runtime`, which allocates one GPU's memory and queues its work on each thread's stream."""

from __future__ import annotations

import ctypes
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ....basics.dtypes import DType
from ....errors import DeviceError
from . import capture, context, driver_api
from .driver_api import LEGACY_STREAM, PER_THREAD_STREAM
from .pool import Pool, drain
from .staging import LARGEST_STAGED, UploadStaging
from .streams import Event, Memory, PerThreadStream, Stream, next_stamp

Allocator: TypeAlias = Callable[[tuple[int, ...], DType, Stream], tuple[int, Memory]]
"""Another library's allocator. It returns a pointer and its owner, for use on the given stream."""

_MOST_KEPT_STREAMS = 16
# When the number or the size of `Borrowed` entries exceeds its limit,
# `Runtime.drop_finished_borrows` asks CUDA which of them can be released.
_MOST_BORROWED, _MOST_BORROWED_BYTES = 16, 16 << 20
_STAGING_BYTES = 1 << 16

_starting = threading.RLock()


class Borrowed(NamedTuple):
    """Another library's memory that no array uses now. It is held until `events` complete."""

    events: list[Event]
    size: int
    owner: Any


class _ThreadChoice(threading.local):
    """The stream that a thread's work goes to, and the allocator that replaces the pool, if any."""

    stream: Stream
    allocator: Allocator | None = None

    def __init__(self, stream: Stream) -> None:
        self.stream = stream


class _PermanentStreams(dict[int, Stream]):
    """The one `Stream` object for each CUDA stream that is never destroyed, by handle."""

    def __init__(self, legacy: Stream) -> None:
        super().__init__({0: legacy, LEGACY_STREAM: legacy})
        self._gpu = legacy.gpu

    def __missing__(self, handle: int) -> Stream:
        return self.setdefault(handle, Stream(self._gpu, handle))


class using:
    """Inside this block, the thread uses `stream` and `allocator` for its work on one GPU."""

    __slots__ = ("_before", "_chosen", "_inside")

    def __init__(
        self, runtime: Runtime, stream: Stream, allocator: Allocator | None = None
    ) -> None:
        self._chosen, self._inside = runtime.chosen, (stream, allocator)

    def __enter__(self) -> None:
        chosen = self._chosen
        self._before = chosen.stream, chosen.allocator
        chosen.stream, chosen.allocator = self._inside

    def __exit__(self, *error: object) -> None:
        self._chosen.stream, self._chosen.allocator = self._before


class Runtime(context.Gpu):
    """The package's state for one GPU: its streams, memory and loaded kernels."""

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.legacy = Stream(self, LEGACY_STREAM)
        self.chosen, self.pool = _ThreadChoice(self.legacy), Pool(self)
        self.kernels: dict[Any, int] = {}  # function handles, by file, name and macro values
        self.modules: dict[str, int] = {}  # module handles, by source text
        self.borrowed: list[Borrowed] = []
        self.permanent_streams = _PermanentStreams(self.legacy)
        # Streams of recent `ragged.stream` blocks, kept open so that reusing one costs no event.
        self._kept: dict[int, Stream] = {}
        self._staging: list[np.ndarray] = []  # unused page-locked buffers, for small downloads
        self._uploads = UploadStaging(self)
        # Gives PyTorch's current stream as a handle, or 0 until PyTorch has been seen on this GPU.
        self.pytorch_stream: Callable[[], int] = int

    @contextmanager
    def using_temporary_stream(self, handle: int, owner: Any) -> Iterator[None]:
        """Use a stream that lives as long as `owner` or, if that is None, until the block ends."""
        stream = self._kept.pop(handle, None) or (
            PerThreadStream(self) if handle == PER_THREAD_STREAM else Stream(self, handle, owner)
        )
        try:
            with using(self, stream):
                yield
        finally:
            if stream.owner is None or self._kept.setdefault(handle, stream) is not stream:
                stream.close()
            self._close_kept_streams(_MOST_KEPT_STREAMS)

    def _close_kept_streams(self, newest_to_keep: int) -> None:
        for handle in list(self._kept)[: -newest_to_keep or None]:
            if (stream := self._kept.pop(handle, None)) is not None:
                stream.close()

    def allocate(self, shape: tuple[int, ...], dtype: DType, size: int) -> tuple[int, Memory]:
        """Return a pointer to `size` bytes for this thread's stream, and the memory's owner."""
        chosen = self.chosen
        if context.forked:
            raise context.fork_error()
        if self.borrowed:
            self.drop_finished_borrows()
        if chosen.allocator is not None:
            return chosen.allocator(shape, dtype, chosen.stream)
        may_capture = chosen.stream is not self.legacy or self.pytorch_stream()
        if may_capture and capture.is_underway(chosen.stream):
            return capture.allocate(size, chosen.stream)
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

    def queue(
        self, name: str, memories: Sequence[Memory | None], *arguments: Any,
        after_stream: tuple[Any, ...] = (),
    ) -> None:  # fmt: skip
        """Call the driver's ``name(*arguments, stream, *after_stream)`` with this thread's stream.

        Every launch and asynchronous copy passes through here. The work is ordered after whatever
        wrote `memories`, and is recorded in them so that they are not reused too early.
        """
        stream = self.chosen.stream
        for memory in memories:
            if memory is not None and stream not in memory.uses:
                memory.make_ready_on(stream)
        try:
            self.call(name, *arguments, stream.handle, *after_stream)
        finally:  # an interrupt may arrive after the work has been queued
            stamp = stream.last_stamp = next_stamp()
            for memory in memories:
                if memory is not None:
                    memory.uses[stream] = stamp

    def upload(
        self, pointer: int, array: np.ndarray, memory: Memory | None, non_blocking: bool = False
    ) -> None:
        """Queue a copy to the GPU. The caller may free `array` as soon as it returns.

        The caller may also change it then, unless it is page-locked and `non_blocking` is true.
        """
        stream, source, size = self.chosen.stream, array.ctypes.data, array.nbytes

        def queue_copy(address: int) -> None:
            self.queue("cuMemcpyHtoDAsync_v2", [memory], pointer, address, size)

        if size <= LARGEST_STAGED:
            self._uploads.send(array, stream, queue_copy)
            return
        queue_copy(source)
        # CUDA has read pageable memory by now, but reads page-locked memory when the copy runs.
        if not self.run_in_context(driver_api.is_pinned, source):
            return
        if non_blocking:
            self.borrowed.append(Borrowed([stream.event_after(stream.last_stamp)[1]], size, array))
        else:
            self.call("cuStreamSynchronize", stream.handle)

    def download(self, array: np.ndarray, pointer: int, memory: Memory | None) -> None:
        """Copy from the GPU into `array`, and wait for the copy."""
        stream, to, size = self.chosen.stream, array.ctypes.data, array.nbytes
        self._require_no_capture()
        if stream.handle == LEGACY_STREAM:
            if memory is not None:
                memory.make_ready_on(stream)
            self.call("cuMemcpyDtoH_v2", to, pointer, size)
        else:
            # CUDA may or may not wait during a copy to pageable memory. A small copy goes through
            # page-locked memory instead, so that it waits exactly once.
            staging = self._staging_buffer() if size <= _STAGING_BYTES else array
            self.queue("cuMemcpyDtoHAsync_v2", [memory], staging.ctypes.data, pointer, size)
            self.call("cuStreamSynchronize", stream.handle)
            if staging is not array:
                ctypes.memmove(to, staging.ctypes.data, size)
                self._staging.append(staging)
        if self.borrowed:
            self.drop_finished_borrows(always=True)

    def _require_no_capture(self) -> None:
        if capture.is_underway(self.chosen.stream):
            raise capture.refusal()

    def _staging_buffer(self) -> np.ndarray:
        try:
            return self._staging.pop()
        except IndexError:
            return self.pinned_bytes(_STAGING_BYTES)

    def drop_finished_borrows(self, always: bool = False) -> None:
        """Release the borrowed memory whose GPU work has finished.

        Unless `always` is true, this does nothing until the borrowed memory exceeds a limit.
        """

        def keep_unfinished() -> None:
            self.borrowed.extend(
                [x for x in drain(self.borrowed) if not all(map(Event.is_done, x.events))]
            )

        sizes = [entry.size for entry in self.borrowed[:]]
        is_due = always or len(sizes) > _MOST_BORROWED or sum(sizes) > _MOST_BORROWED_BYTES
        if is_due and not capture.is_underway(self.chosen.stream):  # which a query would spoil
            self.run_in_context(keep_unfinished)  # the owners' destructors may need the context

    def synchronize(self) -> None:
        self._require_no_capture()
        self.wait_until_idle()
        self.drop_finished_borrows(always=True)

    def release(self) -> None:
        """Give up the streams and memory that are kept only for reuse."""
        self._require_no_capture()
        self._close_kept_streams(0)
        self.pool.release()
        self.drop_finished_borrows(always=True)


class _Runtimes(dict[str, Runtime]):
    def __missing__(self, device: str) -> Runtime:
        with _starting:
            if device not in self:
                self[device] = Runtime(device)
            return self[device]


_runtimes = _Runtimes()
runtime_of: Callable[[str], Runtime] = _runtimes.__getitem__
"""The runtime of a device such as ``"cuda:0"``. The first lookup opens the GPU."""


def is_capturing(device: str) -> bool:
    """Whether this thread's work on `device` is being recorded as a CUDA graph, rather than run."""
    runtime = _runtimes.get(device)
    if runtime is None or (
        runtime.chosen.stream is runtime.legacy and not runtime.pytorch_stream()
    ):
        return False
    return capture.is_underway(runtime.chosen.stream)


def _handle_of(stream: Any) -> int:
    torch = sys.modules.get("torch")
    if torch and type(stream) is torch.Stream and stream.device.type == "cuda":
        # This class, which torch.accelerator returns, has no handle in older versions of PyTorch.
        stream = torch.cuda.Stream(
            stream_id=stream.stream_id,
            device_index=stream.device_index,
            device_type=stream.device_type,
        )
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
    """Implements `ragged.stream`: finds the stream's GPU, and how long the stream will live."""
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
        if stream_context != runtime.context_handle:
            raise DeviceError(
                "The stream is not in its GPU's primary context. With PyCUDA, import "
                "pycuda.autoprimaryctx in place of pycuda.autoinit."
            )
    chosen = runtime.chosen.stream
    block: AbstractContextManager[None]
    # PyTorch never destroys a stream, but the per-thread handle names another one on each thread.
    if handle < PER_THREAD_STREAM or (library == "torch" and handle != PER_THREAD_STREAM):
        block = using(runtime, runtime.permanent_streams[handle])
    elif chosen.handle == handle:
        block = using(runtime, chosen)
    else:
        keeps_alive = library in ("pycuda", "cupy") and handle != PER_THREAD_STREAM
        block = runtime.using_temporary_stream(handle, stream if keeps_alive else None)
    with block:
        yield


def open_runtimes() -> list[Runtime]:
    """The runtimes of the GPUs that this process has used and still can. Does not start CUDA."""
    return [] if context.forked else list(_runtimes.values())


def release_memory() -> None:
    for runtime in open_runtimes():
        runtime.release()


def _after_fork() -> None:
    global _starting
    _starting = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
