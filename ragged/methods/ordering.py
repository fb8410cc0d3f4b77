"""The methods that sort, search and count within rows."""

from __future__ import annotations

from typing import Any

from ..ops import order
from .base import Base, D, E, Self, unwrap


class Ordering(Base[D, E]):
    __slots__ = ()

    def sort(self: Self, descending: bool = False, *, axis: int | None = None) -> Self:
        """A new array with each row of scalars sorted. It is stable, with NaN last either way.

        >>> ragged.array([[7, 2], [], [5, 1, 8]]).sort()
        RaggedArray([[2, 7], [], [1, 5, 8]], dtype=int64)
        """
        return self._like(order.sort(self._nested, descending, axis))

    def argsort(self: Self, descending: bool = False, *, axis: int | None = None) -> Self:
        """The indices that sort each row, so that ``a[a.argsort()]`` is ``a.sort()``.

        >>> ragged.array([[7, 2], [], [5, 1, 8]]).argsort(descending=True)
        RaggedArray([[0, 1], [], [2, 0, 1]], dtype=int64)
        """
        return self._like(order.sort(self._nested, descending, axis, indices=True))

    def topk(self: Self, k: Any, *, axis: int | None = None) -> tuple[Self, Self]:
        """The ``k`` greatest values of each row, fewer in short rows, and their indices.

        >>> values, indices = ragged.array([[7], [], [5, 1, 8]]).topk(2)
        >>> values.tolist(), indices.tolist()
        ([[7], [], [8, 5]], [[0], [], [2, 0]])
        """
        values, indices = order.topk(self._nested, unwrap(k), axis)
        return self._like(values), self._like(indices)

    def unique(self: Self, *, axis: int | None = None) -> Self:
        """The distinct values of each row, sorted. NaNs count as one value.

        >>> ragged.array([[7, 2, 7], []]).unique()
        RaggedArray([[2, 7], []], dtype=int64)
        """
        return self._like(order.unique(self._nested, axis))

    def unique_consecutive(self: Self, *, axis: int | None = None) -> Self:
        """Collapse each run of equal items to its first. NaNs count as equal.

        >>> ragged.array([[7, 7, 2, 7], [7]]).unique_consecutive()
        RaggedArray([[7, 2, 7], [7]], dtype=int64)
        """
        return self._like(order.unique_consecutive(self._nested, axis))

    def find(self, value: Any, *, axis: int | None = None) -> E:
        """The index of the first match in each row, or the row's length if there is none.

        ``value`` is one item, or one for each row, in shape ``(rows, 1, *item)``.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).find(1)
        array([2, 0, 1])
        """
        return self._result(order.find(self._nested, unwrap(value), axis))

    def bincount(self, size: int, weights: Any = None, *, axis: int | None = None) -> E:
        """How often each of ``0 .. size - 1`` is in each row; with ragged ``weights``, their sum.

        >>> ragged.array([[2, 0, 2], []]).bincount(3)
        array([[1, 0, 2],
               [0, 0, 0]])
        """
        return self._result(order.bincount(self._nested, size, unwrap(weights), axis))
