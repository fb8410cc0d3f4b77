"""Keeping ``torch.compile`` out of the package, without importing PyTorch.

It would trace our NumPy calls as if they were PyTorch's. Told to skip them, it breaks the graph.
"""

from __future__ import annotations

import pkgutil
import sys
from typing import Any


class _Watcher:
    """Sees every import, finds nothing, and waits for the compiler to have loaded its rules."""

    done = False

    def find_spec(self, *_: Any) -> None:
        if not self.done and (skip := getattr(sys.modules.get(_RULES), "add", None)):
            self.done, package = True, sys.modules[__name__.partition(".")[0]]
            for part in pkgutil.iter_modules(package.__path__):
                if part.name not in _TRACED:
                    skip(f"{package.__name__}.{part.name}")


_TRACED = ("torch", "dispatch", "functions")  # they lead to RaggedTensor's operators
_RULES = "torch._dynamo.trace_rules"


def stay_out_of_graphs() -> None:
    watcher = _Watcher()
    watcher.find_spec()
    if not watcher.done:
        sys.meta_path.insert(0, watcher)
