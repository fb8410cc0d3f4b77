"""The `interleave` primitive on the GPU, which concatenates arrays row by row."""

from __future__ import annotations

from collections.abc import Sequence

from ...basics.dtypes import INT64
from ...basics.layouts import Grid, Packed, Part, item_bytes, items_in, rows_in
from .array import DeviceArray
from .remap import INDEX_TYPES, index_type, tiles
from .runtime.launch import Kernel, launch
from .strided import word_size

_INTERLEAVE = Kernel("interleave.cu", "interleave", ("Index", "WORD", "PARTS"), INDEX_TYPES)
_MOST_PARTS = 4  # in one launch; more are first joined in groups


def interleave(parts: Sequence[Part[DeviceArray]]) -> tuple[DeviceArray, DeviceArray]:
    while len(parts) > _MOST_PARTS:
        parts = [_joined(parts[i : i + _MOST_PARTS]) for i in range(0, len(parts), _MOST_PARTS)]
    like, rows = parts[0][0], rows_in(parts[0][1])
    total, item = sum(items_in(layout) for _, layout in parts), item_bytes(like)
    out, offsets = like._new((total, *like.shape[1:])), like._new((rows + 1,), INT64)
    word = word_size(item, out.pointer, *[data.pointer for data, _ in parts])
    table: list[DeviceArray | int] = []  # for each part: its data, offsets, width and pitch
    for data, layout in parts:
        if isinstance(layout, Packed):
            table += data, layout.offsets, 0, 0
        else:
            table += data, 0, layout.width, layout.width if isinstance(layout, Grid) else 0
    words = total * item // word
    launch(
        out.runtime, _INTERLEAVE, (index_type(max(words, total) + 16 * rows), word, len(parts)),
        max(1, tiles(word, words, rows, len(parts))), rows, item // word, out, offsets, *table,
    )  # fmt: skip
    return out, offsets


def _joined(parts: Sequence[Part[DeviceArray]]) -> Part[DeviceArray]:
    if len(parts) == 1:
        return parts[0]
    data, offsets = interleave(parts)
    return data, Packed(offsets, len(data))
