"""Keeping ``torch.compile`` out of the package, without importing PyTorch.

It would trace our NumPy calls as if they were PyTorch's. Told to skip them, it breaks the graph.
"""

from __future__ import annotations

import sys
from typing import Any


class _Watcher:
    """Sees every import, finds nothing, and waits for the compiler to have loaded its rules."""

    done = False

    def find_spec(self, *_: Any) -> None:
        if not self.done and (skip := getattr(sys.modules.get(_RULES), "add", None)):
            self.done = True
            skip(__name__.partition(".")[0])


_RULES = "torch._dynamo.trace_rules"


def stay_out_of_graphs() -> None:
    watcher = _Watcher()
    watcher.find_spec()
    if not watcher.done:
        sys.meta_path.insert(0, watcher)
