"""NumPy or Numba, for each call on the host.

Numba is quicker once it runs, but must be imported, start its compiler and compile each kernel.
Where both give the same bytes, each of those steps is taken once NumPy has spent as long as the
step would take. So no script takes much over twice as long as with the better choice made for it.
Floats could differ in their last bits, and so go by size alone.
"""

from __future__ import annotations

import importlib
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal

from ..backends import numpy as numpy_backend
from ..errors import import_extra

# Below this many elements NumPy takes under a millisecond, and no call waits for Numba.
LARGE = 1 << 17

_SECONDS_PER_ELEMENT = 1e-9  # the least that NumPy is likely to take
_IMPORT_SECONDS = 0.4
# The later steps, as multiples of the import, whose time tells how quick the machine is.
_COMPILER_IMPORTS, _KERNEL_IMPORTS = 1.6, 0.9

forced = os.environ.get("RAGGED_HOST_BACKEND", "")

_numba: Any = None  # the back end, once it is imported
_import_seconds = _IMPORT_SECONDS
_spent: defaultdict[Hashable, float] = defaultdict(float)  # by NumPy, for want of each step
_loading = threading.RLock()


class _Eager(threading.local):
    on = False


_eager = _Eager()


def run(primitive: str, elements: int, arguments: tuple[Any, ...], plain: Any = None) -> Any:
    """`plain` does the work without Numba, if the NumPy back end's function is not to."""
    if forced or _eager.on:
        return _run_on(_allowed_numba(), primitive, arguments, plain)
    if elements >= LARGE:
        return _rent_or_buy(primitive, elements * _SECONDS_PER_ELEMENT, arguments, plain)
    if _numba is not None and elements >= _numba.QUICK_TO_CALL.get(primitive, LARGE):
        try:
            return getattr(_numba, primitive)(*arguments)
        except _numba.NotLoaded:
            pass
    return (plain or getattr(numpy_backend, primitive))(*arguments)


def run_by_size(
    primitive: str, elements: int, arguments: tuple[Any, ...], plain: Any = None
) -> Any:
    if forced or elements >= LARGE or _eager.on:
        return _run_on(_allowed_numba(), primitive, arguments, plain)
    return (plain or getattr(numpy_backend, primitive))(*arguments)


def _run_on(numba: Any, primitive: str, arguments: tuple[Any, ...], plain: Any) -> Any:
    """Primitives are pure, so one that lacked a kernel is simply called again."""
    while numba is not None:
        try:
            return getattr(numba, primitive)(*arguments)
        except numba.NotLoaded as missing:
            with _loading:
                if not missing.load():
                    missing.compile()
    return (plain or getattr(numpy_backend, primitive))(*arguments)


def _rent_or_buy(primitive: str, expected: float, arguments: tuple[Any, ...], plain: Any) -> Any:
    def is_due(step: Hashable, seconds: float) -> bool:
        return _spent[step] + expected >= seconds

    step: Hashable = "import"
    numba = _numba or (_import_numba() if is_due(step, _IMPORT_SECONDS) else None)
    while numba is not None:
        try:
            return getattr(numba, primitive)(*arguments)
        except numba.NotLoaded as missing:
            with _loading:
                if missing.load():
                    continue
                if not numba.compiler_is_started():
                    if not is_due(step := "compiler", _COMPILER_IMPORTS * _import_seconds):
                        break
                    numba.start_compiler()
                if not is_due(step := missing.name, _KERNEL_IMPORTS * _import_seconds):
                    break
                missing.compile()
    start = time.perf_counter()
    result = (plain or getattr(numpy_backend, primitive))(*arguments)
    _spent[step] += time.perf_counter() - start
    return result


def _allowed_numba() -> Any:
    if forced not in ("", "numpy", "numba"):
        raise ValueError(f"RAGGED_HOST_BACKEND must be 'numpy' or 'numba', not {forced!r}.")
    if forced == "numpy":
        return None
    numba = _numba or _import_numba()
    if numba is None and forced:
        import_extra("numba", "fast")
    return numba


@cache
def _import_numba() -> Any:
    """The Numba back end, or None if Numba is missing or switched off."""
    global _numba, _import_seconds
    _guard_forks()
    with _loading:
        start = time.thread_time()
        try:
            numba = importlib.import_module("numba")
        except ImportError:
            return None
        if numba.config.DISABLE_JIT:
            return None
        from ..backends import numba as backend

        # Something else may have imported Numba already, or Python may have had to compile it.
        seconds = time.thread_time() - start
        _import_seconds = min(max(seconds, _IMPORT_SECONDS / 2), _IMPORT_SECONDS * 2.5)
        _numba = backend
    return backend


@cache
def _guard_forks() -> None:
    """Make ``fork`` wait for any import or compilation, whose locks the child would never get."""
    if not hasattr(os, "register_at_fork"):
        return
    # Numba imports these, whose own hooks must already exist, and run after ours.
    for module in ("logging", "concurrent.futures.thread"):
        importlib.import_module(module)
    releases: list[Callable[[], None]] = []

    def hold() -> None:
        _loading.acquire()
        releases.append(_loading.release)
        module = sys.modules.get("numba.core.compiler_lock")
        if lock := getattr(module, "global_compiler_lock", None):
            lock.acquire()
            releases.append(lock.release)

    def release() -> None:
        held, releases[:] = releases[::-1], []
        for let_go in held:
            let_go()

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=release)


@contextmanager
def loading_kernels(on: bool) -> Iterator[None]:
    """Inside, this thread's calls of any size load or compile the kernels that they need."""
    _eager.on = on
    try:
        yield
    finally:
        _eager.on = False


def host_backend() -> Literal["numba", "numpy"]:
    """The back end that large host arrays get: ``"numba"`` if it is installed, else ``"numpy"``.

    >>> ragged.host_backend() in ("numba", "numpy")
    True
    """
    return "numpy" if _allowed_numba() is None else "numba"
