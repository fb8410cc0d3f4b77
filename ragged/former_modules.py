"""The names that some modules had in earlier releases.

A pickle names each class and function by the module that defined it. Registering the former names
keeps those pickles loading, such as one of a `Varlen` or of ``functools.partial(ragged.take)``.
"""

from __future__ import annotations

import importlib
import sys

_CURRENT_NAMES = {
    "ragged": {
        "batching": "api.batch_plans",
        "files": "api.io",
        "functions": "api.functions",
        "importing": "api.convert",
        "lod": "arrays.lod",
        "methods": "arrays",
        "methods.exporting": "arrays.export",
        "methods.moving": "arrays.move",
        "methods.numpy_api": "arrays.numpy_api",
        "methods.ordering": "arrays.sort",
        "methods.reducing": "arrays.reduce",
        "methods.selecting": "arrays.select",
        "methods.series": "arrays.series",
        "primitives.host_choice": "primitives.numba_policy",
        "primitives.place": "primitives.devices",
        "ragged_array": "arrays.ragged_array",
        "tables": "api.group_by",
        "warming": "api.warm_up",
    },
    "ragged.torch": {"creating": "from_rows", "loading": "collation"},
}


def register(package: str) -> None:
    """Make the former modules of `package` importable. The package calls this when it loads."""
    for former, current in _CURRENT_NAMES[package].items():
        sys.modules[f"{package}.{former}"] = importlib.import_module(f"{package}.{current}")
