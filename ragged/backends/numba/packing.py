"""Launching the copies that put rows back to back."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...basics.layouts import (
    Packed,
)
from ..binding import Launcher
from .call import Call, Compiled
from .schedule import (
    write_shares,
)


def _packer(call: Call, write: Compiled) -> Callable[..., np.ndarray]:
    """Return ``pack(data, rows, *rest)``, which allocates a result and fills it with `write`.

    `rows` is the layout of the result, and `rest` holds the arguments specific to that kernel.
    """
    item, shape, allocate = call.item_bytes, call.item_shape, call.empty

    def pack(data: np.ndarray, rows: Packed[np.ndarray], *rest: object) -> np.ndarray:
        out, offsets = allocate((rows.total, *shape), data.dtype), rows.offsets
        arguments = (out, offsets, data, data.nbytes, item, *rest)
        write_shares(write, arguments, offsets.item, len(offsets) - 1, item, out.nbytes)
        return out

    return pack


def copy_spans(call: Call, contiguous: bool) -> Launcher:
    if contiguous:
        pack = _packer(call, call.kernel("packing.copy_spans"))
        return lambda data, spans, rows: pack(data, rows, spans.starts)
    pack = _packer(call, call.kernel("packing.strided", call.word_bytes, False))
    return lambda data, spans, rows: pack(data, rows, spans.stride, spans.starts, 0)


def unpad(call: Call, time_major: bool) -> Launcher:
    if not time_major:
        pack = _packer(call, call.kernel("packing.unpad"))
        return lambda padded, grid, rows: pack(padded, rows, grid.width, grid.at_end)
    pack = _packer(call, call.kernel("packing.strided", call.word_bytes, True))
    return lambda padded, grid, rows: pack(padded, rows, grid.stride, grid.width, grid.at_end)


def spread(call: Call) -> Launcher:
    return _packer(call, call.kernel("packing.spread", call.word_bytes))
