"""The commonest copies on one batch, in the fewest NumPy calls: there the calls are the cost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..rows import HUGE, LAST, START, First, Rows
from .runs import BLOCK, RAMP

_MOST_BYTES = 1 << 21
_EVERY_OTHER = np.resize([True, False], 2 * BLOCK)


def remap(out: Rows, source: Rows, first: First, step: int, rest: Any) -> bool:
    """False if the call is not one of these."""
    data, offsets = out.data, out.offsets
    if out.count > BLOCK or len(data) > BLOCK or data.nbytes > _MOST_BYTES:
        return False
    if source.limit != HUGE or source.at_end or source.picks is not None or source.stride != 1:
        return False
    if offsets is None:
        return out.pitch == out.width and source.packed and _to_grid(out, source, first, rest)
    if rest is not None:
        return False
    starts, stops = offsets[:-1], offsets[1:]
    if first is LAST and step == -1 and source.offsets is offsets:
        index = (starts + stops - 1).repeat(stops - starts)
        index -= RAMP[: len(data)]
    elif first is START and step == 1 and not source.packed and not source.origin:
        from_ = source.starts if source.pitch is None else RAMP[: out.count] * source.pitch
        index = (from_ - starts).repeat(stops - starts)
        index += RAMP[: len(data)]
    else:
        return False
    source.data.take(index, 0, data, "clip")
    return True


def _to_grid(out: Rows, source: Rows, first: First, rest: Any) -> bool:
    assert source.offsets is not None
    data, starts, stops = out.data, source.offsets[:-1], source.offsets[1:]
    if out.stride != 1 or not len(source.data):
        return False
    if out.width == 1 and (first is LAST or first is START):
        source.data.take(stops - 1 if first is LAST else starts, 0, data, "clip")
        data[starts == stops] = rest
    elif first is START:  # with no limit, every row fits
        lengths = stops - starts
        data[...] = rest
        data[_first_of_each(lengths, out.width - lengths)] = source.data
    else:
        return False
    return True


def _first_of_each(firsts: Any, seconds: Any) -> np.ndarray:
    """A mask of alternating runs of True and False, of these lengths."""
    runs = np.empty(2 * len(firsts), np.int64)
    runs[::2], runs[1::2] = firsts, seconds
    return _EVERY_OTHER[: len(runs)].repeat(runs)


def interleave(out: np.ndarray, out_offsets: np.ndarray | None, parts: Sequence[Rows]) -> bool:
    """False unless the call joins two small ragged arrays."""
    if len(parts) != 2 or max(len(out), parts[0].count) > BLOCK or out.dtype.names:
        return False
    left, right = parts[0].offsets, parts[1].offsets
    if left is None or right is None:
        return False
    np.add(left, right, out_offsets)
    mask = _first_of_each(left[1:] - left[:-1], right[1:] - right[:-1])
    out[mask], out[~mask] = parts[0].data, parts[1].data
    return True
