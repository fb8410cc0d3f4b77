"""A pool that reuses large blocks of host memory.

The first write to a fresh page costs about as much as a copy itself, so reuse saves time. A *lease*
is the object that owns a block while arrays use it.

No Python code runs when a lease is dropped, because Python ignores a Ctrl-C that arrives in a
finalizer. Instead, weak references with built-in callbacks add the block to the idle ones and wake
a background thread, the *keeper*, which trims the pool to its limit.

An *oversized* block exceeds that limit. The last one freed is kept for `KEPT_SECONDS`, and marked
with ``MADV_FREE``, so the operating system can take its pages back whenever it needs them.
"""

from __future__ import annotations

import ctypes
import itertools
import mmap
import os
import threading
import time
from collections import deque
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any
from weakref import ref

import numpy as np

KEPT_SECONDS = 2.0
# The keeper waits this many seconds before it trims, so that a busy loop can reuse its blocks.
_TRIM_DELAY = 0.02
_MOST_IDLE_BYTES = int(os.environ.get("RAGGED_HOST_POOL_MB", "1024")) << 20
_KEEPS_OVERSIZED = "RAGGED_HOST_POOL_MB" not in os.environ and hasattr(mmap, "MADV_FREE")
_PAGE = 4096

# Arrays start at different offsets within a page to avoid 4K aliasing: a CPU stalls a load that
# follows a store to the same offset in another page, as a copy between aligned arrays always does.
_skews = itertools.cycle([1024, 2560, 1536, 3072, 2048])


class _Ticket(ref[Any]):
    """A weak reference to a lease, which carries the block to `_idle` when the lease is dropped."""

    __slots__ = ("block",)
    block: np.ndarray


# The idle blocks, oldest first. Each access is one atomic operation, so no lock is needed.
_idle: deque[_Ticket] = deque(maxlen=8)
_wakeups: SimpleQueue[object] = SimpleQueue()


class Lease:
    """The owner of `size` bytes of pooled memory.

    The lease is the ``base`` of every array that views the memory, so it outlives those arrays.
    """

    def __init__(self, size: int) -> None:
        self._block = block = _take_or_allocate(size + _PAGE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(block.data))  # quicker than .ctypes
        self.__array_interface__ = {
            "data": (address + (next(_skews) - address) % _PAGE, False),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }
        if (_KEEPS_OVERSIZED or block.size <= _MOST_IDLE_BYTES) and _start_keeper():
            ticket = _Ticket(self, _idle.append)
            ticket.block = block
            self._references = ticket, ref(self, _wakeups.put)


def _take(ticket: _Ticket) -> bool:
    """Remove a block from the idle ones. Returns False if another thread took it first."""
    try:
        _idle.remove(ticket)
    except ValueError:
        return False
    return True


def _take_or_allocate(size: int) -> np.ndarray:
    """Return an idle block of `size` to ``1.25 * size`` bytes, or else allocate a new one."""
    found = next(
        (x for x in list(_idle)[::-1] if size <= x.block.size <= size + size // 4 and _take(x)),
        None,
    )
    if found is not None:
        return found.block
    _trim(oversized_to_keep=int(size <= _MOST_IDLE_BYTES))
    try:
        return np.empty(size, np.uint8)
    except MemoryError:
        release()
        return np.empty(size, np.uint8)


def _trim(oversized_to_keep: int) -> None:
    """Free the oldest idle blocks, until the others are within the limits."""
    room = _MOST_IDLE_BYTES
    for ticket in list(_idle)[::-1]:
        if ticket.block.size > _MOST_IDLE_BYTES:
            oversized_to_keep -= 1
            is_kept = oversized_to_keep >= 0
        else:
            room -= ticket.block.size
            is_kept = room >= 0
        if not is_kept:
            _take(ticket)


def _offer_oversized_pages() -> bool:
    """Let the system take the pages of an oversized idle block. Returns whether there is one."""
    for ticket in list(_idle):
        if ticket.block.size > _MOST_IDLE_BYTES and _take(ticket):
            start = ticket.block.ctypes.data
            head = -start % mmap.PAGESIZE
            size = (ticket.block.size - head) // mmap.PAGESIZE * mmap.PAGESIZE
            pages = ctypes.c_void_p(start + head), ctypes.c_size_t(size)
            if not ctypes.CDLL(None).madvise(*pages, mmap.MADV_FREE):
                _idle.append(ticket)
                return True
    return False


def _run_keeper(wakeups: SimpleQueue[object]) -> None:
    deadline = None  # for freeing an oversized block
    while True:
        with suppress(Empty):
            wakeups.get(timeout=None if deadline is None else max(deadline - time.monotonic(), 0))
            time.sleep(_TRIM_DELAY)
            while True:
                wakeups.get_nowait()
        now = time.monotonic()
        _trim(oversized_to_keep=int(deadline is None or now < deadline))
        deadline = (deadline or now + KEPT_SECONDS) if _offer_oversized_pages() else None


@cache
def _start_keeper() -> bool:
    """Start the keeper once. Without it, blocks are freed at once instead of being pooled."""
    try:
        threading.Thread(target=_run_keeper, args=(_wakeups,), name="ragged", daemon=True).start()
    except RuntimeError:
        return False
    return True


def release() -> None:
    """Free all idle blocks."""
    _idle.clear()


def _after_fork() -> None:
    """Reset the pool in a forked child, which does not inherit the keeper thread."""
    global _wakeups
    _wakeups = SimpleQueue()
    _start_keeper.cache_clear()
    release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
