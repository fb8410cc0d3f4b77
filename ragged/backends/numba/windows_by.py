"""Launching the two steps of ``rolling(by=...)``: measuring each window, and reducing it.

Threads share whole rows, because a thread that began inside a row would have to read a whole window
before its first result, and would add floats in another order.
"""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import INT64, NAT, DType, is_time, widened
from .. import threads
from ..binding import Launcher
from .call import Call, narrowed
from .schedule import row_shares


def window_sizes(call: Call) -> Launcher:
    has_times = is_time(call.dtype)
    kernel = call.kernel("windows_by.measure", INT64 if has_times else call.dtype)
    least = NAT + 1 if has_times else NAT

    def launch(keys: np.ndarray, offsets: np.ndarray, reach: np.ndarray) -> np.ndarray:
        out = call.empty(keys.shape, INT64)

        def run(rows: slice) -> None:
            kernel(out, keys, offsets, reach, least, rows.start, rows.stop)

        if out.size:
            threads.run_kernel(run, row_shares(keys, offsets))
        return out

    return launch


def reduce_windows(call: Call, op: str, dtype: DType) -> Launcher | None:
    if dtype.kind == "b":
        return None
    width, source, working = call.width, widened(call.dtype), widened(dtype)
    kernel = call.kernel(
        "windows_by.reduce", "sum" if op == "mean" else op, source, working, width == 1
    )

    def launch(
        data: np.ndarray, offsets: np.ndarray, sizes: np.ndarray, longest: int, *_: object
    ) -> np.ndarray:
        values, out = data.astype(source, copy=False), call.empty(data.shape, working)

        def run(rows: slice) -> None:
            first, last = offsets.item(rows.start), offsets.item(rows.stop)
            scratch = np.empty(width * (1 + min(longest, last - first)))
            kernel(out, values, sizes, op == "mean", width, scratch, first, last)

        if out.size:
            threads.run_kernel(run, row_shares(values, offsets))
        return narrowed(out, dtype)

    return launch
