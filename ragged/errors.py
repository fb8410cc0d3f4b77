"""The package's own exception, and the error for a missing extra."""

from __future__ import annotations

import importlib
from typing import Any


class DeviceError(RuntimeError):
    """CUDA trouble: no PyCUDA, driver, device or nvcc, use after ``fork``, or a failed call.

    >>> try:
    ...     a = ragged.array([[2, 7], []], device="cuda:99")
    ... except ragged.DeviceError:
    ...     a = ragged.array([[2, 7], []])
    >>> a.device
    'cpu'
    """


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, naming the extra that brings it when it is missing."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which could not be imported ({error}). "
            f"Install ragged-lod's '{extra}' extra: pip install \".[{extra}]\" in a checkout."
        ) from error
