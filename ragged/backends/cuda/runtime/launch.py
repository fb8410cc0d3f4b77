"""Compiling kernels on first use, and the one function that launches them."""

from __future__ import annotations

import itertools
import re
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from ctypes import addressof, c_char_p, c_size_t
from pathlib import Path
from typing import Any, NamedTuple

from ....basics.signature_cache import by_signature
from ....errors import DeviceError
from ... import kernel_cache
from ..buffer import DeviceBuffer
from .compilers import OPTIONS, find_compiler
from .work_queue import Runtime

THREADS = 256  # in each block

_FOLDER = Path(__file__).parent.parent / "kernels"
_compiling = threading.Lock()
_LaunchOptions: Any = c_char_p * 5
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 0  # CU_LAUNCH_PARAM_*

loading: set[object] = set()
"""Holds a token for each open `loading_kernels` block, so it is true inside any of them."""


class Kernel(NamedTuple):
    """A CUDA function in the kernels folder. Each of its arguments is passed as an int64.

    The file is compiled once for each combination of macro values, and each build is a *variant*.
    `varying` and `companions` list what batches of other sizes may need, so that `preload` can load
    it in advance.
    """

    file: str
    name: str
    settings: tuple[str, ...] = ()  # the names of the macros, whose values come with each launch
    varying: Mapping[str, tuple[object, ...]] = {}  # all values of the macros that depend on size
    companions: tuple[str, ...] = ()  # the functions in the file that may run beside this one


def source_of(kernel: Kernel, values: Sequence[object]) -> str:
    """The text to compile. Includes are expanded, so the text alone can key the disk cache."""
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
    """Return the path of the cached binary for `source`.

    The path does not depend on the compiler, so a machine with a full cache needs none.
    """
    return (
        kernel_cache.folder() / f"cuda-{architecture}" / kernel_cache.fingerprint(source, OPTIONS)
    )


def _compile(runtime: Runtime, kernel: Kernel, source: str) -> tuple[bytes, int]:
    """Compile and load `source`. Return its cubin and the module's handle."""
    compiler = find_compiler()
    cubin = compiler.compile(source, kernel.file, runtime.architecture)
    try:
        return cubin, runtime.new_handle("cuModuleLoadData", cubin)
    except DeviceError as error:
        if mismatch := compiler.newer_than_driver():
            runtime.wait_until_idle()  # raises if the cause is an earlier fault, and not the cubin
            raise DeviceError(f"The driver refused a compiled kernel. {mismatch}") from error
        raise


def _load_module(runtime: Runtime, kernel: Kernel, source: str) -> int:
    path = cache_file(source, runtime.architecture)
    if cached := kernel_cache.read(path):
        with suppress(DeviceError):  # this driver may be older than the compiler that made it
            return runtime.new_handle("cuModuleLoadData", cached)
    cubin, module = _compile(runtime, kernel, source)
    kernel_cache.write(path, cubin)
    return module


def _load(runtime: Runtime, kernel: Kernel, values: tuple[object, ...]) -> int:
    """Return the handle of one variant of `kernel`, compiling and loading it if necessary."""
    key = kernel.file, kernel.name, values
    if key not in runtime.kernels:
        source = source_of(kernel, values)
        with _compiling:
            if source not in runtime.modules:
                runtime.modules[source] = _load_module(runtime, kernel, source)
            runtime.kernels[key] = runtime.new_handle(
                "cuModuleGetFunction", runtime.modules[source], kernel.name.encode()
            )
    return runtime.kernels[key]


def preload(runtime: Runtime, kernel: Kernel, values: tuple[object, ...]) -> None:
    """Load this variant of `kernel`, and the variants and companions that other sizes need."""
    choices = [
        kernel.varying.get(name, (value,))
        for name, value in zip(kernel.settings, values, strict=True)
    ]
    for variant in itertools.product(*choices):
        for name in (kernel.name, *kernel.companions):
            _load(runtime, kernel._replace(name=name), variant)


@by_signature
def _argument_format(count: int) -> tuple[Callable[..., bytes], c_size_t]:
    """The function that packs `count` int64 arguments, and their size in bytes."""
    return struct.Struct(f"{count}q").pack, c_size_t(8 * count)


def launch(
    runtime: Runtime,
    kernel: Kernel,
    values: tuple[object, ...],
    blocks: int,
    *arguments: DeviceBuffer | int | None,
) -> None:
    """Queue `kernel`, compiled with the macro `values`, on this thread's stream.

    Nothing runs if `blocks` is 0. Callers pass that for an empty batch instead of returning early,
    so that `loading_kernels` learns of the kernel even then.
    """
    if loading:
        preload(runtime, kernel, values)
    if not blocks:
        return
    key = kernel.file, kernel.name, values
    function = runtime.kernels.get(key) or _load(runtime, kernel, values)
    words, memories = [], []
    for argument in arguments:
        if isinstance(argument, DeviceBuffer):
            words.append(argument.pointer)
            memories.append(argument.owner)
        else:
            words.append(argument or 0)
    pack, size = _argument_format(len(words))
    options = _LaunchOptions(_BUFFER_POINTER, pack(*words), _BUFFER_SIZE, addressof(size), _END)
    runtime.queue(
        "cuLaunchKernel", memories, function, blocks, 1, 1, THREADS, 1, 1, 0,
        after_stream=(None, options),
    )  # fmt: skip


def blocks_for(work: int, per_block: int) -> int:
    """``work / per_block``, rounded up."""
    return -(-work // per_block)


def int64(bits: int) -> int:
    """Reinterpret an unsigned 64-bit number as the signed one that `launch` can pack."""
    return bits - (1 << 64) if bits >> 63 > 0 else bits


def divisor(d: int) -> tuple[int, int]:
    """The fields of the kernels' `Divisor` struct, which divides by `d` with a multiplication."""
    return d, int64((2**64 - 1) // d)
