"""The methods that treat each row as a series."""

from __future__ import annotations

from typing import Any, Literal

from ..ops import series
from .base import Base, D, E, Self, unwrap


class Series(Base[D, E]):
    __slots__ = ()

    def diff(self: Self, *, axis: int | None = None) -> Self:
        """``row[1:] - row[:-1]``, so each row with items is one shorter.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).diff()
        RaggedArray([[5], [], [-4, 7]], dtype=int64)
        """
        return self._like(series.diff(self._nested, axis))

    def fill_forward(self: Self, missing: Any = None, *, axis: int | None = None) -> Self:
        """Replace each NaN, NaT or ``missing`` item with the nearest valid item before it.

        If ``missing`` is given, it alone says which items to replace. An item with no valid item
        before it in its row is unchanged.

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
        self: Self, size: int, op: Literal["sum", "mean", "min", "max"], *, axis: int | None = None
    ) -> Self:
        """Reduce the window of up to ``size`` items that ends at each item.

        Time and memory do not grow with ``size``, and a value affects only its own windows.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).rolling(2, "sum")
        RaggedArray([[2, 9], [], [5, 6, 9]], dtype=int64)
        """
        return self._like(series.rolling(self._nested, size, op, axis))
