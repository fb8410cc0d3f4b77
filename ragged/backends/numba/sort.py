"""The launcher for `sort`, which chooses an algorithm by the length of each row.

Short rows are sorted by counting each item's rank, medium rows by NumPy, and long rows by a radix
sort or by NumPy, whichever is quicker.
"""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import (
    INT64,
    widened,
)
from .. import threads
from ..binding import Launcher
from ..host_memory import empty
from ..numpy.length_groups import Group, by_length
from ..numpy.sort import leaves_room_for_indices, sort_group, sort_row
from . import radix
from .call import Call, Compiled
from .kernels.constants import (
    LONGEST_RANK_SORTED,
)
from .schedule import (
    row_shares,
)

_MEDIUM = 256  # rows up to this long suit NumPy's SIMD sorting networks
_WORTH_A_CALL = 1500  # from this mean length, long rows are sorted by one NumPy call each
_TWO_DIGITS = 1 << 22  # keys below this take only two passes of the radix sort
GIANT = 1 << 19  # a row this long is shared between threads


def sort(call: Call, descending: bool, indices: bool) -> Launcher | None:
    if not call.large:  # the NumPy back end sorts a small batch in one call
        return None
    dtype = widened(call.dtype)
    short = call.kernel("sort.sort_short", dtype, descending, indices)
    radix_kernels = [call.kernel(f"radix.{x}", dtype.itemsize) for x in ("sort_rows", "one_pass")]
    if indices and dtype.kind in "iu":
        radix_kernels.append(call.kernel("radix.by_counting", dtype))

    def launch(data: np.ndarray, offsets: np.ndarray, longest: int, *_: bool) -> np.ndarray:
        keys, out = data.astype(dtype, copy=False), empty(data.shape, INT64 if indices else dtype)
        if len(data):
            parts = row_shares(keys, offsets)
            threads.run_kernel(lambda part: short(out, keys, offsets, part.start, part.stop), parts)
        if longest > _MEDIUM:
            _sort_long(radix_kernels, out, keys, offsets, descending, indices)
        if longest > LONGEST_RANK_SORTED:
            groups = by_length(keys, offsets, LONGEST_RANK_SORTED, _MEDIUM)
            threads.run(lambda group: sort_group(out, keys, group, descending, indices), groups)
        return out if indices else out.astype(data.dtype, copy=False)

    return launch


def _sort_in_place(row: np.ndarray) -> None:
    """Sort `row`. A very long one is first split at medians, until each thread has a part."""
    parts, wanted = [row.reshape(-1)], threads.shares(row.nbytes) if row.size >= GIANT else 1
    while len(parts) < wanted:
        threads.run(lambda part: part.partition(len(part) // 2), parts)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    threads.run_kernel(np.ndarray.sort, parts)


def _sort_long(
    radix_kernels: list[Compiled],
    out: np.ndarray,
    data: np.ndarray,
    offsets: np.ndarray,
    descending: bool,
    indices: bool,
) -> None:
    rows = np.flatnonzero(offsets[1:] - offsets[:-1] > _MEDIUM)
    starts, stops = offsets[rows], offsets[rows + 1]
    is_wide = data.itemsize >= 4 and not indices  # NumPy's SIMD sort is quicker for these
    if is_wide and (stops - starts).sum() >= _WORTH_A_CALL * len(rows):
        longest_first = (starts - stops).argsort()
        each = list(map(slice, starts[longest_first].tolist(), stops[longest_first].tolist()))
        threads.run(lambda row: sort_row(out[row], data[row], descending, _sort_in_place), each)
        return
    giant = stops - starts >= GIANT
    if not giant.all():
        radix.sort_rows(
            radix_kernels[0], out, data, starts[~giant], stops[~giant], descending, indices
        )
    for row, start, stop in zip(rows[giant], starts[giant], stops[giant], strict=True):
        keys = data[start:stop]
        may_count = indices and data.dtype.kind in "iu"
        if may_count and radix.argsort_by_counting(
            radix_kernels[2], out[start:stop], keys, descending
        ):
            continue
        wide = indices and data.itemsize > 4 and not 0 <= keys.min() <= keys.max() < _TWO_DIGITS
        packs = wide and leaves_room_for_indices(keys)
        if not packs and (indices or data.itemsize < 4):
            out[start:stop] = radix.sort_giant(radix_kernels[1], keys, descending, indices)
        else:  # NumPy's SIMD sort is quicker than a radix sort for keys of 4 or 8 bytes
            group = Group(np.array([row]), np.array([start]), stop - start)
            sort_group(out, data, group, descending, indices, _sort_in_place)
