"""Finding the user's call: to name it in an error, or to warn once at its line."""

from __future__ import annotations

import inspect
import os
import sys
import warnings
from typing import Any

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep

_BETWEEN = ("torch", "numpy", "contextlib")  # their frames can lie between two of the package's

# This set records the warnings already issued. Python's own record is not enough, because Python
# clears it whenever any library changes the warning filters.
_given: set[tuple[Any, ...]] = set()


def warn_at(message: str, filename: str, line: int, frame: Any = None) -> None:
    """Issue a `UserWarning` at this line, unless the line has already caused the same warning."""
    # The code object tells apart the lines typed at a prompt, which share a file name and number.
    key = (message, filename, line, frame and frame.f_code)
    if key not in _given and (message, filename, line, None) not in _given:
        module = frame.f_globals.get("__name__", filename) if frame else filename
        warnings.warn_explicit(message, UserWarning, filename, line, module)
        _given.add(key)  # not reached if warnings are errors, so that every call raises


def warn_caller(message: str, skipped: tuple[str, ...] = (PACKAGE_FOLDER,)) -> None:
    """Warn at the nearest calling line that is outside the `skipped` folders."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(skipped):
        frame = frame.f_back
    warn_at(message, frame.f_code.co_filename, frame.f_lineno, frame)


def public_call() -> str:
    """The name of the function or method by which the caller's code entered the package."""
    frame: Any = sys._getframe(1)
    name = "This call"
    while frame is not None:
        code = frame.f_code
        if code.co_filename.startswith(PACKAGE_FOLDER):
            # A dispatcher, such as `__torch_function__`, has the function as an argument.
            given = frame.f_locals.get("function") or frame.f_locals.get("ufunc")
            # A generated method is a closure, which may hold the method's name.
            is_closure = code.co_flags & inspect.CO_NESTED
            own = str(frame.f_locals.get("name") or "_") if is_closure else code.co_name
            found = getattr(given, "__name__", own)
            if found[0] not in "_<" or found.endswith("__"):
                name = found
        elif frame.f_globals.get("__name__", "").partition(".")[0] not in _BETWEEN:
            break
        frame = frame.f_back
    return name
