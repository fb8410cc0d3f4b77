"""The `RaggedArray` methods that sort, search and count within rows."""

from __future__ import annotations

from typing import Any, Literal, overload

from ..basics.call_sites import warn_caller
from ..basics.sort_flag import flag_and_axis
from ..ops import search, sort
from .base import Base, D, E, Self, unwrap


class Ordering(Base[D, E]):
    __slots__ = ()

    def sort(self: Self, descending: int = False, *, axis: int | None = None) -> Self:
        """Return a new array with each row sorted. The items must be scalars.

        The sort is stable, and puts NaN last in both ascending and descending order.

        Pass ``descending`` and ``axis`` by keyword, because PyTorch takes the axis first. A 0 or 1
        passed by position is read as ``descending``, with a warning, and any other integer as the
        axis. The same applies to :meth:`argsort`, and to ``largest`` in :meth:`topk`.

        >>> ragged.array([[7, 2], [], [5, 1, 8]]).sort()
        RaggedArray([[2, 7], [], [1, 5, 8]], dtype=int64)
        """
        if type(descending) is not bool:
            descending, axis = flag_and_axis("sort", descending, axis, warn_caller)
        return self._like(sort.sort(self._nested, bool(descending), axis))

    def argsort(self: Self, descending: int = False, *, axis: int | None = None) -> Self:
        """The indices that sort each row, so that ``a[a.argsort()]`` is ``a.sort()``.

        >>> ragged.array([[7, 2], [], [5, 1, 8]]).argsort(descending=True)
        RaggedArray([[0, 1], [], [2, 0, 1]], dtype=int64)
        """
        if type(descending) is not bool:
            descending, axis = flag_and_axis("argsort", descending, axis, warn_caller)
        return self._like(sort.sort(self._nested, bool(descending), axis, indices=True))

    def topk(
        self: Self, k: Any, largest: int = True, *, axis: int | None = None
    ) -> tuple[Self, Self]:
        """The ``k`` largest values of each row, and their indices.

        With ``largest=False``, they are the smallest. A row with fewer than ``k`` items gives all
        of its items.

        >>> values, indices = ragged.array([[7], [], [5, 1, 8]]).topk(2)
        >>> values.tolist(), indices.tolist()
        ([[7], [], [8, 5]], [[0], [], [2, 0]])
        """
        if type(largest) is not bool:
            largest, axis = flag_and_axis("topk", largest, axis, warn_caller)
        values, indices = sort.topk(self._nested, unwrap(k), bool(largest), axis)
        return self._like(values), self._like(indices)

    def shuffle(self: Self, seed: int, *, axis: int | None = None) -> Self:
        """Put the items of each row in a random order.

        The order depends only on ``seed`` and the offsets, so it is the same on every back end.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).shuffle(0).sort()
        RaggedArray([[2, 7], [], [1, 5, 8]], dtype=int64)
        """
        return self._like(sort.shuffle(self._nested, seed, axis))

    @overload
    def unique(
        self: Self, return_counts: Literal[False] = False, *, axis: int | None = None
    ) -> Self: ...
    @overload
    def unique(
        self: Self, return_counts: Literal[True], *, axis: int | None = None
    ) -> tuple[Self, Self]: ...
    def unique(self, return_counts: bool = False, *, axis: int | None = None) -> Any:
        """The distinct values of each row, in sorted order. All NaNs count as one value.

        With ``return_counts``, the result is a pair: the values, and how often each occurs.

        >>> ragged.array([[7, 2, 7], []]).unique()
        RaggedArray([[2, 7], []], dtype=int64)
        """
        results = tuple(map(self._like, sort.unique(self._nested, return_counts, axis)))
        return results if return_counts else results[0]

    def unique_consecutive(self: Self, *, axis: int | None = None) -> Self:
        """Collapse each run of equal items to its first. NaNs count as equal.

        >>> ragged.array([[7, 7, 2, 7], [7]]).unique_consecutive()
        RaggedArray([[7, 2, 7], [7]], dtype=int64)
        """
        return self._like(sort.unique_consecutive(self._nested, axis))

    def run_lengths(self: Self, *, axis: int | None = None) -> Self:
        """The length of each run that :meth:`unique_consecutive` collapses.

        >>> ragged.array([[7, 7, 2, 7], [7]]).run_lengths()
        RaggedArray([[2, 1, 1], [1]], dtype=int64)
        """
        return self._like(sort.run_lengths(self._nested, axis))

    def searchsorted(
        self, values: Any, side: Literal["left", "right"] = "left", *, axis: int | None = None
    ) -> E:
        """The positions at which ``values`` would be inserted to keep each sorted row in order.

        ``values`` is a single value, one value for each row, or a ragged array with any number of
        values for each row. For an as-of lookup, pass ``side="right"``, subtract 1, and give the
        result to :meth:`pick` with a ``fill`` and ``wrap=False``, because -1 then means "no match".

        >>> ragged.array([[2, 7], [1, 5, 8]]).searchsorted(ragged.array([[7], [0, 6]]))
        RaggedArray([[1], [0, 2]], dtype=int64)
        """
        return self._result(search.searchsorted(self._nested, unwrap(values), side, axis))

    def isin(self: Self, other: Any, *, axis: int | None = None) -> Self:
        """Whether each item occurs in the corresponding row of ``other``.

        To search all of ``other`` instead, use ``numpy.isin``.

        >>> ragged.array([[2, 7], [7]]).isin(ragged.array([[7], [2, 1]])).tolist()
        [[False, True], [False]]
        """
        return self._like(search.isin_rows(self._nested, unwrap(other), axis))

    def find(self, value: Any, *, axis: int | None = None) -> E:
        """The index of the first ``value`` in each row, or the row's length if there is none.

        ``value`` is one item, or one for each row, in shape ``(rows, 1, *item)``.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).find(1)
        array([2, 0, 1])
        """
        return self._result(search.find(self._nested, unwrap(value), axis))

    def bincount(self, size: int, weights: Any = None, *, axis: int | None = None) -> E:
        """Count how often each integer from 0 to ``size - 1`` occurs in each row.

        With ragged ``weights``, each occurrence adds its weight instead of 1.

        >>> ragged.array([[2, 0, 2], []]).bincount(3)
        array([[1, 0, 2],
               [0, 0, 0]])
        """
        return self._result(sort.bincount(self._nested, size, unwrap(weights), axis))
