"""The lock that is held while Numba or a host kernel is imported, compiled or loaded.

``fork`` waits for it. Otherwise a child could inherit import locks and compiler locks that belong
to a thread which it does not have.
"""

from __future__ import annotations

import importlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from ..errors import interrupts_postponed

_lock = threading.RLock()
_held_for_fork: list[Any] = []


def _before_fork() -> None:
    # The program's own Numba functions take Numba's lock without taking ours.
    numbas = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    for each in (_lock,) if numbas is None else (_lock, numbas):
        each.acquire()
        _held_for_fork.append(each)


def _after_fork() -> None:
    locks, _held_for_fork[:] = _held_for_fork[::-1], []
    for each in locks:
        each.release()


@cache
def lock() -> threading.RLock:
    """Return the lock. The first call registers the lock's ``fork`` hooks."""
    if hasattr(os, "register_at_fork"):
        # Numba imports these two, whose fork hooks take locks too. Hooks run in the reverse of the
        # order in which they were registered, and ours must run first.
        for module in ("logging", "concurrent.futures.thread"):
            with suppress(RuntimeError):  # the second cannot be imported once Python is exiting
                importlib.import_module(module)
        os.register_at_fork(
            before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
        )
    return _lock


@contextmanager
def held() -> Iterator[None]:
    """Hold the lock, and put off any Ctrl-C until it is released."""
    with interrupts_postponed(), lock():
        yield
