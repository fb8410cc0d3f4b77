"""Host memory that lies flush against an unreadable page, so that one byte too far is a crash."""

import ctypes
import mmap
from math import prod

import numpy as np

PAGE = mmap.PAGESIZE


def empty(shape, dtype, side):
    """An array whose ``"start"`` or ``"end"`` touches such a page."""
    shape, dtype = shape if isinstance(shape, tuple) else (shape,), np.dtype(dtype)
    size = prod(shape) * dtype.itemsize
    room = -(-size // PAGE) * PAGE
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
    pages[:] = 0xCD
    for fence in (0, PAGE + room):
        at = ctypes.c_void_p(pages.ctypes.data + fence)
        assert ctypes.CDLL(None).mprotect(at, ctypes.c_size_t(PAGE), 0) == 0
    return np.ndarray(shape, dtype, pages, PAGE if side == "start" else PAGE + room - size)


def copy(array, side):
    out = empty(array.shape, array.dtype, side)
    if out.nbytes:
        out.reshape(-1).view(np.uint8)[:] = np.frombuffer(array.tobytes(), np.uint8)
    return out
