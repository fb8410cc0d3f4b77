"""The package's functions on arrays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, overload

import numpy as np

from .core.nested import Nested
from .methods.base import unwrap
from .ops import by_index, concat, lists, numbering
from .ops.inputs import as_data
from .primitives import CPU, device_name, transfer
from .ragged_array import DenseOrRagged, RaggedArray, as_nested, public
from .typing import Dense


def array(
    rows: Any, dtype: Any = None, *, levels: int | None = None, device: Any = None
) -> RaggedArray:
    """A :class:`RaggedArray` from nested lists, tuples, generators or arrays.

    Every depth of lists below the first is a ragged level, unless ``levels`` says how many are. A
    row given as an array is one level, and keeps its item axes. Empty lists have no say in the
    dtype; with no items and no arrays it is float64.

    >>> ragged.array([[2, 7], [], [5, 1, 8]])
    RaggedArray([[2, 7], [], [5, 1, 8]], dtype=int64)
    >>> points = [[[0, 0], [1, 1]], [[2, 2]]]
    >>> ragged.array(points).shape, ragged.array(points, levels=1).shape
    ((2, None, None), (2, None, 2))
    """
    dtype = None if dtype is None else np.dtype(dtype)
    if isinstance(rows, RaggedArray) and levels in (None, len(rows.lod)):
        data = rows.data.astype(rows.dtype if dtype is None else dtype)
        result = rows._like(Nested(as_data(data), rows._nested.levels))
    else:
        result = RaggedArray._of(lists.from_lists(rows, dtype, levels))
    return result if device is None else result.to_device(device)


def concatenate(arrays: Iterable[Any], axis: int = 0) -> RaggedArray:
    """Join arrays along an axis. All other axes must match, and dtypes promote as in NumPy.

    Axis 0 appends rows. A ragged axis joins row with row; on the innermost, an operand may also
    be a scalar, or dense with shape ``(rows or 1, width, *item)``. An item axis joins features,
    and needs equal LoDs.

    >>> a = ragged.array([[2, 7], []])
    >>> ragged.concatenate([a, a])
    RaggedArray([[2, 7], [], [2, 7], []], dtype=int64)
    >>> ragged.concatenate([101, a, 102], axis=1)
    RaggedArray([[101, 2, 7, 102], [101, 102]], dtype=int64)
    """
    return RaggedArray._of(concat.concatenate([unwrap(x) for x in arrays], axis))


@overload
def to_device(x: RaggedArray, device: Any = "cuda") -> RaggedArray: ...
@overload
def to_device(x: Any, device: Any = "cuda") -> Dense: ...
def to_device(x: Any, device: Any = "cuda") -> Any:
    """A dense or ragged array on a GPU. Another library's device array is wrapped, not copied.

    >>> ragged.to_device(np.array([2, 7]))
    DeviceArray([2, 7], dtype=int64, device='cuda:0')
    """
    if isinstance(x, RaggedArray):
        return x.to_device(device)
    data = as_data(x, 0)
    return (
        data
        if str(device) == "cuda" and data.device != CPU
        else transfer(data, device_name(device))
    )


def take(values: Any, indices: Any) -> DenseOrRagged:
    """Rows of a dense or ragged array. Negative indices count from the end.

    Ragged ``indices`` add their levels, ``[[values[i] for i in group] for group in indices]``,
    which applies a batching plan and is also an embedding lookup.

    >>> table = np.array([[0.0, 0.5], [1.0, 1.5], [2.0, 2.5]])
    >>> ragged.take(table, ragged.array([[2, 0], []])).tolist()
    [[[2.0, 2.5], [0.0, 0.5]], []]
    """
    source = as_nested(values)
    result = by_index.take(source, unwrap(indices)).apply(source.data)
    return public(result)


def expand(values: Any, like: RaggedArray) -> RaggedArray:
    """Give each item of ``like`` its row's value. Ragged ``values`` name inner rows.

    >>> ragged.expand([10, 20, 30], ragged.array([[2, 7], [], [5]]))
    RaggedArray([[10, 10], [], [30]], dtype=int64)
    """
    if not isinstance(like, RaggedArray):
        raise TypeError(f"like must be a RaggedArray, not {type(like).__name__}.")
    return like._like(numbering.expand(as_nested(values), like._nested))
