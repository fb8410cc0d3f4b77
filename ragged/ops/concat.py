"""Joining arrays: row with row, rows after rows, and feature beside feature."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from .. import primitives
from ..basics.checks import require_one_device
from ..basics.dtypes import BOOL, FLOAT64, DType
from ..basics.layouts import Grid, Part, Repeated, items_in
from ..core.level import Level
from ..core.nested import Nested, axis_index, require_equal_levels
from ..primitives import CPU, Buffer
from .checked_cast import common_dtype, converted
from .fills import as_fill
from .indexing.selection import select_rows
from .inputs import as_data
from .scalars import from_scalars

_PYTHON_SCALARS = (bool, int, float, complex)


def concatenate(operands: Sequence[Any], axis: int | None) -> Nested:
    """Operands are `Nested`, dense or scalars. With no axis, the innermost ragged one."""
    if axis is None and _are_alike(operands):  # the usual call needs no other check
        return _join_rows(operands[0], [_rows(x.data, x.levels[0]) for x in operands])
    operands = [_operand(x) for x in operands]
    ragged = [x for x in operands if type(x) is Nested]
    if not ragged:
        raise ValueError("concatenate needs at least one RaggedArray.")
    like = next((x for x in ragged if not x.untyped), ragged[0])
    operands = [_shaped(x, like) if type(x) is Nested and x.untyped else x for x in operands]
    ragged, depth = [x for x in operands if type(x) is Nested], len(like.levels)
    axis = depth if axis is None else axis_index(axis, like.ndim)
    for x in ragged:
        _require_matching(like, x, axis)
    if len(ragged) < len(operands) and axis != depth:
        raise ValueError(
            f"Scalars and dense arrays can be joined only on the innermost ragged axis, {depth}, "
            f"not on axis {axis}. Make them ragged first, for example with ragged.expand."
        )
    dtype = _promoted(operands)
    if axis == depth:
        return _join_rows(like, [_part(x, like, dtype) for x in operands])
    ragged = [Nested(_as(x.data, dtype), x.levels) for x in ragged]
    if axis == 0:
        return append(ragged)
    if axis > depth:
        return Nested(_join_features([x.data for x in ragged], axis - depth), like.levels)
    return _join_sub_rows(ragged, axis - 1)


def _operand(x: Any) -> Any:
    if type(x) is Nested or type(x) in _PYTHON_SCALARS:
        return x
    if isinstance(x, (datetime.date, datetime.timedelta)):
        return from_scalars([x], {type(x)}, None).reshape(())
    return as_data(x, 0)


def _as(data: Buffer, dtype: DType) -> Buffer:
    """Numbers promote as NumPy's do. A time must still be the same time."""
    return (
        converted(data, dtype)
        if dtype.kind in "mM" or not data.size
        else data.astype(dtype, copy=False)
    )


def _are_alike(operands: Sequence[Any]) -> bool:
    """Whether all have one level, and the same rows, items and place."""
    first = None
    for x in operands:
        if type(x) is not Nested or len(x.levels) != 1 or x.untyped:
            return False
        form = x.levels[0].count, x.data.dtype, x.data.shape[1:], x.data.device
        if first is not None and form != first:
            return False
        first = form
    return first is not None


def _shaped(x: Nested, like: Nested) -> Nested:
    """Empty lists cannot tell how deep they would have gone, or what items they would hold."""
    if x.ndim >= like.ndim or len(x.levels) > len(like.levels):
        return x
    deeper = (Level.uniform(0, 0, CPU),) * (len(like.levels) - len(x.levels))
    return Nested(x.data.reshape((0, *like.data.shape[1:])), x.levels + deeper, True)


def _require_matching(like: Nested, x: Nested, axis: int) -> None:
    require_one_device([like.data.device, x.data.device])
    depth = len(like.levels)
    if len(x.levels) != depth or x.data.shape[1:] != like.data.shape[1:] or x.rows != like.rows:
        ours, theirs = like.shape, x.shape
        others_match = ours[:axis] + ours[axis + 1 :] == theirs[:axis] + theirs[axis + 1 :]
        if len(x.levels) != depth or len(ours) != len(theirs) or not others_match:
            raise ValueError(
                f"To join on axis {axis} all other axes must match, but the shapes are {ours} and "
                f"{theirs}."
            )
    if axis > 1:
        require_equal_levels(like.levels[: axis - 1], x.levels[: axis - 1], "concat")


def _promoted(operands: Sequence[Any]) -> DType:
    scalars = [x for x in operands if type(x) in _PYTHON_SCALARS]
    dtypes = [
        x.data.dtype if type(x) is Nested else x.dtype
        for x in operands
        if type(x) not in _PYTHON_SCALARS
        and not (x.untyped if type(x) is Nested else not x.size and x.dtype == FLOAT64)
    ]
    dtype = common_dtype(dtypes) if dtypes or not scalars else BOOL
    return np.result_type(dtype, *scalars) if scalars and dtype.kind in "biufc" else dtype


def _rows(data: Buffer, level: Level) -> Part[Buffer]:
    return data, level.packed(data.device)


def _part(x: Any, like: Nested, dtype: DType) -> Part[Buffer]:
    rows, item, device = like.levels[-1].count, like.data.shape[1:], like.data.device
    if type(x) is Nested:
        return _rows(_as(x.data, dtype), x.levels[-1])
    if type(x) in _PYTHON_SCALARS or not x.shape:
        value = as_fill(x, dtype) if type(x) in (*_PYTHON_SCALARS, np.ndarray) else x.astype(dtype)
        return primitives.full((1, *item), value, device), Repeated(rows, 1)
    require_one_device([device, x.device])
    if len(x.shape) != 2 + len(item) or x.shape[0] not in (1, rows) or x.shape[2:] != item:
        wanted = ", ".join([f"{rows} or 1", "width", *map(str, item)])
        raise ValueError(f"A dense operand must have shape ({wanted}), not {x.shape}.")
    width = x.shape[1]
    data = _as(x, dtype).reshape((len(x) * width, *item))
    return data, Grid(rows, width) if len(x) == rows else Repeated(rows, width)


def _join_rows(like: Nested, parts: Sequence[Part[Buffer]]) -> Nested:
    data, offsets = primitives.interleave(parts)
    return Nested(
        data, (*like.levels[:-1], Level(offsets, sum(items_in(rows) for _, rows in parts)))
    )


def _join_sub_rows(arrays: Sequence[Nested], k: int) -> Nested:
    pool = append([x.inside(k) for x in arrays])
    numbers, parts, start = primitives.arange(pool.rows, pool.data.device), [], 0
    for x in arrays:
        parts.append(_rows(numbers[start : start + x.levels[k].total], x.levels[k]))
        start += x.levels[k].total
    order, offsets = primitives.interleave(parts)
    levels = (*arrays[0].levels[:k], Level(offsets, len(order)))
    return select_rows(pool, order, permutation=True).under(levels).apply(pool.data)


def _join_features(arrays: Sequence[Buffer], axis: int) -> Buffer:
    before, after = arrays[0].shape[:axis], arrays[0].shape[axis + 1 :]
    rows, widths = prod(before), [x.shape[axis] for x in arrays]
    parts = [
        (x.reshape((rows * width, *after)), Grid(rows, width))
        for x, width in zip(arrays, widths, strict=True)
    ]
    return primitives.interleave(parts)[0].reshape((*before, sum(widths), *after))


def append(arrays: Sequence[Nested]) -> Nested:
    """The rows of arrays of one dtype, depth and item shape, one after another."""
    data = primitives.join([x.data for x in arrays])
    stacks = zip(*(x.levels for x in arrays), strict=True)
    return Nested(data, tuple(_append_levels(levels, data.device) for levels in stacks))


def _append_levels(levels: Sequence[Level], device: str) -> Level:
    device = CPU if all(level.home == CPU for level in levels) else device
    pieces, total = [levels[0].on(device)], levels[0].total
    for level in levels[1:]:
        pieces.append(level.on(device)[1:] + total)
        total += level.total
    return Level(primitives.join(pieces), total)
