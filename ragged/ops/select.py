"""Selecting by indices and masks, once they are checked."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from ..backends import CPU, DeviceArray, arange, assign, backend_for, empty, transfer
from ..backends.dtypes import INT64
from ..backends.rows import Buffer
from ..backends.rules import require_one_device
from .inputs import as_integers, on_host
from .level import Level
from .nested import Nested
from .structure import kept
from .take import gather, plan_rows, take_rows, take_spans


def _out_of_range(indices: Any, rows: int) -> IndexError:
    given = on_host(indices).reshape(-1)
    index = next(i for i in (given.max(), given.min()) if not -rows <= int(i) < rows)
    return IndexError(f"Index {index} is out of range for {rows} rows.")


def wrapped(flat: Buffer, rows: int, given: Any) -> Buffer:
    """Indices from 0, where negative ones counted from the end."""
    least, greatest = backend_for(flat, 0).extremes(flat) if len(flat) else (0, -1)
    if least < -rows or greatest >= rows:
        raise _out_of_range(given, rows)
    return np.where(flat < 0, flat + rows, flat) if least < 0 else flat


def take(x: Nested, indices: Any) -> Nested:
    """Rows of `x`, arranged as `indices` are: ragged, or dense of any shape."""
    indices, levels = (indices.data, indices.levels) if type(indices) is Nested else (indices, ())
    numbers = as_integers(indices, "indices", x.data.device)
    shape = numbers.shape
    flat = numbers if len(shape) == 1 else numbers.reshape(numbers.size)
    if not x.levels:
        rows = gather(x.data, wrapped(flat, x.rows, indices))
        return Nested(rows.reshape((*shape, *rows.shape[1:])), levels)
    starts, level = plan_rows(x, flat)
    if level.shortest < 0:
        raise _out_of_range(indices, x.rows)
    result = take_spans(x.inside(0), starts, level)
    if len(shape) == 1 and not levels:
        return result
    if not shape:
        return result.inside(0)
    fixed = [
        Level.uniform(prod(shape[:axis]), shape[axis], flat.device) for axis in range(1, len(shape))
    ]
    return result.under((*levels, *fixed))


def keep_rows(x: Nested, flags: Buffer) -> Nested:
    if flags.shape != (x.rows,):
        raise IndexError(f"A mask of rows must have shape ({x.rows},), not {flags.shape}.")
    if type(flags) is not DeviceArray:
        return take_rows(x, backend_for(flags, 0).nonzero(flags))
    require_one_device([x.data.device, flags.device])
    # Count the rows and their items together, so as to wait once.
    backend, level, device = backend_for(flags, 0), x.levels[0], flags.device
    sizes = empty((2, x.rows), INT64, device)
    assign(sizes[0], flags.astype(INT64))
    assign(sizes[1], level.lengths(device) * flags)
    rows, total = backend.reduce(
        "sum", sizes.reshape(2 * x.rows), arange(3, device, x.rows), INT64
    ).tolist()
    plan = backend.plan_rows(level.on(device), backend.nonzero(flags, rows), False)
    return take_spans(x.inside(0), plan.starts, Level(plan.offsets, total))


def keep_items(x: Nested, k: int, flags: Buffer) -> Nested:
    """Keep the items or sub-rows of level `k` whose flags are set."""
    indices = backend_for(flags, len(flags)).nonzero(flags)
    return take_rows(x.inside(k), indices).under((*x.levels[:k], kept(x.levels[k], indices)))


def within_rows(starts: Buffer, lengths: Buffer, picks: Buffer, given: Any, rows: Any) -> Buffer:
    """Flat indices of `picks` in rows with these starts and lengths; the three broadcast.

    `given` is the caller's own `picks`, and `rows()` each row's number, for an error message.
    """
    inside = np.where(picks < 0, picks + lengths, picks)
    flat = np.where((inside >= 0) & (inside < lengths), starts + inside, -1)
    if flat.size and backend_for(flat, 0).extremes(flat.reshape(flat.size))[0] < 0:
        where = np.unravel_index(transfer(flat, CPU).argmin(), flat.shape)
        index, row, length = (
            np.broadcast_to(on_host(each), flat.shape)[where] for each in (given, rows(), lengths)
        )
        raise IndexError(
            f"Index {index} is out of range for row {row}, which is {length} long. To allow "
            "short rows, use slice, first_valid or last_valid."
        )
    return flat
