"""Notices a backward pass whose rows were overwritten by ``refill_`` after the forward pass.

Autograd watches only tensors, and a primitive receives offsets as a plain buffer.
"""

from __future__ import annotations

import itertools
from typing import Any
from weakref import WeakKeyDictionary

from ..core.level import Level

_numbers = itertools.count(1)
_last_refill: WeakKeyDictionary[Level, int] = WeakKeyDictionary()

latest = 0
"""The number of the most recent refill of any slot."""


def record(level: Level) -> None:
    global latest
    latest = _last_refill[level] = next(_numbers)


def require_unchanged(buffer: Any, since: int) -> None:
    """Raise if `buffer` holds the offsets of a slot that was refilled after number `since`."""
    for level, number in list(_last_refill.items()):
        if number > since and buffer is level.on(level.home):
            raise RuntimeError(
                "The slot's rows were changed by refill_ after the forward pass, and the gradient "
                "needs them. Call backward before refill_, or alternate between two slots."
            )
