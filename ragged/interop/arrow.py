"""Arrow's nested lists, in and out."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..basics.dtypes import FLOAT64, DType
from ..core.level import Level
from ..core.nested import Nested, stacked
from ..errors import import_extra
from ..ops.concat import append
from ..ops.constructing import from_lengths
from ..ops.fills import as_fill
from ..ops.inputs import as_data
from ..primitives import CPU

_TIME_UNITS = ("s", "ms", "us", "ns")


def pyarrow() -> Any:
    return import_extra("pyarrow", "arrow")


def as_chunks(x: Any) -> tuple[Any, str | None]:
    """A ChunkedArray, through Arrow's C interface, and the column's name if it has one."""
    pa = pyarrow()
    if hasattr(x, "source") and hasattr(x, "column_name"):  # a column of a Hugging Face dataset
        return x.source.with_format("arrow")[x.column_name], x.column_name
    name = getattr(x, "name", None)
    name = name if isinstance(name, str) and name else None
    if hasattr(x, "iloc") and x.ndim == 1:  # before pandas 3, a Series has no C interface
        x = pa.array(x)
    if isinstance(x, (pa.Array, pa.ChunkedArray)):
        return pa.chunked_array([x]) if isinstance(x, pa.Array) else x, name
    if hasattr(x, "__arrow_c_stream__"):
        return pa.chunked_array(x), name
    if hasattr(x, "__arrow_c_array__"):
        return pa.chunked_array([pa.array(x)]), None
    raise TypeError(
        f"from_arrow takes an Arrow, Polars, pandas or Hugging Face column, not "
        f"{type(x).__name__}. For Python lists, use ragged.array."
    )


def _is_ragged(kind: Any) -> bool:
    types = pyarrow().types
    tests = (types.is_list, types.is_large_list, types.is_list_view, types.is_large_list_view)
    return any(test(kind) for test in tests)


def _plain(kind: Any) -> Any:
    return getattr(kind, "storage_type", kind)


def _dtype_of(leaf: Any) -> DType | None:
    types = pyarrow().types
    if types.is_null(leaf):  # what lists with no items are given
        return FLOAT64
    if types.is_timestamp(leaf) or types.is_duration(leaf):
        return np.dtype(f"{'M' if types.is_timestamp(leaf) else 'm'}8[{leaf.unit}]")
    if types.is_date(leaf):
        return np.dtype("M8[D]" if types.is_date32(leaf) else "M8[ms]")
    if types.is_boolean(leaf):
        return np.dtype(bool)
    if types.is_integer(leaf) or types.is_floating(leaf):
        kind = "f" if types.is_floating(leaf) else "i" if types.is_signed_integer(leaf) else "u"
        return np.dtype(f"{kind}{leaf.byte_width}")
    return None


def from_column(column: Any, name: str | None, nulls: str, fill: Any, dense: bool) -> Nested:
    """Fixed-size lists inside the last ragged one are item axes. `dense` allows no levels."""
    if nulls not in ("raise", "empty"):
        raise ValueError(f"nulls must be 'raise' or 'empty', not {nulls!r}.")
    pa, label = pyarrow(), "The column" if name is None else f"Column {name!r}"
    kinds = [_plain(column.type)]
    while _is_ragged(kinds[-1]) or pa.types.is_fixed_size_list(kinds[-1]):
        kinds.append(_plain(kinds[-1].value_type))
    dtype = _dtype_of(kinds[-1])
    if dtype is None or (len(kinds) == 1 and not dense):
        raise TypeError(
            f"{label} has type {column.type}, but must be lists of numbers, bools or times. "
            "Select one column or field, and tokenise or encode strings first."
        )
    depth = max((i + 1 for i, kind in enumerate(kinds) if _is_ragged(kind)), default=int(not dense))
    chunks = [chunk for chunk in column.chunks if len(chunk)] or [pa.nulls(0, kinds[0])]
    parts = [_from_chunk(chunk, depth, dtype, label, nulls, fill) for chunk in chunks]
    return parts[0] if len(parts) == 1 else append(parts)


def _from_chunk(chunk: Any, depth: int, dtype: DType, label: str, nulls: str, fill: Any) -> Nested:
    levels = []
    for _ in range(depth):
        chunk = getattr(chunk, "storage", chunk)
        if chunk.null_count and nulls == "raise":
            raise ValueError(f"{label} has null rows. Pass nulls='empty' to read them as empty.")
        lengths = chunk.value_lengths().fill_null(0).to_numpy()
        chunk = chunk.flatten()  # skips what a slice or a null row hides
        levels.append(from_lengths(lengths, len(chunk), CPU))

    shape, masks = [len(chunk)], []
    while True:
        chunk = getattr(chunk, "storage", chunk)
        if chunk.null_count:
            masks.append(chunk.is_null().to_numpy(zero_copy_only=False).reshape(shape))
        if not hasattr(chunk.type, "list_size"):
            break
        size = chunk.type.list_size
        chunk = chunk.values.slice(chunk.offset * size, len(chunk) * size)
        shape.append(size)
    data = _values(chunk, dtype).reshape(shape)
    if masks and fill is None:
        raise ValueError(f"{label} has null items. Pass fill= to replace them.")
    for mask in masks:
        missing = mask.reshape(mask.shape + (1,) * (data.ndim - mask.ndim))
        data = np.where(missing, as_fill(fill, dtype, data.shape[1:]), data)
    return Nested(as_data(data), stacked(tuple(levels)))


def _values(leaf: Any, dtype: DType) -> np.ndarray:
    """Whatever is stored, nulls or not; without a copy unless Arrow's layout is not NumPy's."""
    pa = pyarrow()
    if not len(leaf) or pa.types.is_null(leaf.type):
        return np.zeros(len(leaf), dtype)
    if dtype.kind == "b":
        return leaf.fill_null(False).to_numpy(zero_copy_only=False)
    stored = np.dtype("i4") if pa.types.is_date32(leaf.type) else dtype
    values = np.frombuffer(leaf.buffers()[1], stored, len(leaf), leaf.offset * stored.itemsize)
    return values.astype(dtype, copy=False)


def over_bytes(kind: Any, data: np.ndarray) -> Any:
    """An Arrow array of `kind` on the memory of `data`."""
    pa = pyarrow()
    raw = data.reshape(-1).view(np.uint8) if data.nbytes else b""
    return pa.Array.from_buffers(kind, data.size, [None, pa.py_buffer(raw)])


def nest(leaf: Any, shape: tuple[int, ...], levels: tuple[Level, ...]) -> Any:
    """Flat values as fixed-size lists of `shape[1:]`, inside large lists."""
    pa = pyarrow()
    for axis in range(len(shape) - 1, 0, -1):
        kind, count = pa.list_(leaf.type, shape[axis]), int(np.prod(shape[:axis]))
        leaf = pa.Array.from_buffers(kind, count, [None], children=[leaf])
    for level in reversed(levels):
        buffers = [None, pa.py_buffer(level.shared(CPU))]
        leaf = pa.Array.from_buffers(
            pa.large_list(leaf.type), level.count, buffers, children=[leaf]
        )
    return leaf


def to_arrow(x: Nested) -> Any:
    pa, data = pyarrow(), x.data
    if not isinstance(data, np.ndarray):
        raise ValueError(f"Arrow needs host data, not {data.device}. Call to_host() first.")
    kind, unit = data.dtype.kind, np.datetime_data(data.dtype) if data.dtype.kind in "mM" else None
    if kind in "iuf" and data.itemsize <= 8:
        leaf = over_bytes(pa.from_numpy_dtype(data.dtype), data)
    elif kind == "b" or unit in [(name, 1) for name in _TIME_UNITS] or data.dtype == "M8[D]":
        leaf = pa.array(data.reshape(-1))  # NaT becomes null
    else:
        raise TypeError(
            f"Arrow has no type for {data.dtype}. Convert with astype, or use ragged.save."
        )
    return nest(leaf, data.shape, x.levels)
