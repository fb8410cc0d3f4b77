"""Indexing with ragged tensors: ``t[key]``, ``dense[t]``, ``select`` and ``index_select``.

A key that touches only item axes is applied to the flat data. Other keys go to the indexing code of
`RaggedArray`. A *part* is one entry of a tuple key.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..array_methods import ARRAY_METHODS
from ..wrap_arguments import Parts
from .axes import axis_of, data_axis, is_item_axis, ragged_axis
from .shapes import with_items
from .table import handles

_WHOLE = slice(None)
_index_as_array = ARRAY_METHODS["__getitem__"]


def _is_whole(part: Any) -> bool:
    return (
        isinstance(part, slice) and part.start is None and part.stop is None and part.step is None
    )


def _is_integer(part: Any) -> bool:
    return isinstance(part, (int, torch.SymInt)) and not isinstance(part, bool)


def _is_array(part: Any) -> bool:
    return not (part is None or part is ... or isinstance(part, slice) or _is_integer(part))


def _axes_used(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return part.ndim if isinstance(part, Tensor) and part.dtype == torch.bool else 1


def _item_parts(t: Any, key: tuple[Any, ...]) -> tuple[list[Any], list[Any]] | None:
    """Split `key` into its parts for the item axes before and after the innermost ragged axis.

    Return None unless `key` indexes only item axes.
    """
    spare = t.ndim - sum([_axes_used(part) for part in key])
    if spare < 0 or sum([part is ... for part in key]) > 1:
        return None
    ragged = ragged_axis(t)
    first_item = len(t._offsets) + (t._moved_by < 0)
    before: list[Any] = []
    after: list[Any] = []
    axis = 0
    for given in key:
        for part in [_WHOLE] * spare if given is ... else [given]:
            end = axis + _axes_used(part)
            if axis < first_item or axis <= ragged < end:
                if not _is_whole(part):
                    return None
            elif isinstance(part, (Parts, bool)):
                return None
            else:
                (before if axis <= ragged else after).append(part)
            axis = end
    return before, after


def _indexed(values: Tensor, skipped: int, parts: Sequence[Any]) -> Tensor:
    """Apply `parts` to the axes of `values` that follow the first `skipped`."""
    key, axis = [_WHOLE] * skipped, skipped
    for part in parts:
        if isinstance(part, slice) and part.step is not None and part.step < 0:
            last = values.shape[axis] - 1  # PyTorch has no negative steps, so flip the axis
            start, stop, step = part.indices(last + 1)
            values, part = values.flip(axis), slice(last - start, last - stop, -step)
        elif isinstance(part, Tensor) and not (
            part.dtype == torch.bool or part.is_floating_point()
        ):
            part = part.long()
        key.append(part)
        axis += _axes_used(part)
    return values[tuple(key)] if parts else values


def _index_items(t: Any, before: list[Any], after: list[Any]) -> Any:
    kept = [part for part in (*before, _WHOLE, *after) if not _is_integer(part)]
    arrays = [i for i, part in enumerate(kept) if _is_array(part) and getattr(part, "ndim", 1) > 0]
    if arrays and arrays[-1] - arrays[0] >= len(arrays):  # their axes would come before the rows
        raise IndexError("Index arrays on item axes must be next to each other. Index twice.")
    values = _indexed(t._values, 1, before)
    moved_by = ragged_axis(t) - len(t._offsets) + values.ndim - t._values.ndim
    result = t._like(_indexed(values, 1 + max(moved_by, 0), after), moved_by)
    result._untyped = t._untyped
    return result


@handles(Tensor.__getitem__, moved=True, dense_input=True)
def _getitem(input: Any, key: Any) -> Any:
    """Index as a :class:`~ragged.RaggedArray` is indexed. ``t[:, None]`` also adds an item axis."""
    if isinstance(input, Tensor):
        return _look_up(input, key)
    if not (type(key) is tuple or key is ... or _is_whole(key)):
        return _index_as_array(input, key)
    parts = _item_parts(input, key if type(key) is tuple else (key,))
    if parts is None:
        return _index_as_array(input, key)
    before, after = parts
    arrays = [part for part in after if _is_array(part)]
    has_one_array = len(arrays) == 1 and _axes_used(arrays[0]) == 1
    if has_one_array and not (before or input._moved_by or torch.compiler.is_compiling()):
        # The array method accepts any library's index array, and bounds-checks the indices before a
        # GPU uses them.
        return _index_as_array(input, key)
    return _index_items(input, before, after)


def _look_up(table: Tensor, key: Any) -> Any:
    """``table[key]``, where `key` is ragged indices or a tuple that begins with them."""
    ids, rest = (key[0], key[1:]) if type(key) is tuple else (key, ())
    if not isinstance(ids, Parts) or any([_is_array(part) for part in rest]):
        raise IndexError(
            "A ragged index into a dense tensor must come first, and be the only array. Otherwise "
            "index with t.data, and give the result its rows with t.with_data."
        )
    if rest:
        table = table[(_WHOLE, *rest)]
    taken = type(ids)._call("ragged.take", (table, ids._unmoved()), {})  # type: ignore[attr-defined]
    return with_items(ids, taken._values)


@handles(Tensor.__setitem__, moved=True, dense_input=True)
def _setitem(input: Any, key: Any, value: Any) -> None:
    raise TypeError(
        "Item assignment does not take a RaggedTensor. To write into a dense tensor, use the flat "
        "items, as in dense[t.data] = v.data."
    )


@handles(torch.select, Tensor.select, moved=True)
def _select(input: Any, dim: int, index: int) -> Any:
    return _getitem(input, (*[_WHOLE] * axis_of(input, dim), index))


@handles(torch.index_select, Tensor.index_select, moved=True)
def _index_select(input: Any, dim: int, index: Any) -> Any:
    if not isinstance(index, Tensor) or index.ndim > 1 or index.dtype == torch.bool:
        raise TypeError("index_select takes a dense vector of integers. For others, use t[index].")
    if is_item_axis(input, dim):
        axis = data_axis(input, dim, "index_select")
        return with_items(input, input._values.index_select(axis, index))
    return _getitem(input, (*[_WHOLE] * axis_of(input, dim), index.reshape(-1)))
