"""Arrow's nested lists, in and out."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from ..basics.dtypes import FLOAT64, DType
from ..core.level import Level
from ..core.nested import Nested, stacked
from ..errors import import_extra
from ..ops.concat import append
from ..ops.constructing import checked_lengths
from ..ops.fills import as_fill
from ..ops.inputs import as_data
from ..primitives import CPU

_TIME_UNITS = ("s", "ms", "us", "ns")


def pyarrow() -> Any:
    return import_extra("pyarrow", "arrow")


def _is_ragged(kind: Any) -> bool:
    types = pyarrow().types
    tests = (types.is_list, types.is_large_list, types.is_list_view, types.is_large_list_view)
    return any(test(kind) for test in tests)


def _plain(kind: Any) -> Any:
    return getattr(kind, "storage_type", kind)


def _dtype_of(leaf: Any) -> DType | None:
    types, extension, leaf = pyarrow().types, getattr(leaf, "extension_name", ""), _plain(leaf)
    if extension.startswith("pandas."):  # its integers stand for something else
        return None
    if extension == "arrow.bool8":
        return np.dtype(bool)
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


def _nesting(kind: Any) -> list[Any]:
    """A type, and those inside it, down to its leaf."""
    kinds = [kind]
    while _is_ragged(plain := _plain(kinds[-1])) or pyarrow().types.is_fixed_size_list(plain):
        kinds.append(plain.value_type)
    return kinds


def leaf_of(kind: Any) -> Any:
    return _nesting(kind)[-1]


def is_readable(kind: Any) -> bool:
    return _dtype_of(leaf_of(kind)) is not None


def from_column(column: Any, name: str | None, nulls: str, fill: Any, dense: bool) -> Nested:
    """Fixed-size lists inside the last ragged one are item axes. `dense` allows no levels."""
    if nulls not in ("raise", "empty"):
        raise ValueError(f"nulls must be 'raise' or 'empty', not {nulls!r}.")
    pa, label = pyarrow(), "The column" if name is None else f"Column {name!r}"
    kinds = _nesting(column.type)
    dtype = _dtype_of(kinds[-1])
    if dtype is None or (len(kinds) == 1 and not dense):
        raise TypeError(
            f"{label} has type {column.type}, but must be lists of numbers, bools or times. "
            "Select one column or field, and tokenise or encode strings first."
        )
    untyped = pa.types.is_null(kinds[-1])
    if untyped and fill is not None:
        dtype = np.asarray(fill).dtype
    ragged = (i + 1 for i, kind in enumerate(kinds) if _is_ragged(_plain(kind)))
    depth = max(ragged, default=int(not dense))
    chunks = [chunk for chunk in column.chunks if len(chunk)] or [pa.nulls(0, _plain(kinds[0]))]
    parts = [_from_chunk(chunk, kinds, depth, dtype, label, nulls, fill) for chunk in chunks]
    x = parts[0] if len(parts) == 1 else append(parts)
    return Nested(x.data, x.levels, untyped and fill is None)


def _from_chunk(
    chunk: Any, kinds: list[Any], depth: int, dtype: DType, label: str, nulls: str, fill: Any
) -> Nested:
    try:  # pyarrow trusts offsets, and aborts on bad ones; only date64 has values to check
        chunk.validate(full=dtype != "M8[ms]" or not pyarrow().types.is_date(kinds[-1]))
    except (pyarrow().ArrowException, IndexError) as error:
        raise ValueError(f"{label} is not valid Arrow data: {error}") from None
    lod = []
    for _ in range(depth):
        chunk = getattr(chunk, "storage", chunk)
        if chunk.null_count and nulls == "raise":
            raise ValueError(
                f"{label} has null rows. To read them as empty, pass nulls='empty' to from_arrow "
                "or read_parquet."
            )
        lengths = chunk.value_lengths().fill_null(0).to_numpy()
        lod.append(checked_lengths(lengths, CPU))
        chunk = chunk.flatten()  # skips what a slice or a null row hides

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
    missing = None
    for mask in masks:
        mask = np.broadcast_to(mask.reshape(mask.shape + (1,) * (data.ndim - mask.ndim)), shape)
        missing = mask if missing is None else missing | mask
    if len(kinds) > 1 and hasattr(tensor := kinds[-2], "permutation"):
        rows = lod.pop() if depth == len(kinds) - 1 else None  # the tensor's own first axis
        data = _as_tensors(data, tensor, rows)
        missing = None if missing is None else _as_tensors(missing, tensor, rows)
        if rows is not None:
            lod.append(checked_lengths(rows.lengths(CPU) // max(prod(data.shape[1:]), 1), CPU))
    if missing is not None:
        if fill is None and dtype.kind not in "mM":
            raise ValueError(f"{label} has null items. Pass fill= to from_arrow or read_parquet.")
        data = np.where(
            missing, as_fill("NaT" if fill is None else fill, dtype, data.shape[1:]), data
        )
    return Nested(as_data(data), stacked(tuple(lod)))


def _as_tensors(flat: np.ndarray, tensor: Any, rows: Level | None) -> Any:
    """The last axis as Arrow's ``fixed_shape_tensor``. With `rows`, its first axis counts items."""
    size = prod(tensor.shape)
    outer = flat.shape[:-1] if rows is None else (len(flat) // max(size, 1),)
    order = [len(outer) + axis for axis in tensor.permutation or range(len(tensor.shape))]
    data = flat.reshape((*outer, *tensor.shape)).transpose([*range(len(outer)), *order])
    return data if rows is None else data.reshape((len(data) * data.shape[1], *data.shape[2:]))


def _values(leaf: Any, dtype: DType) -> np.ndarray:
    """Whatever is stored, nulls or not; without a copy unless Arrow's layout is not NumPy's."""
    pa = pyarrow()
    if not len(leaf) or pa.types.is_null(leaf.type):
        return np.zeros(len(leaf), dtype)
    if dtype.kind == "b":
        return leaf.cast(pa.bool_()).fill_null(False).to_numpy(zero_copy_only=False)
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
        buffers = [None, pa.py_buffer(level.on_host().copy())]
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
