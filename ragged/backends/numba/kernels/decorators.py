"""Decorators for the helper functions that kernels call, and queries about the target CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from llvmlite import binding
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])
Compiled: TypeAlias = Callable[..., Any]

OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,  # no kernel allocates
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}


def inlined(function: F) -> F:
    """Let kernels call `function`, and inline it at every call."""
    return cast(F, register_jitable(forceinline=True, **OPTIONS)(function))


def not_inlined(function: F) -> F:
    """Let kernels call `function` without inlining it. This suits code that rarely runs.

    The function must also begin with ``prevent_inlining(0)``, or LLVM may still inline it.
    """
    return cast(F, register_jitable(forceinline=False, **OPTIONS)(function))


def in_any_order(function: F) -> F:
    """Like `inlined`, but the compiler may reorder the function's floating-point additions."""
    return cast(F, register_jitable(forceinline=True, fastmath={"reassoc"}, **OPTIONS)(function))


def contracted(function: F) -> F:
    """Like `inlined`, but the compiler may fuse a multiplication with the addition after it."""
    return cast(F, register_jitable(forceinline=True, fastmath={"contract"}, **OPTIONS)(function))


def keeps_the_gil(kernel: F) -> F:
    """Mark a kernel that must hold the GIL to read Python objects. Other kernels release it."""
    kernel.keeps_the_gil = True  # type: ignore[attr-defined]
    return kernel


def target_cpu() -> tuple[str, str]:
    """Return the name and features of the CPU to compile for. Numba's settings override them."""
    name, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return binding.get_host_cpu_name() if name is None else name, features


def has_wide_registers() -> bool:
    """Return whether the target CPU has the 512-bit registers of AVX-512."""
    return "+avx512f" in target_cpu()[1]
