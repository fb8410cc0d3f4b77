"""Indexing ragged axes with index arrays, which broadcast together as in NumPy."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from ... import primitives
from ...basics.dtypes import BOOL
from ...core.level import Level
from ...core.nested import Nested
from ...primitives import CPU, Buffer, arange
from ..inputs import as_buffer, as_data, as_integers
from .by_index import within_rows, wrapped
from .by_slice import slice_rows
from .selection import Selection, gather, select_rows, span_indices, spread


def select_by_arrays(x: Nested, parts: list[Any], first: bool) -> Selection:
    """Plan ``x[tuple(parts)]``, where `parts` index the outermost axes and do not end in a slice.

    The index arrays broadcast to one shape. In the result, that shape takes the place of the first
    indexed axis or, if `first` is true, comes before all other axes.
    """
    given = {k: _indices(x, k, p) for k, p in enumerate(parts) if not isinstance(p, slice)}
    shape = _common_shape([picks.shape for picks, _ in given.values()])
    count, arrays = prod(shape), [picks for picks, _ in given.values() if picks.shape]
    places = {level.planning_device(x.data.device, *arrays) for level in x.levels[: len(parts)]}
    device = CPU if places == {CPU} else x.data.device
    # `nodes` holds the index of each row or sub-row that the key has selected so far. For each
    # node, `owners` holds the position in the broadcast index arrays that applies to it.
    nodes, owners = arange(1, device), None
    axes: list[int | Level] = []
    for k, level in enumerate([Level.uniform(1, x.rows, device), *x.levels][: len(parts)]):
        if owners is None and (first or k in given):
            owners = primitives.full((len(nodes), count), arange(count, device), device)
            nodes = primitives.full(owners.shape, nodes[:, None], device).reshape(owners.size)
            owners = owners.reshape(owners.size)
            axes += shape
        offsets = level.on(device)
        starts = gather(offsets, nodes)
        lengths = gather(offsets[1:], nodes) - starts
        if owners is None or k not in given:
            nodes, rows = _slice(starts, lengths, parts[k], x.rows if not k else None)
            owners = None if owners is None else spread(owners, rows)
            axes.append(rows if k else len(range(x.rows)[parts[k]]))
            continue
        picks, size = given[k]
        picks = gather(primitives.full(shape, picks, device).reshape(count), owners)
        if not k:
            nodes = wrapped(picks, x.rows, parts[k])
            continue
        if size is not None and len(lengths) and primitives.extremes(lengths) != (size, size):
            raise IndexError(
                f"A mask of {size} on axis {k} needs every row to be that long. For rows of "
                "different lengths, use a ragged mask."
            )
        nodes = within_rows(starts, lengths, picks, nodes.copy)
    return _arranged(x.inside(len(parts) - 2) if len(parts) > 1 else x, nodes, axes)


def _indices(x: Nested, k: int, part: Any) -> tuple[Buffer, int | None]:
    """Return the index for axis `k` as integers, and the mask's length if it was a mask."""
    values = np.asarray(part) if type(part) in (list, tuple) else as_buffer(part)
    if values.dtype != BOOL:
        return as_integers(part, "indices", x.data.device), None
    if values.ndim != 1 or (not k and len(values) != x.rows):
        wanted = "one axis" if k else f"shape ({x.rows},)"
        raise IndexError(f"A dense mask on axis {k} must have {wanted}, not shape {values.shape}.")
    return as_integers(primitives.nonzero(as_data(values)), "indices", x.data.device), len(values)


def _common_shape(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise IndexError(
            f"Paired indices must be of one length, or broadcast, not shapes {listed}."
        ) from None


def _slice(starts: Buffer, lengths: Buffer, part: slice, each: int | None) -> tuple[Buffer, Level]:
    """Apply a slice to the rows with these starts and lengths.

    The result is the flat indices that it selects, and their level. `each` is the length of every
    row, if all are known to be equal.
    """
    device = starts.device
    if each is None:
        rows = Level.of(primitives.plan_lengths(lengths))
    else:
        rows = Level.uniform(len(starts), each, device)
    numbers = Nested(span_indices(starts, rows), (rows,))
    sliced = slice_rows(numbers, part.start, part.stop, part.step, 1)
    return sliced.data, sliced.levels[0]


def _arranged(inner: Nested, nodes: Buffer, axes: list[int | Level]) -> Selection:
    """Select `nodes` from `inner`, arranged along `axes`, which are fixed sizes or levels.

    A fixed axis becomes an item axis if no ragged axis follows it, and otherwise a level.
    """
    item: tuple[int, ...] = ()
    while not inner.levels and len(axes) > 1 and isinstance(last := axes[-1], int):
        axes, item = axes[:-1], (last, *item)
    count, levels = axes[0], []
    assert isinstance(count, int)
    for axis in axes[1:]:
        levels.append(Level.uniform(count, axis, nodes.device) if isinstance(axis, int) else axis)
        count = levels[-1].total
    return select_rows(inner, nodes.reshape((count, *item))).under(tuple(levels))
