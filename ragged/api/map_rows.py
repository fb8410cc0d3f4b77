"""`map_rows`, which calls the user's own function on each row."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from functools import cache
from operator import length_hint
from typing import Any

import numpy as np

from ..arrays.ragged_array import RaggedArray, as_nested
from ..backends import loading_lock
from ..backends.row_loops import Column, python_loop
from ..basics.dtypes import widened
from ..basics.overrides import dispatching
from ..core.level import Level
from ..core.nested import Nested
from ..ops.checked_cast import converted
from ..ops.inputs import as_data
from ..primitives import CPU, adopt
from ..primitives.numba_policy import host_backend


@dispatching
def map_rows(function: Callable[..., Any], *arguments: Any, dtype: Any = None) -> Any:
    """Compile ``function`` with Numba, and call it on each row, using all threads.

    For row ``i``, ``function`` receives row ``i`` of each ragged argument as a read-only NumPy
    array, entry ``i`` of each dense argument, and each scalar unchanged. A ragged argument must
    have one level. If ``function`` returns a scalar, the result is dense. If it returns an array or
    a list, the result is ragged. If it returns a tuple, the result is a tuple of those.

    With ``dtype``, the result is converted, and a value that the dtype :ref:`cannot hold
    <coming-in>` is an error. For a tuple of results, ``dtype`` may be a tuple too, in which
    ``None`` leaves that result unconverted.

    Indices are bounds-checked, and an exception names the first row that fails. If Numba is not
    installed, the loop runs in Python. ``map_rows`` runs only on the host, and has no gradient. See
    :doc:`the tutorial </tutorials/own-loops>` for examples and the full rules.

    >>> a = ragged.array([[2, 7], [], [5, 1, 8]])
    >>> ragged.map_rows(lambda row, limit: (row > limit).sum(), a, 4)
    array([1, 0, 2])
    >>> ragged.map_rows(lambda row, n: row[:n], a, [1, 0, 2])
    RaggedArray([[2], [], [5, 1]], dtype=int64)
    """
    if not callable(function):
        raise TypeError(
            f"map_rows takes a function as its first argument, not {type(function).__name__}."
        )
    columns = list(map(_column, arguments))
    rows = _row_count(columns)
    if host_backend() == "numba":
        result = _numba_loop().run(function, columns, rows)
    else:
        result = python_loop.run(getattr(function, "py_func", function), columns, rows)
    results = (result,) if type(result) is Column else result
    dtypes = dtype if type(dtype) is tuple else (dtype,) * len(results)
    if len(dtypes) != len(results):
        raise ValueError(
            f"dtype has {len(dtypes)} entries, but the function returns {len(results)} result(s)."
        )
    arrays = tuple(map(_public, results, dtypes))
    return arrays[0] if type(result) is Column else arrays


@cache
def _numba_loop() -> Any:
    with loading_lock.held():
        return importlib.import_module("..backends.row_loops.numba_loop", __package__)


def _column(x: Any) -> Column:
    if x is None or type(x) is str:
        return Column(x)
    if isinstance(x, RaggedArray):
        nested = x._nested
    elif type(x) in (list, tuple) and _has_uneven_rows(x):
        raise ValueError(
            "map_rows reads a list as a dense array, but this list's rows differ in length. "
            "Convert it with ragged.array first."
        )
    elif type(x) in (int, float, bool, complex) or getattr(x, "ndim", None) == 0:
        return Column(_on_host(as_data(x, 0))[()])
    elif not isinstance(x, (dict, set)) and (hasattr(x, "__len__") or hasattr(x, "__dlpack__")):
        nested = as_nested(x)
    else:
        raise TypeError(
            f"map_rows passes arrays, numbers, strings and None to the function, not "
            f"{type(x).__name__}."
        )
    data, levels = _on_host(nested.data), nested.levels
    if len(levels) > 1:
        raise ValueError(
            f"map_rows takes ragged arrays of one level, not of shape {nested.shape}. Flatten the "
            "array first: a.flatten(1) makes each inner row a row, and a.flatten(2) joins them."
        )
    return Column(data, levels[0].on_host() if levels else None)


def _has_uneven_rows(rows: Any) -> bool:
    first = rows[0] if rows else None
    is_row = isinstance(first, (list, tuple)) or getattr(first, "ndim", 0) > 0
    return is_row and len(set(map(length_hint, rows))) > 1


def _on_host(data: Any) -> np.ndarray:
    """Return `data` as a NumPy array. Half floats become float32, because Numba lacks them."""
    if type(data) is not np.ndarray:
        if data.device != CPU:
            raise TypeError(
                f"map_rows runs only on the host, and an argument is on {data.device}. Move it "
                'there, or write a CUDA kernel as in "Your own kernel" in docs/tutorials/gpu.md.'
            )
        if data.tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
            raise ValueError(
                "map_rows has no gradient, and an argument requires grad. Pass its detach(), or "
                "use ragged.torch.map_padded to keep the gradient."
            )
        data = as_data(adopt(data.tensor), 0)
    return data.astype(widened(data.dtype), copy=False) if data.itemsize == 2 else data


def _row_count(columns: list[Column]) -> int:
    counts = [
        len(data) if offsets is None else len(offsets) - 1
        for data, offsets in columns
        if type(data) is np.ndarray
    ]
    if not counts:
        raise TypeError("map_rows needs at least one ragged or dense array, to give it rows.")
    if counts.count(counts[0]) != len(counts):
        raise ValueError(
            f"map_rows needs the same number of rows in each array, not {counts}. To give every "
            "row the same array, let the function capture it instead."
        )
    return counts[0]


def _public(result: Column, dtype: Any) -> Any:
    data = result.data if dtype is None else converted(result.data, np.dtype(dtype))
    if result.offsets is None:
        return data
    return RaggedArray._of(Nested(data, (Level(result.offsets, len(data)),)))
