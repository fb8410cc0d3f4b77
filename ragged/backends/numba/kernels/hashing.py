"""Kernels for a hash table that finds items with equal bytes.

The table has ``2**bits`` int64 *slots*, at most half of them in use. A slot is 0 if it is empty.
Otherwise its low `bits` bits hold one more than an index into `held`, the array of items that the
table was filled from. Its other bits are a *tag*, a part of that item's hash, which rules out
nearly every unequal item without reading it. ``kernels/__init__.py`` describes the arguments that
all kernels share.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import int64, uint64

from ....basics.dtypes import BOOL
from .decorators import Compiled, inlined
from .simd.memory import (
    compare_and_swap,
    items_at,
    load,
    load_unaligned,
    on_stack,
    prefetch,
    prevent_unrolling,
    store,
)

_BATCH = 256  # items whose cache misses overlap
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio


@inlined
def _mixed(x: Any) -> Any:
    product = x * _MULTIPLIER
    return product ^ (product >> uint64(32))


@inlined
def _hash(at: int, item: int, word_bytes: int, seed: int) -> Any:
    """Hash the item at an address. Its last word may overlap the one before."""
    state = uint64(seed)
    for done in range(0, item - word_bytes, word_bytes):
        state = _mixed(state ^ uint64(load_unaligned(at + done, word_bytes)))
        prevent_unrolling(done)
    state ^= uint64(load_unaligned(at + item - word_bytes, word_bytes))
    return _mixed(_mixed(state)) * _MULTIPLIER


@inlined
def _are_equal(x: int, y: int, item: int, word_bytes: int) -> bool:
    last = item - word_bytes
    differences = load_unaligned(x + last, word_bytes) ^ load_unaligned(y + last, word_bytes)
    for done in range(0, last, word_bytes):
        differences |= load_unaligned(x + done, word_bytes) ^ load_unaligned(y + done, word_bytes)
        prevent_unrolling(done)
    return not differences


def probe(word_bytes: int, is_one_word: bool, inserts: bool) -> Compiled:
    """Look for each item of ``data[first:last]`` in the table. Items are read in words.

    With `inserts`, `data` is `held`, and an item that is missing is added. `out` gets the index of
    the equal item that the table holds. Threads may insert at the same time, so which of several
    equal items that is may vary. Without `inserts`, `out` gets a bool: whether the item was found,
    or with `invert`, whether it was not.
    """

    def run(
        out: int, data: int, item_bytes: int, held: int, table: int, bits: int, seed: int,
        invert: int, first: int, last: int,
    ) -> None:  # fmt: skip
        item, mask = word_bytes if is_one_word else item_bytes, (1 << bits) - 1
        places, tags = on_stack(first, _BATCH), on_stack(first, _BATCH)
        moving, stopped = on_stack(first, _BATCH), on_stack(first, _BATCH)
        for start in range(first, last, _BATCH):
            n_moving, n_stopped = min(_BATCH, last - start), 0
            for k in range(n_moving):
                code = _hash(data + (start + k) * item, item, word_bytes, seed)
                places[k], tags[k] = int64(code >> uint64(64 - bits)), int64(code << uint64(bits))
                moving[k] = k
                prefetch(table + 8 * places[k])
                if not inserts:
                    items_at(out, BOOL)[start + k] = invert
            # In each round, every moving item reads one slot. It stops at its own tag. At an empty
            # slot it stops if it must be inserted, and is otherwise done. The lists of items grow
            # by arithmetic, because a branch here would often be mispredicted.
            while n_moving:
                count, n_moving = n_moving, 0
                for j in range(count):
                    k = moving[j]
                    slot = load(table, places[k])
                    moves = (slot != 0) & (slot & ~mask != tags[k])
                    moving[n_moving] = stopped[n_stopped] = k
                    n_moving += moves
                    n_stopped += (inserts | (slot != 0)) ^ moves
                    places[k] = (places[k] + moves) & mask
                    prefetch(table + 8 * places[k])
            for j in range(n_stopped):
                candidate = held + max((load(table, places[stopped[j]]) & mask) - 1, 0) * item
                prefetch(candidate)
                if not is_one_word:
                    prefetch(candidate + item - 1)
            # The first slot nearly always settles it. But an unequal item may have the same tag,
            # and an empty slot may have been filled since.
            for j in range(n_stopped):
                i, place, tag = start + stopped[j], places[stopped[j]], tags[stopped[j]]
                while True:
                    slot = load(table, place)
                    if inserts and not slot:
                        slot = compare_and_swap(table + 8 * place, 0, tag | (i + 1))
                    index = (slot & mask) - 1
                    if not slot or (
                        slot & ~mask == tag
                        and _are_equal(data + i * item, held + index * item, item, word_bytes)
                    ):
                        break
                    place = (place + 1) & mask
                if inserts:
                    store(out, i, index if slot else i)
                elif slot:
                    items_at(out, BOOL)[i] = not invert

    return run
