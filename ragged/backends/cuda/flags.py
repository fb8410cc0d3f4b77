"""Keeping what is flagged, on the device."""

from __future__ import annotations

from functools import partial

from ...basics.dtypes import INT64
from ...basics.layouts import Plan
from .buffer import D, DeviceBuffer
from .plan import plan_lengths, summary
from .runtime.launch import THREADS, Kernel, blocks_for, launch

_PACK, _PLAN, _ITEMS, _INDICES = (
    Kernel("flags.cu", name, ("WORD",))
    for name in ("pack_flags", "plan_kept", "keep_items", "keep_indices")
)
# As in flags.cu. Up to a few tiles, each block adds up their totals for itself.
_TILE, _FEW_TILES, _ROWS = 32 * THREADS, 1024, 4 * THREADS


class Bits:
    """Flags as bits, with how many are set in each tile. A tile holds the end, too."""

    def __init__(self, flags: DeviceBuffer, word: int = 8) -> None:
        self.runtime, self.variant = flags.runtime, (word,)
        self.tiles = len(flags) // _TILE + 1
        self.words = flags._new((self.tiles * THREADS,), INT64)
        self.totals = flags._new((self.tiles,), INT64)
        self.launch(_PACK, self.tiles, self.words, self.totals, flags, len(flags))

    def launch(self, kernel: Kernel, blocks: int, *arguments: DeviceBuffer | int | None) -> None:
        launch(self.runtime, kernel, self.variant, blocks, *arguments)

    def counts(self) -> tuple[DeviceBuffer, DeviceBuffer, DeviceBuffer | None]:
        starts = plan_lengths(self.totals).offsets if self.tiles > _FEW_TILES else None
        return self.words, self.totals, starts

    def keep(self, out: D, data: D | None = None) -> D:
        """Fill `out` with the flagged words of `data`, or else with their indices."""
        if len(out):
            kernel, source = (_INDICES, ()) if data is None else (_ITEMS, (data,))
            self.launch(kernel, self.tiles, out, *self.counts(), *source)
        return out


def plan_flags(flags: D, offsets: D) -> Plan[D]:
    bits, rows = Bits(flags), len(offsets) - 1
    blocks = max(1, blocks_for(rows, _ROWS))
    kept, summaries = offsets._new(offsets.shape), offsets._new((blocks, 3))
    bits.launch(_PLAN, blocks, kept, summaries, *bits.counts(), bits.tiles, offsets, rows)
    return Plan(kept, kept, partial(summary, summaries) if rows else lambda: (0, 0, 0))


def nonzero(flags: D, count: int | None) -> D:
    bits = Bits(flags)
    if count is None:
        count = int(bits.totals.to_host().sum())
    return bits.keep(flags._new((count,), INT64))
