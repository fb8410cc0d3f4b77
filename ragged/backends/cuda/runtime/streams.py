"""Streams, and the order of the work that they do on a piece of memory.

One clock stamps work after it is queued, and events before they are recorded. So an event covers
all of its stream's work that has a lower stamp, whichever threads queued them, and nothing needs a
lock. An event is recorded only when another stream asks for one.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from .context import Gpu
from .driver_api import Event

tick: Callable[[], int] = itertools.count(1).__next__


class Stream:
    """`owner` keeps the handle valid. Once closed, only the stream's last event is used."""

    __slots__ = ("__weakref__", "_followed", "_mark", "busy", "gpu", "handle", "is_open", "owner")

    def __init__(self, gpu: Gpu, handle: int, owner: Any = None) -> None:
        self.gpu, self.handle, self.owner, self.is_open = gpu, handle, owner, True
        self.busy = 0  # the stamp of our latest work on it
        self._mark: tuple[int, Event] | None = None
        self._followed: WeakKeyDictionary[Stream, int] = WeakKeyDictionary()

    def mark(self, stamp: int) -> tuple[int, Event]:
        """An event that covers the work with this stamp, and its own stamp."""
        mark = self._mark
        if mark is None or (mark[0] < stamp and self.is_open):
            with self.gpu:
                self._mark = mark = tick(), Event(self.gpu, self.handle)
        return mark

    def follow(self, other: Stream, stamp: int) -> None:
        """Make later work here wait for `other`'s, up to `stamp`."""
        if other is not self and self._followed.get(other, 0) < stamp:
            covered, event = other.mark(stamp)
            with self.gpu:
                event.hold_back(self.handle)
            self._followed[other] = covered

    def close(self) -> None:
        """After this the stream may be destroyed."""
        if self.busy:
            self.mark(self.busy)
        self.is_open, self.owner = False, None


class Memory:
    """What keeps an array's memory alive. It knows the streams that have work on it."""

    __slots__ = ("home", "uses")

    def __init__(self, home: Stream, stamp: int = 0) -> None:
        self.home = home  # the stream that writes it
        self.uses: dict[Stream, int] = {home: stamp}

    def prepare(self, stream: Stream) -> None:
        """Call this before queueing work on the memory, and stamp `uses` afterwards."""
        if stream not in self.uses:
            stream.follow(self.home, self.uses[self.home])

    def lend(self) -> None:
        """Another library may now queue work on it, on streams that we know nothing of."""
