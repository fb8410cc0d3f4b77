"""Whether the GPU can be used."""

from __future__ import annotations

from ...errors import DeviceError
from ..kernel_cache import read
from .dense_primitives import RANGE
from .runtime.compilers import find_compiler
from .runtime.context import start_driver
from .runtime.driver_api import architecture_of
from .runtime.launch import cache_file, source_of


def cuda_available(*, verbose: bool = False) -> bool:
    """Return whether this process can run the package's kernels on a GPU.

    That needs a driver, a GPU, and either a compiler or a cache of compiled kernels. The compiler
    is nvcc if both it and PyCUDA are installed, and otherwise NVRTC. With ``verbose=True``, this
    also prints which compiler will be used, or what is missing.

    This starts CUDA, which a process forked afterwards cannot use.

    >>> device = "cuda" if ragged.cuda_available() else "cpu"
    >>> ragged.array([[2, 7], []], device=device).tolist()
    [[2, 7], []]
    """
    available, explanation = _check()
    if verbose:
        print(explanation)
    return available


def _check() -> tuple[bool, str]:
    try:
        start_driver()
    except DeviceError as error:
        return False, str(error)
    try:
        return True, f"GPU kernels are compiled by {find_compiler()}."
    except DeviceError as error:
        if read(cache_file(source_of(RANGE, ()), architecture_of(0))):
            return True, f"Only the kernels in the cache can run. {error}"
        return False, str(error)
