"""Launching the primitives that number the items of rows, and that look up positions in rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.dtypes import (
    INT64,
)
from ...basics.layouts import (
    Packed,
)
from ..binding import Launcher
from ..host_memory import empty
from .call import Call
from .fills import whole_item
from .schedule import (
    write_shares,
)


def number(call: Call, has_starts: bool) -> Launcher:
    write = call.kernel("numbering.number", not has_starts)

    def launch(rows: Packed[np.ndarray], starts: np.ndarray | int, stride: int) -> np.ndarray:
        out, offsets = call.empty((rows.total,), INT64), rows.offsets
        write_shares(
            write, (out, offsets, starts, stride), offsets.item, len(offsets) - 1, 8, out.nbytes
        )
        return out

    return launch


def locate(call: Call) -> Launcher:
    write = call.kernel("numbering.locate")

    def launch(offsets: np.ndarray, picks: np.ndarray, rows: np.ndarray) -> np.ndarray:
        out = call.empty(picks.shape, INT64)
        write_shares(write, (out, offsets, picks, rows), rows.item, len(rows) - 1, 8, out.nbytes)
        return out

    return launch


def pick(call: Call, one_for_each_row: bool) -> Launcher:
    write = call.kernel("numbering.pick", call.word_bytes, one_for_each_row)
    item, shape = call.item_bytes, call.item_shape

    def launch(
        data: np.ndarray, offsets: np.ndarray, picks: np.ndarray, rows: np.ndarray | None,
        fill: np.ndarray | None,
    ) -> Any:  # fmt: skip
        if not len(data):
            return NotImplemented
        # `call.large` ignores the picks, which may far outnumber the items, so avoid `call.empty`.
        out = empty((len(picks), *shape), data.dtype)
        missed = np.zeros(1, INT64) if fill is None else None
        if_missed = data if fill is None else whole_item(fill, shape)
        arguments = out, data, item, offsets, picks, rows, if_missed, missed
        start = int if rows is None else rows.item
        write_shares(write, arguments, start, len(offsets) - 1, item, out.nbytes)
        return None if missed is not None and missed.item() else out

    return launch
