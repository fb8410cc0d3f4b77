"""Awkward Array's lists."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.level import Level
from ..core.nested import Nested, stacked
from ..errors import import_extra
from ..ops.constructing import from_offsets
from ..ops.inputs import as_data
from ..primitives import CPU


def is_lists(x: Any) -> bool:
    """Whether `x` is an Awkward array of lists, and not of strings."""
    is_awkward = type(x).__module__.startswith("awkward.") and getattr(x, "ndim", 0) > 1
    return is_awkward and not str(x.type).rstrip("]").endswith(("string", "bytes"))


def from_awkward(x: Any) -> Nested:
    ak = import_extra("awkward", "awkward")
    array = ak.to_packed(ak.to_backend(x, "cpu"))
    node, layers = array.layout, []
    while node.is_option or node.is_indexed or (node.is_list and not node.parameter("__array__")):
        if node.is_list:
            layers.append(node)
            node = node.content
        elif len(present := node.project()) == len(node):
            node = present.to_packed()
        else:
            raise TypeError(
                f"The array ({array.type}) holds None. Use ak.fill_none or ak.drop_none."
            )
    if not (node.is_numpy or node.is_unknown) or array.ndim < 2:
        raise TypeError(f"from_awkward needs lists of numbers, not {array.type}. Select one field.")
    data: Any = node.data if node.is_numpy else np.zeros(0)
    while layers and layers[-1].is_regular:
        fixed = layers.pop()
        data = data.reshape((len(fixed), fixed.size, *data.shape[1:]))
    if not layers:
        level = Level.uniform(data.shape[0], data.shape[1], CPU)
        return Nested(as_data(data.reshape((level.total, *data.shape[2:]))), (level,))
    levels = tuple(
        Level.uniform(len(layer), layer.size, CPU)
        if layer.is_regular
        else from_offsets(layer.offsets.data, len(layer.content), CPU)
        for layer in layers
    )
    return Nested(as_data(data), stacked(levels), node.is_unknown)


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
