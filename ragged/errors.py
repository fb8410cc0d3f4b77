"""`DeviceError`, and helpers for importing optional dependencies safely."""

from __future__ import annotations

import importlib
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any


class DeviceError(RuntimeError):
    """Raised when CUDA cannot be used or a CUDA call fails.

    CUDA cannot be used if the driver, the device or a compiler is missing, or after a ``fork``.

    >>> try:
    ...     a = ragged.array([[2, 7], []], device="cuda:99")
    ... except ragged.DeviceError:
    ...     a = ragged.array([[2, 7], []])
    >>> a.device
    'cpu'
    """


@contextmanager
def interrupts_postponed() -> Iterator[None]:
    """Deliver a Ctrl-C only when the block ends.

    A library whose import is interrupted stays half initialised, and cannot be imported again.
    """
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: received.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            handler(*received[0])


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency. If it is missing, the error names the `extra` to install."""
    try:
        with nullcontext() if module in sys.modules else interrupts_postponed():
            return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which could not be imported ({error}). "
            f"Install ragged-lod's '{extra}' extra: pip install \".[{extra}]\" in a checkout."
        ) from error
