"""`interleave` in NumPy: row ``r`` of the result joins row ``r`` of every part."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...basics.dtypes import INT64
from ...basics.layouts import Grid, Packed, Part, Repeated, items_in, rows_in
from ..host_memory import empty, empty_items
from .runs import BLOCK, RAMP, alternating, copy_runs, opaque


def interleave(parts: Sequence[Part[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    (like, left), (other, right) = parts[0], parts[-1]
    rows = rows_in(left)
    out = empty_items(sum([items_in(layout) for _, layout in parts]), like)
    # For two small parts, one mask takes fewer NumPy calls than the general loop.
    is_small_pair = len(parts) == 2 and max(len(out), rows) <= BLOCK
    if is_small_pair and isinstance(left, Packed) and isinstance(right, Packed):
        first, second, items = left.offsets, right.offsets, opaque(out)
        mask = alternating(first[1:] - first[:-1], second[1:] - second[:-1])
        items[mask], items[~mask] = opaque(like), opaque(other)
        return out, first + second
    out_offsets = empty((rows + 1,), INT64)
    for low in range(0, rows + 1, BLOCK):
        high = min(low + BLOCK, rows)
        bounds = [_bounds(layout, low, high) for _, layout in parts]
        offsets = out_offsets[low : high + 1] = sum(bounds[1:], bounds[0])
        to = offsets[:-1]
        for (data, layout), own in zip(parts, bounds, strict=True) if out.nbytes else ():
            lengths = own[1:] - own[:-1]
            starts = np.zeros_like(to) if isinstance(layout, Repeated) else own.item(0)
            copy_runs((out, to, 1), (data, starts, 1), lengths, own)
            to = to + lengths
    return out, out_offsets


def _bounds(layout: Packed[np.ndarray] | Grid | Repeated, low: int, high: int) -> np.ndarray:
    """Return the offsets of rows ``low:high`` of any layout, as if they were packed end to end."""
    if isinstance(layout, Packed):
        return layout.offsets[low : high + 1]
    return (RAMP[: high - low + 1] + low) * layout.width
