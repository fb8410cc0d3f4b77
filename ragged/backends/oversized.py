"""Reusing a host block that is too large for the pool, at no risk of running out of memory.

The last one freed is kept with ``MADV_FREE``, so the system takes its pages whenever it needs
them. They still count as resident until then, and so the block is kept only briefly.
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

# At most one. Each use is one atomic dict operation, as a finalizer may not take a lock.
_kept: dict[object, np.ndarray] = {}
_arrivals: SimpleQueue[object] = SimpleQueue()  # the one queue that a finalizer may use


def block(size: int) -> np.ndarray:
    """At least `size` bytes."""
    with suppress(KeyError):
        kept = _kept.popitem()[1]
        if size <= kept.size <= size + size // 4:
            return kept
        del kept  # before its replacement is allocated
    return np.empty(size, np.uint8)


@cache
def start_keeper() -> bool:
    """Start the thread that drops kept blocks, which a finalizer cannot safely do."""
    if not hasattr(mmap, "MADV_FREE"):
        return False
    try:
        threading.Thread(target=_expire, args=(_arrivals,), name="ragged", daemon=True).start()
    except RuntimeError:  # the interpreter is exiting
        return False
    return True


def keep(idle: np.ndarray) -> None:
    if not start_keeper.cache_info().currsize:  # the block was leased before a fork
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
    global _arrivals
    _arrivals = SimpleQueue()
    start_keeper.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_keeper)
