"""CUDA streams, and keeping the work of different streams on the same memory in order.

One process-wide counter gives out *stamps*. Work takes a stamp after it is queued, and an event
takes one before it is recorded. So an event covers all of its stream's work that has a lower stamp,
whichever threads queued them, and nothing needs a lock. An event is recorded only when another
stream has to wait for one.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from ctypes import byref, c_int
from threading import get_ident
from typing import Any
from weakref import WeakKeyDictionary

from . import driver_api
from .context import Gpu

next_stamp: Callable[[], int] = itertools.count(1).__next__

_DISABLE_TIMING = 2  # CUevent_flags
_NOT_READY = 600  # CUresult


def _is_captured(gpu: Gpu, stream: int) -> bool:
    if stream <= driver_api.LEGACY_STREAM:  # CUDA cannot capture this one
        return False
    status = c_int()
    gpu.call("cuStreamIsCapturing", stream, byref(status))
    return bool(status.value)


class Event:
    """A CUDA event, which completes when the work queued so far on `stream` has finished.

    An event that is `captured` in a CUDA graph orders only the work of that graph.
    """

    __slots__ = ("_gpu", "captured", "handle")

    def __init__(self, gpu: Gpu, stream: int) -> None:
        self._gpu, self.handle = gpu, 0  # the finalizer reads these even if the next line fails
        self.captured = _is_captured(gpu, stream)
        self.handle = gpu.new_handle("cuEventCreate", _DISABLE_TIMING)
        gpu.call("cuEventRecord", self.handle, stream)

    def hold_back(self, stream: int, gpu: Gpu | None = None) -> None:
        """Make later work on `stream` wait for this event. The host does not wait.

        `gpu` is the stream's GPU, if that is not the event's. CUDA allows no wait into or out of a
        capture. None is needed, because a graph is ordered by the stream that replays it.
        """
        gpu = gpu or self._gpu
        if self.captured == _is_captured(gpu, stream):
            gpu.call("cuStreamWaitEvent", stream, self.handle, 0)

    def is_done(self) -> bool:
        return self.captured or driver_api.function("cuEventQuery")(self.handle) != _NOT_READY

    def __del__(self) -> None:
        if self.handle and self._gpu.usable():
            driver_api.function("cuEventDestroy_v2")(self.handle)


class Stream:
    """A CUDA stream that some other code created. `owner` is an object that keeps it alive.

    Once the stream is closed, its handle may be invalid, and only its last event is used.
    """

    __slots__ = (
        "__weakref__", "_last_event", "_waited_up_to", "gpu", "handle", "is_open", "last_stamp",
        "owner",
    )  # fmt: skip

    def __init__(self, gpu: Gpu, handle: int, owner: Any = None) -> None:
        self.gpu, self.handle, self.owner, self.is_open = gpu, handle, owner, True
        self.last_stamp = 0  # the stamp of the latest work that this package queued here
        self._last_event: tuple[int, Event] | None = None
        self._waited_up_to: WeakKeyDictionary[Stream, int] = WeakKeyDictionary()

    def is_captured(self) -> bool:
        """Whether the stream's work is being recorded as a CUDA graph, rather than run."""
        return _is_captured(self.gpu, self.handle)

    def event_after(self, stamp: int) -> tuple[int, Event]:
        """Return ``(event_stamp, event)`` for an event that follows the work with this `stamp`."""
        last = self._last_event
        if last is None or (last[0] < stamp and self.is_open):
            last = next_stamp(), Event(self.gpu, self.visible_handle())
            if not last[1].captured:
                self._last_event = last
        return last

    def visible_handle(self) -> int:
        """A handle on which the calling thread can queue work that follows this stream's."""
        return self.handle

    def wait_for(self, other: Stream, stamp: int) -> None:
        """Make later work on this stream wait for the work on `other`, up to `stamp`."""
        if other is not self and self._waited_up_to.get(other, 0) < stamp:
            covered, event = other.event_after(stamp)
            event.hold_back(self.handle, self.gpu)
            self._waited_up_to[other] = covered

    def close(self) -> None:
        """Record a final event, after which the CUDA stream may be destroyed."""
        if self.last_stamp:
            self._last_event = self.event_after(self.last_stamp)
        self.is_open, self.owner = False, None


class PerThreadStream(Stream):
    """CUDA's per-thread default stream, of the thread that creates this object.

    On any other thread, the same handle names that thread's own stream. Such a thread goes through
    the legacy stream, which waits for every per-thread stream.
    """

    __slots__ = ("_thread",)

    def __init__(self, gpu: Gpu) -> None:
        super().__init__(gpu, driver_api.PER_THREAD_STREAM)
        self._thread = get_ident()

    def visible_handle(self) -> int:
        return self.handle if get_ident() == self._thread else driver_api.LEGACY_STREAM


class Memory:
    """Keeps an array's memory alive, and records which streams have work queued on it."""

    __slots__ = ("home", "uses")

    def __init__(self, home: Stream) -> None:
        self.home = home  # the stream that writes the memory
        self.uses: dict[Stream, int] = {home: 0}  # the stamp of each stream's latest work on it

    def make_ready_on(self, stream: Stream) -> None:
        """Make `stream` wait until the memory is written, unless it has used the memory before."""
        if stream not in self.uses:
            stream.wait_for(self.home, self.uses[self.home])

    def lend(self) -> None:
        """Note that another library may now queue work on the memory, on any of its streams."""
