"""The `RaggedArray` methods that treat each row as a time series: diff, fill and rolling."""

from __future__ import annotations

from datetime import timedelta
from typing import Any, Literal

import numpy as np

from ..ops import series
from ..ops.rolling import rolling
from .base import Base, D, E, Self, unwrap


class Series(Base[D, E]):
    __slots__ = ()

    def diff(self: Self, *, axis: int | None = None) -> Self:
        """The differences ``row[1:] - row[:-1]``. Each non-empty row becomes one item shorter.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).diff()
        RaggedArray([[5], [], [-4, 7]], dtype=int64)
        """
        return self._like(series.diff(self._nested, axis))

    def fill_forward(self: Self, missing: Any = None, *, axis: int | None = None) -> Self:
        """Replace each missing item with the nearest valid item before it in its row.

        By default, NaN and NaT are missing. If you pass the mask ``missing``, only the items where
        it is true are replaced. An item with no valid item before it in its row is unchanged.

        >>> ragged.array([[2, np.nan], [np.nan, 1]]).fill_forward().tolist()
        [[2.0, 2.0], [nan, 1.0]]
        """
        return self._like(series.fill_gaps(self._nested, unwrap(missing), axis, False))

    def fill_backward(self: Self, missing: Any = None, *, axis: int | None = None) -> Self:
        """As :meth:`fill_forward`, using the nearest valid item after the gap.

        >>> a = ragged.array([[2, -1], [-1, 1]])
        >>> a.fill_backward(a < 0).tolist()
        [[2, -1], [1, 1]]
        """
        return self._like(series.fill_gaps(self._nested, unwrap(missing), axis, True))

    def rolling(
        self: Self,
        size: float | timedelta | np.timedelta64,
        op: Literal["sum", "mean", "min", "max", "count"],
        *,
        by: Any = None,
        axis: int | None = None,
    ) -> Self:
        """For each item, apply ``op`` to the window of up to ``size`` items that ends there.

        A value affects only the windows that hold it. NaN is not skipped, so to leave it out of a
        sum, apply ``numpy.nan_to_num`` first. ``"count"`` gives the number of items in each window,
        NaN included. Time and memory do not grow with ``size``.

        >>> a = ragged.array([[2, 7], [], [5, 1, 8]])
        >>> a.rolling(2, "sum")
        RaggedArray([[2, 9], [], [5, 6, 9]], dtype=int64)

        ``by`` gives each item a number or a time, and must be sorted within each row, with no NaN
        or NaT. The window of item ``i`` then holds each item ``j <= i`` for which
        ``by[j] > by[i] - size``. So it never holds a later item, even one with the same ``by``. For
        times, ``size`` is a duration from NumPy, ``datetime`` or pandas, in any unit. Integers and
        times are compared exactly, and floats in float64.

        With ``by``, the compiled host kernels take the same time for any ``size``. On the NumPy
        back end, on the GPU and with PyTorch tensors, each doubling of the longest window costs one
        more pass over the data.

        >>> day = ragged.array([[1, 30], [], [1, 2, 8]])
        >>> a.rolling(7, "sum", by=day)
        RaggedArray([[2, 7], [], [5, 6, 9]], dtype=int64)
        >>> a.rolling(np.timedelta64(1, "W"), "count", by=day.astype("datetime64[D]"))
        RaggedArray([[1, 1], [], [1, 2, 2]], dtype=int64)
        """
        return self._like(rolling(self._nested, size, op, unwrap(by), axis))
