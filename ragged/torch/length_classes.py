"""Pads rows of similar length together, so that any dense layer can run on ragged tensors.

A *class* is a set of rows that are padded to one width, and go through a layer in one call. Padding
is a small share of each class, so time and memory follow the rows' own needs. The classes depend
only on the lengths, so they are planned once for a batch and reused by every layer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import numpy as np
import torch
from torch import Tensor

from ..core.level import Level
from .memory import from_host


class Policy(NamedTuple):
    """How much padding to accept in order to make fewer calls."""

    growth: float  # the ratio of the longest row of a class to its shortest
    unpadded_from: float  # rows this long share a class only with rows of the same length
    spare_slots: int  # two classes are merged if that adds at most this much padding


ON_THE_CPU = Policy(1.2, 128, 32)
ON_A_GPU = Policy(1.25, float("inf"), 4096)  # there, a call costs as much as far more padding
_COPY_COST = 0.5  # of padding and unpadding an item, as a share of what a layer spends on a slot
_MOST_PLANS_FOR_A_LEVEL = 8


class LengthClasses:
    """The classes for some ragged *operands*, which have equally many innermost rows.

    Rows share a class only if they are of similar length in every operand. Empty rows never share
    one with other rows, and are padded to a width of 1.
    """

    def __init__(self, levels: Sequence[Level], device: torch.device, policy: Policy) -> None:
        lengths = np.stack([level.host_lengths() for level in levels], axis=1)
        classes = _classify(lengths, policy)
        self.device = device
        self.counts = [len(rows) for rows in classes]
        self.lengths = [lengths[rows] for rows in classes]
        """For each class, the length of each of its rows in each operand."""
        self.longest: list[list[int]] = [x.max(axis=0, initial=0).tolist() for x in self.lengths]
        """For each class, the longest length in each operand."""
        self._order = np.concatenate(classes)
        self._tensors: dict[Any, Any] = {}

    def widths(self, operand: int = 0) -> list[int]:
        return [max(longest[operand], 1) for longest in self.longest]

    def pad(self, values: Tensor, operand: int = 0) -> list[Tensor]:
        """An operand's flat data as one zero-padded ``(rows, width, *item)`` for each class.

        They are views of `values` if no row needs padding or changes its place.
        """
        shapes = list(zip(self.counts, self.widths(operand), strict=True))
        sizes = [count * width for count, width in shapes]
        if (routes := self._routes(operand)) is not None:
            values = _move(values, *routes)
        pieces = values.split(sizes) if len(sizes) > 1 else [values]
        return [x.unflatten(0, shape) for x, shape in zip(pieces, shapes, strict=True)]

    def unpad(self, padded: Sequence[Tensor], operand: int = 0) -> Tensor:
        """The inverse of `pad`. The items may have another shape."""
        flat = _joined([x.flatten(0, 1) for x in padded])
        routes = self._routes(operand)
        return flat if routes is None else _move(flat, *routes[::-1])

    def masks(self, operand: int = 0) -> list[Tensor | None]:
        """For each class, where its real items are, or None if it has no padding. Do not modify."""
        if (key := ("masks", operand)) not in self._tensors:
            masks = [
                np.arange(width) < lengths[:, operand, None]
                for lengths, width in zip(self.lengths, self.widths(operand), strict=True)
            ]
            flat = self._tensor(np.concatenate([mask.ravel() for mask in masks]))
            with torch.inference_mode(False):
                self._tensors[key] = [
                    None if mask.all() else piece.view(mask.shape)
                    for mask, piece in zip(masks, flat.split([x.size for x in masks]), strict=True)
                ]
        return self._tensors[key]

    def split_rows(self, dense: Tensor) -> Sequence[Tensor]:
        """A tensor with one entry for each row, as one tensor for each class."""
        order = self._row_indices(inverse=False)
        return (dense if order is None else dense.index_select(0, order)).split(self.counts)

    def join_rows(self, parts: Sequence[Tensor]) -> Tensor:
        """The inverse of `split_rows`."""
        places = self._row_indices(inverse=True)
        return _joined(parts) if places is None else _joined(parts).index_select(0, places)

    def _row_indices(self, inverse: bool) -> Tensor | None:
        if (key := ("rows", inverse)) not in self._tensors:
            indices = np.argsort(self._order) if inverse else self._order
            is_sorted = np.array_equal(indices, np.arange(len(indices)))
            self._tensors[key] = None if is_sorted else self._tensor(indices)
        return self._tensors[key]

    def _routes(self, operand: int) -> tuple[_Route, _Route] | None:
        """The routes to the slots of all classes and back, or None if all items stay in place."""
        if (key := ("routes", operand)) not in self._tensors:
            widths = np.repeat(self.widths(operand), self.counts)
            starts, lengths = np.empty_like(widths), np.empty_like(widths)
            starts[self._order] = np.cumsum(widths) - widths
            lengths[self._order] = np.concatenate(self.lengths)[:, operand]
            moves = starts - (np.cumsum(lengths) - lengths)
            if moves.any() or lengths.sum() != widths.sum():
                slots = np.repeat(moves, lengths) + np.arange(lengths.sum())
                items = np.full(widths.sum(), -1)
                items[slots] = np.arange(len(slots))
                self._tensors[key] = (
                    _Route(self._tensor(items.clip(0)), self._tensor(np.flatnonzero(items < 0))),
                    _Route(self._tensor(slots), None),
                )
            else:
                self._tensors[key] = None
        return self._tensors[key]

    def _tensor(self, array: np.ndarray) -> Tensor:
        with torch.inference_mode(False):  # autograd could not save an inference tensor later
            return from_host(array, self.device)


@dataclass(frozen=True)
class _Route:
    sources: Tensor  # for each position of the result, the position to read
    blanks: Tensor | None  # the positions that are padding


class _Move(torch.autograd.Function):
    """Pads or unpads along `route`. The gradient takes the route `back`.

    So both passes are gathers. ``index_copy`` is slower, and autograd keeps its input alive.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(values: Tensor, route: _Route, back: _Route) -> Tensor:
        if not len(values):
            return values.new_zeros((len(route.sources), *values.shape[1:]))
        moved = values.index_select(0, route.sources)
        return moved if route.blanks is None else moved.index_fill_(0, route.blanks, 0)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.routes = inputs[1:]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        return _move(gradients[0], *ctx.routes[::-1]), None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        return _move(tangents[0], *ctx.routes)


_move: Callable[..., Tensor] = _Move.apply


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


def _classify(lengths: np.ndarray, policy: Policy) -> list[np.ndarray]:
    """The rows of each class. `lengths` has a column for each operand."""
    if not len(lengths):
        return [np.arange(0)]  # a layer still has to run once, to give the shape of its result
    steps = np.ceil(np.log(lengths + 0.5) / np.log(policy.growth)).astype(np.int64)
    is_unpadded = lengths >= policy.unpadded_from
    keys = np.where(is_unpadded, lengths + steps, steps)
    order = np.lexsort((*keys.T[::-1], *(lengths > 0).T))
    edges = [0, *(np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1), len(order)]
    widths = np.maximum.reduceat(lengths[order], edges[:-1]).tolist()

    merged: list[tuple[int, int, list[int]]] = []  # the start and stop in `order`, and the widths
    for (start, stop), own in zip(pairwise(edges), widths, strict=True):
        if merged:
            first, _, before = merged[-1]
            wider = list(map(max, before, own))
            added = (stop - first) * sum(wider)
            added -= (start - first) * sum(before) + (stop - start) * sum(own)
            is_alike = list(map(bool, before)) == list(map(bool, own))
            is_cheap = added <= policy.spare_slots * len(own)
            if is_alike and is_cheap and max(wider) < policy.unpadded_from:
                merged[-1] = first, stop, wider
                continue
        merged.append((start, stop, own))
    # Padding any row means copying all of them. Among long rows, that costs more than a few calls.
    calls_saved, copy_cost = len(lengths) - len(merged), lengths[is_unpadded].sum() * _COPY_COST
    if calls_saved < len(merged) and calls_saved * policy.spare_slots < copy_cost and lengths.all():
        return list(np.arange(len(lengths))[:, None])
    # In this order, rows that are each alone in their class need no copy.
    return sorted([np.sort(order[start:stop]) for start, stop, _ in merged], key=lambda x: x[0])


_plans: WeakKeyDictionary[Level, dict[Any, LengthClasses]] = WeakKeyDictionary()


def length_classes(operands: Sequence[Any], policy: Policy | None = None) -> LengthClasses:
    """The classes for these ragged tensors. This waits for a GPU if only it has their offsets."""
    levels, device = [t._rows()[-1] for t in operands], operands[0].device
    if len({level.count for level in levels}) > 1:
        counts = " and ".join(str(level.count) for level in levels)
        raise ValueError(f"The ragged tensors must have equally many rows, not {counts}.")
    policy = policy or (ON_THE_CPU if device.type == "cpu" else ON_A_GPU)
    if any([level.live for level in levels]):
        return LengthClasses(levels, device, policy)
    plans, key = _plans.setdefault(levels[0], {}), (device, policy, *map(ref, levels[1:]))
    if (plan := plans.get(key)) is None:
        if len(plans) >= _MOST_PLANS_FOR_A_LEVEL:
            plans.clear()
        plan = plans[key] = LengthClasses(levels, device, policy)
    return plan
