"""Pickling, and what ``torch.load`` needs to accept a `RaggedTensor` with ``weights_only=True``.

Saved files name `rebuild` and this module, so neither may be renamed.
"""

from __future__ import annotations

import pickle
from typing import Any

import torch

from .wrap_arguments import Parts


def reduce(t: Any) -> Any:
    """Pickle as tensors, which a DataLoader's workers send through shared memory."""
    offsets = [torch.tensor(x) for x in t.lod]
    return rebuild, (type(t), t._values, offsets, int(t._moved_by), t._untyped)


def rebuild(kind: Any, values: Any, offsets: Any, moved_by: int, untyped: bool) -> Any:
    """Undo `reduce`. Everything is checked, because kernels trust it and a file may be damaged."""
    t = kind.from_lod(values, offsets)
    if moved_by not in range(-1 if len(t._offsets) == 1 else 0, t._values.ndim):
        raise pickle.UnpicklingError(f"The ragged axis of {t.shape} cannot move by {moved_by}.")
    t._moved_by, t._untyped = int(moved_by) or False, bool(untyped) and not t._values.numel()
    return t


def allow_loading(kind: Any) -> None:
    """Add the class, and the functions that rebuild it, to what ``torch.load`` accepts."""

    def get_constructor(owner: Any, name: str, *default: Any) -> Any:
        is_constructor = name == "from_lod" and isinstance(owner, type) and issubclass(owner, Parts)
        if is_constructor or getattr in torch.serialization.get_safe_globals():
            return getattr(owner, name, *default)
        raise pickle.UnpicklingError(
            "Unsupported global: GLOBAL getattr was not an allowed global by default."
        )

    torch.serialization.add_safe_globals([kind, rebuild])
    # Earlier releases saved ``getattr(RaggedTensor, "from_lod")``. Allowing the real getattr would
    # let any file run any code, so a function that gives only that constructor takes its name.
    if torch.__version__ >= "2.6":  # which added these pairs, and made weights_only the default
        torch.serialization.add_safe_globals(
            [
                (get_constructor, "builtins.getattr"),
                (kind.from_lod, "ragged.torch.RaggedTensor.from_lod"),
            ]
        )
