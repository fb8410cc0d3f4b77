"""Launchers that count flags and select flagged items. A flag is a byte, true unless it is 0."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from ...basics.dtypes import (
    BOOL,
    INT64,
    DType,
    widened,
)
from ...basics.layouts import (
    Plan,
)
from .. import numpy as numpy_backend
from .. import threads
from ..binding import Launcher
from ..host_memory import empty
from .call import Call, Compiled
from .kernels.constants import (
    FLAG_BLOCK_WORDS,
)
from .schedule import (
    ROW_COST,
    split_range,
    write_shares,
)


def _counter(call: Call, running: bool) -> Callable[..., tuple[np.ndarray, int, int]]:
    """Return ``counted(flags, offsets)``, which counts the true flags in each row.

    The function returns the counts, the least count and the greatest count. If `running`, the
    counts are cumulative and start at index 1, so that they can serve as offsets.

    The flags are packed into 64-bit words, each stored beside a count of the true flags before it.
    A row of any length then takes the same few steps.
    """
    pack, count = call.kernel("flags.pack_bits"), call.kernel("flags.count_in_rows", running)

    def counted(flags: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, int, int]:
        rows, size = len(offsets) - 1, len(flags)
        words, out = call.empty((size // 64 + 1, 2), INT64), call.empty((rows + running,), INT64)
        blocks = len(words) // FLAG_BLOCK_WORDS + 1
        before_block = np.zeros(blocks + 1, INT64)
        split_range(pack, (words, before_block[1:], flags, size), blocks, size)
        if blocks > 1:
            before_block.cumsum(out=before_block)
        found = split_range(count, (out, words, before_block, offsets), rows, ROW_COST * rows)
        if len(found) == 1:
            return out, found[0][0], found[0][1]
        return out, min(least for least, _ in found), max(greatest for _, greatest in found)

    return counted


def count_flags(call: Call, dtype: DType) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Return a function that sums each row of bools."""
    counted, shape = _counter(call, False), (-1, *call.item_shape)
    return lambda flags, offsets: (
        counted(flags, offsets)[0].reshape(shape).astype(dtype, copy=False)
    )


def plan_flags(call: Call) -> Launcher:
    counted = _counter(call, True)

    def launch(flags: np.ndarray, offsets: np.ndarray) -> Any:
        if not len(flags):
            return NotImplemented
        kept, least, greatest = counted(flags, offsets)
        kept[0] = 0
        return Plan(kept, kept, lambda: (kept.item(-1), least, greatest))

    return launch


def _keep_flagged(keep: Compiled, out: np.ndarray, data: Any, item: int, flags: Any) -> np.ndarray:
    if len(flags) * item < threads.SHARED_FROM:
        keep(out, data, item, flags, 0, len(flags), 0, len(out))
        return out
    parts = threads.slices(len(flags), len(flags) * item)
    bounds = [0, *accumulate(np.count_nonzero(flags[part]) for part in parts[:-1]), len(out)]
    threads.run_kernel(
        lambda i: keep(out, data, item, flags, parts[i].start, parts[i].stop, *bounds[i : i + 2]),
        range(len(parts)),
    )
    return out


def compress(call: Call) -> Launcher:
    keep = call.kernel("flags.compress", call.word_bytes, False)

    def launch(data: np.ndarray, flags: np.ndarray, count: int) -> np.ndarray:
        out = call.empty((count, *call.item_shape), data.dtype)
        return _keep_flagged(keep, out, data, call.item_bytes, flags)

    return launch


def nonzero(call: Call) -> Launcher | None:
    if not call.large:
        return None
    keep = call.kernel("flags.compress", 8, True)

    def launch(flags: np.ndarray, count: int | None) -> np.ndarray:
        out = empty((int(np.count_nonzero(flags)) if count is None else count,), INT64)
        return _keep_flagged(keep, out, None, 8, flags)

    return launch


def where(call: Call, x_varies: bool, y_varies: bool) -> Launcher | None:
    """Bind `where`. The kernel needs `x` and `y` to share a dtype.

    Each must also be a scalar or have the shape of `flags`. Other calls fall back to NumPy.
    """
    if call.dtype.kind not in "biuf" or not call.word_bytes:
        return None
    choose = call.kernel("flags.where", call.word_bytes, x_varies, y_varies)

    def launch(flags: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        is_plain = all(z.flags.c_contiguous and z.size for z in (flags, x, y))
        is_plain = is_plain and flags.dtype == BOOL and x.dtype == y.dtype
        if not is_plain or {x.shape, y.shape} - {(), flags.shape}:
            return numpy_backend.where(flags, x, y)
        out = empty(flags.shape, x.dtype)
        split_range(choose, (out, flags, x, y), out.size, out.nbytes)
        return out

    return launch


def run_starts(call: Call) -> Launcher | None:
    if call.item_shape or call.dtype.kind in "SUb":
        return None
    dtype = widened(call.dtype)
    size = dtype.itemsize
    mark = call.kernel("flags.run_starts", dtype if dtype.kind == "f" else np.dtype(f"i{size}"))

    def launch(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        keys, out = data.astype(dtype, copy=False), call.empty(data.shape, BOOL)
        write_shares(mark, (out, keys, offsets), offsets.item, len(offsets) - 1, size, keys.nbytes)
        return out

    return launch
