"""The primitives on padded arrays, in NumPy. A `Grid` describes the padded layout."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...basics.dtypes import BOOL
from ...basics.layouts import HUGE, Cut, Grid, Move, Packed
from ..host_memory import empty
from .dense import full, gather, join
from .packing import merged, slot_starts
from .runs import BLOCK, RAMP, alternating, copy_runs, opaque, row_blocks, running_total


def pad(
    data: np.ndarray, offsets: np.ndarray, grid: Grid, fill: np.ndarray, cut: Cut
) -> np.ndarray:
    shape = grid.shape + data.shape[1:]
    out = full(shape, fill)
    flat = merged(out)
    for low, own in row_blocks(offsets) if out.nbytes else ():
        lengths, starts = own[1:] - own[:-1], own.item(0)
        # For a small, plain grid, one mask takes fewer NumPy calls than `copy_runs`.
        if len(flat) <= BLOCK and cut.limit == HUGE and not (grid.time_major or grid.at_end):
            opaque(flat)[alternating(lengths, grid.width - lengths)] = opaque(data)
            break
        if cut.limit != HUGE:
            lengths = np.minimum(lengths, cut.limit)
            starts, own = own[1:] - lengths if cut.keep_end else own[:-1], running_total(lengths)
        slots = (flat, slot_starts(grid, low, lengths), grid.stride)
        copy_runs(slots, (data, starts, 1), lengths, own)
    return out


def end_items(data: np.ndarray, offsets: np.ndarray, fill: np.ndarray, last: bool) -> np.ndarray:
    if not data.nbytes:
        return full((len(offsets) - 1, *data.shape[1:]), fill)
    starts, stops = offsets[:-1], offsets[1:]
    out = gather(data, stops - 1 if last else starts)
    opaque(out)[starts == stops] = opaque(fill)
    return out


def mask(rows: Packed[np.ndarray], grid: Grid, cut: Cut) -> np.ndarray:
    out = empty(grid.shape, BOOL)
    if out.size:
        kind = np.min_scalar_type(grid.width)  # narrow comparisons are quicker
        lengths = np.minimum(rows.offsets[1:] - rows.offsets[:-1], cut.limit).astype(kind)
        steps = np.arange(grid.width, dtype=kind)[:: -1 if grid.at_end else 1]
        np.less(steps, lengths[:, None], out=out.T if grid.time_major else out)
    return out


def realign(
    padded: np.ndarray, grid: Grid, offsets: np.ndarray, moves: Sequence[Move]
) -> np.ndarray:
    reversing = "reverse" in moves
    out = join([padded]) if reversing else full(padded.shape, np.zeros((), padded.dtype))
    rows, flat, items = len(offsets) - 1, merged(out), merged(padded)
    for group, move in enumerate(moves if out.nbytes else ()):
        if reversing and move != "reverse":
            opaque(out)[:, group * rows : (group + 1) * rows] = opaque(np.zeros((), out.dtype))
        for low, own in row_blocks(offsets):
            lengths, first, stride = own[1:] - own[:-1], group * rows + low, grid.stride
            to = slot_starts(grid._replace(at_end=move == "to_end"), first, lengths)
            starts = slot_starts(grid._replace(at_end=move == "to_start"), first, lengths)
            if move == "reverse":
                starts, stride = starts + (lengths - 1) * stride, -stride
            copy_runs((flat, to, grid.stride), (items, starts, stride), lengths, own)
    return out


def end_steps(padded: np.ndarray, offsets: np.ndarray, lasts: Sequence[bool]) -> np.ndarray:
    result = full(padded.shape[1:], np.zeros((), padded.dtype))
    for low, own in row_blocks(offsets):
        lengths = own[1:] - own[:-1]
        rows, lengths = RAMP[: len(lengths)][lengths > 0] + low, lengths[lengths > 0]
        for group, last in enumerate(lasts if len(rows) else ()):
            opaque(result)[group, rows] = opaque(padded)[lengths - 1 if last else 0, group, rows]
    return result
