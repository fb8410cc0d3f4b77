"""The general copy behind padding, shifting, reversing and gathering on the GPU.

It computes ``out[r][t] = source[r][first + step * t]`` where that index is inside source row ``r``.
This module chooses the kernel and its variant; kernels/remap.cuh describes the arguments. Memory is
copied in *words*: the widest access, up to 16 bytes, that the item size and the addresses allow.
"""

from __future__ import annotations

from math import prod
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ...basics.dtypes import INT64
from ...basics.layouts import HUGE, UNCUT, Cut
from ...basics.signature_cache import by_signature
from .array import DeviceArray
from .runtime.launch import THREADS, Kernel, blocks_for, divisor, launch, loading, preload
from .strided import word_size

NARROW_BELOW = 1 << 29  # smaller jobs use 32-bit positions, in which a sum of three still fits
INDEX_TYPES = {"Index": ("int", "i64")}  # for `Kernel.varying`

_SETTINGS = ("Index", "WORD", "WIDE", "SOURCE", "REST", "EXTRAS")
_REMAP_ROWS = Kernel(
    "remap_rows.cu", "remap_rows", (*_SETTINGS, "PACKED_OUT", "DIRECTION"), INDEX_TYPES
)
_REMAP_COLUMNS = Kernel("remap_columns.cu", "remap_columns", (*_SETTINGS, "STAGED"), INDEX_TYPES)

_STEPS_PER_BLOCK = 128  # as in remap_columns.cu
_STAGED_ABOVE = 32  # time steps; a wider time-major output is transposed in shared memory

Source: TypeAlias = Literal["OWN", "PACKED", "GRID", "SPANS"]
"""How the source rows are laid out. See `Source` in remap.cuh."""

Output: TypeAlias = Literal["packed", "batch-major", "time-major"]
"""How the output rows are laid out: by offsets, or padded to one width."""

First: TypeAlias = tuple[int, int]
"""A pair ``(a, b)``, which means that reading a row of L items starts at item ``a * L + b``.

A formula replaces an array of starts, which would be much of the memory traffic for short rows.
"""

START, LAST = (0, 0), (1, -1)


class _Variant(NamedTuple):
    """A kernel, its macro values, and the launch arguments that do not depend on the batch."""

    kernel: Kernel
    values: tuple[object, ...]
    words_per_item: int
    item_period: tuple[int, int]
    item_divisor: tuple[int, int]
    tile_size: tuple[int, int]
    staged: bool


@by_signature
def _tile_size(word: int, parts: int) -> tuple[int, int]:
    """Return the fixed cost of a row and the capacity of a block, both in words.

    The values must match write_tile.cuh. `parts` is the number of arrays being interleaved.
    """
    capacity = min(8192, 32768 // word)
    return capacity // (1024 if parts <= 2 else 512), capacity - 32


def tiles(word: int, words: int, rows: int, parts: int = 1) -> int:
    """How many blocks a kernel built on write_tile.cuh needs to write `words` words."""
    row_cost, per_block = _tile_size(word, parts)
    return blocks_for(words + rows * row_cost, per_block)


def index_type(reach: int) -> str:
    """The CUDA type for positions up to `reach`."""
    return "int" if reach < NARROW_BELOW else "i64"


@by_signature
def _period(size: int) -> tuple[int, int]:
    """The fields of `Period` in write_tile.cuh."""
    capped = max(1, min(size, 1 << 14))
    return capped, blocks_for(1 << 31, capped)


_word_size = by_signature(word_size)


@by_signature
def _fill_word(fill: bytes, word: int) -> tuple[int, int] | None:
    """Return `fill` repeated to 16 bytes, as two int64 values.

    The result is None if repeating a single word of `word` bytes cannot produce the fill.
    """
    unit = (fill * word)[:word]
    if fill * word != unit * len(fill):
        return None
    low, high = np.frombuffer(unit * (16 // word), INT64).tolist()
    return low, high


@by_signature
def _variant(
    item_bytes: int, word: int, source: Source, rest: str, direction: int, output: Output,
    narrow: bool, extras: bool, one_step: bool, many_steps: bool,
) -> _Variant:  # fmt: skip
    """Choose the kernel. The last four arguments can change with the size of the batch."""
    per_item, staged = item_bytes // word, False
    values: tuple[object, ...]
    values = ("int" if narrow else "i64", word, per_item > 1, source, rest, extras)
    if output == "time-major" or (output == "batch-major" and one_step):
        staged = many_steps and source == "PACKED" and per_item == 1 and word <= 8
        kernel, values = _REMAP_COLUMNS, (*values, staged)
    else:
        consecutive = rest != "ITEM_FILL" and (direction == 1 or (direction, per_item) == (-1, 1))
        kernel, values = _REMAP_ROWS, (*values, output == "packed", direction * consecutive)
    return _Variant(
        kernel, values, per_item, _period(per_item), divisor(per_item), _tile_size(word, 1), staged
    )


def _item_sizes(data: DeviceArray) -> list[int]:
    """Return item sizes, in bytes, that together select every variant that `data` could need.

    Padding an array with several levels turns its inner rows into item axes of the outer copy, so
    the item size changes from batch to batch.
    """
    if data.ndim == 1:
        return [data.dtype.itemsize]
    # Each word size occurs for an item of one word, and for an item of three.
    return [data.dtype.itemsize * words << shift for shift in range(5) for words in (1, 3)]


def remap(
    out: DeviceArray, output: Output, rows: int, data: DeviceArray, source: Source, *,
    out_offsets: DeviceArray | None = None, out_width: int = 0, out_stride: int | None = None,
    offsets: DeviceArray | None = None, starts: DeviceArray | None = None,
    picks: DeviceArray | None = None, width: int = 0, pitch: int = 0, stride: int = 1,
    time_major: bool = False, cut: Cut = UNCUT, first: First = START,
    first_per_row: DeviceArray | None = None, step: int = 1,
    rest: np.ndarray | Literal["KEEP", "NONE"] = "NONE", item_may_be_padded: bool = False,
) -> None:  # fmt: skip
    """Write `rows` rows of `out` from `data`, whose first axis counts items.

    A packed output has `out_offsets`. A padded one has `out_width` items in each row; if it is
    time-major, its steps are `out_stride` items apart, which is `rows` by default.

    `offsets`, `starts`, `picks`, `width`, `pitch` and `stride` locate the source rows, as remap.cuh
    explains. `time_major` is true if a GRID source is time-major. `cut` shortens the source rows.
    `first_per_row` holds an amount to add to `first` for each row.

    `rest` says what an output item gets if its source is out of range. It is a fill value, or
    "KEEP" for the source item at the same position, or "NONE" if no source is out of range.
    `item_may_be_padded` tells `loading_kernels` that the item size can change with the batch.
    """
    item_bytes = data.dtype.itemsize * prod(data.shape[1:])
    if not item_bytes:
        return
    word = _word_size(item_bytes, (out.pointer | data.pointer) % 16)
    words = out.nbytes // word

    fill_word, fill_item = (0, 0), None
    if isinstance(rest, str):
        rest_kind: str = rest
    elif rest.nbytes <= 256 and rest.ndim == 0 and (bits := _fill_word(rest.tobytes(), word)):
        rest_kind, fill_word = "WORD_FILL", bits
    else:
        whole = np.broadcast_to(rest.view(f"V{rest.itemsize}"), data.shape[1:])
        rest_kind, fill_item = "ITEM_FILL", DeviceArray.from_host(whole, out.device)

    # 1 or -1 if a row's source items are adjacent, and otherwise 0.
    direction = step * stride if stride in (1, -1) and not time_major else 0
    extras = picks is not None or first_per_row is not None or cut != UNCUT
    if loading:  # the variants for other output widths
        sizes = _item_sizes(data) if item_may_be_padded else [item_bytes]
        for size in sizes:
            its_word = word if size == item_bytes else word_size(size)
            for widths in (True, False), (False, False), (False, True):
                other = _variant(
                    size, its_word, source, rest_kind, direction, output, True, extras, *widths
                )
                preload(out.runtime, other.kernel, other.values)

    narrow = max(words, data.nbytes // word, width * item_bytes // word) + 16 * rows < NARROW_BELOW
    kernel, values, per_item, item_period, item_divisor, tile_size, staged = _variant(
        item_bytes, word, source, rest_kind, direction, output,
        narrow, extras, out_width == 1, out_width > _STAGED_ABOVE,
    )  # fmt: skip
    if kernel is _REMAP_COLUMNS:
        column_blocks = -(-rows * per_item // (THREADS // 2 if staged else THREADS))
        blocks = column_blocks * -(-out_width // _STEPS_PER_BLOCK)
        step_words = (rows if out_stride is None else out_stride) * per_item
        own_arguments: tuple[int, ...] = (step_words, column_blocks, *item_divisor)
    else:
        row_cost, per_block = tile_size
        blocks = -(-(words + rows * row_cost) // per_block)
        own_arguments = (*item_period, *_period(out_width * per_item), *item_divisor)
    limit = NARROW_BELOW if narrow else HUGE
    launch(
        out.runtime, kernel, values, blocks if words else 0,
        rows, per_item, out, out_offsets, out_width,
        data, offsets, starts, picks, width, pitch, stride, min(cut.limit, limit), cut.keep_end,
        first[0], max(-limit, min(first[1], limit)), first_per_row,
        step, fill_item, *fill_word, *own_arguments,
    )  # fmt: skip
