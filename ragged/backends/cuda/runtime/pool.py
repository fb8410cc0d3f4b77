"""A GPU's memory pool, which reuses freed blocks because CUDA's own allocation is slow.

A freed block is reused by the stream that wrote it, whose later work runs in order anyway. If other
streams read the block, the reusing stream first waits for them on the GPU. Blocks are freed on any
thread, so each change to a list is one atomic operation. No Python code runs when an allocation is
dropped, because Python ignores a Ctrl-C that arrives in a finalizer.

The pool holds at most three times the most bytes that arrays have used at once, or 64 MiB if that
is more. At that limit it accepts a worse fit, and if there is none it returns blocks to the driver.
"""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any
from weakref import ref

from .context import Gpu
from .streams import Memory, Stream

pooling = os.environ.get("RAGGED_DEVICE_POOL", "1") != "0"

_SMALLEST_BLOCK = 512
_LEAST_LIMIT, _LIMIT_OVER_PEAK = 64 << 20, 3
# A freed block that was lent to another library is reusable only once the GPU is idle. When there
# are this many such blocks, or the pool is at its limit, it waits for the GPU and reclaims them.
_MOST_LENT_BLOCKS = 256


class _Block(ref["Allocation"]):
    """A weak reference to an allocation. Its callback adds it to a list of free blocks."""

    __slots__ = ("home", "pointer", "size", "uses")
    pointer: int
    size: int
    home: Stream | None  # the stream that wrote the block; if None, any stream may take it
    uses: dict[Stream, int]


class Allocation(Memory):
    """A block of the pool that is in use. It returns to the pool when its last array is dropped."""

    __slots__ = ("__weakref__", "lent", "needed", "pointer", "pool", "size")

    def __init__(self, pool: Pool, pointer: int, size: int, needed: int, stream: Stream) -> None:
        self.pool, self.pointer, self.size = pool, pointer, size
        self.needed = needed  # the bytes that were asked for, which may be fewer than `size`
        self.home, self.uses = stream, {stream: 0}
        self.lent = False  # whether another library has been given the pointer
        self._free_into(pool.free_by_size.setdefault(size, []))

    def lend(self) -> None:
        if not self.lent:
            self.lent = True
            self._free_into(self.pool.freed_after_lending)

    def _free_into(self, free_blocks: list[_Block]) -> None:
        block = _Block(self, free_blocks.append if pooling else self.pool.return_to_driver)
        block.pointer, block.size, block.home, block.uses = (
            self.pointer, self.size, self.home, self.uses,
        )  # fmt: skip
        self.pool.references[self.pointer] = block  # replacing a reference cancels its callback


class Pool:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.blocks: dict[int, int] = {}  # the size of every block, by pointer
        self.held, self.limit = 0, _LEAST_LIMIT  # the bytes in all blocks, and the most allowed
        # This keeps each block's weak reference alive, by pointer, so that its callback can run.
        self.references: dict[int, _Block] = {}
        self.free_by_size: dict[int, list[_Block]] = {}
        # Another library may still have work queued on these, on streams that are unknown here.
        self.freed_after_lending: list[_Block] = []

    def allocate(self, needed: int, stream: Stream) -> Allocation | None:
        """Return at least `needed` bytes for `stream`, or None if the GPU is out of memory."""
        size = needed
        if pooling:  # round up to an eighth of a power of two, so that similar sizes share blocks
            unit = max(_SMALLEST_BLOCK, 1 << max(size.bit_length() - 4, 0))
            size = -(-size // unit) * unit
            candidates = self.free_by_size.get(size, [])
            for block in reversed(candidates):
                home = block.home
                if home is not stream and home is not None and home.is_open:
                    continue  # taking it would make this stream wait for an unrelated one
                try:
                    candidates.remove(block)
                except ValueError:  # another thread took it first
                    continue
                for other, stamp in block.uses.items():
                    if other is not stream:
                        stream.wait_for(other, stamp)
                return Allocation(self, block.pointer, size, needed, stream)
            if len(self.freed_after_lending) >= _MOST_LENT_BLOCKS:
                self._reclaim_lent_blocks()
                return self.allocate(needed, stream)
            if self.held + size > self.limit:
                if taken := self._take_worse_fit(size, needed, stream):
                    return taken
                self._raise_limit(needed)
                if self.freed_after_lending and self.held + size > self.limit:
                    self._reclaim_lent_blocks()
                    return self.allocate(needed, stream)
                self._make_room(size)
        pointer = self.gpu.allocate_block(size)
        if pointer is None:
            return None
        self.blocks[pointer] = size
        self.held += size
        return Allocation(self, pointer, size, needed, stream)

    def _take_worse_fit(self, size: int, needed: int, stream: Stream) -> Allocation | None:
        """Take the smallest free block, of any stream, that is at most twice as large as needed.

        Without that bound, small arrays that live long could occupy all the large blocks.
        """
        while size <= 2 * needed:
            try:
                block = self.free_by_size[size].pop()
            except (KeyError, IndexError):
                size += max(_SMALLEST_BLOCK, (1 << size.bit_length()) >> 4)
                continue
            for other, stamp in block.uses.items():
                stream.wait_for(other, stamp)
            return Allocation(self, block.pointer, size, needed, stream)
        return None

    def _raise_limit(self, needed: int) -> None:
        """Update the limit from the bytes now in use, and `needed` more.

        They are counted only here, because keeping a running count would take a finalizer.
        """
        allocations = [block() for block in list(self.references.values())]
        in_use = sum(max(each.needed, _SMALLEST_BLOCK) for each in allocations if each is not None)
        self.limit = max(self.limit, _LIMIT_OVER_PEAK * (in_use + needed))
        self.held = sum(list(self.blocks.values()))  # a race or an interrupt may have lost a change

    def _make_room(self, size: int) -> None:
        """Return free blocks to the driver until a new block of `size` is within the limit.

        The blocks just below `size` go first, because the new block can take their place.
        """
        for other in sorted(self.free_by_size.copy(), key=lambda n: (n > size, abs(n - size))):
            with suppress(IndexError):
                while self.held + size > self.limit:
                    self.return_to_driver(self.free_by_size[other].pop())

    def return_to_driver(self, block: _Block) -> None:
        if not self.gpu.usable():
            return
        # Freeing waits for this GPU's work, but not for another GPU that is copying from the block.
        for stream in block.uses:
            if stream.gpu is not self.gpu:
                stream.gpu.wait_until_idle()
        del self.references[block.pointer]
        del self.blocks[block.pointer]
        self.held -= block.size
        self.gpu.free_block(block.pointer)

    def _reclaim_lent_blocks(self) -> None:
        """Wait for the whole GPU, after which blocks that other libraries used can be reused."""
        blocks = drain(self.freed_after_lending)
        self.gpu.wait_until_idle()
        for block in blocks:
            block.home = None
            block.uses = {s: stamp for s, stamp in block.uses.items() if s.gpu is not self.gpu}
            self.free_by_size.setdefault(block.size, []).append(block)

    def release(self) -> None:
        """Return every free block to the driver, and forget the peak."""
        self.limit = _LEAST_LIMIT
        self._reclaim_lent_blocks()
        for candidates in list(self.free_by_size.values()):
            for block in drain(candidates):
                self.return_to_driver(block)


def drain(shared: list[Any]) -> list[Any]:
    """Remove and return the entries of a list that other threads may be changing."""
    taken = []
    with suppress(IndexError):
        while True:
            taken.append(shared.pop())
    return taken
