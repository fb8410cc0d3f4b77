"""A cache key for a user's function, which covers everything that Numba compiles into it.

Numba treats captured variables, globals and modules' attributes as constants. So two functions may
share machine code only if their code and all of those values are equal.
"""

from __future__ import annotations

import dis
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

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


def fingerprint(function: Any) -> object:
    if type(function) is not FunctionType:
        return _Identity(function)
    code, scope = function.__code__, function.__globals__
    names = names_in(code)
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).items()]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    used = [(name, _key(scope[name], names.attributes)) for name in names.globals if name in scope]
    return code, tuple([_key(x, names.attributes) for x in values]), frozenset(used)


class Names(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]


@lru_cache(256)
def names_in(code: CodeType) -> Names:
    """The names that `code` and its inner functions read."""
    steps = list(dis.get_instructions(code))
    inner = [names_in(x) for x in code.co_consts if type(x) is CodeType]
    globals_ = frozenset(x.argval for x in steps if x.opname == "LOAD_GLOBAL")
    attributes = frozenset(x.argval for x in steps if x.opname in ("LOAD_ATTR", "LOAD_METHOD"))
    return Names(
        globals_.union(*[x.globals for x in inner]),
        attributes.union(*[x.attributes for x in inner]),
    )


def _key(x: Any, attributes: frozenset[str], outer: tuple[Any, ...] = ()) -> object:
    """`outer` lists the modules through which `x` was reached, since modules may form a cycle."""
    kind = type(x)
    if kind in (int, bool, str, bytes):
        return kind, x
    if kind in (float, complex, slice, range):
        return kind, repr(x)  # unlike ==, this tells 0.0 from -0.0 and finds NaN equal to NaN
    if isinstance(x, ModuleType):
        if x.__name__ in _CONSTANT_MODULES or x in outer:
            return x
        names = sorted(attributes & vars(x).keys())
        return x, tuple([(name, _key(vars(x)[name], attributes, (*outer, x))) for name in names])
    if isinstance(x, tuple):
        return kind, tuple([_key(each, attributes, outer) for each in x])
    if isinstance(x, (np.ndarray, np.generic)):
        layout = x.dtype, x.shape, x.strides
        if x.nbytes <= _MOST_COPIED_BYTES and x.flags.forc:
            return kind, layout, x.tobytes()
        return _Identity(x), layout, x.__array_interface__["data"]
    if isinstance(x, np.dtype):
        return kind, x
    return _Identity(x)
