"""The one copy that serves most primitives on the device: choosing its kernel and access width.

``out[r][t] = source[r][first + step * t]`` where that is in the row, and otherwise `rest`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from ...basics.dtypes import INT64
from ...basics.layouts import HUGE, UNCUT, Cut, Grid, Packed, item_bytes, rows_in
from .array import DeviceArray
from .runtime.launch import THREADS, Kernel, blocks_for, divisor, launch
from .strided import word_size

_SETTINGS = ("Index", "WORD", "WIDE", "SOURCE", "REST", "EXTRAS")
_REMAP_ROWS = Kernel("remap_rows.cu", "remap_rows", (*_SETTINGS, "PACKED_OUT", "DIRECTION"))
_REMAP_COLUMNS = Kernel("remap_columns.cu", "remap_columns", (*_SETTINGS, "STAGED"))

# Jobs smaller than this use 32-bit positions. Sums of three of them must not overflow.
NARROW_BELOW = 1 << 29

_STEPS_PER_BLOCK = 128  # of remap_columns.cu


@dataclass(slots=True)
class Source:
    """Where rows are read, as remap.cuh's `Source` and the fields that go with it."""

    kind: Literal["OWN", "PACKED", "GRID", "SPANS"]
    data: DeviceArray
    offsets: DeviceArray | None = None  # for a grid, of rows shorter than their slots
    starts: DeviceArray | None = None  # of spans
    picks: DeviceArray | None = None  # each item's row, if the rows are windows round the items
    width: int = 0
    pitch: int = 0
    stride: int = 1
    cut: Cut = UNCUT  # in a grid, `keep_end` reads the end of the slot


class First(NamedTuple):
    """Where reading starts in a row of L items: ``lengths * L + constant + per_row[r]``.

    A formula, because on rows of three items an int64 for each would be much of the traffic.
    """

    lengths: int = 0
    constant: int = 0
    per_row: DeviceArray | None = None


START, LAST = First(), First(1, -1)


def tiles(word: int, words: int, rows: int, parts: int = 1) -> int:
    """How many blocks `write_tile` needs. Mirrors its constants."""
    capacity = min(8192, 32768 // word)
    row_cost = capacity // (1024 if parts <= 2 else 512)
    return blocks_for(words + rows * row_cost, capacity - 32)


def index_type(reach: int) -> str:
    return "int" if reach < NARROW_BELOW else "i64"


def _period(size: int) -> tuple[int, int]:
    """write_tile.cuh's `Period`."""
    capped = max(1, min(size, 1 << 14))
    return capped, -(-(1 << 31) // capped)


@lru_cache(maxsize=256)
def _repeated(pattern: bytes, word: int) -> tuple[int, int] | None:
    """The word that `pattern` repeats, as two int64, if it is a repeat of one."""
    unit = (pattern * word)[:word]
    if pattern * word != unit * len(pattern):
        return None
    low, high = np.frombuffer(unit * (16 // word), INT64).tolist()
    return low, high


def remap(
    out: DeviceArray,
    target: Packed[DeviceArray] | Grid,
    source: Source,
    first: First = START,
    step: int = 1,
    rest: np.ndarray | Literal["KEEP", "NONE"] = "NONE",
    stride: int | None = None,
) -> None:
    """`out` is flat items. `stride`, if given, replaces that of a time-major `target`."""
    item, rows = item_bytes(out), rows_in(target)
    if not item or not out.shape[0]:
        return
    word = word_size(item, out.pointer, source.data.pointer)
    per_item = item // word

    fill, fill_item = (0, 0), None
    if isinstance(rest, str):
        rest_kind: str = rest
    elif rest.nbytes <= 256 and rest.ndim == 0 and (bits := _repeated(rest.tobytes(), word)):
        rest_kind, fill = "WORD_FILL", bits
    else:
        whole = np.broadcast_to(rest.view(f"V{rest.itemsize}"), out.shape[1:])
        rest_kind, fill_item = "ITEM_FILL", DeviceArray.from_host(whole, out.device)

    out_offsets, width = (target.offsets, 0) if isinstance(target, Packed) else (None, target.width)
    index = index_type(max(out.shape[0], source.data.shape[0], source.width) * per_item + 16 * rows)
    limit = NARROW_BELOW if index == "int" else HUGE
    arguments = (
        rows, per_item, out, out_offsets, width,
        source.data, source.offsets, source.starts, source.picks,
        source.width, source.pitch, source.stride,
        min(source.cut.limit, limit), source.cut.keep_end,
        first.lengths, max(-limit, min(first.constant, limit)), first.per_row,
        step, fill_item, *fill,
    )  # fmt: skip
    extras = source.cut != UNCUT or source.picks is not None or first.per_row is not None
    variant = (index, word, per_item > 1, source.kind, rest_kind, extras)
    if isinstance(target, Grid) and target.pitch == 1:  # time-major, or one item a row
        staged = source.kind == "PACKED" and per_item == 1 and width > 32 and word <= 8
        columns = blocks_for(rows * per_item, 128 if staged else THREADS)
        blocks = columns * blocks_for(width, _STEPS_PER_BLOCK)
        extra = ((stride or target.stride) * per_item, columns, *divisor(per_item))
        launch(out.runtime, _REMAP_COLUMNS, (*variant, staged), blocks, *arguments, *extra)
        return
    direction = step * source.stride
    if rest_kind == "ITEM_FILL" or not (direction == 1 or (direction == -1 and per_item == 1)):
        direction = 0  # any: the kernel works out each word's item
    launch(
        out.runtime, _REMAP_ROWS, (*variant, out_offsets is not None, direction),
        tiles(word, out.shape[0] * per_item, rows),
        *arguments, *_period(per_item), *_period(width * per_item), *divisor(per_item),
    )  # fmt: skip
