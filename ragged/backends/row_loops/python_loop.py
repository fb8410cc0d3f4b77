"""The loop of ``map_rows`` in plain Python, for when Numba is not installed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from . import RESULT_KINDS, Column, messages
from .promotion import promoting

# The length and the value of each made-up row that `without_rows` tries.
_SAMPLES = ((0, 0), (8, 0), (8, 1))


def run(function: Callable[..., Any], arguments: Sequence[Column], rows: int) -> Any:
    if not rows and (empty := without_rows(function, arguments)) is not None:
        return empty
    results: list[list[np.ndarray]] = []
    is_tuple = False
    with np.errstate(all="ignore"):  # compiled code gives no warnings either
        for row, values in enumerate(zip(*[_each_row(x, rows) for x in arguments], strict=True)):
            try:
                result = function(*values)
                parts = list(map(_as_array, result if isinstance(result, tuple) else [result]))
                if row:
                    _require_like_first(parts, results[0], isinstance(result, tuple) == is_tuple)
            except Exception as error:
                if not row and isinstance(error, TypeError):
                    messages.require_callable_with(function, len(arguments))
                raise messages.in_row(error, row) from error
            results.append(parts)
            is_tuple = isinstance(result, tuple)
    columns = tuple(map(_joined, zip(*results, strict=True)))
    return columns if is_tuple else columns[0] if rows else Column(np.empty(0))


def without_rows(function: Callable[..., Any], arguments: Sequence[Column]) -> Any:
    """Return the result for zero rows, whose form is learnt by calling `function` on a made-up row.

    The result is None if `function` fails on each of those.
    """

    def sample(x: Column, length: int, value: int) -> Column:
        if not isinstance(x.data, np.ndarray):
            return x
        shape = (1 if x.offsets is None else length, *x.data.shape[1:])
        offsets = None if x.offsets is None else np.array([0, length])
        return Column(np.full(shape, value, x.data.dtype), offsets)

    def emptied(x: Column) -> Column:
        return Column(x.data[:0], None if x.offsets is None else x.offsets[:1])

    for length, value in _SAMPLES:
        with suppress(Exception):
            result = run(function, [sample(x, length, value) for x in arguments], 1)
            return emptied(result) if type(result) is Column else tuple(map(emptied, result))
    return None


def _each_row(x: Column, rows: int) -> Iterable[Any]:
    data = promoting(x.data)
    if not isinstance(data, np.ndarray):
        return repeat(data, rows)
    data.flags.writeable = False  # `promoting` made a new view
    if x.offsets is None:
        return data
    return (data[start:stop] for start, stop in pairwise(x.offsets.tolist()))


def _as_array(value: Any) -> np.ndarray:
    """Copy one result, since the function may return the same array for the next row."""
    if isinstance(value, tuple):
        raise messages.unsupported_result("a tuple inside a tuple")
    if isinstance(value, list) and not value:
        return np.empty(0, object)  # marks a result that is ignored in dtype promotion
    array = np.array(value)
    if array.dtype.kind not in RESULT_KINDS:
        raise messages.unsupported_result(
            f"an array of {array.dtype}" if array.ndim else repr(value)
        )
    return array


def _require_like_first(parts: list[np.ndarray], first: list[np.ndarray], same_kind: bool) -> None:
    if not same_kind or [x.ndim for x in parts] != [x.ndim for x in first]:
        raise TypeError(
            "The function returned another kind of result than for row 0. The number of results, "
            "and the number of axes in each, must be the same for every row."
        )
    for ours, theirs in zip(parts, first, strict=True):
        if ours.shape[1:] != theirs.shape[1:]:
            raise messages.other_item_shape(ours.shape[1:], theirs.shape[1:])


def _joined(results: Sequence[np.ndarray]) -> Column:
    if not results[0].ndim:
        return Column(np.concatenate(results, axis=None))
    typed = [x for x in results if x.dtype != object] or [np.empty(0)]
    return Column(np.concatenate(typed), np.cumsum([0, *map(len, results)], dtype=np.int64))
