"""Keeping ``torch.compile`` out of the package, without importing PyTorch.

It would trace our NumPy calls as if they were PyTorch's. Told to skip them, it breaks the graph.
"""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Iterator
from typing import Any


class _Watcher:
    """Sees every import, finds nothing, and waits for the compiler to have loaded its rules."""

    done = False

    def find_spec(self, *_: Any) -> None:
        if not self.done and (skip := getattr(sys.modules.get(_RULES), "add", None)):
            self.done = True
            for module in _untraced_modules("ragged"):
                skip(module)


def _untraced_modules(package: str) -> Iterator[str]:
    for part in pkgutil.iter_modules(sys.modules[package].__path__, f"{package}."):
        if any(name.startswith(f"{part.name}.") for name in _TRACED):
            yield from _untraced_modules(part.name)
        elif part.name not in _TRACED:
            yield part.name


# These lead to RaggedTensor's operators.
_TRACED = ("ragged.torch", "ragged.basics.overrides", "ragged.api.functions")
_RULES = "torch._dynamo.trace_rules"


def stay_out_of_graphs() -> None:
    watcher = _Watcher()
    watcher.find_spec()
    if not watcher.done:
        sys.meta_path.insert(0, watcher)
