"""A GPU's memory pool, which reuses freed blocks because CUDA's own allocation is slow.

A freed block is reused by the stream that wrote it, whose later work runs in order anyway. If other
streams read the block, the reusing stream first waits for them on the GPU. Blocks are freed on any
thread, so each change to a list is one atomic operation. No Python code runs when an allocation is
dropped, because Python ignores a Ctrl-C that arrives in a finalizer.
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
# A freed block that was lent to another library is reusable only once the GPU is idle. When such
# blocks exceed this total, the pool waits for the GPU and reclaims them.
_MOST_LENT_BYTES = 256 << 20


class _Block(ref["Allocation"]):
    """A weak reference to an allocation. Its callback adds it to a list of free blocks."""

    __slots__ = ("home", "pointer", "size", "uses")
    pointer: int
    size: int
    home: Stream | None  # the stream that wrote the block; if None, any stream may take it
    uses: dict[Stream, int]


class Allocation(Memory):
    """A block of the pool that is in use. It returns to the pool when its last array is dropped."""

    __slots__ = ("__weakref__", "lent", "pointer", "pool", "size")

    def __init__(self, pool: Pool, pointer: int, size: int, stream: Stream) -> None:
        self.pool, self.pointer, self.size = pool, pointer, size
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
        self.blocks: dict[int, Any] = {}  # PyCUDA's object for every block, by pointer
        # This keeps each block's weak reference alive, by pointer, so that its callback can run.
        self.references: dict[int, _Block] = {}
        self.free_by_size: dict[int, list[_Block]] = {}
        # Another library may still have work queued on these, on streams that are unknown here.
        self.freed_after_lending: list[_Block] = []

    def allocate(self, size: int, stream: Stream) -> Allocation | None:
        """Return at least `size` bytes for use on `stream`, or None if the GPU is out of memory."""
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
                return Allocation(self, block.pointer, size, stream)
            if sum(block.size for block in self.freed_after_lending[:]) > _MOST_LENT_BYTES:
                self._reclaim_lent_blocks()
                return self.allocate(size, stream)
        memory = self.gpu.run_in_context(self._allocate_from_driver, size)
        if memory is None:
            return None
        self.blocks[int(memory)] = memory
        return Allocation(self, int(memory), size, stream)

    def _allocate_from_driver(self, size: int) -> Any:
        try:
            return self.gpu.driver.mem_alloc(size)
        except self.gpu.driver.MemoryError:
            return None

    def return_to_driver(self, block: _Block) -> None:
        if not self.gpu.usable():
            return
        # Freeing waits for this GPU's work, but not for another GPU that is copying from the block.
        for stream in block.uses:
            if stream.gpu is not self.gpu:
                stream.gpu.wait_until_idle()
        del self.references[block.pointer]
        self.gpu.run_in_context(self.blocks.pop(block.pointer).free)

    def _reclaim_lent_blocks(self) -> None:
        """Wait for the whole GPU, after which blocks that other libraries used can be reused."""
        blocks = drain(self.freed_after_lending)
        self.gpu.wait_until_idle()
        for block in blocks:
            block.home = None
            block.uses = {s: stamp for s, stamp in block.uses.items() if s.gpu is not self.gpu}
            self.free_by_size.setdefault(block.size, []).append(block)

    def release(self) -> None:
        """Return every free block to the driver."""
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
