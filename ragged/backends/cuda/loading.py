"""`loading_kernels`: loading in advance the kernels that other batch sizes would need."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...basics.dtypes import INT64
from ...basics.layouts import Packed, Spans
from . import copying, dense_primitives, flags, numbering, plan, sort, strided
from .array import DeviceArray
from .runtime.launch import loading, preload
from .runtime.work_queue import Runtime, open_runtimes


@contextmanager
def loading_kernels() -> Iterator[None]:
    """Inside this block, each GPU call also loads the kernels that it needs at any batch size.

    The block applies to every thread, because autograd runs backward passes on separate threads. If
    the process has put no array on a GPU, the block does nothing and does not start CUDA.
    """
    token = object()
    try:
        loading.add(token)
        yield
        for runtime in open_runtimes():  # all of them, as a small call may have done no GPU work
            _load_row_kernels(runtime)
    finally:
        loading.discard(token)


def _load_row_kernels(runtime: Runtime) -> None:
    """Load the kernels that work on offsets and indices, and the strided copies.

    A small batch may never launch these: its rows are planned on the host, and a slice or broadcast
    of a single row is contiguous. They are few, and none depends on the dtype of the data.
    """
    for kernel, values in (
        *[(plan.PLAN, (kind,)) for kind in ("LENGTHS", "ROWS", "SLICES")],
        (flags.PACK, (INT64.itemsize,)),
        (dense_primitives.RANGE, ()),
        (sort.COUNT, ()),
        (strided.STRIDED, (INT64.itemsize,)),
    ):
        preload(runtime, kernel, values)
    # A call on empty arrays loads its kernels, and launches nothing.
    empty = DeviceArray.empty((0,), INT64, runtime.device)
    no_rows = Packed(DeviceArray.from_host(np.zeros(1, INT64), runtime.device), 0)
    numbering.number(no_rows, 0, 1)
    plan.searchsorted(empty, empty)
    copying.gather(empty, empty)
    copying.spread(empty, no_rows)
    copying.copy_spans(empty, Spans(empty), no_rows)
    np.where(empty < 0, empty // 2, empty)
