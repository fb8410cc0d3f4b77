"""Launching the primitives that copy by index, search sorted values and check indices."""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import (
    INT64,
    widened,
)
from ..binding import Launcher
from ..host_memory import empty
from .call import Call
from .kernels.constants import (
    SEARCH_COST,
)
from .schedule import (
    split_range,
    write_shares,
)


def gather(call: Call) -> Launcher | None:
    if not call.large:  # on small inputs, a kernel is no quicker than NumPy's take
        return None
    copy, item = call.kernel("indices.gather", call.word_bytes), call.item_bytes

    def launch(data: np.ndarray, indices: np.ndarray, distinct: bool) -> np.ndarray:
        out = empty((len(indices), *call.item_shape), data.dtype)
        split_range(copy, (out, data, indices, item), len(indices), out.nbytes + indices.nbytes)
        return out

    return launch


def scatter(call: Call) -> Launcher:
    copy, item = call.kernel("indices.scatter", call.word_bytes), call.item_bytes

    def launch(values: np.ndarray, indices: np.ndarray, count: int) -> np.ndarray:
        out = call.empty((count, *call.item_shape), values.dtype)
        raw = out.reshape(-1).view(np.uint8)
        split_range(lambda first, last: raw[first:last].fill(0), (), out.nbytes, out.nbytes)
        arguments = out, values, indices, item, count
        split_range(copy, arguments, len(indices), values.nbytes + indices.nbytes)
        return out

    return launch


def is_permutation(call: Call) -> Launcher:
    count_distinct = call.kernel("indices.count_distinct")

    def launch(indices: np.ndarray) -> bool:
        count = len(indices)
        return bool(count_distinct(np.zeros(count // 64 + 1, INT64), indices, count) == count)

    return launch


def searchsorted(call: Call) -> Launcher | None:
    if not call.large:
        return None
    search = call.kernel("indices.searchsorted")

    def launch(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
        out = empty(keys.shape, INT64)
        split_range(search, (out, values, len(values), keys), len(keys), SEARCH_COST * len(keys))
        return out

    return launch


def search_rows(call: Call, right: bool) -> Launcher:
    dtype = widened(call.dtype)
    search = call.kernel("indices.search_rows", dtype, right)

    def launch(
        data: np.ndarray, offsets: np.ndarray, keys: np.ndarray, rows: np.ndarray, _: bool
    ) -> np.ndarray:
        out = call.empty(keys.shape, INT64)
        arguments = (
            out,
            data.astype(dtype, copy=False),
            offsets,
            keys.astype(dtype, copy=False),
            rows,
        )
        write_shares(
            search, arguments, rows.item, len(rows) - 1, SEARCH_COST, SEARCH_COST * len(keys)
        )
        return out

    return launch


def _extremes(call: Call, must_be_in_order: bool) -> Launcher:
    kernel = call.kernel("indices.extremes", call.dtype, must_be_in_order)

    def launch(values: np.ndarray) -> tuple[int, int]:
        found = split_range(kernel, (values,), len(values), values.nbytes // 2)
        if len(found) == 1:
            return found[0]
        return min(least for least, _ in found), max(greatest for _, greatest in found)

    return launch


def extremes(call: Call) -> Launcher | None:
    return _extremes(call, False) if call.large else None


def ends_in_order(call: Call) -> Launcher:
    return _extremes(call, True)
