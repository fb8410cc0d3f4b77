"""The GPU primitives that work on dense arrays and take no offsets."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...basics.dtypes import ARITHMETIC, INT64, is_float, name_of
from ...basics.layouts import item_bytes
from .array import DeviceArray
from .flags import nonzero
from .runtime.launch import THREADS, Kernel, blocks_for, divisor, launch
from .strided import assign, word_size

RANGE = Kernel("range.cu", "write_range")
_SCATTER = Kernel("scatter.cu", "scatter", ("WORD",))


def arange(count: int, device: str, step: int) -> DeviceArray:
    out = DeviceArray.empty((count,), INT64, device)
    launch(out.runtime, RANGE, (), blocks_for(count, THREADS), out, count, step)
    return out


def full(shape: tuple[int, ...], value: DeviceArray) -> DeviceArray:
    out = value._new(shape)
    assign(out, value)
    return out


def scatter(values: DeviceArray, indices: DeviceArray, count: int) -> DeviceArray:
    out, item = values._new((count, *values.shape[1:])), item_bytes(values)
    if out.nbytes:
        out.runtime.queue("cuMemsetD8Async", [out.owner], out.pointer, 0, out.nbytes)
    if item:
        word = word_size(item, out.pointer, values.pointer)
        words = values.nbytes // word if count else 0
        launch(
            out.runtime, _SCATTER, (word,), blocks_for(words, 4 * THREADS),
            out, values, indices, count, words, *divisor(item // word),
        )  # fmt: skip
    return out


def join(buffers: Sequence[DeviceArray]) -> DeviceArray:
    out, start = buffers[0]._new((sum(map(len, buffers)), *buffers[0].shape[1:])), 0
    for buffer in buffers:
        assign(out[start : start + len(buffer)], buffer)
        start += len(buffer)
    return out


def all_equal(x: DeviceArray, y: DeviceArray, equal_nan: bool) -> bool:
    x, y = x.reshape(x.size), y.reshape(y.size)
    if (
        name_of(x.dtype) not in ARITHMETIC
    ):  # compare complex numbers as floats, and the rest as bytes
        if x.dtype != y.dtype:
            raise TypeError(f"The GPU cannot compare {x.dtype} with {y.dtype}. Call to_host first.")
        part = f"f{x.dtype.itemsize // 2}" if x.dtype.kind == "c" else "u1"
        x, y = x.view(part), y.view(part)
    differences = x != y
    if equal_nan and is_float(x.dtype) and is_float(y.dtype):
        differences = differences & ~(np.isnan(x) & np.isnan(y))
    return not len(nonzero(differences, None))
