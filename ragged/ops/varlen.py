"""Offsets in the form that attention kernels take."""

from __future__ import annotations

import numpy as np

from .. import primitives
from ..core.level import Level
from ..primitives import Buffer
from .inputs import whole_number

_INT32 = np.dtype(np.int32)


def cumulative_lengths(level: Level, max_rows: int | None, device: str) -> Buffer:
    """Return the offsets as int32 (``cu_seqlens``), padded with empty rows up to `max_rows`."""
    rows = level.count if max_rows is None else whole_number(max_rows, "max_rows")
    if rows < level.count:
        raise ValueError(f"There are {level.count} rows, more than max_rows={rows}. Raise it.")
    if level.total >= 2**31:
        raise ValueError(f"{level.total} items overflow int32 offsets. Use fewer rows at a time.")
    offsets = level.on(device).astype(_INT32)
    if rows == level.count:
        return offsets
    return primitives.join([offsets, primitives.full((rows - level.count,), offsets[-1:], device)])
