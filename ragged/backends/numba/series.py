"""Launching `rolling` and `fill_gaps`, in which each item depends on those before it."""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import (
    DType,
    widened,
)
from ..binding import Launcher
from .call import Call, narrowed
from .kernels.constants import (
    NARROW_ROLLING,
)
from .schedule import (
    write_shares,
)


def rolling(call: Call, op: str, size: int, dtype: DType) -> Launcher | None:
    if dtype.kind == "b":
        return None
    width, source, working = call.width, widened(call.dtype), widened(dtype)
    variant, item = ("sum" if op == "mean" else op, source, working), width * working.itemsize
    if width == 1 and size <= NARROW_ROLLING:
        kernel = call.kernel("series.rolling_narrow", *variant)
    else:
        kernel = call.kernel("series.rolling_by_blocks", *variant, width == 1)

    def launch(data: np.ndarray, offsets: np.ndarray, *_: object) -> np.ndarray:
        values, out = data.astype(source, copy=False), call.empty(data.shape, working)
        scratch = width * (1 + max(min(size, len(data) - size), 0))

        def write_share(*share: int) -> None:
            kernel(out, values, offsets, size, op == "mean", width, np.empty(scratch), *share)

        write_shares(write_share, (), offsets.item, len(offsets) - 1, item, out.nbytes)
        return narrowed(out, dtype)

    return launch


def fill_gaps(call: Call, whole_items: bool, reverse: bool) -> Launcher | None:
    if not whole_items:
        return None
    write, item = (
        call.kernel("series.fill_gaps", call.word_bytes, -1 if reverse else 1),
        call.item_bytes,
    )

    def launch(data: np.ndarray, offsets: np.ndarray, gaps: np.ndarray, _: bool) -> np.ndarray:
        out = call.empty(data.shape, data.dtype)
        write_shares(
            write,
            (out, data, item, offsets, gaps),
            offsets.item,
            len(offsets) - 1,
            item,
            out.nbytes,
        )
        return out

    return launch
