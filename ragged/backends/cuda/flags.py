"""Filtering by a mask on the GPU.

The flags are packed into bits. Counting those gives the new offsets and the position of each kept
item, so no array of indices is needed.
"""

from __future__ import annotations

from functools import partial

from ...basics.dtypes import INT64
from ...basics.layouts import Plan
from .buffer import D, DeviceBuffer
from .plan import plan_lengths, read_summary
from .runtime.launch import THREADS, Kernel, blocks_for, launch

_NAMES = ("pack_flags", "plan_kept", "keep_items", "keep_indices")
PACK, _PLAN, _ITEMS, _INDICES = (
    Kernel("flags.cu", name, ("WORD",), companions=_NAMES) for name in _NAMES
)
_TILE, _ROWS_PER_BLOCK = 32 * THREADS, 4 * THREADS  # as in flags.cu; a tile is one block's flags
_FEW_TILES = 1024  # up to this many, each block sums the earlier tiles' counts itself


class Bits:
    """Flags packed into bits, and the number set in each tile.

    The tiles also cover the position just past the last flag, which the last offset refers to.
    """

    def __init__(self, flags: DeviceBuffer, word: int = 8) -> None:
        self.runtime, self.variant = flags.runtime, (word,)
        self.tiles = len(flags) // _TILE + 1
        self.words = flags._new((self.tiles * THREADS,), INT64)
        self.totals = flags._new((self.tiles,), INT64)
        self.launch(PACK, self.tiles, self.words, self.totals, flags, len(flags))

    def launch(self, kernel: Kernel, blocks: int, *arguments: DeviceBuffer | int | None) -> None:
        launch(self.runtime, kernel, self.variant, blocks, *arguments)

    def counts(self) -> tuple[DeviceBuffer, DeviceBuffer, DeviceBuffer | None]:
        """Return the bits, each tile's count, and the running counts (None for few tiles)."""
        starts = plan_lengths(self.totals).offsets if self.tiles > _FEW_TILES else None
        return self.words, self.totals, starts

    def keep(self, out: D, data: D | None = None) -> D:
        """Fill `out` with the flagged items of `data` or, if that is None, with their indices."""
        if len(out):
            kernel, source = (_INDICES, ()) if data is None else (_ITEMS, (data,))
            self.launch(kernel, self.tiles, out, *self.counts(), *source)
        return out


def plan_flags(flags: D, offsets: D) -> Plan[D]:
    bits, rows = Bits(flags), len(offsets) - 1
    blocks = max(1, blocks_for(rows, _ROWS_PER_BLOCK))
    kept, summaries = offsets._new(offsets.shape), offsets._new((blocks, 3))
    bits.launch(_PLAN, blocks, kept, summaries, *bits.counts(), bits.tiles, offsets, rows)
    return Plan(kept, kept, partial(read_summary, summaries) if rows else lambda: (0, 0, 0))


def nonzero(flags: D, count: int | None) -> D:
    bits = Bits(flags)
    if count is None:
        count = int(bits.totals.to_host().sum())
    return bits.keep(flags._new((count,), INT64))
