"""Lays out rows step by step in time, for recurrent layers.

The rows are sorted from longest to shortest, so those that are still running come first at every
step. A *stage* is a range of steps that a layer runs as one dense batch, starting from the states
that the stage before it left. Length classes would instead repeat the early steps for each class,
on batches too small to be efficient.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from .memory import from_host


class TimeSteps:
    """The stages for rows of these `lengths`. Empty rows are in no stage.

    Each stage may have up to `spare_slots` of padding, after the rows that end within it. With
    none, the layout is that of a ``PackedSequence``.
    """

    def __init__(self, lengths: np.ndarray, device: torch.device, spare_slots: int) -> None:
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        self.shapes = _stages(lengths[order], spare_slots)
        """The number of steps and of rows in each stage."""
        steps, rows = np.array(self.shapes).T
        self.batch_sizes = np.repeat(rows, steps)
        """The number of slots at each step."""
        step_starts = np.cumsum(self.batch_sizes) - self.batch_sizes
        ranks = np.zeros_like(lengths)
        ranks[order] = np.arange(len(order))
        ends, item_ranks = np.cumsum(lengths), np.repeat(ranks, lengths)
        items = np.arange(len(item_ranks))
        times = items - np.repeat(ends - lengths, lengths), np.repeat(ends - 1, lengths) - items

        def tensor(indices: np.ndarray) -> Tensor:
            return from_host(indices, device)

        self.order = tensor(order)
        """The rows that are not empty, longest first."""
        self.slots = [tensor(step_starts[time] + item_ranks) for time in times]
        """The slot of each item, for reading the rows forwards and for reading them backwards."""
        self.last_slots = tensor(step_starts[lengths[order] - 1] + ranks[order])
        """The slot of the last step of each row in `order`."""
        self.size = int(self.batch_sizes.sum())

    def lay_out(self, values: Tensor, direction: int = 0) -> Tensor:
        """The items in their slots, with zeros for padding."""
        empty = values.new_zeros((self.size, values.shape[1]))
        return empty.index_copy_(0, self.slots[direction], values)

    def stages(self, laid_out: Tensor) -> list[Tensor]:
        """A ``(steps, rows, features)`` view for each stage."""
        pieces = laid_out.split([steps * rows for steps, rows in self.shapes])
        return [x.unflatten(0, shape) for x, shape in zip(pieces, self.shapes, strict=True)]


def _stages(lengths: np.ndarray, spare_slots: int) -> list[tuple[int, int]]:
    if not len(lengths):
        return [(1, 0)]  # a layer still has to run once, to give the shape of its result
    stops, ending = np.unique(lengths, return_counts=True)
    shapes, start, stop, rows, ended, padding = [], 0, 0, len(lengths), 0, 0
    for next_stop, count in zip(stops.tolist(), ending.tolist(), strict=True):
        padding += ended * (next_stop - stop)
        if padding > spare_slots:
            shapes.append((stop - start, rows))
            start, rows, ended, padding = stop, rows - ended, 0, 0
        stop, ended = next_stop, ended + count
    return [*shapes, (stop - start, rows)]
