"""A cache key for a user's function, which covers everything that Numba compiles into it.

Numba treats captured variables, globals and modules' attributes as constants. So two functions may
share machine code only if their code and all of those values are equal.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# Numba copies a contiguous array of up to this many bytes into the machine code. It reads any other
# array where it is (`make_constant_array` in numba/core/base.py).
_MOST_COPIED_BYTES = 10**6
_CONSTANT_MODULES = ("numpy", "math", "cmath", "numba")


class _Identity:
    """Compares an object by identity, and keeps it alive so that its id is not reused."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Identity and other.value is self.value


def fingerprint(function: Any) -> Hashable:
    if type(function) is not FunctionType:
        return _Identity(function)
    code, scope = function.__code__, function.__globals__
    names = names_in(code)
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).items()]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    return code, tuple([_key(x, names) for x in values]), _keys_in(scope, names)


@lru_cache(256)
def names_in(code: CodeType) -> tuple[str, ...]:
    """The names of the globals and attributes that `code` and its inner functions use."""
    inner = [name for x in code.co_consts if type(x) is CodeType for name in names_in(x)]
    return tuple({*code.co_names, *inner})


def _keys_in(scope: dict[str, Any], names: tuple[str, ...], outer: tuple[Any, ...] = ()) -> Any:
    return tuple([(name, _key(scope[name], names, outer)) for name in names if name in scope])


def _key(x: Any, names: tuple[str, ...], outer: tuple[Any, ...] = ()) -> Hashable:
    """`outer` lists the modules through which `x` was reached, since modules may form a cycle."""
    kind = type(x)
    if kind in (int, bool, str, bytes):
        return kind, x
    if kind in (float, complex, slice, range):
        return kind, repr(x)  # unlike ==, this tells 0.0 from -0.0 and finds NaN equal to NaN
    if isinstance(x, ModuleType):
        is_covered = x.__name__ in _CONSTANT_MODULES or x in outer
        return x if is_covered else (x, _keys_in(vars(x), names, (*outer, x)))
    if isinstance(x, tuple):
        return kind, tuple([_key(each, names, outer) for each in x])
    if isinstance(x, (np.ndarray, np.generic)):
        layout = x.dtype, x.shape, x.strides
        if x.nbytes <= _MOST_COPIED_BYTES and x.flags.forc:
            return kind, layout, x.tobytes()
        return _Identity(x), layout, x.__array_interface__["data"]
    if isinstance(x, np.dtype):
        return kind, x
    return _Identity(x)
