"""Launching the primitives that use a hash table: `isin` and `rank_text`."""

from __future__ import annotations

import os

import numpy as np

from ...basics.dtypes import BOOL, INT64, DType, is_float
from .. import numpy as numpy_backend
from ..binding import Launcher
from ..host_memory import empty
from ..numpy.dense import FEW_VALUES
from .call import Call, Compiled
from .schedule import split_range

_PROBE_COST = 64  # a lookup takes about as long as copying this many bytes
# No result depends on the seed. It is random so that no set of keys collides in every process.
_SEED = int.from_bytes(os.urandom(7), "little")


def _probe_kernel(call: Call, inserts: bool) -> Compiled:
    word_bytes = min(1 << call.item_bytes.bit_length() - 1, 8)
    return call.kernel("hashing.probe", word_bytes, word_bytes == call.item_bytes, inserts)


class _Table:
    """A hash table of the items of `held`, which ``kernels/hashing.py`` describes.

    `representatives` gives each item the index of an equal item, the same one for all that are
    equal.
    """

    def __init__(self, insert: Compiled, held: np.ndarray) -> None:
        self.held, self.bits = held, (2 * max(len(held), 1) - 1).bit_length()
        self.slots = empty((1 << self.bits,), INT64)
        self.slots.fill(0)
        self.representatives = self.probe(insert, held, INT64)

    def probe(
        self, kernel: Compiled, items: np.ndarray, dtype: DType, invert: bool = False
    ) -> np.ndarray:
        out, size = empty(items.shape, dtype), items.itemsize
        arguments = out, items, size, self.held, self.slots, self.bits, _SEED, invert
        split_range(kernel, arguments, items.size, items.size * (size + _PROBE_COST))
        return out


@np.errstate(all="ignore")
def _equal_items(values: np.ndarray, dtype: DType) -> np.ndarray:
    """Return every item of `dtype` that equals one of `values`, so that bytes can be compared."""
    if values.dtype == dtype and not is_float(dtype):
        return np.ascontiguousarray(values)
    items = values.astype(dtype)
    items = items[items == values]  # this also drops NaN
    return np.concatenate([items, -items[items == 0][:1]]) if is_float(dtype) else items


def isin(call: Call) -> Launcher | None:
    if not call.large or call.item_bytes == 1:  # NumPy looks bytes up in a table of 256 flags
        return None
    insert, find = _probe_kernel(call, True), _probe_kernel(call, False)

    def launch(data: np.ndarray, values: np.ndarray, invert: bool) -> np.ndarray:
        if len(values) <= FEW_VALUES:
            return numpy_backend.isin(data, values, invert)
        return _Table(insert, _equal_items(values, data.dtype)).probe(find, data, BOOL, invert)

    return launch


def rank_text(call: Call) -> Launcher | None:
    """Bind `rank_text`. Hashing finds the distinct strings, and only those are sorted."""
    if not call.large:
        return None
    insert = _probe_kernel(call, True)

    def launch(text: np.ndarray) -> np.ndarray:
        representatives = _Table(insert, text).representatives
        distinct = np.flatnonzero(representatives == np.arange(len(text)))
        ranks = empty(text.shape, INT64)
        ranks[distinct] = numpy_backend.rank_text(numpy_backend.gather(text, distinct))
        return numpy_backend.gather(ranks, representatives)

    return launch
