"""Finding indices, and reading the items at them."""

from __future__ import annotations

import numpy as np

from .. import host_memory, threads
from ..dtypes import BOOL, INT64
from ..rows import item_bytes
from .raw import address, copy_item, inlined, kernel, load
from .schedule import read_only


def gather(data: np.ndarray, indices: np.ndarray) -> np.ndarray:
    out: np.ndarray = host_memory.empty((len(indices), *data.shape[1:]), data.dtype)

    def copy(part: slice) -> None:
        picks = indices[part]
        _gather(address(out[part]), address(data), address(picks), len(picks), item_bytes(data))

    threads.run(copy, threads.slices(len(indices), out.nbytes + indices.nbytes))
    return out


@inlined
def _copy_items(out: int, data: int, indices: int, count: int, item: int) -> None:
    for i in range(count):
        copy_item(out + i * item, data + load(indices, i) * item, item)


@kernel
def _gather(out: int, data: int, indices: int, count: int, item: int) -> None:
    if item == 4:  # a constant size takes the branches out of the loop
        _copy_items(out, data, indices, count, 4)
    elif item == 8:
        _copy_items(out, data, indices, count, 8)
    else:
        _copy_items(out, data, indices, count, item)


def nonzero(flags: np.ndarray, count: int | None = None) -> np.ndarray:
    parts = threads.slices(len(flags), 8 * len(flags))
    flags = read_only(np.ascontiguousarray(flags, BOOL).view(np.uint8))
    bounds = np.cumsum([0, *(np.count_nonzero(flags[part]) for part in parts)]).tolist()
    out: np.ndarray = host_memory.empty((bounds[-1],), INT64)
    threads.run(
        lambda i: _nonzero(out[bounds[i] : bounds[i + 1]], flags[parts[i]], parts[i].start),
        range(len(parts)),
    )
    return out


@kernel
def _nonzero(out: np.ndarray, flags: np.ndarray, first: int) -> None:
    """Writes every index and steps past only the true ones, so that no branch depends on a flag."""
    found = 0
    for i in range(len(flags)):
        if found == len(out):
            break
        out[np.uint64(found)] = first + i
        found += flags[i] != 0


def searchsorted(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    out: np.ndarray = host_memory.empty(keys.shape, INT64)

    def search(part: slice) -> None:
        out[part] = values.searchsorted(keys[part])

    threads.run(search, threads.slices(len(keys), 64 * len(keys)))
    return out
