"""Choosing between NumPy and the compiled Numba kernels, for each signature on the host.

The kernels are quicker, but they must first be loaded from the disk cache or compiled.

- Where both give the same bytes, calls start on NumPy. Once NumPy has taken long enough, the
  kernels are fetched in the background, and later calls use them. No call waits for a compiler.
- Where floats could differ in their last bits, the size of the call alone decides, so that results
  never depend on what ran before. Such a call waits for its kernel.
"""

from __future__ import annotations

import importlib
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from itertools import product
from time import perf_counter
from typing import Any, Literal

from ..backends import loading_lock
from ..backends.binding import Launcher, Signature
from ..basics.dtypes import INT64, is_float
from ..basics.signature_cache import forget_signatures
from ..errors import import_extra
from .background_loading import Loader, Request

# A call's *size class* is the bit length of its number of elements, if that number is at least
# LARGE. A smaller call has one of these two classes instead.
SMALL, SMALL_IN_MODEL = -2, -1
LARGE = 1 << 17  # below this many elements, NumPy takes under a millisecond
WORTH_COMPILING_IN_MODEL = 256  # elements; a model makes the same calls at every step

# Kernels are read from the cache, or compiled, once all calls together have spent this many seconds
# on NumPy. Each threshold is about twice the time that its step costs the program.
_LOAD_AFTER, _COMPILE_AFTER = 0.1, 0.5
_COUNTED_FROM = 0.002  # seconds; a signature that has taken less is not worth loading kernels for
_SECONDS_PER_ELEMENT = 4e-9  # a low estimate for NumPy

# After checking row ids, `from_row_ids` chooses among these by the mean length of the rows.
_ROW_ID_SIGNATURES = [
    Signature(primitive, "cpu", INT64, (), options)
    for primitive, options in (("bincount", (False,)), ("plan_lengths", ()), ("searchsorted", ()))
]

_forced = os.environ.get("RAGGED_HOST_BACKEND", "")
_backend: Any = None  # the Numba back end, once it is imported
seconds_on_numpy = 0.0  # the total time of calls that ran on NumPy for lack of a loaded kernel
_background_failed = False
warming_up: list[None] = []  # an entry for each `loading_kernels` block that is open


def _rounds_differently(signature: Signature, size: int) -> bool:
    """Whether NumPy and the kernels may give different bits."""
    primitive, options = signature.primitive, signature.options
    if primitive == "reduce" and options[0] == "mean" and size < 0 and not signature.item_shape:
        return is_float(signature.dtype) or signature.item_bytes > 4  # else the sums are exact
    if primitive in ("reduce", "scan"):
        return is_float(options[1])
    if primitive in ("bag_sum", "reduce_windows", "rolling", "sum_across"):
        return is_float(options[0 if primitive == "bag_sum" else -1])
    if primitive == "ranked":  # 0.0 and -0.0 tie
        return is_float(signature.dtype)
    return primitive in ("softmax", "softmax_gradient", "bag_spread", "bag_dot")


def choose(signature: Signature, size: int, on_numpy: Launcher) -> Launcher:
    """The launcher for a host call of this size class."""
    if not _may_use_numba():
        return on_numpy
    if warming_up:
        _load_for_every_size(signature)
    if _forced or _rounds_differently(signature, size):
        if size == SMALL and not _forced:
            return on_numpy
        launch, missing = _bind(signature, size)
        # Kernels in the cache prove that this Numba works, which saves importing it.
        works = _backend.any_loaded() or any(kernel.load_from_cache() for kernel in missing)
        return launch if launch is not None and (works or _numba_imports()) else on_numpy
    is_huge = size > 0 and 2**size * _SECONDS_PER_ELEMENT >= _LOAD_AFTER
    if _backend is not None or is_huge:
        launch, missing = _bind(signature, size)
        if not missing or (is_huge and all(kernel.load_from_cache() for kernel in missing)):
            return launch or on_numpy
    return on_numpy if _background_failed else _timed(signature, size, on_numpy)


def _timed(signature: Signature, size: int, on_numpy: Launcher) -> Launcher:
    """Wrap `on_numpy` so that it times its calls, and requests the kernels past a threshold."""
    spent, next_request = 0.0, _LOAD_AFTER

    def launch(*arguments: Any) -> Any:
        global seconds_on_numpy
        nonlocal spent, next_request
        start = perf_counter()
        result = on_numpy(*arguments)
        spent += perf_counter() - start
        if spent >= _COUNTED_FROM:
            seconds_on_numpy, spent = seconds_on_numpy + spent, 0.0
            if seconds_on_numpy >= next_request:
                may_compile = seconds_on_numpy >= _COMPILE_AFTER
                next_request = math.inf if may_compile else _COMPILE_AFTER
                loader.request((signature, size, may_compile))
        return result

    return launch


def _bind(signature: Signature, size: int) -> tuple[Launcher | None, list[Any]]:
    """Return the Numba launcher, and a list of its kernels that are not yet loaded.

    The launcher is None if NumPy is the better choice for this call.
    """
    global _backend
    if _backend is None:
        with loading_lock.held():
            _backend = importlib.import_module("..backends.numba", __package__)
    return _backend.bind(signature, large=size >= 0)


def _fetch(requests: list[Request]) -> None:
    """Load the kernels that are in the cache, and compile the others. The loader calls this."""
    global _background_failed
    try:
        to_compile: dict[Any, None] = {}
        for signature, size, may_compile in requests:
            missing = [k for k in _bind(signature, size)[1] if not k.load_from_cache()]
            if not missing:
                forget_signatures()
            elif may_compile:
                to_compile |= dict.fromkeys(missing)
        if to_compile and not _backend.compile_in_child(list(to_compile)):
            _background_failed = not _numba_imports()
            for kernel in () if _background_failed else to_compile:
                kernel.require()
    except Exception as error:  # the calls themselves still work, on NumPy
        _background_failed = True
        warnings.warn(f"ragged could not load its Numba kernels: {error!r}", stacklevel=1)


loader = Loader(_fetch)


def _load_for_every_size(signature: Signature) -> None:
    wanted = _ROW_ID_SIGNATURES if signature.primitive == "ends_in_order" else []
    for each, size in product([signature, *wanted], (SMALL, LARGE.bit_length())):
        for kernel in _bind(each, size)[1] if _numba_imports() else ():
            kernel.require()


@cache
def _is_installed() -> bool:
    return find_spec("numba") is not None and os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")


def _may_use_numba() -> bool:
    if _forced not in ("", "numpy", "numba"):
        raise ValueError(f"RAGGED_HOST_BACKEND must be 'numpy' or 'numba', not {_forced!r}.")
    if _forced == "numba" and not _is_installed():
        import_extra("numba", "fast")
    return _forced != "numpy" and _is_installed()


@cache
def _numba_imports() -> bool:
    """Return whether Numba imports and can compile. It refuses to import if NumPy is too new."""
    with loading_lock.held():
        try:
            return not import_extra("numba", "fast").config.DISABLE_JIT
        except ImportError:
            if _forced:
                raise
            return False


def force(backend: str) -> None:
    """Has the effect of setting ``RAGGED_HOST_BACKEND``. For tests and benchmarks."""
    global _forced
    _forced = backend
    forget_signatures()


@contextmanager
def loading_kernels() -> Iterator[None]:
    """Inside this block, each call first loads or compiles the kernels for every input size."""
    warming_up.append(None)
    forget_signatures()
    try:
        yield
    finally:
        warming_up.pop()
        forget_signatures()


def host_backend() -> Literal["numba", "numpy"]:
    """The back end that large host arrays get: ``"numba"`` if it is installed, else ``"numpy"``.

    >>> ragged.host_backend() in ("numba", "numpy")
    True
    """
    return "numba" if _may_use_numba() and _numba_imports() else "numpy"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_signatures)  # the child must make its own requests
