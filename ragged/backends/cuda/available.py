"""Whether the GPU can be used."""

from __future__ import annotations

import shutil

from ...errors import DeviceError
from ..kernel_cache import read
from .dense_primitives import RANGE
from .runtime.context import start_driver
from .runtime.launch import cache_file, source_of


def cuda_available() -> bool:
    """Return whether this process can run the package's kernels on a GPU.

    That needs PyCUDA, a driver, a GPU, and either nvcc or a cache of compiled kernels.

    This starts CUDA, which a process forked afterwards cannot use. To learn what is missing,
    call ``to_device`` and read the :class:`DeviceError`.

    >>> device = "cuda" if ragged.cuda_available() else "cpu"
    >>> ragged.array([[2, 7], []], device=device).tolist()
    [[2, 7], []]
    """
    try:
        architecture = "sm_{}{}".format(*start_driver().Device(0).compute_capability())
    except DeviceError:
        return False
    return bool(shutil.which("nvcc") or read(cache_file(source_of(RANGE, ()), architecture)))
