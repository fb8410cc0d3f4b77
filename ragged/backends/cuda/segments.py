"""Reductions, scans and softmax over each row, on the GPU.

Each block works on one *tile*: an equal share of the items. If there are several tiles, further
kernels combine the rows that cross them. They do so in a fixed order, so that results repeat bit
for bit. kernels/segments.cuh describes the arguments.
"""

from __future__ import annotations

import struct
from math import prod

import numpy as np

from ...basics.dtypes import INT64, DType, is_float, name_of, widened
from ...basics.layouts import Fold, Scan
from ...basics.signature_cache import by_signature
from .array import DeviceArray
from .dtypes import code_of, is_half, value_type
from .runtime.launch import THREADS, Kernel, blocks_for, launch

_SETTINGS = ("OPERATOR", "Value", "Total", "COLUMNS", "INPUT")
_JOINING = ("reduce", "total_groups", "carry")
REDUCE = Kernel("reduce.cu", "reduce", _SETTINGS, companions=_JOINING)
SCAN = Kernel("scan.cu", "reduce", _SETTINGS, companions=(*_JOINING, "apply"))
SOFTMAX = SCAN._replace(file="softmax.cu")

_RUN, _ROW_COST, _STATE_BYTES = 16, 4, 32  # as in segments.cuh
_TILES_PER_GROUP = 8 * THREADS  # as in totals.cuh

_BITS = np.dtype(np.uint16)  # of a float16 or bfloat16
_pack_double = struct.Struct("<d").pack


def _cuda_types(op: str, source: DType, result: DType, weighted: bool) -> tuple[str, str]:
    """The CUDA types that items are loaded as, and that totals are kept in."""
    narrow = not is_float(source) and source.itemsize <= 4 and name_of(source) != "uint32"
    value = "int" if narrow else value_type(source)
    if op not in ("sum", "prod", "mean", "var", "std"):
        return value, "int" if op in ("any", "all") else value
    total = value_type(result) if is_float(result) else "u64"  # unsigned overflow is defined
    return total if weighted else value, total


class _Passes:
    """The kernels and constants for one operation on one type of item."""

    def __init__(
        self, file: str, op: str, source: DType, item_shape: tuple[int, ...], result: DType,
        reading: str, may_pair: bool = False,
    ) -> None:  # fmt: skip
        """`source` and `result` are the dtypes of the input and the output.

        `reading` says how the kernel reads items. It names a member of `Input` in segments.cuh.
        `may_pair` allows the operator `Paired`, which only reduces, and needs data that is aligned
        to 4 bytes.
        """
        kernel = next(each for each in (REDUCE, SCAN, SOFTMAX) if each.file == file)
        self.kernels = {name: kernel._replace(name=name) for name in kernel.companions}
        self.columns = prod(item_shape)
        block_columns = 1 if self.columns == 1 else 4 if self.columns <= 8 else 32
        types = _cuda_types(op, source, result, reading == "BAGS" and op == "sum")
        operator = op.upper()
        wide_and_even = self.columns > 32 and self.columns % 2 == 0
        if may_pair and wide_and_even and is_half(source) and "double" not in types:
            operator, self.columns = f"Paired<{operator}>", self.columns // 2
        self.chunks = blocks_for(self.columns, block_columns)
        self.tile_items = THREADS // block_columns * _RUN
        self.variant = (operator, *types, block_columns, reading)
        self.source_code, self.result_code = code_of(source), code_of(result)

    def run(
        self, data: DeviceArray, offsets: DeviceArray, *, per_row: DeviceArray | None = None,
        per_item: DeviceArray | None = None, row_state: tuple[int, DType] | None = None,
        parameter: bytes = b"", fill: np.ndarray | None = None, ids: DeviceArray | None = None,
        factors: DeviceArray | None = None,
    ) -> None:  # fmt: skip
        """Write a reduction to `per_row`, or a scan or softmax to `per_item`.

        A softmax has a `row_state`: the count and dtype of the numbers that it keeps for each
        column of a row that crosses tiles. `parameter` is the bytes of the operator's parameter,
        such as ``ddof``. `factors` are a sum's weights, a scan's discounts or softmax's results.
        """
        runtime, kernels, variant, columns = data.runtime, self.kernels, self.variant, self.columns
        rows, items = offsets.size - 1, (data if ids is None else ids).shape[0]
        out = per_row if per_item is None else per_item
        is_empty = out is None or not out.size
        tiles = 0 if is_empty else -(-(items + _ROW_COST * rows) // self.tile_items)
        blocks, groups = tiles * self.chunks, -(-tiles // _TILES_PER_GROUP)
        tails = heads = closed = None
        if tiles > 1:
            state_words = (tiles + groups) * columns * _STATE_BYTES // 8
            scratch = data._new((2 * state_words + tiles + groups,), INT64)
            tails, heads, closed = (scratch[i * state_words :] for i in range(3))
            if row_state is not None:
                per_row = data._new((rows, columns, row_state[0]), row_state[1])
        arguments = (
            data, self.source_code, offsets, rows, items, columns, self.chunks, tiles,
            tails, heads, closed, int.from_bytes(parameter.ljust(8, b"\0"), "little", signed=True),
            ids, factors, fill is not None,
            0 if fill is None else int.from_bytes(fill.tobytes(), "little", signed=True),
            self.result_code, per_row,
        )  # fmt: skip
        # With one tile, a scan needs only its last pass, and the others need only their first.
        is_scan = per_item is not None and row_state is None
        if tiles > 1 or not is_scan:
            first_out = None if is_scan else per_item
            launch(runtime, kernels["reduce"], variant, blocks, *arguments, first_out)
        if tiles > 1:
            joined = (groups - 1) * columns
            launch(runtime, kernels["total_groups"], variant, joined, *arguments, None)
            launch(runtime, kernels["carry"], variant, groups * columns, *arguments, None)
        if is_scan or (tiles > 1 and per_item is not None):
            launch(runtime, kernels["apply"], variant, blocks, *arguments, per_item)


_passes = by_signature(_Passes)


def reduce(
    op: Fold, data: DeviceArray, offsets: DeviceArray, dtype: DType, fill: np.ndarray | None = None,
    ddof: float = 0, ids: DeviceArray | None = None, weights: DeviceArray | None = None,
) -> DeviceArray:  # fmt: skip
    """The `reduce` primitive. It can also reduce ``data[ids]``, and sum with `weights`."""
    item_shape, reading = data.shape[1:], "PLAIN" if ids is None and weights is None else "BAGS"
    out = data._new((offsets.size - 1, *item_shape), dtype)
    _passes("reduce.cu", op, data.dtype, item_shape, dtype, reading, data.pointer % 4 == 0).run(
        data, offsets, per_row=out, parameter=_pack_double(ddof), fill=fill, ids=ids,
        factors=weights,
    )  # fmt: skip
    return out


def find(data: DeviceArray, offsets: DeviceArray, value: np.ndarray) -> DeviceArray:
    out = offsets._new((offsets.size - 1,))
    # The value is passed as the kernel loads items. A 32-bit kernel reads the int64's low bytes.
    wanted = value.astype(widened(value.dtype) if is_float(value.dtype) else INT64)
    passes = _passes("reduce.cu", "find", data.dtype, data.shape[1:], INT64, "PLAIN")
    passes.run(data, offsets, per_row=out, parameter=wanted.tobytes())
    return out


def scan(
    op: Scan, data: DeviceArray, offsets: DeviceArray, dtype: DType, discount: DeviceArray | float,
    reverse: bool,
) -> DeviceArray:  # fmt: skip
    out = data._new(data.shape, dtype)
    number, factors = (0.0, discount) if isinstance(discount, DeviceArray) else (discount, None)
    if op == "discounted":
        data = data.astype(dtype, copy=False)
        factors = None if factors is None else factors.astype(widened(dtype), copy=False)
    reading = "REVERSED" if reverse else "PLAIN"
    if op == "valid" and dtype.itemsize == 2:
        passes = _passes("scan.cu", "valid_bits", _BITS, data.shape[1:], _BITS, reading)
        number = float(np.array(np.inf, dtype).view(_BITS))
    else:
        passes = _passes("scan.cu", op, data.dtype, data.shape[1:], dtype, reading)
    passes.run(data, offsets, per_item=out, parameter=_pack_double(number), factors=factors)
    return out


def softmax(data: DeviceArray, offsets: DeviceArray, log: bool) -> DeviceArray:
    out, maximum_and_sum = data._new(data.shape), (2, widened(data.dtype))
    passes = _passes("softmax.cu", "softmax", data.dtype, data.shape[1:], data.dtype, "PLAIN")
    passes.run(data, offsets, per_item=out, row_state=maximum_and_sum, parameter=_pack_double(log))
    return out


def softmax_gradient(g: DeviceArray, shares: DeviceArray, offsets: DeviceArray) -> DeviceArray:
    out = g._new(g.shape)
    passes = _passes("softmax.cu", "sum", g.dtype, g.shape[1:], g.dtype, "PRODUCTS")
    passes.run(g, offsets, per_item=out, row_state=(1, g.dtype), factors=shares)
    return out
