"""A level's offsets as a tensor, which is how a compiled graph takes and returns them."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import torch

from ..core.level import Level
from .memory import to_buffer, to_tensor
from .tensor_buffer import Tracked, is_traced

_tensors: WeakKeyDictionary[Level, dict[str, torch.Tensor]] = WeakKeyDictionary()
_levels: WeakValueDictionary[tuple[int, int], Level] = WeakValueDictionary()


def tensor_of(level: Level, device: str) -> torch.Tensor:
    """On the level's own memory, so no caller may see it."""
    if isinstance(offsets := level.on(device), Tracked):
        return offsets.tensor
    known = _tensors.setdefault(level, {})
    if device not in known:
        if torch.is_inference_mode_enabled():  # a later graph may save it for its backward pass
            with torch.inference_mode(False):
                return tensor_of(level, device)
        known[device] = tensor = to_tensor(offsets)  # type: ignore[arg-type]
        _levels[tensor.data_ptr(), level.count] = level
    return known[device]


def levels_of(offsets: Any, items: int, seen: dict[int, Level]) -> tuple[Level, ...]:
    """For offsets that a graph is working on, or has returned."""
    levels: list[Level] = []
    for tensor in reversed(offsets):
        if is_traced(tensor):
            level = seen.setdefault(id(tensor), Level(Tracked(tensor), items))
        else:
            level = _levels.get((tensor.data_ptr(), len(tensor) - 1)) or Level(
                to_buffer(tensor), items
            )
        levels.insert(0, level)
        items = level.count
    return tuple(levels)
