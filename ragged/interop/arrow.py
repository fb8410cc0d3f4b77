"""Converts between Arrow's nested list columns and `Nested`, the internal form of a ragged array.

A `Nested` is flat data under a `Level` of offsets for each ragged axis. An Arrow type's *leaf* is
the type inside all of its lists, and an array's leaf is the flat array of those values. Arguments
named `kind` are Arrow types, `label` names the column in error messages, and `nulls` and `fill` are
the options of `ragged.from_arrow`. A map counts as a list of structs with a key and a value.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from ..basics.dtypes import FLOAT64, DType
from ..core.level import Level
from ..core.nested import Nested, stacked
from ..errors import import_extra
from ..ops.concat import append
from ..ops.foreign_arrays import first_rounded_whole_number
from ..ops.inputs import as_data
from ..ops.make_levels import checked_lengths
from ..ops.text import MANY_STRINGS, as_text, padded_text, text_dtype
from ..primitives import CPU
from . import fields, items

_TIME_UNITS = ("s", "ms", "us", "ns")


def pyarrow() -> Any:
    return import_extra("pyarrow", "arrow")


def _is_ragged(kind: Any) -> bool:
    """Whether `kind` is one of Arrow's variable-length list types, or a map."""
    types = pyarrow().types
    tests = (types.is_list, types.is_large_list, types.is_list_view, types.is_large_list_view)
    return types.is_map(kind) or any(test(kind) for test in tests)


def _element_type(kind: Any) -> Any:
    """Return the type of what the list or map type `kind` holds."""
    pa = pyarrow()
    if pa.types.is_map(kind):  # writers give these two fields various names
        return pa.struct({"key": kind.key_type, "value": kind.item_type})
    return kind.value_type


def as_lists(array: Any) -> Any:
    """Return an array of lists, maps or an extension of either as plain lists, without a copy."""
    pa, array = pyarrow(), getattr(array, "storage", array)
    if not pa.types.is_map(array.type):
        return array
    # pyarrow's list functions refuse maps, although the two are laid out alike.
    entries = pa.StructArray.from_arrays(array.values.flatten(), ["key", "value"])
    return pa.Array.from_buffers(
        pa.list_(entries.type), len(array), array.buffers()[:2], -1, array.offset, [entries]
    )


def plain(kind: Any) -> Any:
    """Return the storage type of an extension type, and any other type unchanged."""
    return getattr(kind, "storage_type", kind)


def _dtype_of(leaf: Any) -> DType | None:
    """Return the dtype for a leaf type of numbers, bools or times, and None for any other."""
    types, extension, leaf = pyarrow().types, getattr(leaf, "extension_name", ""), plain(leaf)
    if extension.startswith("pandas."):  # these store periods and the like, not plain numbers
        return None
    if extension == "arrow.bool8":
        return np.dtype(bool)
    if types.is_null(leaf):  # Arrow infers this type for lists that are all empty
        return FLOAT64
    if types.is_timestamp(leaf) or types.is_duration(leaf) or types.is_time(leaf):
        return np.dtype(f"{'M' if types.is_timestamp(leaf) else 'm'}8[{leaf.unit}]")
    if types.is_date(leaf):
        return np.dtype("M8[D]" if types.is_date32(leaf) else "M8[ms]")
    if types.is_boolean(leaf):
        return np.dtype(bool)
    if types.is_integer(leaf) or types.is_floating(leaf):
        kind = "f" if types.is_floating(leaf) else "i" if types.is_signed_integer(leaf) else "u"
        return np.dtype(f"{kind}{leaf.byte_width}")
    return None


def _decoded_dtype(leaf: Any) -> DType | None:
    """Like `_dtype_of`, but also accept dictionary, decimal, string and binary types.

    A variable-length string gets a dtype of width 0, because its width depends on the values.
    """
    types, kind = pyarrow().types, plain(leaf)
    if types.is_dictionary(kind):
        return _decoded_dtype(kind.value_type)
    if types.is_decimal(kind):
        return FLOAT64
    if types.is_fixed_size_binary(kind):
        return np.dtype(f"S{kind.byte_width}")
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return np.dtype("U")
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind):
        return np.dtype("S")
    return _dtype_of(leaf)


def _nesting(kind: Any) -> list[Any]:
    """Return `kind` followed by each type nested in its lists, ending with the leaf."""
    kinds = [kind]
    while _is_ragged(last := plain(kinds[-1])) or pyarrow().types.is_fixed_size_list(last):
        kinds.append(_element_type(last))
    return kinds


def leaf_of(kind: Any) -> Any:
    """Return the type inside all the lists of `kind`."""
    return _nesting(kind)[-1]


def is_readable(kind: Any) -> bool:
    """Whether the leaf of `kind` converts exactly: it holds numbers, bools, times or strings."""
    leaf = leaf_of(kind)
    values = getattr(plain(leaf), "value_type", plain(leaf))  # those of a dictionary
    return _decoded_dtype(leaf) is not None and not pyarrow().types.is_decimal(values)


def from_column(column: Any, name: str | None, nulls: str, fill: Any, dense: bool) -> Nested:
    """Convert a ChunkedArray that contains no structs.

    Fixed-size lists inside the innermost variable-length list become fixed axes of the data. If
    `dense` is true, a column without variable-length lists gives a result with no levels. Otherwise
    the column must hold lists, and the result has at least one level.
    """
    fields.require_nulls_option(nulls)
    pa, label = pyarrow(), fields.label(name)
    kinds = _nesting(column.type)
    dtype = _decoded_dtype(kinds[-1])
    if dtype is None:
        raise TypeError(
            f"{label} has type {column.type}, but items must be numbers, bools, times or strings. "
            "Select the other columns or fields by name, or cast this one first."
        )
    if len(kinds) == 1 and not dense:
        raise TypeError(
            f"{label} has type {column.type}, but must be lists or structs. Pass its table, or use "
            "numpy.asarray."
        )
    untyped = pa.types.is_null(kinds[-1])
    if untyped and fill is not None:
        dtype = np.asarray(fill).dtype
    ragged = (i + 1 for i, kind in enumerate(kinds) if _is_ragged(plain(kind)))
    depth = max(ragged, default=int(not dense))
    parts = [
        _from_chunk(each, kinds, depth, dtype, label, nulls, fill)
        for each in _nonempty_chunks(column)
    ]
    if dtype.kind in "SU":
        width = max(x.data.dtype.itemsize for x in parts) // np.dtype(f"{dtype.kind}1").itemsize
        dtype = text_dtype(dtype.kind, width, sum(x.data.size for x in parts), label)
        parts = [Nested(x.data.astype(dtype, copy=False), x.levels) for x in parts]
    x = parts[0] if len(parts) == 1 else append(parts)
    return Nested(x.data, x.levels, untyped and fill is None and not len(x.data))


def _nonempty_chunks(column: Any) -> list[Any]:
    """Return the chunks that have rows, or a single empty chunk if none has."""
    return [chunk for chunk in column.chunks if len(chunk)] or [
        pyarrow().nulls(0, plain(column.type))
    ]


def _validate(chunk: Any, label: str) -> None:
    # pyarrow trusts offsets, and aborts the process on bad ones, which only full validation finds.
    # It is skipped for date64, because it would also check those values.
    try:
        chunk.validate(full="date64" not in str(chunk.type))
    except (pyarrow().ArrowException, IndexError) as error:
        raise ValueError(f"{label} is not valid Arrow data: {error}") from None


def _lengths_and_values(chunk: Any, label: str, nulls: str) -> tuple[np.ndarray, Any]:
    """Remove one depth of lists: return the lists' lengths, and their concatenated contents."""
    chunk = as_lists(chunk)
    if chunk.null_count and nulls == "raise":
        raise ValueError(
            f"{label} has null rows. To read them as empty, pass nulls='empty' to from_arrow "
            "or read_parquet."
        )
    lengths = chunk.value_lengths().fill_null(0).to_numpy()
    return lengths, chunk.flatten()  # omits values outside a slice or under a null row


def without_lists(column: Any, label: str, nulls: str) -> tuple[tuple[Level, ...], list[Any]]:
    """Remove all lists from a column: return a level for each depth, and the leaf's chunks."""
    levels: list[Level] = []
    chunks = _nonempty_chunks(column)
    for _ in _nesting(column.type)[:-1]:
        for chunk in () if levels else chunks:
            _validate(chunk, label)
        opened = [_lengths_and_values(chunk, label, nulls) for chunk in chunks]
        levels.append(checked_lengths(np.concatenate([lengths for lengths, _ in opened]), CPU))
        chunks = [inner for _, inner in opened]
    return tuple(levels), [getattr(chunk, "storage", chunk) for chunk in chunks]


def _from_chunk(
    chunk: Any, kinds: list[Any], depth: int, dtype: DType, label: str, nulls: str, fill: Any
) -> Nested:
    """Convert one chunk, whose types from the outermost list to the leaf are `kinds`.

    The outer `depth` lists become levels, and the remaining ones become fixed axes of the data.
    """
    _validate(chunk, label)
    lod = []
    for _ in range(depth):
        lengths, chunk = _lengths_and_values(chunk, label, nulls)
        lod.append(checked_lengths(lengths, CPU))

    shape, masks = [len(chunk)], []
    while True:
        chunk = getattr(chunk, "storage", chunk)
        if hasattr(chunk, "dictionary") and (dtype.itemsize or chunk.dictionary.null_count):
            chunk = chunk.dictionary_decode()
        if chunk.null_count:
            masks.append(chunk.is_null().to_numpy(zero_copy_only=False).reshape(shape))
        if not hasattr(chunk.type, "list_size"):
            break
        size = chunk.type.list_size
        chunk = chunk.values.slice(chunk.offset * size, len(chunk) * size)
        shape.append(size)
    data = _values(chunk, dtype, label).reshape(shape)
    missing = None
    for mask in masks:
        mask = np.broadcast_to(mask.reshape(mask.shape + (1,) * (data.ndim - mask.ndim)), shape)
        missing = mask if missing is None else missing | mask
    if len(kinds) > 1 and hasattr(tensor := kinds[-2], "permutation"):
        # If the tensor's own list became a level, its first axis is the ragged axis.
        rows = lod.pop() if depth == len(kinds) - 1 else None
        data = _as_tensors(data, tensor, rows)
        missing = None if missing is None else _as_tensors(missing, tensor, rows)
        if rows is not None:
            lod.append(checked_lengths(rows.lengths(CPU) // max(prod(data.shape[1:]), 1), CPU))
    if missing is not None:
        data = items.filled(data, missing, fill, label)
    return Nested(as_data(data), stacked(tuple(lod)))


def _as_tensors(flat: np.ndarray, tensor: Any, rows: Level | None) -> Any:
    """Reshape the last axis of `flat` as the ``fixed_shape_tensor`` type `tensor` describes.

    If `rows` is given, `flat` has one axis, and the tensors are concatenated along their first
    axis.
    """
    size = prod(tensor.shape)
    outer = flat.shape[:-1] if rows is None else (len(flat) // max(size, 1),)
    order = [len(outer) + axis for axis in tensor.permutation or range(len(tensor.shape))]
    data = flat.reshape((*outer, *tensor.shape)).transpose([*range(len(outer)), *order])
    return data if rows is None else data.reshape((len(data) * data.shape[1], *data.shape[2:]))


def _strings(leaf: Any, kind: str, label: str) -> np.ndarray:
    """Convert strings to NumPy's dtype kind "U" or "S", as `kind` says.

    Where each byte is one character, the bytes are padded directly. Other strings are
    dictionary-encoded first, so only the distinct ones become Python objects.
    """
    if (text := _padded_bytes(leaf, kind, label)) is not None:
        return text
    coded = leaf if hasattr(leaf, "dictionary") else leaf.dictionary_encode()
    distinct = as_text(coded.dictionary.to_pylist(), kind, len(leaf), label)
    if not len(distinct):
        return np.zeros(len(leaf), distinct.dtype)
    return distinct[coded.indices.fill_null(0).to_numpy()]


def _padded_bytes(leaf: Any, kind: str, label: str) -> np.ndarray | None:
    """Convert many binary values or ASCII strings with no zero byte. Otherwise return None."""
    pa = pyarrow()
    if len(leaf) < MANY_STRINGS or hasattr(leaf, "dictionary"):
        return None
    try:
        binary = leaf.cast(pa.large_binary()).fill_null(b"")
    except pa.ArrowNotImplementedError:  # pyarrow 17 cannot cast the string views that Polars uses
        return None
    _, edges, flat = binary.buffers()
    offsets = np.frombuffer(edges, np.int64, len(leaf) + 1, 8 * binary.offset)
    used = np.frombuffer(flat or b"", np.uint8)[offsets[0] : offsets[-1]]
    if not used.size or not used.min() or (kind == "U" and used.max() > 127):
        return None
    dtype = text_dtype(kind, int(np.diff(offsets).max()), len(leaf), label)
    return padded_text(used, offsets - offsets[0], dtype)


def _values(leaf: Any, dtype: DType, label: str) -> np.ndarray:
    """Return a leaf array's values, with arbitrary values in the place of nulls.

    The result shares Arrow's memory unless the two libraries store the type differently.
    """
    pa = pyarrow()
    if not len(leaf) or pa.types.is_null(leaf.type):
        return np.zeros(len(leaf), dtype)
    if not dtype.itemsize:
        return _strings(leaf, dtype.kind, label)
    if pa.types.is_decimal(leaf.type):
        return _nearest_floats(leaf, label)
    if dtype.kind == "b":
        return leaf.cast(pa.bool_()).fill_null(False).to_numpy(zero_copy_only=False)
    is_narrow_time = pa.types.is_date32(leaf.type) or pa.types.is_time32(leaf.type)
    stored = np.dtype("i4") if is_narrow_time else dtype
    values = np.frombuffer(leaf.buffers()[1], stored, len(leaf), leaf.offset * stored.itemsize)
    if dtype.kind == "S":
        _require_no_final_zero(leaf, values, label)
    return values.astype(dtype, copy=False)


def _nearest_floats(decimals: Any, label: str) -> np.ndarray:
    """Convert decimals to float64, or raise if that changes a whole number, which may be an id."""
    pa = pyarrow()
    # A direct cast does not always give the nearest float.
    floats: np.ndarray = decimals.cast(pa.large_string()).cast(pa.float64()).fill_null(0).to_numpy()
    large = decimals.filter(pa.array(np.abs(floats) >= 2.0**53))
    if (whole := first_rounded_whole_number(each.as_py() for each in large)) is not None:
        raise ValueError(
            f"{label} has the decimal {whole}, which float64 would round. Leave it out of the "
            "columns; or cast it with pyarrow to int64 or string, or to float64 to accept the "
            "change, and pass the result to from_arrow."
        )
    return floats


def _require_no_final_zero(leaf: Any, values: np.ndarray, label: str) -> None:
    """Raise if a fixed-size binary value ends in a zero byte, which NumPy takes for padding."""
    size = values.itemsize
    ends_in_zero = values.view(np.uint8)[size - 1 :: size] == 0
    if (ends_in_zero & leaf.is_valid().to_numpy(zero_copy_only=False)).any():
        raise ValueError(
            f"{label} has a binary value that ends in a zero byte, which NumPy would drop. Leave "
            "it out of the columns; or read it with pyarrow, and convert its values with "
            f"numpy.array(values.to_pylist(), 'V{size}'), which keeps every byte, or with "
            "[x.hex() for x in values.to_pylist()] to use them as keys."
        )


def over_bytes(kind: Any, data: np.ndarray) -> Any:
    """Return a flat Arrow array of type `kind` that shares the memory of `data`."""
    pa = pyarrow()
    raw = data.reshape(-1).view(np.uint8) if data.nbytes else b""
    return pa.Array.from_buffers(kind, data.size, [None, pa.py_buffer(raw)])


def nest(leaf: Any, shape: tuple[int, ...], levels: tuple[Level, ...]) -> Any:
    """Wrap flat values in a fixed-size list for each of `shape[1:]`, then a list for each level."""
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
