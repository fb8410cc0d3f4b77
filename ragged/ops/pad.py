"""Converting between ragged arrays and padded dense arrays.

A `Grid` describes the padded layout, and a `Cut` says how rows that are too long are truncated.
`_bind_pad` checks the options once and returns a cached function (see ``core/form.py``).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import primitives
from ..basics.checks import require_within_reach
from ..basics.dtypes import BOOL
from ..basics.layouts import UNCUT, Cut, Grid
from ..basics.signature_cache import by_signature
from ..core.form import Form, bound
from ..core.level import Level
from ..core.nested import Nested
from ..primitives import Buffer, to_host, with_fill
from .fills import NUMBERS, as_fill, fill_values, is_variable
from .indexing.by_mask import kept
from .indexing.by_slice import head, tail
from .indexing.selection import gather
from .inputs import as_data, clip, whole_number
from .make_levels import padded_lengths

_FALSE = np.array(False)


def _sides(side: Any, depth: int, name: str, allowed: tuple[Any, ...]) -> tuple[Any, ...]:
    """Validate a side argument, and return one side for each level."""
    if side in allowed:
        return (side,) * depth
    if isinstance(side, (tuple, list)) and len(side) == depth and all(s in allowed for s in side):
        return tuple(side)
    raise ValueError(
        f"{name} must be 'left' or 'right', or one for each of {depth} level(s), not {side!r}."
    )


def _limits(length: Any, depth: int) -> list[int | None]:
    """Each level's greatest length, or None if it has no limit."""
    if length is None:
        return [None] * depth
    lengths = length if isinstance(length, (tuple, list)) else (length,)
    if len(lengths) != depth:
        raise ValueError(
            f"length must have one entry for each of {depth} level(s), with None for the longest "
            f"row, not {length!r}."
        )
    return [None if n is None else whole_number(n, "length") for n in lengths]


def _check_row_lengths(x: Nested, k: int, limit: int) -> Cut:
    """Check that no row of level `k` is longer than `limit`, and return the cut to apply.

    A traced graph may run the check after the padding, so there the rows are also truncated, to
    keep the writes in bounds.
    """
    level, remedy = x.levels[k], "Pass truncation_side='right' or 'left' to drop that end."
    if primitives.checks_later(
        lambda: level.lengths(x.data.device) <= limit, f"A row is longer than length. {remedy}"
    ):
        return Cut(clip(limit))
    if level.total > limit and level.longest > limit:
        row = np.argmax(level.host_lengths() > limit)
        raise ValueError(
            f"Row {row} on axis {k + 1} is {level.host_lengths()[row]} long, more than "
            f"length={limit}. {remedy}"
        )
    return UNCUT


def pad(
    x: Nested, length: Any, fill: Any, padding_side: Any, truncation_side: Any, multiple_of: int,
    time_major: bool, mask: bool = False,
) -> Buffer:  # fmt: skip
    """Return `x` padded or, with `mask`, bools that are true where padding would put an item."""
    options = (padding_side, truncation_side, multiple_of, time_major)
    if type(fill) not in NUMBERS and is_variable(fill, x.data):
        values = fill_values(fill, x.data, x.rows)
        if values.ndim == x.data.ndim:  # one for each row
            outer = Grid(x.rows, 1, bool(time_major)).shape
            values = values.reshape((*outer, *[1] * (x.depth - 1), *values.shape[1:]))
        return with_fill(pad(x, length, 0, *options, True), pad(x, length, 0, *options), values)
    if type(length) is tuple:  # bypass the cache, in which (2.0,) would match (2,)
        length = list(length)
    return bound(_bind_pad, x, length, *options, mask)(x, fill)


@by_signature
def _bind_pad(
    form: Form, length: Any, padding_side: Any, truncation_side: Any, multiple_of: int,
    time_major: bool, mask: bool,
) -> Callable[[Nested, Any], Buffer]:  # fmt: skip
    depth, device, time_major = form.depth, form.device, bool(time_major)
    sides = _sides(padding_side, depth, "padding_side", ("right", "left"))
    ends = _sides(truncation_side, depth, "truncation_side", (None, "right", "left"))
    dtype, item = (BOOL, ()) if mask else (form.dtype, form.item_shape)
    limits = _limits(length, depth)
    multiple = 1 if multiple_of == 1 else whole_number(multiple_of, "multiple_of", 1)
    multiples = [*[1] * (depth - 1), multiple]
    known_cuts = [  # None where the rows must be checked
        UNCUT if limit is None else None if end is None else Cut(clip(limit), end == "left")
        for limit, end in zip(limits, ends, strict=True)
    ]

    pad_rows = (
        primitives.pad if depth > 1 else form.launcher_for_any_size(primitives.pad, time_major)
    )

    def width_and_cut(x: Nested, k: int) -> tuple[int, Cut]:
        limit = limits[k]
        width = x.levels[k].longest if limit is None else limit
        cut = known_cuts[k] or _check_row_lengths(x, k, width)
        return width if multiples[k] == 1 else width + -width % multiples[k], cut

    def pad_level(data: Buffer, level: Level, k: int, width: int, cut: Cut, fill: Any) -> Buffer:
        grid = Grid(level.count, width, time_major and not k, sides[k] == "left")
        if mask and k == depth - 1:
            return primitives.mask(level.packed(device), grid, cut)
        return pad_rows(data, level.on(device), grid, fill, cut)

    def run(x: Nested, fill: Any) -> Buffer:
        fill = _FALSE if mask else as_fill(fill, dtype, item)
        if depth == 1:
            return pad_level(x.data, x.levels[0], 0, *width_and_cut(x, 0), fill)
        widths, cuts = zip(*[width_and_cut(x, k) for k in range(depth)], strict=True)
        shape = (*Grid(x.rows, widths[0], time_major).shape, *widths[1:], *item)
        if not all(shape):
            return primitives.full(shape, fill, device)
        primitives.require_room(shape, dtype, device)
        for k in range(depth - 1):  # drop sub-rows first, or they would be padded for nothing
            if limits[k] is not None and ends[k] is not None:
                x = (head if ends[k] == "right" else tail)(x, limits[k], k + 1)
        data = x.data
        for k in reversed(range(depth)):
            data = pad_level(data, x.levels[k], k, widths[k], cuts[k], fill)
        return data

    return run


def merged(padded: Buffer) -> Buffer:
    """`padded` with its first two axes merged into one."""
    shape = padded.shape
    return padded.reshape(shape[0] * shape[1], *shape[2:])


def _is_empty_lists(padded: Any) -> bool:
    """Whether `padded` holds only rows like ``[]``, which have no dtype."""
    return type(padded) is list and all(type(row) is list and not row for row in padded)


def unpad(padded: Any, lengths: list[Any], padding_side: Any, time_major: bool) -> Nested:
    """Invert `pad`. `lengths` has each level's row lengths, or None if its rows have no padding."""
    data = as_data(padded, len(lengths) + 1)
    levels = []
    sides = _sides(padding_side, len(lengths), "padding_side", ("right", "left"))
    for k, given in enumerate(lengths):
        rows, width = data.shape[1::-1] if time_major else data.shape[:2]
        if given is None:
            level = Level.uniform(rows, width, data.device)
        else:
            level = padded_lengths(given, rows, width, data.device)
        if time_major or given is not None:  # a copy, even if every row happens to be full
            grid = Grid(rows, width, bool(time_major), sides[k] == "left")
            data = primitives.unpad(data, grid, level.packed(data.device))
        else:
            data = merged(data)
        levels.append(level)
        time_major = False
    return Nested(data, tuple(levels), _is_empty_lists(padded))


def unmask(padded: Any, mask: Any, time_major: bool) -> Nested:
    """Make rows from the entries of `padded` where `mask` is true."""
    data, flags = as_data(padded, 2), as_data(mask, 0)
    require_within_reach(data.device, flags.device)
    if flags.shape != data.shape[:2]:
        raise ValueError(
            f"mask must have the shape of the first two axes, {data.shape[:2]}, not {flags.shape}."
        )
    rows, width = data.shape[1::-1] if time_major else data.shape[:2]
    flags = merged(flags)
    if flags.dtype != BOOL:
        if len(odd := primitives.nonzero((flags != 0) & (flags != 1))):
            value = to_host(flags[int(odd[0]) :][:1])[0]
            raise ValueError(f"mask must be bool, or hold only 0 and 1, but it holds {value}.")
        flags = flags != 0
    if time_major:
        flags = unpad(flags.reshape((width, rows)), [None], "right", True).data
    level = kept(Level.uniform(rows, width, flags.device), flags)
    indices = primitives.nonzero(flags, level.total)
    if time_major and width:
        indices = indices % width * rows + indices // width
    return Nested(gather(merged(data), indices, distinct=True), (level,), _is_empty_lists(padded))
