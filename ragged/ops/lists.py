"""Between Python's nested lists and flat data."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ..basics.dtypes import FLOAT64, INT64, DType
from ..basics.rules import require_one_device
from ..core.level import Level
from ..core.nested import MOST_LEVELS, Nested, stacked
from ..primitives import CPU, Buffer, is_buffer, to_host
from .concat import append
from .inputs import as_buffer, as_data, require_fixed_size, whole_number

_NOT_ROWS = (str, bytes, np.generic, Mapping, Set)


def _is_array(kind: type) -> bool:
    dense = any(
        hasattr(kind, name) for name in ("__array__", "__cuda_array_interface__", "__dlpack__")
    )
    return dense and not issubclass(kind, np.generic) and not hasattr(kind, "__ragged_dispatch__")


def _is_row(kind: type, dtype: DType | None) -> bool:
    if issubclass(kind, tuple) and dtype is not None and dtype.names:
        return False
    return _is_array(kind) or (issubclass(kind, Iterable) and not issubclass(kind, _NOT_ROWS))


def _level(rows: list[Any]) -> Level:
    offsets = np.fromiter(chain([0], map(len, rows)), INT64, len(rows) + 1)
    return Level(offsets.cumsum(out=offsets), offsets.item(-1))


def from_lists(rows: Any, dtype: DType | None, depth: int | None) -> Nested:
    if not _is_row(type(rows), None):
        raise TypeError(f"rows must be a list of rows, not {type(rows).__name__}.")
    if depth is not None and whole_number(depth, "levels", 1) > MOST_LEVELS:
        raise ValueError(f"An array has at most {MOST_LEVELS} levels, not {depth}.")
    if type(rows) is np.ndarray and rows.ndim > 1 and depth in (None, 1) and rows.dtype != object:
        data = np.array(rows, dtype).reshape((len(rows) * rows.shape[1], *rows.shape[2:]))
        return Nested(as_data(data), (Level.uniform(len(rows), rows.shape[1], CPU),))
    current = list(rows)
    levels: tuple[Level, ...] = ()
    while True:
        kinds = set(map(type, current))
        if type(None) in kinds:
            raise TypeError("None is neither a row nor an item. Use [] or a number in its place.")
        if len(levels) == depth:
            break
        if arrays := set(filter(_is_array, kinds)):
            current = [_unboxed(x) if type(x) in arrays else x for x in current]
            kinds = set(map(type, current))
        row_kinds = {kind for kind in kinds if _is_row(kind, dtype)}
        if levels and depth is None and not row_kinds:
            break
        if row_kinds != kinds:
            odd = next(x for x in current if type(x) not in row_kinds)
            raise ValueError(
                f"Expected a row at depth {len(levels) + 1}, but found {odd!r}. Every row must "
                "nest to the same depth, and a single row needs a list around it."
            )
        if unsized := {kind for kind in kinds if not hasattr(kind, "__len__")}:
            current = [list(x) if type(x) in unsized else x for x in current]
        levels = stacked((*levels, _level(current)))
        if any(map(is_buffer, kinds)) and depth in (None, len(levels)):
            return Nested(_join_arrays(current, dtype), levels)
        current = list(chain.from_iterable(current))
    return Nested(_items(current, kinds, dtype), levels)


def _unboxed(x: Any) -> Any:
    """An array as a buffer; or as a scalar or a list, if it only holds those."""
    array = as_buffer(x)
    if not array.shape:
        return to_host(array)[()]
    return array.tolist() if array.dtype.kind == "O" else array


def _items(items: list[Any], kinds: set[type], dtype: DType | None) -> Buffer:
    if not items:
        dtype = FLOAT64 if dtype is None else dtype
    if kinds == {float} and dtype is None:
        dtype = FLOAT64
    plain = kinds == {float} and dtype == FLOAT64  # saves NumPy a pass to find the shape and dtype
    try:
        if dtype is not None and any(_is_row(kind, dtype) for kind in kinds) and not dtype.names:
            require_fixed_size(np.array(items).dtype)  # or a None among floats would become NaN
        data = as_data(np.fromiter(items, dtype, len(items)) if plain else np.array(items, dtype))
    except OverflowError as error:
        raise ValueError(f"{error}. Choose a wider dtype.") from None
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError(
            "Items must all have one shape. If they are rows of different lengths, raise levels."
        ) from None
    return data


def _join_arrays(rows: list[Any], dtype: DType | None) -> Any:
    arrays = [
        x if is_buffer(type(x)) else _items(list(x), set(map(type, x)), dtype)
        for x in rows
        if is_buffer(type(x)) or len(x)
    ]
    if dtype is None:
        dtype = np.result_type(*{x.dtype for x in arrays})
    arrays = [x for x in arrays if x.shape != (0,)] or arrays
    if len(shapes := {x.shape[1:] for x in arrays}) > 1:
        first, second, *_ = sorted(shapes)
        raise ValueError(
            f"Rows may differ only in their first axis, but items of shape {first} and {second} "
            "were given. Transpose the rows so that the ragged axis is first."
        )
    require_one_device([x.device for x in arrays])
    if arrays[0].device == CPU:
        return as_data(np.concatenate(arrays, dtype=dtype, casting="unsafe"))
    return append([Nested(x.astype(dtype, copy=False)) for x in arrays]).data


@contextmanager
def _collector_paused() -> Iterator[None]:
    """New lists of numbers hold no cycles, yet searching them takes longer than making them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def to_lists(x: Nested) -> list[Any]:
    with _collector_paused():
        rows: list[Any] = x.data.tolist()
        for level in reversed(x.levels):
            offsets = level.on(CPU).tolist()
            rows = [rows[start:stop] for start, stop in pairwise(offsets)]
    return rows
