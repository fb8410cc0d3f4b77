"""Public functions: `array`, `concatenate`, `to_device`, `take`, `expand` and `embedding_bag`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import wraps
from typing import Any, Literal, cast, overload

import numpy as np

from ..arrays.base import unwrap
from ..arrays.ragged_array import DenseOrRagged, RaggedArray, as_nested, public
from ..backends.cuda import DeviceArray
from ..basics.overrides import F, R, TakesOver, dispatching
from ..core.nested import Nested
from ..interop import arrow, awkward, columns, torch
from ..ops import concat, lists, positions
from ..ops.checked_cast import converted
from ..ops.embedding_bag import reduce_bags
from ..ops.indexing import by_index
from ..ops.inputs import as_data, whole_number
from ..ops.plan_cache import planned_once
from ..primitives import CPU, device_name, transfer
from ..typing import Dense
from . import dicts
from .dataset import Dataset, take_rows

Mode = Literal["sum", "mean", "max"]


def array(
    rows: Any, dtype: Any = None, *, levels: int | None = None, device: Any = None
) -> RaggedArray:
    """Build a :class:`RaggedArray` from nested lists, other iterables, arrays or a column.

    The outermost list holds the rows, and each further depth of lists becomes a ragged axis. With
    ``levels``, only that many depths are ragged, and deeper lists become fixed item axes. If a row
    is given as an array, its first axis is ragged and its other axes are item axes.

    Empty lists do not affect the dtype. If the input has no items and no arrays, the dtype is
    float64. A value that the dtype :ref:`cannot hold <coming-in>` is refused. The items are copied,
    except that an Arrow, Polars or Hugging Face column is read as :func:`from_arrow` reads it.

    >>> ragged.array([[2, 7], [], [5, 1, 8]])
    RaggedArray([[2, 7], [], [5, 1, 8]], dtype=int64)
    >>> points = [[[0, 0], [1, 1]], [[2, 2]]]
    >>> ragged.array(points).shape, ragged.array(points, levels=1).shape
    ((2, None, None), (2, None, 2))
    """
    dtype = None if dtype is None else np.dtype(dtype)
    if (whole := _from_flat_storage(rows)) is None:
        result = RaggedArray._of(lists.from_lists(rows, dtype, levels))
    else:
        depth = max(len(whole.levels), 1) if levels is None else whole_number(levels, "levels", 1)
        x = lists.with_depth(whole, depth)
        data = x.data if dtype is None else converted(x.data, dtype)
        if data is x.data and not columns.is_arrow(rows):  # Arrow's memory never changes
            data = data.copy()
        result = RaggedArray._of(Nested(as_data(data), x.levels, x.untyped and dtype is None))
    return result if device is None else result.to_device(device)


def _from_flat_storage(rows: Any) -> Nested | None:
    """Convert `rows` in one step if it is stored as offsets and flat data, or return None."""
    if type(rows) in (list, tuple):
        return None
    if isinstance(rows, RaggedArray):
        return rows._nested
    if getattr(rows, "is_nested", False) is True or hasattr(type(rows), "batch_sizes"):
        return torch.from_torch(rows)
    if awkward.is_lists(rows):
        return awkward.from_awkward(rows)
    column = columns.columnar(rows)
    return None if column is None else arrow.from_column(*column, "raise", None, dense=True)


@overload
def concatenate(arrays: Iterable[Mapping[str, Any]], axis: int = 0) -> dict[str, Any]: ...
@overload
def concatenate(arrays: Iterable[TakesOver[R]], axis: int = 0) -> R: ...
@overload
def concatenate(arrays: Iterable[Any], axis: int = 0) -> RaggedArray: ...
def concatenate(arrays: Iterable[Any], axis: int = 0) -> Any:
    """Join arrays along an axis. All other axes must match, and dtypes promote as in NumPy.

    On axis 0, the rows of each array follow those of the array before it. On a ragged axis,
    corresponding rows are joined end to end. On the innermost ragged axis, an operand may also be a
    scalar, or a dense array of shape ``(rows or 1, width, *item)``. On an item axis, the features
    of corresponding items are joined, so the arrays must have the same row lengths.

    >>> a = ragged.array([[2, 7], []])
    >>> ragged.concatenate([a, a])
    RaggedArray([[2, 7], [], [2, 7], []], dtype=int64)
    >>> ragged.concatenate([101, a, 102], axis=1)
    RaggedArray([[101, 2, 7, 102], [101, 102]], dtype=int64)

    Dicts with the same keys are joined field by field, and give a dict. A field may be ragged,
    dense or another dict.

    >>> part = {"user": np.array([70, 5]), "clicks": a}
    >>> ragged.concatenate([part, part])["user"]
    array([70,  5, 70,  5])
    """
    operands = tuple(arrays)
    for x in operands:
        if type(x) not in (RaggedArray, int) and isinstance(x, Mapping):
            return dicts.concatenate(operands, axis)
    return _concatenate(*operands, axis=axis)


@dispatching
def _concatenate(*arrays: Any, axis: int) -> RaggedArray:
    return RaggedArray._of(concat.concatenate([*map(unwrap, arrays)], axis))


@overload
def to_device(
    x: RaggedArray, device: Any = "cuda", *, non_blocking: bool = False
) -> RaggedArray: ...
@overload
def to_device(x: Any, device: Any = "cuda", *, non_blocking: bool = False) -> Dense: ...
def to_device(x: Any, device: Any = "cuda", *, non_blocking: bool = False) -> Any:
    """Move a dense or ragged array to ``device``, which is a GPU by default.

    Another library's array that is already on that GPU is wrapped, not copied. ``non_blocking`` is
    as in :meth:`RaggedArray.to_device`.

    >>> ragged.to_device(np.array([2, 7]))
    DeviceArray([2, 7], dtype=int64, device='cuda:0')
    """
    if isinstance(x, RaggedArray):
        return x.to_device(device, non_blocking=non_blocking)
    data = x if type(x) is DeviceArray else as_data(x, 0)
    stays = str(device) == "cuda" and data.device != CPU
    return data if stays else transfer(data, device_name(device), non_blocking)


def _also_from_dicts(take: F) -> F:
    """Make `take` handle dicts first, because `dispatching` cannot see the tensors inside them."""

    @wraps(take)
    def call(values: Any, indices: Any) -> Any:
        return dicts.take(values, indices) if isinstance(values, Mapping) else take(values, indices)

    return cast(F, call)


@overload
def take(values: Mapping[str, Any], indices: Any) -> dict[str, Any]: ...
@overload
def take(values: Any, indices: TakesOver[R]) -> R: ...
@overload
def take(values: TakesOver[R], indices: Any) -> R: ...
@overload
def take(values: Any, indices: Any) -> DenseOrRagged: ...
@_also_from_dicts
@dispatching
def take(values: Any, indices: Any) -> Any:
    """Select rows of a dense or ragged array by index. Negative indices count from the end.

    With ragged ``indices``, the result is grouped as the indices are:
    ``[[values[i] for i in group] for group in indices]``. Use this to apply a plan from
    :func:`pack`, for example, or to look up embeddings. From a :class:`~ragged.shards.Dataset`,
    only the rows that ``indices`` name are read.

    >>> table = np.array([[0.0, 0.5], [1.0, 1.5], [2.0, 2.5]])
    >>> ragged.take(table, ragged.array([[2, 0], []])).tolist()
    [[[2.0, 2.5], [0.0, 0.5]], []]

    A dict of arrays with the same number of rows gives a dict, and may hold other dicts. For fields
    that share a ``lod``, the new offsets are computed only once, and the results share a ``lod``
    too.

    >>> ragged.take({"user": np.array([70, 5]), "clicks": ragged.array([[2, 7], []])}, [1, 0])
    {'user': array([ 5, 70]), 'clicks': RaggedArray([[], [2, 7]], dtype=int64)}
    """
    if isinstance(values, Dataset):
        return take_rows(values, indices)
    source = as_nested(values)
    result = planned_once(by_index.take, source, unwrap(indices), indices).apply(source.data)
    return public(result.made_from(source))


@overload
def expand(values: Any, like: TakesOver[R]) -> R: ...
@overload
def expand(values: Any, like: RaggedArray) -> RaggedArray: ...
@dispatching
def expand(values: Any, like: Any) -> Any:
    """Repeat each row's entry in ``values`` once for every item in that row of ``like``.

    ``values`` may itself be ragged, with the same outer levels as ``like``. It then has one entry
    for each sub-row at that depth.

    >>> ragged.expand([10, 20, 30], ragged.array([[2, 7], [], [5]]))
    RaggedArray([[10, 10], [], [30]], dtype=int64)
    """
    if not isinstance(like, RaggedArray):
        raise TypeError(f"like must be a RaggedArray, not {type(like).__name__}.")
    source = as_nested(values)
    return like._of(positions.expand(source, like._nested).made_from(source))


@overload
def embedding_bag(
    table: Any, ids: TakesOver[R], *, weights: Any = None, mode: Mode = "sum"
) -> R: ...
@overload
def embedding_bag(
    table: Any, ids: Any, *, weights: Any = None, mode: Mode = "sum"
) -> DenseOrRagged: ...
@dispatching
def embedding_bag(table: Any, ids: Any, *, weights: Any = None, mode: Mode = "sum") -> Any:
    """Look up ``ids`` in ``table``, and reduce each innermost row (a *bag*) as ``mode`` says.

    The result equals the sum, mean or maximum of ``take(table, ids)`` on its innermost ragged axis,
    but the looked-up items are never stored. An empty bag gives 0. ``weights`` are as in
    :meth:`RaggedArray.sum` and ``mean``.

    >>> table = np.array([[0.0, 0.5], [1.0, 1.5], [2.0, 2.5]])
    >>> ragged.embedding_bag(table, ragged.array([[2, 0], []]), mode="mean").tolist()
    [[1.0, 1.5], [0.0, 0.0]]
    """
    return public(reduce_bags(as_nested(table), unwrap(ids), unwrap(weights), mode))
