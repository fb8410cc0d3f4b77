"""Keeping what is flagged, on the device."""

from __future__ import annotations

from ...basics.dtypes import INT64
from .buffer import D, DeviceBuffer
from .launch import THREADS, Kernel, blocks_for, launch
from .plan import plan_lengths

_PACK, _ITEMS, _INDICES = (
    Kernel("flags.cu", name, ("WORD",)) for name in ("pack_flags", "keep_items", "keep_indices")
)
_TILE = 32 * THREADS  # as in flags.cu
_FEW_TILES = 1024  # up to here, each block adds up the totals of those before it


class Bits:
    """Flags as bits, with how many are set in each tile."""

    def __init__(self, flags: DeviceBuffer, word: int = 8) -> None:
        self.runtime, self.variant = flags.runtime, (word,)
        self.tiles = blocks_for(len(flags), _TILE)
        self.bits = flags._new((self.tiles * _TILE // 64,), INT64)
        self.totals = flags._new((self.tiles,), INT64)
        self._launch(_PACK, self.bits, self.totals, flags, len(flags))

    def _launch(self, kernel: Kernel, *arguments: DeviceBuffer | int | None) -> None:
        launch(self.runtime, kernel, self.variant, self.tiles, *arguments)

    def keep(self, out: D, data: D | None = None) -> D:
        """Fill `out` with the flagged words of `data`, or else with their indices."""
        if len(out):
            starts = plan_lengths(self.totals).offsets if self.tiles > _FEW_TILES else None
            kernel, source = (_INDICES, ()) if data is None else (_ITEMS, (data,))
            self._launch(kernel, out, self.bits, self.totals, starts, *source)
        return out


def nonzero(flags: D, count: int | None) -> D:
    bits = Bits(flags)
    if count is None:
        count = int(bits.totals.to_host().sum())
    return bits.keep(flags._new((count,), INT64))
