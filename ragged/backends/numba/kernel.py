"""One variant of a host kernel: finding it in the disk cache, compiling it and loading it."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from ...basics.signature_cache import forget_signatures
from .. import kernel_cache, loading_lock
from . import cache_key, machine_code

_kernels: dict[tuple[str, tuple[Hashable, ...]], Kernel] = {}


class Kernel:
    """One variant of a kernel, which is loaded or compiled when it is first needed.

    `name` is the ``"module.function"`` in ``kernels`` that builds the kernel, and `variant` holds
    that function's arguments.
    """

    def __init__(self, name: str, variant: tuple[Hashable, ...]) -> None:
        self.name, self.variant = name, variant
        self.module = name.partition(".")[0]
        self.symbol = re.sub(r"\W", "_", "_".join(["ragged", name, *map(str, variant)]))
        self.function: Callable[..., Any] | None = None  # once it is loaded

    @staticmethod
    def named(name: str, variant: tuple[Hashable, ...]) -> Kernel:
        key = name, variant
        return _kernels.get(key) or _kernels.setdefault(key, Kernel(name, variant))

    def __call__(self, *arguments: Any) -> Any:
        """Run the kernel, after waiting for it to load or compile if need be."""
        return (self.function or self.require())(*arguments)

    def require(self) -> Callable[..., Any]:
        with loading_lock.held():
            if not self.load_from_cache():
                self.load(self.compile())
        assert self.function is not None
        return self.function

    def _path(self) -> Path:
        folder = kernel_cache.folder("NUMBA_CACHE_DIR") / f"numba-{cache_key.tools_and_cpu()}"
        return folder / f"{self.symbol}-{cache_key.sources(self.module)}"

    def load_from_cache(self) -> bool:
        """Try to load the kernel from the disk cache, and return whether it is now loaded."""
        with loading_lock.held():
            if self.function is None and (stored := kernel_cache.read(self._path())):
                self.load(stored)
        return self.function is not None

    def compile(self) -> bytes:
        """Compile the kernel in this process, store it in the cache, and return its object file."""
        with loading_lock.held():
            from .compiler import compile_kernel

            path = self._path()
            object_file = compile_kernel(self.name, self.variant, self.symbol)
        # If the sources changed while this process ran, the code may not match its cache key.
        if cache_key.read_sources(self.module) == cache_key.sources(self.module):
            kernel_cache.write(path, object_file)
        return object_file

    def load(self, object_file: bytes) -> None:
        with loading_lock.held():
            if self.function is None:
                self.function = machine_code.load(object_file, self.symbol)
                forget_signatures()  # so that new launchers call the function directly


def any_loaded() -> bool:
    return any(kernel.function for kernel in list(_kernels.values()))
