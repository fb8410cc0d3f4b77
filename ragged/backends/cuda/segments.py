"""Reductions, scans and softmax on the device.

Each block works on one tile. A second kernel joins the rows that cross tiles, in a fixed order, so
that results repeat bit for bit.
"""

from __future__ import annotations

import struct
from functools import cache
from math import prod

import numpy as np

from ...basics.dtypes import INT64, DType, is_float, name_of, widened
from ...basics.layouts import Fold, Scan
from .array import DeviceArray
from .dtypes import code_of, value_type
from .runtime.launch import THREADS, Kernel, blocks_for, launch

_SETTINGS = ("OPERATOR", "Value", "Total", "COLUMNS", "INPUT")
_RUN, _ROW_COST, _STATE_BYTES = 16, 4, 32  # as in segments.cuh
_GROUP = 8 * THREADS  # as in totals.cuh


@cache
def kernel(file: str, name: str) -> Kernel:
    """A pass of reduce.cu, scan.cu or softmax.cu."""
    return Kernel(file, name, _SETTINGS)


@cache
def _types(op: str, source: DType, result: DType, weighted: bool) -> tuple[str, str]:
    narrow = not is_float(source) and source.itemsize <= 4 and name_of(source) != "uint32"
    value = "int" if narrow else value_type(source)
    if op not in ("sum", "prod", "mean", "var", "std"):
        return value, "int" if op in ("any", "all") else value
    total = value_type(result) if is_float(result) else "u64"  # which wraps
    return total if weighted else value, total


def _bits(number: float | np.ndarray) -> int:
    raw = number.tobytes() if isinstance(number, np.ndarray) else struct.pack("d", number)
    return int.from_bytes(raw.ljust(8, b"\0"), "little", signed=True)


class _Passes:
    def __init__(
        self, file: str, op: str, data: DeviceArray, offsets: DeviceArray, dtype: DType,
        number: float | np.ndarray = 0, fill: np.ndarray | None = None,
        ids: DeviceArray | None = None, factors: DeviceArray | None = None, reverse: bool = False,
    ) -> None:  # fmt: skip
        """`factors` are the weights of a sum, the discounts of a scan, or softmax's shares."""
        rows, columns = len(offsets) - 1, prod(data.shape[1:])
        items = len(data if ids is None else ids)
        across = 1 if columns == 1 else 4 if columns <= 8 else 32
        self.tiles = blocks_for(items + _ROW_COST * rows, THREADS // across * _RUN)
        chunks = blocks_for(columns, across)
        self.runtime, self.columns, self.blocks = data.runtime, columns, self.tiles * chunks
        reading = "REVERSED" if reverse else "PLAIN"
        if ids is not None or (factors is not None and op == "sum"):
            reading = "PRODUCTS" if file == "softmax.cu" else "BAGS"
        types = _types(op, data.dtype, dtype, reading == "BAGS" and op == "sum")
        self.file, self.variant = file, (op.upper(), *types, across, reading)
        self.groups = blocks_for(self.tiles, _GROUP)
        tails = heads = closed = None
        if self.tiles > 1:
            entries = self.tiles + self.groups
            size = entries * columns * _STATE_BYTES
            scratch = data._new((size // 4 + entries,), INT64)
            tails, heads, closed = (scratch[i * size // 8 :] for i in range(3))
        self.arguments = (
            data, code_of(data.dtype), offsets, rows, items, columns, chunks, self.tiles,
            tails, heads, closed, _bits(number), ids, factors,
            fill is not None, 0 if fill is None else _bits(fill), code_of(dtype),
        )  # fmt: skip

    def _launch(
        self, name: str, blocks: int, results: DeviceArray | None, out: DeviceArray | None = None
    ) -> None:
        chosen = kernel(self.file, name)
        launch(self.runtime, chosen, self.variant, blocks, *self.arguments, results, out)

    def reduce(self, results: DeviceArray | None = None, out: DeviceArray | None = None) -> None:
        """Write each row's result; with nowhere to, work out what each tile carries in."""
        if results is not None or self.tiles > 1:
            self._launch("reduce", self.blocks, results, out)
        if self.tiles > 1:
            self._launch("total_groups", (self.groups - 1) * self.columns, results)
            self._launch("carry", self.groups * self.columns, results)

    def apply(self, out: DeviceArray, results: DeviceArray | None = None) -> None:
        self._launch("apply", self.blocks, results, out)

    def share(self, out: DeviceArray, totals: DeviceArray) -> None:
        """The passes of softmax.cu. `totals` is room for those of the rows that cross tiles."""
        self.reduce(totals, out)
        if self.tiles > 1:
            self.apply(out, totals)


def fold(
    op: Fold, data: DeviceArray, offsets: DeviceArray, dtype: DType, fill: np.ndarray | None = None,
    ddof: float = 0, ids: DeviceArray | None = None, weights: DeviceArray | None = None,
) -> DeviceArray:  # fmt: skip
    out = data._new((len(offsets) - 1, *data.shape[1:]), dtype)
    if out.size:
        _Passes("reduce.cu", op, data, offsets, dtype, ddof, fill, ids, weights).reduce(out)
    return out


reduce = fold


def find(data: DeviceArray, offsets: DeviceArray, value: np.ndarray) -> DeviceArray:
    out = offsets._new((len(offsets) - 1,))
    if out.size:  # the value as the kernel loads it; an integer's low bytes serve for an int
        wanted = value.astype(widened(value.dtype) if is_float(value.dtype) else INT64)
        _Passes("reduce.cu", "find", data, offsets, INT64, wanted).reduce(out)
    return out


def scan(
    op: Scan, data: DeviceArray, offsets: DeviceArray, dtype: DType, discount: DeviceArray | float,
    reverse: bool,
) -> DeviceArray:  # fmt: skip
    out = data._new(data.shape, dtype)
    if out.size:
        number, factors = (0.0, discount) if isinstance(discount, DeviceArray) else (discount, None)
        if op == "discounted":
            data = data.astype(dtype, copy=False)
            factors = None if factors is None else factors.astype(widened(dtype), copy=False)
        passes = _Passes(
            "scan.cu", op, data, offsets, dtype, number, factors=factors, reverse=reverse
        )
        passes.reduce()
        passes.apply(out)
    return out


def softmax(data: DeviceArray, offsets: DeviceArray, log: bool) -> DeviceArray:
    out = data._new(data.shape)
    if out.size:
        pairs = data._new((len(offsets) - 1, *data.shape[1:], 2), widened(data.dtype))
        _Passes("softmax.cu", "softmax", data, offsets, data.dtype, log).share(out, pairs)
    return out


def softmax_gradient(g: DeviceArray, shares: DeviceArray, offsets: DeviceArray) -> DeviceArray:
    out = g._new(g.shape)
    if out.size:
        totals = g._new((len(offsets) - 1, *g.shape[1:]))
        _Passes("softmax.cu", "sum", g, offsets, g.dtype, factors=shares).share(out, totals)
    return out
