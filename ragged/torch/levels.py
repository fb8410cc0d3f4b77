"""Converts between a `Level` and a tensor of its offsets.

A compiled graph can take and return only tensors, so a `RaggedTensor` holds its offsets both ways.
"""

from __future__ import annotations

from functools import partial
from typing import Any
from weakref import ref

import torch

from ..core.level import Level
from .memory import to_buffer, to_tensor
from .tensor_buffer import Tracked, is_traced

# Entries are removed when their level is freed. The weakref module's dictionaries would do the same
# at several times the cost, which every new batch pays.
offset_tensors: dict[
    tuple[int, str], tuple[torch.Tensor, ref[Level]]
] = {}  # by level id and device
_levels: dict[tuple[int, int], ref[Level]] = {}  # by the tensor's address and the number of rows


def _forget(tensor_key: tuple[int, str], level_key: tuple[int, int], _: Any) -> None:
    offset_tensors.pop(tensor_key, None)
    _levels.pop(level_key, None)


def tensor_of(level: Level, device: str) -> torch.Tensor:
    """The level's offsets on `device`, as the same tensor object on every call.

    The tensor shares the level's memory, so it must never be given to a user, who could change it.
    """
    tensor_key = id(level), device
    if (known := offset_tensors.get(tensor_key)) is not None:
        return known[0]
    if isinstance(offsets := level.on(device), Tracked):
        return offsets.tensor
    if torch.is_inference_mode_enabled():  # autograd could not save an inference tensor later
        with torch.inference_mode(False):
            return tensor_of(level, device)
    tensor = to_tensor(offsets)  # type: ignore[arg-type]
    level_key = tensor.data_ptr(), level.count
    _levels[level_key] = weak_level = ref(level, partial(_forget, tensor_key, level_key))
    return offset_tensors.setdefault(tensor_key, (tensor, weak_level))[0]


def levels_of(offsets: Any, items: int, traced_levels: dict[int, Level]) -> tuple[Level, ...]:
    """The levels for offset tensors that a graph is tracing or has returned.

    `traced_levels` gives arguments of one call that share a traced tensor the same `Level`.
    """
    levels: list[Level] = []
    for tensor in reversed(offsets):
        if is_traced(tensor):
            level = traced_levels.setdefault(id(tensor), Level(Tracked(tensor), items))
        else:
            weak_level = _levels.get((tensor.data_ptr(), len(tensor) - 1))
            known = weak_level() if weak_level else None
            if known is not None and known.total == items:
                level = known
            else:  # on a GPU, a CUDA graph may have made the tensor, and will write it again
                level = Level(to_buffer(tensor), items, live=tensor.is_cuda)
        levels.insert(0, level)
        items = level.count
    return tuple(levels)
