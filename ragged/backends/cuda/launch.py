"""Compiling kernels on first use, and the one function that launches them."""

from __future__ import annotations

import hashlib
import re
import shutil
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import DeviceError
from .. import kernel_cache
from .buffer import DeviceBuffer
from .runtime import Runtime, require_nvcc

THREADS = 256
# No fused multiply-add, so that elementwise results round as NumPy's do.
OPTIONS = ("-std=c++17", "-fmad=false", "-diag-suppress=177")

_FOLDER = Path(__file__).parent / "kernels"
_compiling = threading.Lock()


class Kernel(NamedTuple):
    """A kernel that takes one struct of 8-byte fields, so that every argument is an int64."""

    file: str
    name: str
    settings: tuple[str, ...] = ()  # macros, whose values come with each launch


def source_of(kernel: Kernel, values: Sequence[object]) -> str:
    """The text to compile. With an #include left in it, PyCUDA would run nvcc on cache hits."""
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


def _compile(source: str, architecture: str) -> Any:
    require_nvcc()
    from pycuda.compiler import SourceModule, get_nvcc_version

    def build(folder: Path | bool) -> Any:
        return SourceModule(
            source, options=list(OPTIONS), no_extern_c=True, arch=architecture, cache_dir=folder
        )

    key = "\n".join([source, architecture, get_nvcc_version("nvcc"), *OPTIONS])
    cached = kernel_cache.folder() / hashlib.sha256(key.encode()).hexdigest()[:32]
    if cached.is_dir():
        return build(cached)
    # PyCUDA writes its cache in place, where another process could read half a file. So it gets
    # a private folder, which is then renamed.
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        private = Path(tempfile.mkdtemp(dir=cached.parent))
    except OSError:
        return build(False)
    try:
        module = build(private)
        with suppress(OSError):  # another process was first
            private.rename(cached)
        return module
    finally:
        shutil.rmtree(private, ignore_errors=True)


def _load(runtime: Runtime, kernel: Kernel, values: tuple[object, ...], count: int) -> Any:
    source = source_of(kernel, values)
    with _compiling:
        if source not in runtime.modules:
            try:
                runtime.modules[source] = _compile(source, runtime.architecture)
            except runtime.driver.CompileError as error:
                raise DeviceError(
                    f"nvcc could not compile {kernel.file} for {runtime.architecture}. Check that "
                    f"the CUDA toolkit supports this GPU and the C++ compiler on PATH.\n{error}"
                ) from error
        function = runtime.modules[source].get_function(kernel.name).prepare("q" * count)
        return runtime.kernels.setdefault((kernel, values), function)


def launch(
    runtime: Runtime,
    kernel: Kernel,
    values: tuple[object, ...],
    blocks: int,
    *arguments: DeviceBuffer | int | None,
) -> None:
    """Queue `kernel`, specialised on `values`, on the legacy default stream."""
    if blocks:
        words = [x.pointer if isinstance(x, DeviceBuffer) else x or 0 for x in arguments]
        with runtime:
            function = runtime.kernels.get((kernel, values))
            if function is None:
                function = _load(runtime, kernel, values, len(arguments))
            function.prepared_call((blocks, 1), (THREADS, 1, 1), *words)


def blocks_for(work: int, per_block: int) -> int:
    return -(-work // per_block)


def int64(bits: int) -> int:
    """64 bits as the signed number that a launch takes."""
    return bits - (1 << 64) if bits >> 63 > 0 else bits


def divisor(d: int) -> tuple[int, int]:
    """The kernels' `Divisor`."""
    return d, int64((2**64 - 1) // d)
