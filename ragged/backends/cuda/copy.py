"""`remap`, `interleave` and `gather` on the device: choosing the kernel and its access width."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..dtypes import INT64
from ..rows import HUGE, KEEP, START, First, Rows, grid, item_bytes
from .array import DeviceArray
from .dense import word_size
from .launch import THREADS, Kernel, blocks_for, divisor, launch

_REMAP_ROWS = Kernel(
    "remap_rows.cu",
    "remap_rows",
    ("Index", "WORD", "WIDE", "SOURCE", "REST", "EXTRAS", "PACKED_OUT", "DIRECTION"),
)
_REMAP_COLUMNS = Kernel(
    "remap_columns.cu",
    "remap_columns",
    ("Index", "WORD", "WIDE", "SOURCE", "REST", "EXTRAS", "STAGED"),
)
_INTERLEAVE = Kernel("interleave.cu", "interleave", ("Index", "WORD", "PARTS"))

# Jobs smaller than this use 32-bit positions. Sums of three of them must not overflow.
NARROW_BELOW = 1 << 29

_MOST_PARTS = 4
_STEPS_PER_BLOCK = 128  # of remap_columns.cu


def _tiles(word: int, words: int, rows: int, parts: int = 1) -> int:
    """How many blocks `write_tile` needs. Mirrors its constants."""
    capacity = min(8192, 32768 // word)
    row_cost = capacity // (1024 if parts <= 2 else 512)
    return blocks_for(words + rows * row_cost, capacity - 32)


def _period(size: int) -> tuple[int, int]:
    """write_tile.cuh's `Period`."""
    capped = max(1, min(size, 1 << 14))
    return capped, -(-(1 << 31) // capped)


def _pointer(array: DeviceArray | None) -> int:
    return 0 if array is None else array.pointer


@lru_cache(maxsize=256)
def _repeated(pattern: bytes, word: int) -> tuple[int, int] | None:
    """The word that `pattern` repeats, as two int64, if it is a repeat of one."""
    unit = (pattern * word)[:word]
    if pattern * word != unit * len(pattern):
        return None
    low, high = np.frombuffer(unit * (16 // word), INT64).tolist()
    return low, high


def gather(data: DeviceArray, indices: DeviceArray) -> DeviceArray:
    count = len(indices)
    out = DeviceArray.empty((count, *data.shape[1:]), data.dtype, data.device)
    remap(grid(out, count, 1), Rows(data, count, starts=indices), START, 1, None)
    return out


def remap(out: Rows, source: Rows, first: First, step: int, rest: np.ndarray | None) -> None:
    data = out.data
    item = item_bytes(data)
    if not item or not data.shape[0]:
        return
    word = word_size(item, data.pointer, source.data.pointer)
    per_item = item // word

    fill, fill_item = (0, 0), None
    if rest is None or rest is KEEP:
        rest_kind = "NONE" if rest is None else "KEEP"
    elif rest.nbytes <= 256 and rest.ndim == 0 and (bits := _repeated(rest.tobytes(), word)):
        rest_kind, fill = "WORD_FILL", bits
    else:
        whole = np.broadcast_to(rest, data.shape[1:])
        rest_kind, fill_item = "ITEM_FILL", DeviceArray.from_host(whole, data.device)

    if source.starts is not None:
        source_kind = "SPANS"
    elif source.pitch is not None:
        source_kind = "GRID"
    else:
        source_kind = "OWN" if source.offsets is out.offsets else "PACKED"

    reach = max(data.shape[0], source.data.shape[0], source.width) * per_item + 16 * out.count
    index, limit = ("int", NARROW_BELOW) if reach < NARROW_BELOW else ("i64", HUGE)
    constant = max(-limit, min(first.constant, limit))
    arguments = (
        out.count, per_item, data.pointer + out.origin * item, _pointer(out.offsets), out.width,
        source.data.pointer, _pointer(source.offsets), _pointer(source.starts),
        _pointer(source.picks), source.width, source.pitch or 0, source.stride, source.origin,
        min(source.limit, limit), source.at_end, first.lengths, constant,
        _pointer(first.per_row), step, _pointer(fill_item), *fill,
    )  # fmt: skip
    extras = source.limit != HUGE or source.at_end or source.picks is not None
    extras = extras or first.per_row is not None
    variant = (index, word, per_item > 1, source_kind, rest_kind, extras)
    if out.pitch == 1:  # time-major, or one item a row
        staged = source_kind == "PACKED" and per_item == 1 and out.width > 32 and word <= 8
        columns = blocks_for(out.count * per_item, 128 if staged else THREADS)
        blocks = columns * blocks_for(out.width, _STEPS_PER_BLOCK)
        extra = (out.stride * per_item, columns, *divisor(per_item))
        launch(data.runtime, _REMAP_COLUMNS, (*variant, staged), blocks, *arguments, *extra)
        return
    direction = step * source.stride
    if rest_kind == "ITEM_FILL" or not (direction == 1 or (direction == -1 and per_item == 1)):
        direction = 0  # any: the kernel works out each word's item
    launch(
        data.runtime, _REMAP_ROWS, (*variant, out.offsets is not None, direction),
        _tiles(word, data.shape[0] * per_item, out.count),
        *arguments, *_period(per_item), *_period(out.width * per_item), *divisor(per_item),
    )  # fmt: skip


def interleave(out: DeviceArray, out_offsets: DeviceArray | None, parts: Sequence[Rows]) -> None:
    rows = parts[0].count
    while len(parts) > _MOST_PARTS:
        parts = [_joined(parts[i : i + _MOST_PARTS]) for i in range(0, len(parts), _MOST_PARTS)]
    item = item_bytes(out)
    word = word_size(item, out.pointer, *[part.data.pointer for part in parts])
    table: list[int] = []
    for part in parts:
        table += part.data.pointer, _pointer(part.offsets), part.width, part.pitch or 0
    words = out.shape[0] * item // word
    index = "int" if max(words, out.shape[0]) + 16 * rows < NARROW_BELOW else "i64"
    blocks = max(1, _tiles(word, words, rows, len(parts)))
    launch(
        out.runtime, _INTERLEAVE, (index, word, len(parts)), blocks,
        rows, item // word, out.pointer, _pointer(out_offsets), *table,
    )  # fmt: skip


def _joined(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    like, rows = parts[0].data, parts[0].count
    total = sum(len(part.data) if part.packed else rows * part.width for part in parts)
    data = DeviceArray.empty((total, *like.shape[1:]), like.dtype, like.device)
    offsets = DeviceArray.empty((rows + 1,), INT64, like.device)
    interleave(data, offsets, parts)
    return Rows(data, rows, offsets)
