"""What a back end provides. Each of `numpy`, `numba` and `cuda` is a module of this shape.

Arguments are checked before they get here, and all buffers of a call live in one place.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .dtypes import DType
from .rows import Buffer, First, Plan, Rows


class Backend(Protocol):
    def remap(
        self, out: Rows, source: Rows, first: First, step: int, rest: np.ndarray | None
    ) -> None:
        """``out[r][t] = source[r][j] if 0 <= j < L else rest``, where ``j = first + step * t``.

        `step` is 1 or -1. `rest` is a fill that broadcasts to an item, or ``KEEP``, or ``None``
        if every ``j`` is in range. `out` is packed, or a `grid` in either layout. Packed
        rows that are too long for a grid wider than one item have a `limit`.
        """

    def interleave(self, out: Buffer, out_offsets: Buffer | None, parts: Sequence[Rows]) -> None:
        """``out[r] = parts[0][r] + parts[1][r] + ...``, packed. Also writes any `out_offsets`.

        A part is packed, or has a `width` and a `pitch`.
        """

    def gather(self, data: Buffer, indices: Buffer) -> Buffer:
        """``data[indices]``, for 1-D indices in ``0 .. len(data) - 1``."""

    def plan_lengths(self, lengths: Buffer) -> Plan:
        """Rows of these lengths, which must not be negative."""

    def plan_spans(self, starts: Buffer, stops: Buffer, limit: int) -> Plan:
        """Rows ``[start:stop]``, which must have ``0 <= start <= stop <= limit``."""

    def plan_rows(self, offsets: Buffer, indices: Buffer, holes: bool) -> Plan:
        """Rows by index. A negative one counts from the end or, with `holes`, is an empty row."""

    def plan_slices(
        self, offsets: Buffer, start: Buffer | int, stop: Buffer | int, step: int
    ) -> Plan:
        """Python's slice of each row."""

    def extremes(self, values: Buffer) -> tuple[int, int]:
        """The least and the greatest of one or more int64 values."""

    def nonzero(self, flags: Buffer, count: int | None = None) -> Buffer:
        """Indices of the true flags. Knowing their `count` saves a wait."""

    def searchsorted(self, values: Buffer, keys: Buffer) -> Buffer:
        """For each key, how many of the sorted `values` are less."""

    def reduce(self, op: str, data: Buffer, offsets: Buffer, dtype: DType) -> Buffer:
        """One item of `dtype` for each row.

        `op` is sum, prod, logsumexp, min, max, argmin or argmax. The first three give their
        identity for an empty row, and the rest any value. `dtype` is NumPy's result type for `op`;
        for sum it may also be float64 for integers, or float32 for the half types.
        """

    def scan(self, op: str, data: Buffer, offsets: Buffer, dtype: DType, discount: float) -> Buffer:
        """Running results in each row. `op` is sum, prod or, for floats, discounted."""

    def softmax(self, data: Buffer, offsets: Buffer, log: bool) -> Buffer:
        """Of each row of floats."""

    def sort(
        self, data: Buffer, offsets: Buffer, longest: int, descending: bool, indices: bool
    ) -> Buffer:
        """Each row of scalars in stable order with NaN last, or the `indices` that make it so."""

    def bincount(self, keys: Buffer, weights: Buffer | None, size: int) -> Buffer:
        """``numpy.bincount``, for keys in ``0 .. size - 1``."""
