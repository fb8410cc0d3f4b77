"""Converts between Awkward arrays and `Nested`, the internal form of a ragged array.

Awkward's records become dicts of arrays. A *node* is one layer of an Awkward array's layout tree.
`nulls` and `fill` are the options of `ragged.from_awkward`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.level import Level
from ..core.nested import Nested, stacked
from ..errors import import_extra
from ..ops.inputs import as_data
from ..ops.make_levels import from_offsets
from ..ops.text import as_text
from ..primitives import CPU
from . import fields, items


def is_lists(x: Any) -> bool:
    """Whether `x` is an Awkward array of lists, and not of strings."""
    is_awkward = type(x).__module__.startswith("awkward.") and getattr(x, "ndim", 0) > 1
    return is_awkward and not str(x.type).rstrip("]").endswith(("string", "bytes"))


def from_fields(x: Any, nulls: str, fill: Any) -> fields.Fields:
    """Convert an array of lists to one `Nested`, or an array of records to a dict of them."""
    fields.require_nulls_option(nulls)
    ak = import_extra("awkward", "awkward")

    def unzipped(array: Any, outer: str | None) -> Any:
        found = {key: unzipped(array[key], fields.dotted(outer, key)) for key in array.fields}
        return found or (array, outer)

    def read(field: tuple[Any, str | None]) -> Nested:
        return from_awkward(*field, nulls, fields.fill_for(fill, field[1]))

    arrays = unzipped(ak.Array(x), None)
    fields.require_known_fills(fill, [name for name, _ in fields.leaves(arrays) if name])
    return fields.mapped(read, arrays)


def _is_list_node(node: Any) -> bool:
    """Whether `node` holds real lists. Awkward also stores strings as lists of characters."""
    return node.is_list and not node.parameter("__array__")


def _with_empty_rows(ak: Any, rows: Any, present: np.ndarray) -> Any:
    """Return the list node `rows` with an empty list inserted wherever `present` is false."""
    rows, lengths = rows.to_ListOffsetArray64(True), np.zeros(len(present) + 1, np.int64)
    lengths[1:][present] = np.diff(rows.offsets.data)
    return ak.contents.ListOffsetArray(ak.index.Index64(lengths.cumsum()), rows.content)


def from_awkward(x: Any, name: str | None = None, nulls: str = "raise", fill: Any = None) -> Nested:
    """Convert an array that contains no records.

    `name` is given if the array is a field of a record. Only then may the result have no ragged
    axis.
    """
    ak = import_extra("awkward", "awkward")
    array = ak.to_packed(ak.to_backend(x, "cpu"))
    label = f"{'The array' if name is None else f'Field {name!r}'} ({array.type})"
    node, layers, present = array.layout, [], None
    while node.is_option or node.is_indexed or _is_list_node(node):
        if node.is_list:
            layers.append(node)
            node = node.content
        elif len(kept := node.project().to_packed()) == len(node):
            node = kept
        elif not _is_list_node(kept):
            node, present = kept, node.mask_as_bool(valid_when=True)
        elif nulls == "empty":
            node = _with_empty_rows(ak, kept, node.mask_as_bool(valid_when=True))
        else:
            raise TypeError(f"{label} has rows of None. Pass nulls='empty' to from_awkward.")
    text = {"string": "U", "bytestring": "S"}.get(node.parameter("__array__"))
    if not (node.is_numpy or node.is_unknown or text) or (array.ndim < 2 and name is None):
        raise TypeError(
            f"{label} must be lists of numbers, bools, times or strings, or records for "
            "from_awkward. Select the other fields, or convert this one first."
        )
    data: Any = node.data if node.is_numpy else np.zeros(0)
    if text:
        data = as_text(node.to_list(), text, len(node), label)
    if present is not None:
        if node.is_unknown and fill is not None:
            data = data.astype(np.asarray(fill).dtype)
        if fill is None and items.needs_fill(data.dtype):
            raise TypeError(f"{label} holds None. Pass fill= to from_awkward.")
        spread = np.zeros((len(present), *data.shape[1:]), data.dtype)
        spread[present] = data
        data = items.filled(spread, ~present.reshape(-1, *[1] * (data.ndim - 1)), fill, label)
    while layers and layers[-1].is_regular:
        fixed = layers.pop()
        data = data.reshape((len(fixed), fixed.size, *data.shape[1:]))
    if not layers and name is not None:
        return Nested(as_data(data))
    if not layers:
        level = Level.uniform(data.shape[0], data.shape[1], CPU)
        return Nested(as_data(data.reshape((level.total, *data.shape[2:]))), (level,))
    levels = tuple(
        Level.uniform(len(layer), layer.size, CPU)
        if layer.is_regular
        else from_offsets(layer.offsets.data, len(layer.content), CPU)
        for layer in layers
    )
    return Nested(as_data(data), stacked(levels), node.is_unknown and present is None)


def to_awkward(x: Nested) -> Any:
    ak = import_extra("awkward", "awkward")
    if x.data.device != CPU:
        raise ValueError(f"to_awkward needs host data, not {x.data.device}. Call to_host() first.")
    if x.data.dtype.kind not in "biufcmM":
        raise TypeError(f"Awkward has no type for {x.data.dtype}. Convert with astype first.")
    node = ak.contents.NumpyArray(x.data)
    for level in reversed(x.levels):
        node = ak.contents.ListOffsetArray(ak.index.Index64(level.on_host().copy()), node)
    return ak.Array(node)
