"""Page-locked memory that small uploads pass through.

CUDA may wait for the stream during a copy from pageable memory, and never does for page-locked.
"""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from .context import Gpu
from .streams import Event, Stream

LARGEST_STAGED = 1 << 16  # bytes
_CHUNK_BYTES = 1 << 20
_ALIGNMENT = 64


class _Chunk:
    """A buffer that is filled from front to back, so that many uploads need only one event."""

    __slots__ = ("address", "events", "used", "uses")

    def __init__(self, address: int) -> None:
        self.address, self.used = address, 0
        self.uses: dict[Stream, int] = {}  # the stamp of each stream's latest copy from it
        self.events: list[Event] = []  # once it is full, these follow the copies


class UploadStaging:
    """One GPU's chunks. A thread takes a chunk off its list to use it, so none needs a lock."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._open: list[_Chunk] = []  # each has room for the largest upload
        self._full: deque[_Chunk] = deque()  # oldest first

    def send(self, array: np.ndarray, stream: Stream, queue_copy: Callable[[int], None]) -> None:
        """Stage `array`, and call `queue_copy` with its address to queue the copy on `stream`."""
        chunk = self._take()
        address = chunk.address + chunk.used
        ctypes.memmove(address, array.ctypes.data, array.nbytes)
        chunk.used += array.nbytes + -array.nbytes % _ALIGNMENT
        queue_copy(address)  # if this raises, the chunk is never used again, which is safe
        chunk.uses[stream] = stream.last_stamp
        if chunk.used + LARGEST_STAGED <= _CHUNK_BYTES:
            self._open.append(chunk)
        else:
            chunk.events = [each.event_after(stamp)[1] for each, stamp in chunk.uses.items()]
            self._full.append(chunk)

    def _take(self) -> _Chunk:
        with suppress(IndexError):
            return self._open.pop()
        with suppress(IndexError):
            oldest = self._full.popleft()
            if all(map(Event.is_done, oldest.events)):
                return _Chunk(oldest.address)
            self._full.appendleft(oldest)
        return _Chunk(self._gpu.pinned_bytes(_CHUNK_BYTES).ctypes.data)
