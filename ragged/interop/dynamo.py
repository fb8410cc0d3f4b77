"""Tells ``torch.compile`` not to trace this package, without importing PyTorch.

Its tracer, Dynamo, would translate the package's NumPy calls into PyTorch operations. When a module
is on Dynamo's skip list, a call into it breaks the graph and runs normally instead.
"""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Iterator
from typing import Any


class _ImportHook:
    """An import hook that adds the package to Dynamo's skip list once Dynamo has been imported.

    Python calls `find_spec` on each import. It always returns None, so imports are not affected.
    """

    done = False

    def find_spec(self, *_: Any) -> None:
        if not self.done and (skip := getattr(sys.modules.get(_RULES), "add", None)):
            self.done = True
            for module in _untraced_modules("ragged"):
                skip(module)


def _untraced_modules(package: str) -> Iterator[str]:
    """Yield the names of modules and subpackages that cover all of `package` except `_TRACED`."""
    for part in pkgutil.iter_modules(sys.modules[package].__path__, f"{package}."):
        if any(name.startswith(f"{part.name}.") for name in _TRACED):
            yield from _untraced_modules(part.name)
        elif part.name not in _TRACED:
            yield part.name


# Dynamo must trace these modules, because calls reach RaggedTensor's operators through them.
_TRACED = (
    "ragged.torch",
    "ragged.basics.overrides",
    "ragged.basics.sort_flag",
    "ragged.api.functions",
)
_RULES = "torch._dynamo.trace_rules"


def stay_out_of_graphs() -> None:
    """Add the package to Dynamo's skip list now, or as soon as Dynamo is imported."""
    hook = _ImportHook()
    hook.find_spec()
    if not hook.done:
        sys.meta_path.insert(0, hook)
