"""Paying for the first calls in advance."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..arrays.ragged_array import RaggedArray
from ..basics.dtypes import ARITHMETIC, is_float, name_of
from ..primitives import CPU, device_name
from ..primitives.numba_policy import host_backend, loading_kernels

# Empty, short and long rows, and many tiny ones, as some operations have a kernel for each.
_LENGTHS, _TINY = np.array([0, 3, 40, 5000]), np.full(99, 2)


def warm_up(dtypes: Iterable[Any] = ("int32", "int64", "float32"), device: Any = "cpu") -> None:
    """Compile or load the common kernels now, and use them from then on.

    They are those that move, pad, select, reduce, scan and sort scalars of these ``dtypes``. Call
    it in a server before its first request, in an image's build, before a benchmark, or in the
    parent of forked workers. On a host without Numba it does nothing. After it has run on a GPU,
    those calls need only the kernel cache there, and no nvcc.

    >>> ragged.warm_up(["int32"])
    """
    kinds = [np.dtype(dtype) for dtype in ([dtypes] if isinstance(dtypes, str) else dtypes)]
    place = device_name(device)
    if place == CPU and host_backend() == "numpy":
        return
    with loading_kernels():
        for dtype in kinds:
            data = np.zeros(_LENGTHS.sum(), dtype)
            a = RaggedArray.from_lengths(data, _LENGTHS).to_device(place)
            tiny = RaggedArray.from_lengths(data[: _TINY.sum()], _TINY).to_device(place)
            _move(a)
            tiny.last_valid()
            if name_of(dtype) in ARITHMETIC:
                _compute(a)
                _compute(tiny)


def _move(a: RaggedArray) -> None:
    for moved in (a.reverse, a.shift_left, a.last_valid, a.to_mask, a.positions):
        moved()
    a.shift_right(2)
    a.concat(a)
    a.concat(a, a)
    a.to_padded(8, truncation_side="right")
    RaggedArray.from_padded(a.to_padded(), a.lengths)
    a.take([3, 1]).head(2)
    a.concat(a).take(a.lengths * 0).head(2)[::-1]  # a GPU plans these rows itself
    a[a.positions() > 0]


def _compute(a: RaggedArray) -> None:
    for reduce in (a.sum, a.mean, a.cumsum):
        reduce(axis=1)
    for extreme in (a.min, a.max):
        extreme(axis=1, fill=0)
    a.sort()
    a.argsort()
    if is_float(a.dtype):
        a.softmax()
