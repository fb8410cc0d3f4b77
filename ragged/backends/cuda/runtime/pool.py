"""A GPU's memory pool.

A freed block goes back to the stream that wrote it, where later work is in order anyway. Any other
stream that read it is waited for, on the GPU, when the block is reused. Finalizers run on any
thread and may not take a lock, so each change to a list is one atomic operation.
"""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from .context import Gpu
from .streams import Memory, Stream

pooling = os.environ.get("RAGGED_DEVICE_POOL", "1") != "0"

_SMALLEST_BLOCK = 512
_MOST_LENT_BYTES = 256 << 20


class _Idle:
    """A block that no array holds. `home` is None once all its work is known to be done."""

    __slots__ = ("home", "pointer", "size", "uses")

    def __init__(self, block: Allocation) -> None:
        self.pointer, self.size, self.uses = block.pointer, block.size, block.uses
        self.home: Stream | None = block.home


class Allocation(Memory):
    __slots__ = ("lent", "pointer", "pool", "size")

    def __init__(self, pool: Pool, pointer: int, size: int, stream: Stream) -> None:
        self.pool, self.pointer, self.size, self.lent = pool, pointer, size, False
        self.home, self.uses = stream, {stream: 0}

    def lend(self) -> None:
        self.lent = True

    def __del__(self) -> None:
        self.pool.recycle(self)


class Pool:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.blocks: dict[int, Any] = {}
        self._idle: dict[int, list[_Idle]] = {}
        self._lent: list[_Idle] = []

    def allocate(self, size: int, stream: Stream) -> Allocation | None:
        """`size` bytes, or None if the GPU does not have them."""
        if pooling:  # round up to an eighth of a power of two, so that like sizes share blocks
            unit = max(_SMALLEST_BLOCK, 1 << max(size.bit_length() - 4, 0))
            size = -(-size // unit) * unit
            if (block := self._reuse(size, stream)) is not None:
                return block
            if sum(idle.size for idle in self._lent[:]) > _MOST_LENT_BYTES:
                self.recall()
                return self.allocate(size, stream)
        with self.gpu as driver:
            try:
                memory = driver.mem_alloc(size)
            except driver.MemoryError:
                return None
        self.blocks[int(memory)] = memory
        return Allocation(self, int(memory), size, stream)

    def _reuse(self, size: int, stream: Stream) -> Allocation | None:
        """Not from another stream that is in use, which would then hold this one back."""
        candidates = self._idle.get(size, [])
        for idle in reversed(candidates):
            if idle.home is stream or idle.home is None or not idle.home.is_open:
                with suppress(ValueError):  # another thread was first
                    candidates.remove(idle)
                    block = Allocation(self, idle.pointer, size, stream)
                    for other, stamp in idle.uses.items():
                        stream.follow(other, stamp)
                    return block
        return None

    def recycle(self, block: Allocation) -> None:
        if not self.gpu.usable():
            return
        if not pooling:
            self._free(_Idle(block))
        elif block.lent:
            self._lent.append(_Idle(block))
        else:
            self._idle.setdefault(block.size, []).append(_Idle(block))

    def _free(self, idle: _Idle) -> None:
        """Freeing waits for this GPU's work, but not for another's copy from it."""
        for stream in idle.uses:
            if stream.gpu is not self.gpu:
                with stream.gpu:
                    stream.gpu.context.synchronize()
        with self.gpu:
            self.blocks.pop(idle.pointer).free()

    def recall(self) -> None:
        """Wait for every stream, after which blocks that were lent out are safe to reuse."""
        returned = drain(self._lent)
        with self.gpu:
            self.gpu.context.synchronize()
        for idle in returned:
            idle.home = None
            idle.uses = {s: stamp for s, stamp in idle.uses.items() if s.gpu is not self.gpu}
            self._idle.setdefault(idle.size, []).append(idle)

    def release(self) -> None:
        self.recall()
        for candidates in list(self._idle.values()):
            for idle in drain(candidates):
                self._free(idle)


def drain(shared: list[Any]) -> list[Any]:
    """Take the entries of a list that other threads may be changing."""
    taken = []
    with suppress(IndexError):
        while True:
            taken.append(shared.pop())
    return taken
