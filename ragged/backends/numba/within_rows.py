"""Launching the copies that keep items in their rows."""

from __future__ import annotations

import numpy as np

from ...basics.layouts import (
    Packed,
)
from ..binding import Launcher
from .call import Call
from .fills import pattern_of, whole_item
from .kernels.constants import (
    STREAM_FROM,
)
from .schedule import (
    write_shares,
)

_NARROW_WINDOW = 4  # items


def reverse(call: Call) -> Launcher:
    write, item, allocate = (
        call.kernel("within_rows.reverse", call.word_bytes),
        call.item_bytes,
        call.empty,
    )

    def launch(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        out = allocate(data.shape, data.dtype)
        write_shares(
            write, (out, data, offsets, item), offsets.item, len(offsets) - 1, item, out.nbytes
        )
        return out

    return launch


def shift(call: Call, per_row: bool, by_one: bool) -> Launcher:
    item, shape, allocate = call.item_bytes, call.item_shape, call.empty
    one_step = call.kernel("within_rows.shift_by_one", call.word_bytes) if by_one else None
    general = call.kernel("within_rows.shift", not per_row) if call.large or not by_one else None

    def launch(
        data: np.ndarray, offsets: np.ndarray, by: np.ndarray | int, fill: np.ndarray,
        target: Packed[np.ndarray] | None,
    ) -> np.ndarray:  # fmt: skip
        out = allocate(data.shape if target is None else (target.total, *shape), data.dtype)
        rows, size = offsets if target is None else target.offsets, out.nbytes
        arguments: tuple[object, ...] = (out, data, data.nbytes, offsets, item, by)
        # The general kernel is quicker on very long rows, as its stores bypass the cache.
        if general is not None and (one_step is None or size >= STREAM_FROM * len(offsets)):
            write, arguments = general, (*arguments, rows, *pattern_of(fill, shape))
        else:
            assert one_step is not None
            write, arguments = one_step, (*arguments, whole_item(fill, shape))
        write_shares(write, arguments, rows.item, len(offsets) - 1, item, size)
        return out

    return launch


def windows(call: Call, size: int, start: int) -> Launcher:
    item, shape = call.item_bytes, call.item_shape
    is_narrow = call.word_bytes and 0 < size <= _NARROW_WINDOW and abs(start) <= _NARROW_WINDOW
    write = call.kernel(
        *("within_rows.narrow_windows", item, size) if is_narrow else ("within_rows.windows",)
    )

    def launch(
        data: np.ndarray, offsets: np.ndarray, _: int, __: int, fill: np.ndarray
    ) -> np.ndarray:
        out = call.empty((len(data), size, *shape), data.dtype)
        rest = (
            (start, whole_item(fill, shape))
            if is_narrow
            else (item, size, start, *pattern_of(fill, shape))
        )
        arguments = (out, data, data.nbytes, offsets, *rest)
        write_shares(write, arguments, offsets.item, len(offsets) - 1, item * size, out.nbytes)
        return out

    return launch
