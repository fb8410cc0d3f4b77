"""Runs a dense convolution or pooling layer along the ragged axis of ``(B, C, None)``.

Rows of similar length are padded together as a *length class*, and the layer runs once for each
class. Each row of the output is then cut to the length that the row would give alone.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...core.level import Level
from ..length_classes import Policy, length_classes
from ..levels import tensor_of

# Unlike attention, these layers take time linear in the padded width. So even long rows are padded
# together, which makes fewer calls.
_ON_THE_CPU = Policy(1.25, float("inf"), 512)

# Results with equal row lengths share one `Level` of offsets. Adding two such results then needs no
# comparison of offsets, and later layers reuse the cached length classes.
_levels_by_lengths: WeakValueDictionary[bytes, Level] = WeakValueDictionary()


def require_channels_first(name: str, t: Any) -> None:
    if t.ndim != 3 or t._moved_by != 1:
        advice = (
            "For (B, None, C), pass t.transpose(1, 2); for (B, None), pass t.unsqueeze(1)."
            if len(t._offsets) == 1
            else "Merge the outer ragged axes into the rows first, with t.flatten(0, 1)."
        )
        raise ValueError(f"{name} needs shape (B, C, None), not {t.shape}. {advice}")


def single(name: str, size: Any, least: int) -> int:
    """Check and return `size`, which PyTorch accepts as an integer or a sequence of one integer."""
    sizes = size if isinstance(size, (tuple, list)) else [size]
    if len(sizes) != 1 or operator.index(sizes[0]) < least:
        raise ValueError(f"{name} must be one integer of at least {least}, not {size}.")
    return operator.index(sizes[0])


def slide(
    t: Any,
    layer: Callable[[Tensor], Sequence[Tensor]],
    new_lengths: Callable[[np.ndarray], np.ndarray],
    valid_width: int,
    fill: float = 0,
) -> list[Any]:
    """Run `layer` on the rows of `t`, and return its outputs with rows cut to `new_lengths`.

    Rows are padded at the end with `fill`, which must not affect the output steps that are kept.
    `valid_width` is any input width that the layer accepts. Empty rows stay empty, as do rows with
    a new length below 1.
    """

    def kept(lengths: np.ndarray) -> np.ndarray:
        return np.where(lengths > 0, np.maximum(new_lengths(lengths), 0), 0)

    plan = length_classes([t], _ON_THE_CPU if t.is_cpu else None)
    masks = plan.masks() if fill else [None] * len(plan.counts)
    has_steps = kept(np.array(plan.longest)[:, 0]) > 0
    results = []
    for x, mask, is_used in zip(plan.pad(t._values), masks, has_steps, strict=True):
        if not is_used:  # a call with no rows still checks the arguments and gives the shape
            x = functional.pad(x[:0, :0], (0, 0, 0, valid_width))
        elif mask is not None:
            x = torch.where(mask[..., None], x, fill)
        results.append(layer(x.mT))

    level = _level_with(kept(t._rows()[0].host_lengths()), t._rows()[0])
    offsets = tensor_of(level, str(t.device))
    starts, first = [], 0
    for count, (result, *_) in zip(plan.counts, results, strict=True):
        starts.append(first + result.shape[2] * torch.arange(count, device=t.device))
        first += result.shape[0] * result.shape[2]
    moves = plan.join_rows(starts) - offsets[:-1]
    slots = torch.arange(level.total, device=t.device)
    if level.total:
        slots += moves.repeat_interleave(offsets.diff(), output_size=level.total)
    joined = [torch.cat([x.mT.flatten(0, 1) for x in each]) for each in zip(*results, strict=True)]
    return [t._of(x.index_select(0, slots), (offsets,), (level,), 1) for x in joined]


def _level_with(lengths: np.ndarray, source: Level) -> Level:
    if np.array_equal(lengths, source.host_lengths()):
        return source
    level = Level(np.concatenate([[0], np.cumsum(lengths)]), int(lengths.sum()))
    return _levels_by_lengths.setdefault(lengths.tobytes(), level)
