"""`interleave` in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..rows import Rows
from . import small
from .runs import RAMP, Runs, copy_runs, opaque, row_blocks


def interleave(out: np.ndarray, out_offsets: np.ndarray | None, parts: Sequence[Rows]) -> None:
    if small.interleave(out, out_offsets, parts):
        return
    out = opaque(out)
    if out_offsets is not None:
        out_offsets[0] = 0
    for low, high in row_blocks(parts[0].count):
        bounds = [_bounds(part, low, high) for part in parts]
        offsets = sum(bounds[1:], bounds[0])
        if out_offsets is not None:
            out_offsets[low : high + 1] = offsets
        if not out.nbytes:
            continue
        to = offsets[:-1]
        for part, own in zip(parts, bounds, strict=True):
            lengths = own[1:] - own[:-1]
            starts: Any = np.zeros_like(to) if part.pitch == 0 else int(own[0])
            source = Runs(opaque(part.data), starts)
            copy_runs(Runs(out, to), source, lengths, own - own[0] if low else own)
            if part is not parts[-1]:
                to = to + lengths


def _bounds(part: Rows, low: int, high: int) -> Any:
    if part.offsets is not None:
        return part.offsets[low : high + 1]
    return (RAMP[: high - low + 1] + low) * part.width
