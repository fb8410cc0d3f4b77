"""Gives the Python loop Numba's rules of arithmetic, so that both loops give the same results.

NumPy keeps ``0 + row[i]`` in the row's dtype, where a sum of uint8 items soon wraps. Numba treats
Python's numbers as int64 and float64, computes on integer scalars in 64 bits, and raises an error
when a scalar is divided by zero. `promoting` converts an array or a scalar to a subclass that does
the same, and whatever is computed from it is of such a subclass too.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_DIVISIONS = ("truediv", "floordiv", "mod")
_SHIFTS = ("lshift", "rshift")
_BINARY = ("add", "sub", "mul", "pow", "and", "or", "xor", *_DIVISIONS, *_SHIFTS)


def promoting(x: Any) -> Any:
    if type(x) is np.ndarray:
        return x.view(_Array)
    subclass = _SUBCLASSES.get(type(x))
    return x if subclass is None else subclass(x)


def _plain(x: Any) -> Any:
    """Undo `promoting`, and give a Python number the dtype that Numba gives it."""
    if type(x) is _Array:
        return x.view(np.ndarray)
    if type(x) is int and not -(2**63) <= x < 2**63:
        return np.uint64(x % 2**64)
    base = _BASES.get(type(x))
    return x if base is None else base(x)


def _apply_ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    options = {k: tuple(map(_plain, x)) if k == "out" else _plain(x) for k, x in options.items()}
    operands = [*map(_plain, inputs)]
    # An integer scalar widens neither an array of floats nor an array that is changed in place.
    if "out" in options or any(type(x) is np.ndarray and x.dtype.kind == "f" for x in operands):
        operands = [int(x) if isinstance(x, np.signedinteger) else x for x in operands]
    return promoting(getattr(ufunc, method)(*operands, **options))


def _on_plain(name: str) -> Callable[..., Any]:
    """Return an array method that keeps NumPy's own arithmetic in its inner steps."""
    return lambda x, *rest, **options: promoting(getattr(_plain(x), name)(*rest, **options))


class _Array(np.ndarray[Any, Any]):
    __array_ufunc__ = _apply_ufunc
    mean, var, std = map(_on_plain, ("mean", "var", "std"))

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        return promoting(
            super().__array_function__(function, (), (*map(_plain, arguments),), options)
        )

    def __pow__(self, exponent: Any) -> Any:  # type: ignore[override]
        return np.power(self, exponent)  # NumPy's shortcut for squares would skip the promotion

    def __getitem__(self, key: Any) -> Any:
        return promoting(super().__getitem__(key))

    def __iter__(self) -> Iterator[Any]:
        return map(promoting, self.view(np.ndarray))


def _binary(name: str, reflected: bool) -> Callable[[Any, Any], Any]:
    apply = getattr(operator, f"__{name}__")

    def method(self: Any, other: Any) -> Any:
        a, b = map(_plain, (other, self) if reflected else (self, other))
        if name in _DIVISIONS and isinstance(a, np.number) and isinstance(b, np.number) and not b:
            raise ZeroDivisionError("division by zero")
        kinds = "".join(x.dtype.kind if isinstance(x, np.generic) else "O" for x in (a, b))
        if kinds in ("ii", "iu", "ui", "uu") and name != "truediv":
            unsigned = kinds[0] == "u" if name in _SHIFTS else kinds == "uu"
            a, b = (x.astype(np.uint64 if unsigned else np.int64) for x in (a, b))
        elif name == "pow" and kinds in ("fi", "fu"):
            b = type(a)(b)
        return promoting(apply(a, b))

    return method


_METHODS: dict[str, Any] = {
    **{f"__{name}__": _binary(name, False) for name in _BINARY},
    **{f"__r{name}__": _binary(name, True) for name in _BINARY},
    "__abs__": lambda x: promoting(abs(_plain(x))),
    "__neg__": lambda x: 0 - x if isinstance(x, np.signedinteger) else promoting(-_plain(x)),
    "__array_ufunc__": _apply_ufunc,
}
_SUBCLASSES: dict[type, Any] = {
    base: type(base.__name__, (base,), _METHODS)
    for base in {np.dtype(code).type for code in "bhilqBHILQfd"}
}
_BASES: dict[type, Any] = {int: np.int64, float: np.float64}
_BASES |= {subclass: base for base, subclass in _SUBCLASSES.items()}
