"""The primitives that know nothing of rows, in NumPy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...basics.dtypes import BOOL, INT64, is_float
from .. import threads
from ..host_memory import empty, empty_items
from .runs import opaque

_FEW_VALUES = 16  # up to which a comparison with each is quickest
_CACHED_ELEMENTS = 1 << 19


def arange(count: int, device: str, step: int) -> np.ndarray:
    values = np.arange(count, dtype=INT64)
    return values if step == 1 else np.multiply(values, step, out=values)


def full(shape: tuple[int, ...], value: np.ndarray) -> np.ndarray:
    out = empty(shape, value.dtype)
    opaque(out)[...] = opaque(value)
    return out


def gather(data: np.ndarray, indices: np.ndarray, distinct: bool = False) -> np.ndarray:
    out = empty_items(len(indices), data)
    if out.size:
        data.take(indices, 0, out, "clip")  # "raise" would copy through a buffer
    return out


def scatter(values: np.ndarray, indices: np.ndarray, count: int) -> np.ndarray:
    out = full((count, *values.shape[1:]), np.zeros((), values.dtype))
    if not (inside := (indices >= 0) & (indices < count)).all():
        indices, values = indices[inside], opaque(values)[inside]
    opaque(out)[indices] = opaque(values)
    return out


def join(buffers: Sequence[np.ndarray]) -> np.ndarray:
    out = empty_items(sum(map(len, buffers)), buffers[0])
    np.concatenate([opaque(x) for x in buffers], out=opaque(out))
    return out


def bincount(keys: np.ndarray, weights: np.ndarray | None, size: int) -> np.ndarray:
    dtype = INT64 if weights is None else weights.dtype
    return np.bincount(keys, weights, size).astype(dtype, copy=False)


def isin(data: np.ndarray, values: np.ndarray, invert: bool) -> np.ndarray:
    if len(values) > _FEW_VALUES or data.size <= _CACHED_ELEMENTS:
        return np.isin(data, values, invert=invert)
    flat, out = data.reshape(-1), empty((data.size,), BOOL)

    def compare(start: int) -> None:
        part = slice(start, start + _CACHED_ELEMENTS)
        found = np.zeros(len(flat[part]), BOOL)
        for value in values:
            found |= flat[part] == value
        np.not_equal(found, invert, out=out[part])

    threads.run(compare, range(0, len(flat), _CACHED_ELEMENTS))
    return out.reshape(data.shape)


def all_equal(x: np.ndarray, y: np.ndarray, equal_nan: bool) -> bool:
    has_nan = all(is_float(z.dtype) or z.dtype.kind in "cmM" for z in (x, y))
    return np.array_equal(x, y, equal_nan and has_nan)
