"""Groups rows of equal length into matrices, so that NumPy's own functions apply along axis 1.

The groups need no padding, and are few: ``n`` items allow at most ``sqrt(2 * n)`` row lengths.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...basics.layouts import HUGE

_GROUP_BYTES = 1 << 19  # so that a group stays in cache

Runner = Callable[[Callable[[Any], object], Sequence[Any]], None]


def in_turn(function: Callable[[Any], object], tasks: Sequence[Any]) -> None:
    """Call `function` on each task in this thread, with NumPy's warnings silenced."""
    with np.errstate(all="ignore"):
        for task in tasks:
            function(task)


class Group(NamedTuple):
    """Rows that all have one `length`: their indices, and where each starts in the data."""

    rows: np.ndarray
    starts: np.ndarray
    length: int

    def _every_window(self, data: np.ndarray) -> np.ndarray:
        """Return a view whose entry ``i`` is ``data[i : i + length]``."""
        shape = (len(data) - self.length + 1, self.length, *data.shape[1:])
        return np.ndarray(shape, data.dtype, data, 0, (data.nbytes // len(data), *data.strides))

    def read(self, data: np.ndarray) -> np.ndarray:
        """Return the rows as an array of shape ``(rows, length, *item_shape)``.

        The result may be a view of `data`, so the caller must not change it.
        """
        if len(self.starts) == 1:
            return data[None, self.starts[0] : self.starts[0] + self.length]
        return self._every_window(data)[self.starts]

    def write(self, out: np.ndarray, matrix: np.ndarray) -> None:
        self._every_window(out)[self.starts] = matrix


def by_length(
    data: np.ndarray, offsets: np.ndarray, longer_than: int = 0, at_most: int = HUGE
) -> list[Group]:
    """Group the rows whose length is above `longer_than` and up to `at_most`.

    The longest rows come first, so that threads finish at about the same time.
    """
    lengths = offsets[1:] - offsets[:-1]
    rows = np.flatnonzero((lengths > longer_than) & (lengths <= at_most))
    if not len(rows) or not data.size:
        return []
    lengths = lengths[rows]
    # The narrowest dtype lets NumPy use its radix sort, which takes integers of up to 16 bits.
    order = lengths.astype(np.min_scalar_type(lengths.max())).argsort(kind="stable")
    rows, lengths = rows[order], lengths[order]
    starts, item = offsets[rows], data.nbytes // len(data)
    groups = []
    for low, high in pairwise([0, *(np.flatnonzero(np.diff(lengths)) + 1).tolist(), len(rows)]):
        length = lengths.item(low)
        most = max(1, _GROUP_BYTES // (length * item))
        parts = [slice(i, min(i + most, high)) for i in range(low, high, most)]
        groups += [Group(rows[part], starts[part], length) for part in parts]
    return groups[::-1]
