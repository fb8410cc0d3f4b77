"""Reusing a host block that is too large for the pool, at no risk of running out of memory.

The last one freed is kept with ``MADV_FREE``, so the system takes its pages whenever it needs
them. They still count as resident until then, and so the block is kept only briefly.
"""

from __future__ import annotations

import _thread
import ctypes
import mmap
import time
from contextlib import suppress

import numpy as np

KEPT_SECONDS = 2.0

# At most one. Each use is one atomic dict operation, as a finalizer may not take a lock.
_kept: dict[object, np.ndarray] = {}


def block(size: int) -> np.ndarray:
    """At least `size` bytes."""
    with suppress(KeyError):
        kept = _kept.popitem()[1]
        if size <= kept.size <= size + size // 4:
            return kept
        del kept  # before its replacement is allocated
    return np.empty(size, np.uint8)


def keep(idle: np.ndarray) -> None:
    if not hasattr(mmap, "MADV_FREE"):
        return
    head = -idle.ctypes.data % mmap.PAGESIZE
    size = (idle.size - head) // mmap.PAGESIZE * mmap.PAGESIZE
    pages = ctypes.c_void_p(idle.ctypes.data + head), ctypes.c_size_t(size)
    if ctypes.CDLL(None).madvise(*pages, mmap.MADV_FREE):
        return
    release()
    _kept[key := object()] = idle
    try:
        _thread.start_new_thread(_expire, (key,))  # `threading` would take locks
    except RuntimeError:  # the interpreter is exiting
        release()


def _expire(key: object) -> None:
    time.sleep(KEPT_SECONDS)
    _kept.pop(key, None)


def release() -> None:
    _kept.clear()
