"""Elementwise functions: operands are broadcast along ragged axes, then used as flat data.

`like` is the ragged array whose rows the result has. An *item* is one entry of a row, and may
itself be an array of *elements*. A *form* describes an array apart from its row lengths and values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np

from .. import primitives
from ..basics.checks import (
    require_arithmetic_operands,
    require_one_device,
    require_plain_call,
    require_within_reach,
)
from ..basics.dtypes import ARITHMETIC, BOOL, FLOAT64, NAT, DType, is_time, name_of
from ..basics.signature_cache import by_signature
from ..core.form import Form, form_of
from ..core.level import Level
from ..core.nested import Nested, require_equal_levels
from ..primitives import Buffer
from . import times
from .compare import COMPARISONS, compare, is_modest_number, lined_up_with, may_round, needs_keys
from .fills import as_fill
from .indexing.selection import spread
from .inputs import as_data
from .scalars import from_scalars
from .sort_keys import require_comparable

_BITWISE_UFUNCS = (
    "invert",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "left_shift",
    "right_shift",
)


def as_operand(x: Any, other: DType = FLOAT64) -> Any:
    """Convert `x` to a buffer, unless it is a `Nested` or a Python int or float.

    Python numbers are kept because, unlike arrays, they do not widen the result's dtype. pandas'
    NaT has no unit, so it takes the dtype of the `other` operand.
    """
    if type(x) in (Nested, int, float):
        return x
    if isinstance(x, (date, timedelta)):
        return _from_python([x], {type(x)}, other).reshape(())
    if type(x) in (list, tuple) and x and isinstance(x[0], (int, date, timedelta)):
        kinds = set(map(type, x))  # NumPy would make floats of large ints, and objects of times
        if max(x) >= 2**63 if kinds == {int} else all(map(_is_python_time, kinds)):
            return _from_python(list(x), kinds, other)
    return as_data(x, 0)


def _is_python_time(kind: type) -> bool:
    return issubclass(kind, (date, timedelta))


def _from_python(items: list[Any], kinds: set[type], other: DType) -> np.ndarray:
    if all(x != x for x in items):
        return np.full(len(items), NAT).view(other if is_time(other) else "M8[D]")
    return from_scalars(items, kinds, None)


def _flat_operand(x: Any, like: Nested, ndim: int, name: str) -> Any:
    """Return flat data that broadcasts against ``like.data`` as `x` does against `like`.

    `ndim` is the number of axes of the result.
    """
    if type(x) is not Nested:
        if type(x) in (int, float) or not x.shape:
            return x
        x = Nested(x)
    data, depth, own = x.data, len(like.levels), len(x.levels)
    require_one_device((like.data.device, data.device))
    rows, own_ndim = like.levels[0].count, own + data.ndim
    shape = (1,) * (ndim - own_ndim) + (x.shape if own else data.shape)
    fits = ndim == depth + like.data.ndim and (own_ndim == ndim or not own)
    fits = fits and (shape[0] == rows or (shape[0] == 1 and not own))
    for size in shape[own + 1 : depth + 1]:
        fits = fits and size == 1
    for ours, theirs in zip(shape[depth + 1 :], like.data.shape[1:], strict=False):
        fits = fits and not 1 != ours != theirs != 1
    if not fits:
        raise ValueError(
            f"{name} cannot line up shapes {like.shape} and {x.shape}. Axes match from the right, "
            "and a ragged axis matches only an equal one or a fixed 1. For one value per row, use "
            "keepdims=True or values[:, None]. For one value per wide item, use values[..., None]."
        )
    require_equal_levels(like.levels[:own], x.levels, name)
    if own == depth:
        return x.data
    data = x.data.reshape((x.data.shape[0] if own else shape[0], *shape[depth + 1 :]))
    # A batch of one row could just broadcast. It is spread anyway, so that warming up on such a
    # batch loads the kernels that larger batches need.
    if own or shape[0] != 1 or (own_ndim == ndim and rows == 1):
        for level in like.levels[own:]:
            data = spread(data, level)
    return data


def beside(x: Any, like: Nested) -> Any:
    """Convert a user's operand so that it broadcasts against the flat data of `like`."""
    x = as_operand(x)
    if type(x) is Nested and len(x.levels) > len(like.levels):
        raise ValueError(f"An array of shape {x.shape} must be a RaggedTensor here.")
    return _flat_operand(x, like, max(like.ndim, x.ndim), "The operation")


def one_for_each_item(x: Any, like: Nested, name: str) -> Buffer:
    """Broadcast `x` to one entry for each item of `like`. Its item axes may keep a size of 1.

    If `x` is ragged and has no item axes, each of its scalars applies to a whole item.
    """
    if type(x) is Nested and x.levels == like.levels and x.data.shape == like.data.shape:
        require_one_device([like.data.device, x.data.device])
        return x.data
    if type(x) is Nested and x.data.ndim == 1 and x.ndim < like.ndim:
        x = Nested(x.data.reshape((x.data.size, *[1] * (like.ndim - x.ndim))), x.levels)
    x = x if type(x) is Nested else as_data(x, 0)
    if x.ndim > like.ndim or (type(x) is Nested and len(x.levels) > len(like.levels)):
        raise ValueError(f"{name} must broadcast to shape {like.shape}, but has shape {x.shape}.")
    flat, device = _flat_operand(x, like, like.ndim, name), like.data.device
    shape = (like.data.shape[0], *(flat.shape[1:] or [1] * (like.data.ndim - 1)))
    if any(1 != ours != theirs for ours, theirs in zip(shape, like.data.shape, strict=True)):
        raise ValueError(f"{name} must broadcast to shape {like.shape}, but has shape {x.shape}.")
    return flat if flat.shape == shape else primitives.full(shape, flat, device)


def one_for_each_element(x: Any, like: Nested, name: str) -> Buffer:
    """Broadcast `x` to exactly the shape of ``like.data``."""
    flat, shape = one_for_each_item(x, like, name), like.data.shape
    require_arithmetic_operands(name, [flat])
    return flat if flat.shape == shape else primitives.full(shape, flat, flat.device)


def _with_inferred_dtypes(operands: list[Any], name: str) -> list[Any]:
    """Give operands made of empty lists the dtype of the other operands."""
    others = [x for x in operands[name == "where" :] if not (type(x) is Nested and x.untyped)]
    flat = [x.data if type(x) is Nested else x for x in others]
    kinds = [getattr(x, "dtype", x) for x in flat]
    dtype = np.result_type(*kinds) if kinds else BOOL if name in _BITWISE_UFUNCS else FLOAT64
    return [
        Nested(x.data.astype(dtype), x.levels) if type(x) is Nested and x.untyped else x
        for x in operands
    ]


def lined_up(name: str, inputs: Sequence[Any]) -> tuple[list[Any], tuple[Level, ...]]:
    """Return the operands as flat data that broadcasts together, and the result's levels."""
    dtype = next((x.data.dtype for x in inputs[::-1] if type(x) is Nested), FLOAT64)
    operands = [as_operand(x, dtype) for x in inputs]
    like = max((x for x in operands if type(x) is Nested), key=lambda x: len(x.levels))
    if any(type(x) is Nested and x.untyped for x in operands):
        operands = _with_inferred_dtypes(operands, name)
    ndim = max(getattr(x, "ndim", 0) for x in operands)
    flat = [_flat_operand(x, like, ndim, name) for x in operands]
    for x in flat:
        if type(x) not in (int, float):
            require_comparable(x, f"numpy.{name}")
        require_within_reach(like.data.device, getattr(x, "device", like.data.device))
    return flat, like.levels


def _kinds(operands: Sequence[Any]) -> list[Any]:
    """The signature of some operands: the form of each ragged one, and the type of the others."""
    kinds = []
    for x in operands:
        kinds.append(form_of(x) if type(x) is Nested else type(x))
    return kinds


@by_signature
def _bind_function(function: Any, *kinds: Any) -> Callable[..., tuple[Any, tuple[Level, ...]]]:
    """Return ``run(operands, options)``, which applies `function` and returns data and levels.

    `kinds` is the result of `_kinds`. Operands of equal shapes skip the broadcasting.
    """
    name = function.__name__

    def broadcasting(operands: Sequence[Any], options: Any) -> tuple[Any, tuple[Level, ...]]:
        flat, levels = lined_up(name, operands)
        has_times = any(map(times.holds_times, flat))
        if function is np.where:
            choose = times.where if has_times else partial(primitives.apply, function)
            return as_data(_where(choose, *flat)), levels
        if function in COMPARISONS and not options:
            results = compare(function, *flat)
        elif has_times and function.nin == 2 and not options:
            results = times.apply(function, *flat)
        else:
            results = primitives.apply(function, *flat, **options)
        return (tuple(map(as_data, results)) if function.nout > 1 else as_data(results)), levels

    ragged = [i for i, kind in enumerate(kinds) if kind is not int and kind is not float]
    forms = [kinds[i] for i in ragged]
    if not all(type(x) is Form and not x.untyped and name_of(x.dtype) in ARITHMETIC for x in forms):
        return broadcasting
    if len({(x.depth, x.item_shape, x.device) for x in forms}) > 1:
        return broadcasting
    call = primitives.bind_elementwise(function, forms[0].device, forms[0].size)
    call, first = partial(_where, call) if function is np.where else call, ragged[0]
    if function in COMPARISONS and may_round(*[x.dtype if type(x) is Form else x for x in kinds]):
        call = partial(_compare, function, call)

    def on_equal_shapes(operands: Sequence[Any], options: Any) -> tuple[Any, tuple[Level, ...]]:
        flat, levels = list(operands), operands[first].levels
        for i in ragged:
            if flat[i].levels != levels or options:
                return broadcasting(operands, options)
            flat[i] = flat[i].data
        return call(*flat), levels

    return on_equal_shapes


def _compare(ufunc: np.ufunc, plainly: Callable[..., Buffer], x: Any, y: Any) -> Buffer:
    return plainly(x, y) if is_modest_number(y) or is_modest_number(x) else compare(ufunc, x, y)


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: Any) -> Any:
    """Returns a `Nested`, or a tuple of them if the ufunc has several results."""
    if options or method != "__call__" or ufunc.signature is not None:
        require_plain_call(ufunc, method, options)
    data, levels = _bind_function(ufunc, *_kinds(inputs))(inputs, options)
    return tuple([Nested(x, levels) for x in data]) if type(data) is tuple else Nested(data, levels)


def where(*operands: Any) -> Nested:
    return Nested(*_bind_function(np.where, *_kinds(operands))(operands, None))


def _where(choose: Callable[..., Buffer], condition: Any, x: Any, y: Any) -> Buffer:
    """Call `choose`, after checking that Python numbers fit the result's dtype.

    NumPy would silently wrap a number that does not fit.
    """
    x_is_number, y_is_number = type(x) in (int, float), type(y) in (int, float)
    if x_is_number or y_is_number:
        dtype = _promoted(type(x) if x_is_number else x.dtype, type(y) if y_is_number else y.dtype)
        x, y = as_fill(x, dtype) if x_is_number else x, as_fill(y, dtype) if y_is_number else y
    return choose(condition, x, y)


@by_signature
def _promoted(*kinds: Any) -> DType:
    """Return the promoted dtype of some dtypes and Python number types."""
    return np.result_type(*[kind(0) if isinstance(kind, type) else kind for kind in kinds])


def full_like(x: Nested, fill: Any, dtype: DType | None) -> Nested:
    data = x.data
    value = as_fill(fill, data.dtype if dtype is None else dtype, data.shape[1:])
    return Nested(primitives.full(data.shape, value, data.device), x.levels)


def array_equal(x: Nested, y: Nested, equal_nan: bool) -> bool:
    require_one_device([x.data.device, y.data.device])
    if x.data.shape != y.data.shape or len(x.levels) != len(y.levels):
        return False
    if not all(map(Level.equals, x.levels, y.levels)):
        return False
    ours, theirs = x.data, y.data
    if needs_keys(ours, theirs):
        ours, near = lined_up_with(ours, theirs)
        if len(primitives.nonzero(near.inexact.reshape(theirs.size))):
            return False
        theirs = near.keys
    return primitives.all_equal(ours, theirs, bool(equal_nan))
