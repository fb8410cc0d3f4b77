"""Hashes of everything that a kernel's machine code depends on. They name its disk cache file.

Numba's own cache is not used: it checks only the file that defines a kernel, and it writes its
index without a lock.
"""

from __future__ import annotations

import os
import re
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import llvmlite
import numpy as np

from .. import kernel_cache
from . import machine_code

_HERE = Path(__file__).parent
_RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_HARMLESS_SETTINGS = ("NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER")


def _imported_files(path: Path, text: str) -> list[Path]:
    found = []
    for dots, module, names in _RELATIVE_IMPORT.findall(text):
        base = path.parents[len(dots) - 1].joinpath(*module.split("."))
        found += [base, *(base / name for name in re.findall(r"\w+", names))]
    return [file for x in found if (file := x.with_suffix(".py")).is_file()]


def read_sources(module: str) -> str:
    """Hash a module in ``kernels``, the compiler, and the package's files that they import."""
    texts: dict[Path, str] = {}
    waiting = [_HERE / "kernels" / f"{module}.py", _HERE / "compiler.py"]
    while waiting:
        if (path := waiting.pop()) not in texts:
            texts[path] = path.read_text(encoding="utf-8")
            waiting += _imported_files(path, texts[path])
    return kernel_cache.fingerprint(*texts.values())


sources = cache(read_sources)
"""The hash from this process's first call, which stays the same if the package is upgraded."""


@cache
def tools_and_cpu() -> str:
    numba = find_spec("numba")  # reading its version from its files saves importing it
    assert numba is not None and numba.origin is not None
    own = Path(numba.origin)
    numba_version = [file.read_bytes() for file in (own, *own.parent.glob("_version.py"))]
    settings = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith("NUMBA_") and name not in _HARMLESS_SETTINGS
    )
    tools = sys.version, np.__version__, numba_version, llvmlite.__version__
    return kernel_cache.fingerprint(tools, settings, machine_code.this_cpu())
