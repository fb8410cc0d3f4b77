"""Kernels: compiled for each variant when the caller agrees to wait, and cached on disk.

Every argument is an int64, and an array arrives as its address. So one compilation serves every
shape, read-only or not, with no reference counts and no index wrap-around.

Numba's own cache is not used: it checks only the file that defines a kernel, and its index is
written without a lock.
"""

from __future__ import annotations

import inspect
import pickle
import re
import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core import cgutils, serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.extending import NativeValue, lower_cast, models, register_jitable, register_model, unbox

from .. import kernel_cache

F = TypeVar("F", bound=Callable[..., Any])
Compiled: TypeAlias = Callable[..., Any]

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_ANY_ARRAY = types.Array(types.uint8, 64, "C")  # NumPy's most axes

# Read now, so that an upgrade under a running process cannot file old code under its new name.
_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
_started = False


class _Argument(types.Type):  # type: ignore[misc]
    """An int, or an array's address."""

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == types.int64 else None


_ARGUMENT = _Argument("ragged_argument")


@register_model(_Argument)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Argument) -> None:
        super().__init__(manager, kind, cgutils.intp_t)


def _unbox(_: _Argument, value: Any, c: Any) -> Any:
    builder = c.builder
    with builder.goto_entry_block():
        room = builder.alloca(c.context.get_value_type(_ANY_ARRAY))  # `alloca_once` would zero it
    failed = c.pyapi.numba_array_adaptor(value, builder.bitcast(room, cgutils.voidptr_t))
    array = c.context.make_helper(builder, _ANY_ARRAY, ref=room)
    result = cgutils.alloca_once_value(builder, builder.ptrtoint(array.data, cgutils.intp_t))
    with builder.if_then(cgutils.is_not_null(builder, failed)):
        builder.store(c.pyapi.long_as_longlong(value), result)
    return NativeValue(builder.load(result), is_error=c.pyapi.c_api_error())


unbox(_Argument)(_unbox)
lower_cast(_Argument, types.Integer)(lambda context, builder, source, target, value: value)


def inlined(function: F) -> F:
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def called(function: F) -> F:
    """A helper for the rare cases. It should begin with `raw.keep_apart`."""
    return cast(F, register_jitable(forceinline=False, **_OPTIONS)(function))


def in_any_order(function: F) -> F:
    return cast(F, register_jitable(forceinline=True, fastmath={"reassoc"}, **_OPTIONS)(function))


def contracted(function: F) -> F:
    """A product and the sum that follows may round once, as one instruction."""
    return cast(F, register_jitable(forceinline=True, fastmath={"contract"}, **_OPTIONS)(function))


def compiler_is_started() -> bool:
    return _started


def start_compiler() -> None:
    """Have Numba fill its tables, which takes longer than compiling a kernel."""
    global _started
    with global_compiler_lock:
        cpu_target.typing_context.refresh()
        cpu_target.target_context.refresh()
    _started = True


class Kernel:
    """Decorates a function that builds a kernel from the constants of one variant.

    Calling it with those constants gives the compiled kernel, or raises `NotLoaded`.
    """

    def __init__(self, build: Callable[..., Compiled]) -> None:
        self.build = build
        self.loaded: dict[tuple[Hashable, ...], Compiled] = {}

    def __call__(self, *variant: Hashable) -> Compiled:
        try:
            return self.loaded[variant]
        except KeyError:
            pass
        raise NotLoaded(self, variant)


class NotLoaded(Exception):
    def __init__(self, kernel: Kernel, variant: tuple[Hashable, ...]) -> None:
        self.kernel, self.variant = kernel, variant

    @property
    def name(self) -> str:
        """It is the machine code's symbol too, so no two variants may share one."""
        build = self.kernel.build
        words = [build.__module__.rpartition(".")[2], build.__name__, *map(str, self.variant)]
        return re.sub(r"\W", "_", "_".join(words))

    def _path(self) -> Path:
        return kernel_cache.folder("NUMBA_CACHE_DIR") / _build_name() / self.name

    def load(self) -> bool:
        """Whether the kernel is there now, without compiling."""
        if self.variant not in self.kernel.loaded and (stored := kernel_cache.read(self._path())):
            with global_compiler_lock, suppress(Exception):  # compiling will do instead
                result = CompileResult._rebuild(cpu_target.target_context, *pickle.loads(stored))
                self._keep(result)
        return self.variant in self.kernel.loaded

    def compile(self) -> None:
        start_compiler()
        function = self.kernel.build(*self.variant)
        function.__name__ = function.__qualname__ = self.name
        names = inspect.signature(function).parameters
        signature, as_ints = (_ARGUMENT,) * len(names), dict.fromkeys(names, types.int64)
        with global_compiler_lock:
            compiled = numba.njit(signature, nogil=True, locals=as_ints, **_OPTIONS)(function)
            self._keep(result := compiled.overloads[signature], compiled)
            kernel_cache.write(self._path(), serialize.dumps(result._reduce()))

    def _keep(self, result: Any, *owners: Any) -> None:
        _machine_code.append((result, *owners))
        self.kernel.loaded[self.variant] = result.entry_point


_machine_code: list[Any] = []  # an entry point does not keep its own alive


@cache
def _machine() -> tuple[str, str, str]:
    """The target, the CPU and its features."""
    with global_compiler_lock:
        return cast(tuple[str, str, str], cpu_target.target_context.codegen().magic_tuple())


def has_wide_registers() -> bool:
    return "+avx512f" in _machine()[2]


@cache
def _build_name() -> str:
    """A name for everything that the machine code depends on."""
    tools = (sys.version, np.__version__, numba.__version__, llvmlite.__version__)
    return "numba-" + kernel_cache.fingerprint(_SOURCES, tools, _machine())
