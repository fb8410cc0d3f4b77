"""Concatenation along any axis: the rows, a ragged axis or an item axis.

`like` is the ragged operand whose shape the others must match. A *form* describes an array apart
from its row lengths and values, and a *binder* returns a cached function for it (``core/form.py``).
"""

from __future__ import annotations

import datetime
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from .. import primitives
from ..basics.checks import require_one_device
from ..basics.dtypes import BOOL, FLOAT64, DType
from ..basics.layouts import Grid, Part, Repeated
from ..basics.signature_cache import by_signature
from ..core.form import Form, bound, form_of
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
    """Join `Nested` arrays, dense arrays and scalars, by default on the innermost ragged axis."""
    given, like = [], None
    kinds: dict[tuple[type, Any], None] = {}  # the distinct ones, in order
    for x in operands:
        kind: Any
        if type(x) is Nested:
            kind = form_of(x)
            like = x if like is None or (like.untyped and not x.untyped) else like
        elif type(x) in _PYTHON_SCALARS:
            kind = type(x)
        else:
            x = _dense_operand(x)
            kind = None if not x.size and x.dtype == FLOAT64 else x.dtype  # [] has no dtype
        given.append(x)
        kinds[type(kind), kind] = None  # float == float64, so the key includes the type
    if like is None:
        raise ValueError("concatenate needs at least one RaggedArray.")
    result = bound(_bind_concatenate, like, axis, len(given) == 2, *kinds)(given, like)
    if like.untyped and all(kind is None or type(kind) is Form for _, kind in kinds):
        return result.made_from(like)  # `like` is a typed operand if there is one
    return result


@by_signature
def _bind_concatenate(
    form: Form, axis: int | None, is_pair: bool, *typed_kinds: tuple[type, Any]
) -> Callable[[list[Any], Nested], Nested]:
    """Check the axis, choose the dtype, and return the function that joins such operands.

    `typed_kinds` has a ``(type(kind), kind)`` pair for each distinct kind of operand. A kind is a
    ragged operand's form, a dense operand's dtype, or the type of a Python scalar.
    """
    kinds, depth = [kind for _, kind in typed_kinds], form.depth
    index = depth if axis is None else axis_index(axis, form.ndim)
    forms = [kind for kind in kinds if type(kind) is Form]
    layouts = [(x.depth, x.item_shape, x.device) for x in forms]
    are_alike = all(x == layouts[0] for x in layouts)  # a traced graph's sizes cannot be hashed
    if len(forms) < len(kinds) and index != depth:
        raise ValueError(
            f"Scalars and dense arrays can be joined only on the innermost ragged axis, {depth}, "
            f"not on axis {index}. Make them ragged first, for example with ragged.expand."
        )
    dtype = _result_dtype(kinds, form.dtype)
    converts = any(x.dtype != dtype for x in forms)
    interleave: Callable[..., Any] = primitives.interleave
    if len(forms) == 1 and not any(isinstance(kind, np.dtype) for kind in kinds):
        interleave = replace(form, dtype=dtype).launcher(
            interleave, is_pair
        )  # the one form's size class is a fair estimate of the work

    def run(operands: list[Any], like: Nested) -> Nested:
        rows = like.levels[0].count
        for i, x in enumerate(operands):
            if type(x) is Nested:
                if not are_alike or index > 1 or (index and x.levels[0].count != rows):
                    x = operands[i] = _reshaped_like(x, like) if x.untyped else x
                    _require_matching(like, x, index)
                if converts:
                    operands[i] = Nested(_cast_operand(x.data, dtype), x.levels)
        if index == depth:
            return _join_rows(interleave, like, operands, dtype)
        if index == 0:
            return append(operands)
        if index > depth:
            return Nested(_join_features([x.data for x in operands], index - depth), like.levels)
        return _join_sub_rows(operands, index - 1)

    return run


def concatenate_dense(arrays: Sequence[Nested], axis: int) -> Nested:
    """Join arrays that have no ragged axis. Their dtypes promote as those of ragged arrays do."""
    typed = [x.data for x in arrays if not x.untyped]
    if not typed:
        return arrays[0]
    require_one_device([x.device for x in typed])
    index, shapes = axis_index(axis, typed[0].ndim), [x.shape for x in typed]
    if len({(len(shape), shape[:index], shape[index + 1 :]) for shape in shapes}) > 1:
        raise ValueError(
            f"To join on axis {index} all other axes must match, but the shapes are "
            f"{', '.join(map(str, dict.fromkeys(shapes)))}."
        )
    dtype = common_dtype(x.dtype for x in typed if x.size or x.dtype != FLOAT64)  # [] has no dtype
    parts = [_cast_operand(x, dtype) for x in typed]
    return Nested(_join_features(parts, index) if index else primitives.join(parts))


def _dense_operand(x: Any) -> Buffer:
    if isinstance(x, (datetime.date, datetime.timedelta)):
        return from_scalars([x], {type(x)}, None).reshape(())
    return as_data(x, 0)


def _cast_operand(data: Buffer, dtype: DType) -> Buffer:
    """Convert `data` to the promoted dtype. Numbers are cast, but times must keep their values."""
    return (
        converted(data, dtype)
        if dtype.kind in "mM" or not data.size
        else data.astype(dtype, copy=False)
    )


def _reshaped_like(x: Nested, like: Nested) -> Nested:
    """Give an array made of empty lists the depth and item shape of `like`.

    Empty lists do not show how deeply they nest or what items they would hold.
    """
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


def _result_dtype(kinds: Sequence[Any], placeholder: DType) -> DType:
    """Return the result dtype for these kinds of operand, or `placeholder` if none has a dtype."""
    scalars = [kind(0) for kind in kinds if isinstance(kind, type)]
    dtypes = [kind for kind in kinds if isinstance(kind, np.dtype)]
    dtypes += [kind.dtype for kind in kinds if type(kind) is Form and not kind.untyped]
    dtype = common_dtype(dtypes) if dtypes else BOOL if scalars else placeholder
    return np.result_type(dtype, *scalars) if scalars and dtype.kind in "biufc" else dtype


def _dense_part(x: Any, like: Nested, dtype: DType) -> Part[Buffer]:
    """Describe a scalar or a dense array as an input of `interleave`, with the rows of `like`."""
    rows, item, device = like.levels[-1].count, like.data.shape[1:], like.data.device
    if type(x) in _PYTHON_SCALARS or not x.shape:
        on_host = type(x) in (*_PYTHON_SCALARS, np.ndarray)
        value = as_fill(x, dtype) if on_host else _cast_operand(x, dtype)
        if not item and type(value) is type(like.data) is np.ndarray:
            return value[None], Repeated(rows, 1)
        return primitives.full((1, *item), value, device), Repeated(rows, 1)
    require_one_device([device, x.device])
    if len(x.shape) != 2 + len(item) or x.shape[0] not in (1, rows) or x.shape[2:] != item:
        wanted = ", ".join([f"{rows} or 1", "width", *map(str, item)])
        raise ValueError(f"A dense operand must have shape ({wanted}), not {x.shape}.")
    count, width = x.shape[:2]  # len(x) would fix the number of rows in a compiled graph
    data = _cast_operand(x, dtype).reshape((count * width, *item))
    return data, Grid(rows, width) if count == rows else Repeated(rows, width)


def _join_rows(
    interleave: Callable[..., Any], like: Nested, operands: Sequence[Any], dtype: DType
) -> Nested:
    """Join row with row on the innermost ragged axis."""
    parts: list[Part[Buffer]] = []
    device, total, ragged_count = like.data.device, 0, 0
    for x in operands:
        if type(x) is Nested:
            parts.append((x.data, x.levels[-1].packed(device)))
            total, ragged_count = total + x.levels[-1].total, ragged_count + 1
        else:
            parts.append(_dense_part(x, like, dtype))
            total += parts[-1][1].total
    data, offsets = interleave(parts)
    level = (
        like.levels[-1].lengthened(offsets, total) if ragged_count == 1 else Level(offsets, total)
    )
    return Nested(data, (*like.levels[:-1], level))


def _join_sub_rows(arrays: Sequence[Nested], k: int) -> Nested:
    """Join row with row on outer level `k`, by interleaving the indices of the sub-rows."""
    pool = append([x.inside(k) for x in arrays])
    numbers, parts, start = primitives.arange(pool.rows, pool.data.device), [], 0
    for x in arrays:
        own = numbers[start : start + x.levels[k].total]
        parts.append((own, x.levels[k].packed(own.device)))
        start += x.levels[k].total
    order, offsets = primitives.interleave(parts)
    levels = (*arrays[0].levels[:k], Level(offsets, len(order)))
    return select_rows(pool, order, permutation=True).under(levels).apply(pool.data)


def _join_features(arrays: Sequence[Buffer], axis: int) -> Buffer:
    """Join flat data along an item axis."""
    before, after = arrays[0].shape[:axis], arrays[0].shape[axis + 1 :]
    rows, widths = prod(before), [x.shape[axis] for x in arrays]
    parts = [
        (x.reshape((rows * width, *after)), Grid(rows, width))
        for x, width in zip(arrays, widths, strict=True)
    ]
    return primitives.interleave(parts)[0].reshape((*before, sum(widths), *after))


def append(arrays: Sequence[Nested]) -> Nested:
    """The rows of arrays of one dtype, depth and item shape, one after another."""
    data, levels = primitives.join([x.data for x in arrays]), []
    for k in range(len(arrays[0].levels)):
        levels.append(_append_levels([x.levels[k] for x in arrays], data.device))
    return Nested(data, tuple(levels))


def _append_levels(levels: Sequence[Level], device: str) -> Level:
    if device != CPU and all(level.home == CPU for level in levels):
        device = CPU
    pieces, total = [levels[0].on(device)], levels[0].total
    for level in levels[1:]:
        pieces.append(level.on(device)[1:] + total)
        total += level.total
    return Level(primitives.join(pieces), total)
