"""A GPU's memory pool, which reuses freed blocks because CUDA's own allocation is slow.

A freed block is reused by the stream that wrote it, whose later work runs in order anyway. If other
streams read the block, the reusing stream first waits for them on the GPU. Finalizers run on any
thread and must not take a lock, so each change to a list is one atomic operation.
"""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any, TypeAlias

from .context import Gpu
from .streams import Memory, Stream

pooling = os.environ.get("RAGGED_DEVICE_POOL", "1") != "0"

_SMALLEST_BLOCK = 512
_MOST_LENT_BYTES = 256 << 20  # in freed blocks that cannot be reused until the GPU has finished

_FreeBlock: TypeAlias = tuple[int, int, Stream | None, dict[Stream, int]]
"""The pointer, size, `home` and `uses` of a freed allocation. With no home, any stream may take it.

It is a plain tuple because one is made for every array that is freed.
"""


class Allocation(Memory):
    """A block of the pool that is in use. It returns to the pool when its last array is dropped."""

    __slots__ = ("lent", "pointer", "pool", "size")

    def __init__(self, pool: Pool, pointer: int, size: int, stream: Stream) -> None:
        self.pool, self.pointer, self.size = pool, pointer, size
        self.home, self.uses = stream, {stream: 0}
        self.lent = False  # whether another library has been given the pointer

    def lend(self) -> None:
        self.lent = True

    def __del__(self) -> None:
        pool, block = self.pool, (self.pointer, self.size, self.home, self.uses)
        if not pooling:
            pool.return_to_driver(block)
        elif self.lent:
            pool.freed_after_lending.append(block)
        else:
            pool.free_by_size.setdefault(self.size, []).append(block)


class Pool:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.blocks: dict[int, Any] = {}  # PyCUDA's object for every block, by pointer
        self.free_by_size: dict[int, list[_FreeBlock]] = {}
        # Another library may still have work queued on these, on streams that are unknown here.
        self.freed_after_lending: list[_FreeBlock] = []

    def allocate(self, size: int, stream: Stream) -> Allocation | None:
        """Return at least `size` bytes for use on `stream`, or None if the GPU is out of memory."""
        if pooling:  # round up to an eighth of a power of two, so that similar sizes share blocks
            unit = max(_SMALLEST_BLOCK, 1 << max(size.bit_length() - 4, 0))
            size = -(-size // unit) * unit
            candidates = self.free_by_size.get(size, [])
            for block in reversed(candidates):
                pointer, _, home, uses = block
                if home is not stream and home is not None and home.is_open:
                    continue  # taking it would make this stream wait for an unrelated one
                try:
                    candidates.remove(block)
                except ValueError:  # another thread took it first
                    continue
                for other, stamp in uses.items():
                    if other is not stream:
                        stream.wait_for(other, stamp)
                return Allocation(self, pointer, size, stream)
            if sum(block[1] for block in self.freed_after_lending[:]) > _MOST_LENT_BYTES:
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

    def return_to_driver(self, block: _FreeBlock) -> None:
        if not self.gpu.usable():
            return
        pointer, _, _, uses = block
        # Freeing waits for this GPU's work, but not for another GPU that is copying from the block.
        for stream in uses:
            if stream.gpu is not self.gpu:
                stream.gpu.wait_until_idle()
        self.gpu.run_in_context(self.blocks.pop(pointer).free)

    def _reclaim_lent_blocks(self) -> None:
        """Wait for the whole GPU, after which blocks that other libraries used can be reused."""
        blocks = drain(self.freed_after_lending)
        self.gpu.wait_until_idle()
        for pointer, size, _, uses in blocks:
            on_other_gpus = {s: stamp for s, stamp in uses.items() if s.gpu is not self.gpu}
            self.free_by_size.setdefault(size, []).append((pointer, size, None, on_other_gpus))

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
