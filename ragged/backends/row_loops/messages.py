"""The errors of ``map_rows``, which name the row or the user's line of code."""

from __future__ import annotations

import inspect
import linecache
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_LONGEST_REASON = 300  # characters
_READ_ONLY = "Rows and captured arrays are read-only. To change one, copy it first."


def in_row(error: Exception, row: int) -> Exception:
    """Return a copy of `error` that names `row`.

    Its class is the same, or else the nearest base class that can be made from a message.
    """
    message = f"map_rows failed on row {row}: {str(error) or type(error).__name__}"
    named = Exception(message)
    for kind in type(error).__mro__:
        with suppress(Exception):  # a class may need other arguments, or ignore its message
            if issubclass(kind, Exception) and f"row {row}:" in str(copy := kind(message)):
                named = copy
                break
    named.__cause__ = error
    return named


def unsupported_result(what: object) -> TypeError:
    return TypeError(
        "The function given to map_rows must return a number, a bool or a time, an array or list "
        f"of those, or one tuple of such results, not {what}."
    )


def other_item_shape(shape: tuple[int, ...], first: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"The function returned items of shape {shape}, but of shape {first} for row 0. Only the "
        "first axis of a result may differ between rows."
    )


def require_callable_with(function: Callable[..., Any], count: int) -> None:
    """Raise an error if `function` has a signature that cannot take `count` arguments."""
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # some built-in functions have none
        return
    try:
        signature.bind(*range(count))
    except TypeError as error:
        raise TypeError(
            f"map_rows calls the function with {count} argument(s), but it takes {signature}: "
            f"{error}."
        ) from None


def cannot_compile(function: Callable[..., Any], error: Exception) -> TypeError:
    """Shorten Numba's report to the user's line of code and the reason."""
    report = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    place = ""
    if code := getattr(function, "__code__", None):
        file, location = code.co_filename, getattr(error, "loc", None)
        found = re.search(rf" (?:at|from) {re.escape(file)} \((\d+)\)", report)
        line = int(found[1]) if found else code.co_firstlineno
        if not found and location is not None and location.filename == file:
            line = location.line
        place = f'\n  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'
    name = getattr(function, "__name__", type(function).__name__)
    return TypeError(
        f"map_rows cannot compile {name} with Numba.{place.rstrip()}\n{_reason(report)}\n"
        "Use only the Python and NumPy features that Numba supports, or set "
        "RAGGED_HOST_BACKEND=numpy to run the function as plain Python."
    )


def _reason(report: str) -> str:
    if re.search(r">>> (setitem|i[a-z]+)\(readonly |Cannot modify readonly", report):
        return _READ_ONLY
    if report == "'NoneType' object has no attribute 'args'":  # how `row += 1` fails in Numba
        return f"It may change an array in place. {_READ_ONLY}"
    if found := re.search(r"Untyped global name '(\w+)'.*<class '([\w.]+)'>", report):
        if found[2] == "function":
            return f"Define {found[1]} inside the function, or decorate it with numba.njit."
        return f"Numba cannot read {found[1]}, which is a {found[2]}."
    if found := re.search(r"No implementation of function.*\s+>>> (.*)", report):
        return f"Numba does not support {found[1][:_LONGEST_REASON]}."
    lines = (x for x in map(str.strip, report.splitlines()) if x and not x.startswith("Failed in"))
    return next(lines, "").partition(" Raised from ")[0][:_LONGEST_REASON]
