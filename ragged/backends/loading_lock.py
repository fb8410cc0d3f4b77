"""The lock that is held while Numba or a host kernel is imported, compiled or loaded.

``fork`` waits for it. Otherwise a child could inherit import locks and compiler locks that belong
to a thread which it does not have.
"""

from __future__ import annotations

import importlib
import os
import sys
import threading
from functools import cache
from typing import Any

_lock = threading.RLock()
_held_for_fork: list[Any] = []


def _before_fork() -> None:
    # The program's own Numba functions take Numba's lock without taking ours.
    numbas = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    for lock in (_lock,) if numbas is None else (_lock, numbas):
        lock.acquire()
        _held_for_fork.append(lock)


def _after_fork() -> None:
    locks, _held_for_fork[:] = _held_for_fork[::-1], []
    for lock in locks:
        lock.release()


@cache
def held() -> threading.RLock:
    """The lock, for a ``with`` statement."""
    if hasattr(os, "register_at_fork"):
        # Numba imports these two, whose fork hooks take locks too. Hooks run in the reverse of the
        # order in which they were registered, and ours must run first.
        for module in ("logging", "concurrent.futures.thread"):
            importlib.import_module(module)
        os.register_at_fork(
            before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
        )
    return _lock
