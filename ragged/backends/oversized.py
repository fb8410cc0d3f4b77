"""A one-entry cache for blocks of host memory that are too large for the pool in host_memory.py.

The most recently freed block is kept for reuse, and marked with ``MADV_FREE``. The operating system
can then reclaim its pages whenever it needs them, so the cache cannot make the machine run out of
memory. The pages count as resident until they are reclaimed, so a background thread, the *keeper*,
drops the block after `KEPT_SECONDS`.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue

import numpy as np

KEPT_SECONDS = 2.0

# The cached block, if there is one, under a unique key. `keep` runs in a finalizer, where taking a
# lock could deadlock, so every access is a single atomic dict operation.
_kept: dict[object, np.ndarray] = {}
# Sends the key of each newly cached block to the keeper. SimpleQueue is the only queue that is safe
# to use in a finalizer.
_arrivals: SimpleQueue[object] = SimpleQueue()


def block(size: int) -> np.ndarray:
    """Return at least `size` bytes: the cached block if it is a close fit, or else a new one."""
    with suppress(KeyError):
        kept = _kept.popitem()[1]
        if size <= kept.size <= size + size // 4:
            return kept
        del kept  # free it before its replacement is allocated
    return np.empty(size, np.uint8)


@cache
def start_keeper() -> bool:
    """Start the keeper thread once, and return whether blocks can be cached.

    This must be called before `keep`, because a finalizer cannot safely start a thread.
    """
    if not hasattr(mmap, "MADV_FREE"):
        return False
    try:
        threading.Thread(target=_expire, args=(_arrivals,), name="ragged", daemon=True).start()
    except RuntimeError:  # the interpreter is exiting
        return False
    return True


def keep(idle: np.ndarray) -> None:
    """Cache the freed block `idle`, replacing any other. This is called from a finalizer."""
    # A forked child has no keeper yet, but may free a block that its parent allocated.
    if not start_keeper.cache_info().currsize:
        return
    head = -idle.ctypes.data % mmap.PAGESIZE
    size = (idle.size - head) // mmap.PAGESIZE * mmap.PAGESIZE
    pages = ctypes.c_void_p(idle.ctypes.data + head), ctypes.c_size_t(size)
    if ctypes.CDLL(None).madvise(*pages, mmap.MADV_FREE):
        return
    release()
    _kept[key := object()] = idle
    _arrivals.put(key)


def _expire(arrivals: SimpleQueue[object]) -> None:
    """The keeper's loop: drop the cached block if no newer one arrives for `KEPT_SECONDS`."""
    key = None
    while True:
        try:
            key = arrivals.get(timeout=None if key is None else KEPT_SECONDS)
        except Empty:
            _kept.pop(key, None)
            key = None


def release() -> None:
    _kept.clear()


def _forget_keeper() -> None:
    """Reset the state in a forked child, which does not inherit the keeper thread."""
    global _arrivals
    _arrivals = SimpleQueue()
    start_keeper.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_keeper)
