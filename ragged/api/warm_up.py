"""`warm_up`: loading and compiling kernels before the first calls that need them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..arrays.ragged_array import RaggedArray
from ..backends import cuda
from ..basics.dtypes import ARITHMETIC, is_float, name_of
from ..primitives import CPU, device_name, numba_policy

_LENGTHS = np.array([0, 3, 40])


def warm_up(
    dtypes: Iterable[Any] | None = None,
    device: Any = "cpu",
    *,
    run: Callable[[], object] | None = None,
) -> None:
    """Compile or load kernels now, so that later calls never wait for them.

    ``run`` is a function of no arguments, such as one request or one training step. It is called
    once, and every kernel that its calls could need at any batch size is loaded: on the host and
    the GPU, for arrays, tensors and backward passes.

    For each of the ``dtypes``, the common kernels are loaded on ``device``: those that move, pad,
    select, reduce, scan and sort scalars. Without ``run``, the default is int32, int64 and float32.

    Call ``warm_up`` in a server before its first request, while building a container image, or in
    the parent of forked workers. Without Numba, the host has no kernels to load. Once ``warm_up``
    has run on a GPU, the calls that it covered need only the kernel cache, and no CUDA compiler.

    >>> ragged.warm_up(run=lambda: ragged.array([[2, 7], []]).reverse())
    """
    if dtypes is None:
        dtypes = ("int32", "int64", "float32") if run is None else ()
    kinds = [np.dtype(dtype) for dtype in ([dtypes] if isinstance(dtypes, str) else dtypes)]
    place = device_name(device)
    may_use_gpu = run is not None or place != CPU
    with numba_policy.loading_kernels(), cuda.loading_kernels() if may_use_gpu else nullcontext():
        for dtype in kinds:
            a = RaggedArray.from_lengths(np.zeros(_LENGTHS.sum(), dtype), _LENGTHS).to_device(place)
            _move(a)
            if name_of(dtype) in ARITHMETIC:
                _compute(a)
        if run is not None:
            run()


def _move(a: RaggedArray) -> None:
    for moved in (a.reverse, a.shift_left, a.last_valid, a.to_mask, a.positions):
        moved()
    a.shift_right(2)
    a.concat(a)
    a.concat(a, a)
    a.to_padded(8, truncation_side="right")
    RaggedArray.from_padded(a.to_padded(), a.lengths)
    a.take([2, 1]).head(2)
    a.concat(a).take(a.lengths * 0).head(2)[::-1]  # on a GPU, kernels compute the offsets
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
