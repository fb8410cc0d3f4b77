"""The primitives that take no offsets, in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ...basics.dtypes import BOOL, INT64, DType, is_float
from .. import threads
from ..host_memory import SMALLEST_POOLED, empty, empty_items
from .runs import RAMP, opaque

FEW_VALUES = 16  # up to this many, comparing with each value is quicker than looking items up
_CACHED_ELEMENTS = 1 << 19


def arange(count: int, device: str, step: int) -> np.ndarray:
    values = RAMP[:count].copy() if count <= len(RAMP) else np.arange(count, dtype=INT64)
    return values if step == 1 else np.multiply(values, step, values)


def full(shape: tuple[int, ...], value: np.ndarray) -> np.ndarray:
    out = empty(shape, value.dtype)
    opaque(out)[...] = opaque(value)
    return out


def gather(data: np.ndarray, indices: np.ndarray, distinct: bool = False) -> np.ndarray:
    if data.size and len(indices) * data.strides[0] < SMALLEST_POOLED:
        return data.take(indices, 0, None, "clip")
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
    count, first = sum(map(len, buffers)), buffers[0]
    if first.ndim == 1 and count * first.itemsize < SMALLEST_POOLED and not first.dtype.names:
        return np.concatenate(buffers)
    out = empty_items(count, first)
    if threads.shares(out.nbytes // len(buffers)) == 1:
        np.concatenate([opaque(x) for x in buffers], out=opaque(out))
        return out
    targets = np.split(opaque(out), list(accumulate(map(len, buffers[:-1]))))
    copies = [
        (to[part], opaque(source)[part])
        for to, source in zip(targets, buffers, strict=True)
        for part in threads.slices(len(source), source.nbytes)
    ]
    threads.run(lambda pair: np.copyto(*pair), copies)
    return out


def bincount(keys: np.ndarray, weights: np.ndarray | None, size: int) -> np.ndarray:
    dtype = INT64 if weights is None else weights.dtype
    return np.bincount(keys, weights, size).astype(dtype, copy=False)


def isin(data: np.ndarray, values: np.ndarray, invert: bool) -> np.ndarray:
    if not 0 < len(values) <= FEW_VALUES:
        return np.isin(data, values, invert=invert)
    test, combine = (np.not_equal, np.logical_and) if invert else (np.equal, np.logical_or)
    # NumPy compares an integer array with a Python int exactly, without converting the array.
    are_integers = data.dtype.kind in "iu" and values.dtype.kind in "iu"
    first, *others = values.tolist() if are_integers else _in_dtype_if_exact(values, data.dtype)

    def compare(items: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        found = test(items, first, out)
        for value in others:
            combine(found, test(items, value), found)
        return found

    if data.size <= _CACHED_ELEMENTS:
        return compare(data)
    flat, out = data.reshape(-1), empty((data.size,), BOOL)
    parts = [slice(at, at + _CACHED_ELEMENTS) for at in range(0, len(flat), _CACHED_ELEMENTS)]
    threads.run_kernel(lambda part: compare(flat[part], out[part]), parts)
    return out.reshape(data.shape)


@np.errstate(all="ignore")
def _in_dtype_if_exact(values: np.ndarray, dtype: DType) -> np.ndarray:
    """Return `values` as `dtype` if that is exact, and otherwise unchanged.

    With differing dtypes, NumPy converts all of the data again for each value that it is compared
    with.
    """
    alike = values.astype(dtype)
    return (
        alike if (alike == values).all() and (dtype.itemsize < 8 or dtype.kind == "f") else values
    )


def all_equal(x: np.ndarray, y: np.ndarray, equal_nan: bool) -> bool:
    has_nan = all(is_float(z.dtype) or z.dtype.kind in "cmM" for z in (x, y))
    return np.array_equal(x, y, equal_nan and has_nan)
