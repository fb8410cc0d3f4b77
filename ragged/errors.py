"""`DeviceError`, and a helper that explains how to install a missing optional dependency."""

from __future__ import annotations

import importlib
from typing import Any


class DeviceError(RuntimeError):
    """Raised when CUDA cannot be used or a CUDA call fails.

    CUDA cannot be used if PyCUDA, the driver, the device or nvcc is missing, or after a ``fork``.

    >>> try:
    ...     a = ragged.array([[2, 7], []], device="cuda:99")
    ... except ragged.DeviceError:
    ...     a = ragged.array([[2, 7], []])
    >>> a.device
    'cpu'
    """


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency. If it is missing, the error names the `extra` to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which could not be imported ({error}). "
            f"Install ragged-lod's '{extra}' extra: pip install \".[{extra}]\" in a checkout."
        ) from error
