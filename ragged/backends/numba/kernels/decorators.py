"""Decorators for the functions that kernels call, and what kernels know of the target CPU."""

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
    return cast(F, register_jitable(forceinline=True, **OPTIONS)(function))


def called(function: F) -> F:
    """For rare cases, whose code should stay out of the caller. Begin it with `keep_apart`."""
    return cast(F, register_jitable(forceinline=False, **OPTIONS)(function))


def in_any_order(function: F) -> F:
    """As `inlined`, and the compiler may reorder the function's floating-point additions."""
    return cast(F, register_jitable(forceinline=True, fastmath={"reassoc"}, **OPTIONS)(function))


def contracted(function: F) -> F:
    """As `inlined`, and the compiler may fuse a multiplication with the addition after it."""
    return cast(F, register_jitable(forceinline=True, fastmath={"contract"}, **OPTIONS)(function))


def target_cpu() -> tuple[str, str]:
    """The name and the features of the CPU to compile for, which Numba's settings may override."""
    name, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return binding.get_host_cpu_name() if name is None else name, features


def has_wide_registers() -> bool:
    return "+avx512f" in target_cpu()[1]
