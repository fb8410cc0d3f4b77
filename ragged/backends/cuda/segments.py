"""Reductions, scans and softmax on the device.

Each block works on one tile. A second kernel joins the rows that cross tiles, in a fixed order, so
that results repeat bit for bit.
"""

from __future__ import annotations

import struct
from functools import cache
from math import prod
from typing import Any

from ...basics.dtypes import INT64, DType, is_float, name_of, widened
from .array import DeviceArray
from .launch import THREADS, Kernel, blocks_for, launch
from .values import code_of, value_type

_SETTINGS = ("OPERATOR", "Value", "Total", "COLUMNS")
_RUN, _ROW_COST, _STATE_BYTES = 16, 4, 16  # as in segments.cuh


@cache
def kernels(file: str) -> tuple[Kernel, Kernel, Kernel]:
    """The three passes of reduce.cu, scan.cu or softmax.cu. The first has no third."""
    first, second, third = (Kernel(file, name, _SETTINGS) for name in ("reduce", "carry", "apply"))
    return first, second, third


@cache
def _types(op: str, source: DType, result: DType) -> tuple[str, str]:
    narrow = not is_float(source) and source.itemsize <= 4 and name_of(source) != "uint32"
    value = "int" if narrow else value_type(source)
    if op in ("sum", "prod"):
        return value, value_type(result) if is_float(result) else "u64"  # which wraps
    return value, value


class _Passes:
    def __init__(
        self,
        file: str,
        op: str,
        data: DeviceArray,
        offsets: DeviceArray,
        dtype: DType,
        number: float = 0,
    ) -> None:
        rows, columns = len(offsets) - 1, prod(data.shape[1:])
        across = 1 if columns == 1 else 4 if columns <= 8 else 32
        self.tiles = blocks_for(len(data) + _ROW_COST * rows, THREADS // across * _RUN)
        chunks = blocks_for(columns, across)
        self.runtime, self.columns, self.blocks = data.runtime, columns, self.tiles * chunks
        self.kernels, self.variant = (
            kernels(file),
            (op.upper(), *_types(op, data.dtype, dtype), across),
        )
        tails = heads = closed = None
        if self.tiles > 1:
            size = self.tiles * columns * _STATE_BYTES
            scratch = data._new((size // 4 + self.tiles,), INT64)
            tails, heads, closed = (scratch[i * size // 8 :] for i in range(3))
        self.arguments = (
            data, code_of(data.dtype), offsets, rows, columns, chunks, self.tiles,
            tails, heads, closed, struct.unpack("q", struct.pack("d", number))[0], code_of(dtype),
        )  # fmt: skip

    def _launch(self, kernel: int, blocks: int, results: Any, out: Any) -> None:
        launch(
            self.runtime, self.kernels[kernel], self.variant, blocks, *self.arguments, results, out
        )

    def reduce(self, results: DeviceArray | None = None) -> None:
        """Write each row's result; with nowhere to, work out what each tile carries in."""
        if results is not None or self.tiles > 1:
            self._launch(0, self.blocks, results, 0)
        if self.tiles > 1:
            self._launch(1, self.columns, results, 0)

    def apply(self, out: DeviceArray, results: DeviceArray | None = None) -> None:
        self._launch(2, self.blocks, results, out)


def reduce(op: str, data: DeviceArray, offsets: DeviceArray, dtype: DType) -> DeviceArray:
    out = DeviceArray.empty((len(offsets) - 1, *data.shape[1:]), dtype, data.device)
    if out.size:
        _Passes("reduce.cu", op, data, offsets, dtype).reduce(out)
    return out


def scan(
    op: str, data: DeviceArray, offsets: DeviceArray, dtype: DType, discount: float
) -> DeviceArray:
    out = DeviceArray.empty(data.shape, dtype, data.device)
    if out.size:
        passes = _Passes("scan.cu", op, data, offsets, dtype, discount)
        passes.reduce()
        passes.apply(out)
    return out


def softmax(data: DeviceArray, offsets: DeviceArray, log: bool) -> DeviceArray:
    out = DeviceArray.empty(data.shape, data.dtype, data.device)
    if out.size:
        pairs = DeviceArray.empty(
            (len(offsets) - 1, *data.shape[1:], 2), widened(data.dtype), data.device
        )
        passes = _Passes("softmax.cu", "softmax", data, offsets, data.dtype, log)
        passes.reduce(pairs)
        passes.apply(out, pairs)
    return out
