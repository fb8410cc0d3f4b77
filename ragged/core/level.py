"""`Level`: one array of offsets, which divides items or sub-rows into rows.

Row ``r`` runs from ``offsets[r]`` to ``offsets[r + 1]``. Offsets are validated before a level is
made from them, and are never checked again.

The offsets of a *live* level may be overwritten, though never its two counts. They belong to a slot
that ``refill_`` writes to, or each replay of a CUDA graph computes them again. A live level keeps
no second copy and no measurement, and no cache may hold anything that depends on its lengths.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import primitives
from ..basics.layouts import Packed, Plan
from ..primitives import CPU, Buffer, is_capturing, to_host, transfer

# Up to this many rows, computing a result's offsets on the host is quicker than waiting for a GPU.
_FEW_ROWS = 4096


class Level:
    """The offsets of `count` rows that hold `total` items or sub-rows.

    The two counts are Python integers, so reading them never waits for a GPU. A copy of the offsets
    is kept on each device where they have been needed.
    """

    __slots__ = (
        "__weakref__",
        "_copies",
        "_extremes",
        "_identity",
        "_shown",
        "count",
        "last_plan",
        "live",
        "total",
    )

    def __init__(
        self,
        offsets: Buffer,
        total: int,
        extremes: tuple[int, int] | None = None,
        live: bool = False,
    ) -> None:
        """The level takes ownership of `offsets`, so the caller must keep no reference to them.

        `extremes` are the shortest and longest row lengths, if they are already known.
        """
        self.count: int = offsets.size - 1
        self.total = total
        self.live = live or ((device := offsets.device) != CPU and is_capturing(device))
        self.last_plan: tuple[Any, Any, Any] | None = None  # see ops/plan_cache.py
        self._extremes = extremes
        self._copies: dict[str, Buffer] = {offsets.device: offsets}
        self._shown: dict[str, Buffer] | None = None  # the copies that callers have been given
        self._identity: object = None  # an object shared by the levels that were found equal

    @staticmethod
    def of(plan: Plan[Buffer]) -> Level:
        """Make a level from a plan. If the plan's input was invalid, `shortest` is negative.

        Such a level must not be used for anything else.
        """
        total, shortest, longest = plan.summary()
        offsets = plan.offsets
        if shortest >= 0 and longest * len(offsets) >= 2**63:
            total = sum(np.diff(to_host(offsets)).tolist())  # int64 may have wrapped
        return Level(offsets, total, (shortest, longest))

    @staticmethod
    def uniform(count: int, length: int, device: str) -> Level:
        length = length if count else 0
        return Level(primitives.arange(count + 1, device, length), count * length, (length, length))

    @staticmethod
    def starting_at(starts: Buffer, total: int) -> Level:
        """Make a level from the rows' `starts`. The last row ends at `total`."""
        end = primitives.arange(2, starts.device, total)[1:]
        return Level(primitives.join([starts, end]), total)

    @property
    def home(self) -> str:
        """The best device to read the offsets from: the host if it has a copy, or else a GPU."""
        return CPU if CPU in self._copies else next(iter(self._copies))

    def on(self, device: str) -> Buffer:
        """Return the offsets on `device`, copying them there on first use."""
        offsets = self._copies.get(device)
        if offsets is None:
            offsets = transfer(self._copies[self.home], device)
            if self.may_remember(device):
                offsets = self._copies.setdefault(device, offsets)
        return offsets

    def may_remember(self, device: str) -> bool:
        """Whether what is computed from the offsets now, on `device`, may be cached.

        Inside a capture it may not, because it would have no values until the graph's replay.
        """
        return not self.live and (device == CPU or not is_capturing(device))

    def snapshot(self, device: str) -> Level:
        """These rows as they are now, for a copy of the data that is on `device`."""
        if not self.live or (device == self.home and is_capturing(device)):
            return self
        offsets = self.on(device)
        return Level(offsets.copy() if device == self.home else offsets, self.total)

    def shared(self, device: str) -> Buffer:
        """Return a copy of the offsets, so that a user who writes to it cannot corrupt the level.

        The copy is reused. A small host copy is replaced if it is found to have been changed.
        """
        shown = self._shown = self._shown or {}
        offsets, copy = self.on(device), shown.get(device)
        checkable = isinstance(offsets, np.ndarray) and self.count <= _FEW_ROWS
        if copy is None or (checkable and to_host(copy).tobytes() != to_host(offsets).tobytes()):
            copy = offsets.copy()
            if self.may_remember(device):
                shown[device] = copy
        if isinstance(copy, np.ndarray):
            return np.frombuffer(copy.data.toreadonly(), copy.dtype)
        return copy[:]

    def on_host(self) -> np.ndarray:
        return to_host(self.on(CPU))

    def packed(self, device: str) -> Packed[Buffer]:
        offsets = self._copies.get(device)
        return Packed(self.on(device) if offsets is None else offsets, self.total)

    def lengths(self, device: str) -> Buffer:
        offsets = self.on(device)
        return offsets[1:] - offsets[:-1]

    def host_lengths(self) -> np.ndarray:
        return to_host(self.lengths(CPU))

    def _measure(self) -> tuple[int, int]:
        offsets = self._copies[self.home]
        extremes = primitives.extremes(offsets[1:] - offsets[:-1]) if self.count else (0, 0)
        if not self.live:
            self._extremes = extremes
        return extremes

    @property
    def shortest(self) -> int:
        return (self._extremes or self._measure())[0]

    @property
    def longest(self) -> int:
        return (self._extremes or self._measure())[1]

    def permuted(self, offsets: Buffer) -> Level:
        """Make a level from the `offsets` of these rows in another order, reusing the counts."""
        return Level(offsets, self.total, self._extremes)

    def lengthened(self, offsets: Buffer, total: int) -> Level:
        """Make a level from the `offsets` of these rows, after all have grown by one amount."""
        if self._extremes is None or not self.count:
            return Level(offsets, total)
        (shortest, longest), added = self._extremes, (total - self.total) // self.count
        return Level(offsets, total, (shortest + added, longest + added))

    def bounds(self, first: int, last: int) -> tuple[int, int]:
        """Return ``offsets[first]`` and ``offsets[last]``, fetching only those two from a GPU."""
        offsets = self._copies[self.home]
        if not isinstance(offsets, np.ndarray):
            ends = offsets[first : last + 1 : max(last - first, 1)].tolist()
            return ends[0], ends[-1]
        return offsets.item(first), offsets.item(last)

    def cut(self, first: int, last: int) -> tuple[Level, int, int]:
        """Return rows ``first:last`` as a level, with the start and stop of their items."""
        if last - first == self.count:
            return self, 0, self.total
        start, stop = self.bounds(first, last)
        return Level(self._copies[self.home][first : last + 1] - start, stop - start), start, stop

    def equals(self, other: Level) -> bool:
        if self is other or (self._identity is other._identity is not None):
            return True
        if (self.count, self.total) != (other.count, other.total):
            return False
        device = self.home if self.home != CPU else other.home
        ours, theirs = self._on_without_caching(device), other._on_without_caching(device)
        if primitives.checks_later(lambda: ours == theirs, "The arrays' rows differ in length."):
            return True
        if not primitives.all_equal(ours, theirs, False):
            return False
        if not (self.live or other.live):  # the next comparison of the two then skips the offsets
            other._identity = self._identity = self._identity or object()
        return True

    def _on_without_caching(self, device: str) -> Buffer:
        """Return the offsets on `device` without caching a copy there."""
        return transfer(self._copies.get(device, self._copies[self.home]), device)

    def planning_device(self, device: str, *arguments: object) -> str:
        """Choose where to compute a result's offsets from these offsets and `arguments`.

        `device` holds the data. If it is a GPU, the host is chosen when it has all the inputs,
        which avoids waiting for the GPU.
        """
        if device == CPU or CPU not in self._copies:
            return device
        places = {x.device for x in arguments if hasattr(x, "device")}
        return CPU if places == {CPU} or (not places and self.count <= _FEW_ROWS) else device
