"""Converting between nested Python lists and flat data with levels of offsets."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from itertools import accumulate, pairwise
from operator import attrgetter, iadd
from typing import Any

import numpy as np

from ..basics.checks import require_one_device
from ..basics.dtypes import INT64, DType
from ..basics.signature_cache import by_signature
from ..core.level import Level
from ..core.nested import MOST_LEVELS, Nested, stacked
from ..primitives import CPU, Buffer, is_buffer, to_host
from .checked_cast import common_dtype, converted
from .concat import append
from .foreign_arrays import refuse_sparse
from .inputs import as_buffer, as_data, is_untyped, whole_number
from .scalars import from_ints, from_scalars, none_error

_NOT_ROWS = (str, bytes, np.generic, Mapping)
_TYPES_WITH_EXACT_LEN = {list, tuple, range}
_MOST_AXES = MOST_LEVELS + 64


def _is_ragged(kind: type) -> bool:
    return hasattr(kind, "__ragged_dispatch__")


def _is_array(kind: type) -> bool:
    names = ("__array__", "__cuda_array_interface__", "__dlpack__")
    dense = any(hasattr(kind, name) for name in names)
    return dense and not issubclass(kind, np.generic) and not _is_ragged(kind)


@by_signature
def _is_row(kind: type, dtype: DType | None) -> bool:
    refuse_sparse(kind)
    if issubclass(kind, tuple) and dtype is not None and dtype.names:
        return False
    return _is_array(kind) or (issubclass(kind, Iterable) and not issubclass(kind, _NOT_ROWS))


@by_signature
def _classify(kinds: frozenset[type], dtype: DType | None) -> tuple[set[type], ...]:
    """Sort the types found at one depth of nesting into four sets, which may overlap.

    They are: dense array types; types that count as rows; buffers and ragged arrays, which are
    joined without iterating; and other iterables, which must first be converted to lists.
    """
    whole = {kind for kind in kinds if is_buffer(kind) or _is_ragged(kind)}
    rows = {kind for kind in kinds if _is_row(kind, dtype)}
    return set(filter(_is_array, kinds)), rows, whole, rows - whole - _TYPES_WITH_EXACT_LEN


def offsets_of(rows: list[Any]) -> np.ndarray:
    return np.fromiter(accumulate(map(len, rows), initial=0), INT64, len(rows) + 1)


def from_lists(rows: Any, dtype: DType | None, depth: int | None) -> Nested:
    if not _is_row(type(rows), None):
        raise TypeError(f"rows must be a list of rows, not {type(rows).__name__}.")
    if depth is not None and whole_number(depth, "levels", 1) > MOST_LEVELS:
        raise ValueError(f"An array has at most {MOST_LEVELS} levels, not {depth}.")
    dense = (
        as_buffer(rows) if len(getattr(rows, "shape", ())) > 1 and _is_array(type(rows)) else None
    )
    if dense is not None and not dense.dtype.hasobject:
        x = Nested(as_data(converted(dense, dense.dtype if dtype is None else dtype)))
        x = Nested(x.data.copy()) if dtype is None or dtype == dense.dtype else x
    else:
        x = _read(list(rows) if dense is None else dense.tolist(), dtype, depth or 1)
    return with_depth(x, max(len(x.levels), 1) if depth is None else depth)


def _read(current: list[Any], dtype: DType | None, least: int, outer: int = 0) -> Nested:
    """Read nested rows, making a level for each depth of lists.

    It is an error to find scalars before `least` levels have been made. `outer` is the number of
    levels around these rows, for error messages.
    """
    levels: tuple[Level, ...] = ()
    while True:
        kinds = frozenset(map(type, current))
        if kinds == {np.ndarray} and (x := _from_like_arrays(current, dtype)) is not None:
            return Nested(x.data, levels + x.levels)
        arrays, row_kinds, whole, iterables = _classify(kinds, dtype)
        if arrays:
            current = [_normalized_array(x) if type(x) in arrays else x for x in current]
            kinds = frozenset(map(type, current))
            _, row_kinds, whole, iterables = _classify(kinds, dtype)
        if not row_kinds and (len(levels) >= least or not current):
            untyped = dtype is None and not current
            return Nested(as_data(from_scalars(current, set(kinds), dtype)), levels, untyped)
        if row_kinds != kinds:
            odd = next(x for x in current if type(x) not in row_kinds)
            raise (
                none_error()
                if odd is None
                else ValueError(
                    f"Expected a row at depth {outer + len(levels) + 1}, but found {odd!r}. Every "
                    "row must nest to the same depth, and a single row needs a list around it."
                )
            )
        if iterables:
            current = [list(x) if type(x) in iterables else x for x in current]
        offsets = offsets_of(current)
        levels = (*levels, Level(offsets, offsets.item(-1)))
        if whole:
            inner = _join(current, dtype, least - len(levels), outer + len(levels))
            return Nested(inner.data, levels + inner.levels, inner.untyped)
        first = next(filter(None, current), [None])[0]
        if type(first) is int and len(levels) >= least:
            ints = from_ints(current, offsets, dtype)
            if ints is not None:
                return Nested(ints, levels)
        _require_bounded_depth(current, first, len(levels))
        current = reduce(iadd, current, [])


def _from_like_arrays(rows: list[np.ndarray], dtype: DType | None) -> Nested | None:
    """Join rows of one dtype and item shape, or return None if any row needs a closer look.

    Such rows are the usual batch, and examining each would take longer than copying them all.
    """
    first = rows[0]
    if first.dtype.kind in "OT" or not first.ndim:
        return None
    if set(map(attrgetter("dtype", "ndim"), rows)) != {(first.dtype, first.ndim)}:
        return None
    if first.ndim > 1 and len({x.shape[1:] for x in rows}) > 1:
        return None
    offsets = offsets_of(rows)
    if not (total := offsets.item(-1)):  # the rows may be untyped
        return None
    data = as_data(np.concatenate(rows))
    data = data if dtype is None else as_data(converted(data, dtype))
    return Nested(data, (Level(offsets, total),))


def _require_bounded_depth(rows: list[Any], first: Any, depth: int) -> None:
    """Raise if the lists nest too deeply, as they do when a list contains itself.

    A list that contains itself twice doubles in size at each depth, and would exhaust memory before
    it reached the limit. So if a row repeats, this function looks ahead with the duplicates
    removed. `first` is the first item of the rows, and `depth` is the number of levels so far.
    """
    if type(first) in (list, tuple) and len(set(map(id, rows))) < len(rows):
        while rows and depth <= _MOST_AXES:
            inner = (x for row in {id(row): row for row in rows}.values() for x in row)
            rows, depth = [x for x in inner if type(x) in (list, tuple)], depth + 1
    if depth > _MOST_AXES:
        raise ValueError(
            f"An array has at most {MOST_LEVELS} levels, and these lists go deeper. Does one "
            "hold itself?"
        )


def with_depth(x: Nested, depth: int) -> Nested:
    """Return `x` with `depth` levels.

    To add levels, item axes are converted to levels. To remove levels, those whose rows all have
    one length are converted to item axes.
    """
    data, levels = x.data, x.levels
    if len(levels) == depth <= MOST_LEVELS:
        return x
    while len(levels) < depth:
        if data.ndim == 1 and len(data):
            raise ValueError(
                f"Expected a row at depth {len(levels) + 1}, but found {to_host(data[:1])[0]}. "
                "Lower levels, or put a list around a single row."
            )
        count, width = (*data.shape, 0)[:2]
        levels = (*levels, Level.uniform(count, width, CPU))
        data = data.reshape((count * width, *data.shape[2:]))
    while len(levels) > depth:
        *_, level = levels
        if level.shortest != level.longest:
            raise ValueError(
                "Items must all have one shape. For rows of different lengths, raise levels."
            )
        data, levels = data.reshape((level.count, level.longest, *data.shape[1:])), levels[:-1]
    return Nested(data, stacked(levels), x.untyped)


def _normalized_array(x: Any) -> Any:
    """Convert an array to a buffer, a scalar (if it has no axes) or a list (of objects)."""
    if is_untyped(x):
        return []
    array = as_buffer(x)
    if not array.shape:
        return to_host(array)[()]
    return array.tolist() if array.dtype.kind in "OT" else array


def _join(rows: list[Any], dtype: DType | None, least: int, outer: int) -> Nested:
    """Concatenate the contents of `rows`, at least one of which is a dense or ragged array.

    The caller needs at least `least` more levels, so that many axes after a row's first axis may
    also be ragged. `outer` is the number of levels around the rows, for error messages.
    """
    if set(map(type, rows)) == {np.ndarray} and len({(x.dtype, x.shape[1:]) for x in rows}) == 1:
        data = as_data(np.concatenate(rows))
        return Nested(data if dtype is None else as_data(converted(data, dtype)))
    pieces = [
        Nested(x) if is_buffer(type(x)) else x._nested if _is_ragged(type(x)) else None
        for x in rows
    ]
    depth = max(len(x.levels) for x in pieces if x is not None)
    read = [
        _read(list(row), dtype, least, outer) if x is None else x
        for x, row in zip(pieces, rows, strict=True)
    ]
    depth = max(depth, min([least, *[x.ndim - 1 for x in read if len(x.data)]]))
    typed = [x for x in read if not x.untyped]
    common = common_dtype(x.data.dtype for x in typed) if dtype is None else dtype
    # A row with no items and no item axes fits any others.
    shaped = [with_depth(x, depth) for x in read if x.rows or x.ndim > 1] or read[:1]
    solid = [x for x in shaped if x.data.shape != (0,)] or shaped
    if least > 0:  # an array with no rows has no sub-rows whose items could differ
        solid = [x for x in solid if x.rows] or solid[:1]
    if len(shapes := {x.data.shape[1:] for x in solid}) > 1:
        first, second, *_ = sorted(shapes)
        raise ValueError(
            f"Rows may differ only in their first axis, but items of shape {first} and {second} "
            "were given. Transpose the rows so that the ragged axis is first, or raise levels to "
            "make more axes ragged."
        )
    require_one_device([x.data.device for x in solid])
    like = as_data(converted(solid[0].data[:0], common))

    def items(x: Nested) -> Buffer:
        return as_data(converted(x.data, common)) if len(x.data) else like

    joined = append([Nested(items(x), x.levels) for x in shaped])
    return Nested(joined.data, joined.levels, dtype is None and not typed)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector.

    New lists of numbers hold no cycles, yet scanning them takes longer than creating them.
    """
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
