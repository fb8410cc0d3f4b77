"""Compiling kernels on first use, and the one function that launches them."""

from __future__ import annotations

import re
import shutil
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ....errors import DeviceError
from ... import kernel_cache
from ..buffer import DeviceBuffer
from . import driver_api
from .work_queue import Runtime

THREADS = 256
# No fused multiply-add, so that elementwise results round as NumPy's do.
OPTIONS = ("-std=c++17", "-fmad=false", "-diag-suppress=177")

_FOLDER = Path(__file__).parent.parent / "kernels"
_compiling = threading.Lock()


class Kernel(NamedTuple):
    """A kernel that takes one struct of 8-byte fields, so that every argument is an int64."""

    file: str
    name: str
    settings: tuple[str, ...] = ()  # macros, whose values come with each launch


def source_of(kernel: Kernel, values: Sequence[object]) -> str:
    """The text to compile, with its includes written out, so that it names the cached file."""
    seen: set[str] = set()

    def read(file: str) -> str:
        if file in seen:
            return ""
        seen.add(file)
        text = (_FOLDER / file).read_text(encoding="utf-8")
        return re.sub(r'#include "(.+)"', lambda found: read(found[1]), text)

    macros = [
        f"#define {name} {int(value) if isinstance(value, bool) else value}\n"
        for name, value in zip(kernel.settings, values, strict=True)
    ]
    return "".join(macros) + read(kernel.file)


def cache_file(source: str, architecture: str) -> Path:
    """It does not depend on nvcc, which a full cache can then do without."""
    return (
        kernel_cache.folder() / f"cuda-{architecture}" / kernel_cache.fingerprint(source, OPTIONS)
    )


def _compile(runtime: Runtime, kernel: Kernel, source: str) -> bytes:
    """What ``SourceModule`` would load. Its functions could run only on PyCUDA's own streams."""
    if not shutil.which("nvcc"):
        raise DeviceError(
            "GPU kernels are compiled on first use, and nvcc is not on PATH. Install the CUDA "
            "toolkit and add its bin folder (often /usr/local/cuda/bin) to PATH."
        )
    from pycuda.compiler import compile as compile_source

    try:
        return compile_source(
            source,
            options=list(OPTIONS),
            no_extern_c=True,
            arch=runtime.architecture,
            cache_dir=False,
        )
    except runtime.driver.CompileError as error:
        raise DeviceError(
            f"nvcc could not compile {kernel.file} for {runtime.architecture}. Check that the "
            f"CUDA toolkit supports this GPU and the C++ compiler on PATH.\n{error}"
        ) from error


def _module(runtime: Runtime, kernel: Kernel, source: str) -> int:
    path = cache_file(source, runtime.architecture)
    if cached := kernel_cache.read(path):
        with suppress(DeviceError):  # this driver may be older than the nvcc that made it
            return driver_api.new_handle("cuModuleLoadData", cached)
    cubin = _compile(runtime, kernel, source)
    module = driver_api.new_handle("cuModuleLoadData", cubin)
    kernel_cache.write(path, cubin)
    return module


def _load(runtime: Runtime, kernel: Kernel, values: tuple[object, ...]) -> int:
    source = source_of(kernel, values)
    with runtime, _compiling:
        if source not in runtime.modules:
            runtime.modules[source] = _module(runtime, kernel, source)
        module, name = runtime.modules[source], kernel.name.encode()
        function = runtime.kernels[kernel, values] = driver_api.new_handle(
            "cuModuleGetFunction", module, name
        )
    return function


def launch(
    runtime: Runtime,
    kernel: Kernel,
    values: tuple[object, ...],
    blocks: int,
    *arguments: DeviceBuffer | int | None,
) -> None:
    """Queue `kernel`, specialised on `values`, on this thread's stream."""
    if blocks:
        function = runtime.kernels.get((kernel, values)) or _load(runtime, kernel, values)
        words = [x.pointer if isinstance(x, DeviceBuffer) else x or 0 for x in arguments]
        memories = [x.owner for x in arguments if isinstance(x, DeviceBuffer)]
        runtime.queue(lambda on: driver_api.launch(function, blocks, THREADS, on, words), memories)


def blocks_for(work: int, per_block: int) -> int:
    return -(-work // per_block)


def int64(bits: int) -> int:
    """64 bits as the signed number that a launch takes."""
    return bits - (1 << 64) if bits >> 63 > 0 else bits


def divisor(d: int) -> tuple[int, int]:
    """The kernels' `Divisor`."""
    return d, int64((2**64 - 1) // d)
