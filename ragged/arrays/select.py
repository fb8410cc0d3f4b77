"""The `RaggedArray` methods that index, slice and split rows, and that number their items."""

from __future__ import annotations

import builtins
from typing import Any, overload

from ..ops import combinations, move, positions, split_merge
from ..ops.indexing import along_axis, by_index, by_slice, getitem
from ..ops.plan_cache import planned_once
from .base import Base, D, E, Self, unwrap


class Selecting(Base[D, E]):
    __slots__ = ()

    @overload
    def __getitem__(self: Self, key: builtins.slice | Base[Any, Any]) -> Self: ...
    @overload
    def __getitem__(self, key: Any) -> E: ...
    def __getitem__(self, key: Any) -> Any:
        """Index as NumPy and lists would. ``a[i]`` and ``a[i:j]`` are views of ``data``.

        A ragged mask keeps the items of each row where it is true. A ragged array of integers
        selects items from the corresponding rows:
        ``[[row[j] for j in js] for row, js in zip(a, key)]``. A ragged key with fewer levels than
        the array selects whole sub-rows. A dense array of integers always selects whole rows, even
        if it has the shape ``(rows, 1)`` that ``argmax`` gives with ``keepdims``. To select one
        item from each row, use :meth:`pick`.

        >>> a = ragged.array([[2, 7], [], [5, 1, 8]])
        >>> a[[2, 0]].tolist(), a[:, 1:].tolist(), a[a > 4].tolist()
        ([[5, 1, 8], [2, 7]], [[7], [], [1, 8]], [[7], [], [5, 8]])
        >>> a[[0, 2], [1, -1]]
        array([7, 8])
        """
        parts = tuple(map(unwrap, key)) if type(key) is tuple else unwrap(key)
        return self._result(getitem.index(self._nested, parts, key))

    def take(self, indices: Any) -> E:
        """The rows at ``indices``.

        With ragged ``indices``, the rows are grouped as the indices are. See :func:`ragged.take`.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).take([-1, 0])
        RaggedArray([[5, 1, 8], [2, 7]], dtype=int64)
        """
        selection = planned_once(by_index.take, self._nested, unwrap(indices), indices)
        return self._result(selection.apply(self._nested.data))

    def slice(
        self: Self,
        start: Any = None,
        stop: Any = None,
        step: int | None = None,
        *,
        axis: int | None = None,
    ) -> Self:
        """Slice each row: ``[row[start:stop:step] for row in self]``.

        ``start`` and ``stop`` may each be one integer, or one for each row.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).slice([0, 0, 1], -1)
        RaggedArray([[2], [], [1]], dtype=int64)
        """
        return self._like(
            by_slice.slice_rows(self._nested, unwrap(start), unwrap(stop), step, axis)
        )

    def head(self: Self, n: Any, *, axis: int | None = None) -> Self:
        """The first ``n`` items of each row, or the whole row if it is shorter.

        ``n`` is one integer, or one for each row.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).head(1)
        RaggedArray([[2], [], [5]], dtype=int64)
        """
        return self._like(by_slice.head(self._nested, unwrap(n), axis))

    def tail(self: Self, n: Any, *, axis: int | None = None) -> Self:
        """The last ``n`` items of each row, or the whole row if it is shorter.

        ``n`` is one integer, or one for each row. Unlike ``row[-0:]``, an ``n`` of 0 keeps nothing.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).tail([0, 1, 2])
        RaggedArray([[], [], [1, 8]], dtype=int64)
        """
        return self._like(by_slice.tail(self._nested, unwrap(n), axis))

    def repeat(self: Self, counts: Any) -> Self:
        """Repeat each outermost row. ``counts`` is one integer, or one for each row.

        >>> ragged.array([[2, 7], [], [5]]).repeat([2, 1, 0])
        RaggedArray([[2, 7], [2, 7], []], dtype=int64)
        """
        return self._selected(by_index.repeat(self._nested, unwrap(counts)))

    def flatten(self, axis: int | None = None) -> E:
        """Merge the ragged ``axis`` into the axis before it, without copying the data.

        With no ``axis``, the result is the flat ``data``.

        >>> a = ragged.array([[[2, 7], []], [[5], [1, 8]]])
        >>> a.flatten(1).tolist(), a.flatten(2).tolist()
        ([[2, 7], [], [5], [1, 8]], [[2, 7], [5, 1, 8]])
        """
        return self._result(split_merge.flatten(self._nested, axis))

    def chunk(self: Self, size: int, step: int | None = None, *, axis: int | None = None) -> Self:
        """Cut each row into pieces of at most ``size`` items. The result has one more level.

        With ``step``, pieces begin every ``step`` items, until one reaches the row's end. The items
        are copied only if ``step`` differs from ``size``, because the pieces overlap or leave gaps.

        >>> a = ragged.array([[2, 7], [], [5, 1, 8]])
        >>> a.chunk(2).tolist(), a.chunk(2, step=1).tolist()
        ([[[2, 7]], [], [[5, 1], [8]]], [[[2, 7]], [], [[5, 1], [1, 8]]])
        """
        return self._like(split_merge.chunk(self._nested, size, step, axis))

    def split(self: Self, starts: Any, *, axis: int | None = None) -> Self:
        """Cut each row into pieces, starting a new piece wherever the mask ``starts`` is true.

        ``starts`` is ragged, with one flag for each item. A row's first item always begins a piece,
        and an empty row has no pieces. The result has one more level, and the data is not copied.

        >>> a = ragged.array([[2, 7], [], [5, 1, 8]])
        >>> a.split(a > 6).tolist()
        [[[2], [7]], [], [[5, 1], [8]]]
        """
        return self._like(split_merge.split(self._nested, unwrap(starts), axis))

    def pick(
        self, index: Any, fill: Any = None, *, wrap: bool = True, axis: int | None = None
    ) -> E:
        """Select ``row[index]`` from each row.

        ``index`` is one integer, one for each row, or a ragged array. A ragged ``index`` lists any
        number of positions for each row, and the result has the row lengths of ``index``. An index
        that is out of range raises ``IndexError``, or gives ``fill`` if one was passed. A negative
        index counts from the row's end. With ``wrap=False`` it is out of range, so that -1 can mean
        "no match".

        >>> a = ragged.array([[2, 7], [], [5, 1, 8]])
        >>> a.pick(a.argmin(axis=1, fill=0), fill=-1)
        array([ 2, -1,  1])
        >>> a.pick(ragged.array([[1, -1], [0], []]), fill=0, wrap=False)
        RaggedArray([[7, 0], [0], []], dtype=int64)
        """
        return self._result(along_axis.pick(self._nested, unwrap(index), unwrap(fill), wrap, axis))

    def windows(
        self: Self, size: int, *, start: int = 0, fill: Any = 0, axis: int | None = None
    ) -> Self:
        """Replace item ``t`` of each row with the window ``row[t + start : t + start + size]``.

        Positions before the row's start or after its end hold ``fill``. The window becomes the
        first item axis. On an outer ragged axis, it becomes a new level.

        >>> ragged.array([[2, 7], [], [5]]).windows(3, start=-1)
        RaggedArray([[[0, 2, 7], [2, 7, 0]], [], [[0, 5, 0]]], dtype=int64)
        """
        return self._like(move.windows(self._nested, size, start, unwrap(fill), axis))

    def combinations(self: Self, n: int = 2, *, axis: int | None = None) -> tuple[Self, ...]:
        """The combinations of ``n`` items from each row, as ``itertools.combinations`` gives them.

        The result is ``n`` arrays: the first item of each combination, the second, and so on. ``n``
        is at most 64. For indices, call this method on the result of :meth:`positions`. If the
        result would not fit in memory, the method raises ``MemoryError`` before computing it.

        >>> x, y = ragged.array([[2], [5, 1, 8]]).combinations()
        >>> x.tolist(), y.tolist()
        ([[], [5, 5, 1]], [[], [1, 8, 8]])
        """
        return tuple(map(self._like, combinations.combinations(self._nested, n, axis)))

    def positions(self: Self, *, axis: int | None = None) -> Self:
        """Each item's index in its row.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).positions()
        RaggedArray([[0, 1], [], [0, 1, 2]], dtype=int64)
        """
        return self._like(positions.positions(self._nested, axis))

    def row_ids(self: Self, *, axis: int | None = None) -> Self:
        """The index of each item's row, counted across the whole array.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).row_ids()
        RaggedArray([[0, 0], [], [2, 2, 2]], dtype=int64)
        """
        return self._like(positions.row_ids(self._nested, axis))
