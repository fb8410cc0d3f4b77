"""The `RaggedArray` methods that move items without arithmetic: reverse, shift, join and pad."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..ops import capacity, concat, move, pad
from ..typing import Side
from .base import Base, D, E, Self, unwrap


class Moving(Base[D, E]):
    __slots__ = ()

    def reverse(self: Self, *, axis: int | None = None) -> Self:
        """Reverse each row: ``[row[::-1] for row in self]``.

        As in the other methods that move items, ``axis`` is a ragged axis, by default the
        innermost.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).reverse()
        RaggedArray([[7, 2], [], [8, 1, 5]], dtype=int64)
        """
        return self._like(move.reverse(self._nested, axis))

    def concat(self: Self, *others: Any, axis: int | None = None) -> Self:
        """Join corresponding rows end to end: ``[x + y for x, y in zip(self, other)]``.

        An operand may also be a scalar, or dense with shape ``(rows or 1, width, *item)``. See
        :func:`ragged.concatenate` for the other axes.

        >>> a = ragged.array([[2, 7], [], [5, 1, 8]])
        >>> a.concat(ragged.array([[3], [4], []]), 99)
        RaggedArray([[2, 7, 3, 99], [4, 99], [5, 1, 8, 99]], dtype=int64)
        """
        return self._of(concat.concatenate([self._nested, *map(unwrap, others)], axis))

    def shift_left(self: Self, n: Any = 1, fill: Any = 0, *, axis: int | None = None) -> Self:
        """Move items towards the start: ``row[n:] + [fill] * min(n, len(row))``.

        ``n`` is one integer, or one for each row. ``fill`` may also have a value for each row, in
        shape ``(rows, 1, *item)``.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).shift_left(fill=-100)
        RaggedArray([[7, -100], [], [1, 8, -100]], dtype=int64)
        """
        return self._like(move.shift(self._nested, unwrap(n), unwrap(fill), axis, True))

    def shift_right(self: Self, n: Any = 1, fill: Any = 0, *, axis: int | None = None) -> Self:
        """Move items ``n`` places towards the end, keeping each row's length.

        ``fill`` takes the places at the start. The arguments are as in :meth:`shift_left`.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).shift_right([1, 1, 2])
        RaggedArray([[0, 2], [], [0, 0, 5]], dtype=int64)
        """
        return self._like(move.shift(self._nested, unwrap(n), unwrap(fill), axis, False))

    def last_valid(self, fill: Any = 0, *, axis: int | None = None) -> E:
        """The last item of each row: ``[row[-1] if row else fill for row in self]``.

        "Valid" means that the item is not padding. This method does not skip NaN.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).last_valid(fill=-1)
        array([ 7, -1,  8])
        """
        return self._result(move.end_item(self._nested, unwrap(fill), axis, True))

    def first_valid(self, fill: Any = 0, *, axis: int | None = None) -> E:
        """The first item of each row: ``[row[0] if row else fill for row in self]``.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).first_valid(fill=-1)
        array([ 2, -1,  5])
        """
        return self._result(move.end_item(self._nested, unwrap(fill), axis, False))

    def to_padded(
        self,
        length: int | Sequence[int | None] | None = None,
        *,
        fill: Any = 0,
        padding_side: Side | Sequence[Side] = "right",
        truncation_side: Side | Sequence[Side | None] | None = None,
        multiple_of: int = 1,
        time_major: bool = False,
    ) -> D:
        """Pad the rows with ``fill`` to one length, and return a dense ``[B, T, ...]`` array.

        With ``time_major``, the result is a C-contiguous ``[T, B, ...]`` array instead. ``B`` is
        the number of rows. ``T`` is ``length``, or by default the longest row's length, rounded up
        to a multiple of ``multiple_of``. A row longer than ``length`` is an error, unless
        ``truncation_side`` names the end to drop so that the row fits ``length``.

        An array with several levels is padded on every level. ``length`` is then a tuple, in which
        ``None`` means the longest row. ``padding_side`` and ``truncation_side`` may be tuples too,
        and ``multiple_of`` applies only to the innermost level.

        >>> a = ragged.array([[2, 7], [], [5, 1, 8]])
        >>> a.to_padded()
        array([[2, 7, 0],
               [0, 0, 0],
               [5, 1, 8]])
        >>> a.to_padded(2, fill=9, padding_side="left", truncation_side="left")
        array([[2, 7],
               [9, 9],
               [1, 8]])
        """
        sides = padding_side, truncation_side
        fill = fill if type(fill) is int else unwrap(fill)
        padded: Any = pad.pad(self._nested, length, fill, *sides, multiple_of, time_major)
        return padded

    def to_mask(
        self,
        length: int | Sequence[int | None] | None = None,
        *,
        padding_side: Side | Sequence[Side] = "right",
        truncation_side: Side | Sequence[Side | None] | None = None,
        multiple_of: int = 1,
        time_major: bool = False,
    ) -> D:
        """A mask that is true where :meth:`to_padded` puts an item. The mask has no item axes.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).to_mask()
        array([[ True,  True, False],
               [False, False, False],
               [ True,  True,  True]])
        """
        sides = padding_side, truncation_side
        return self._dense(pad.pad(self._nested, length, 0, *sides, multiple_of, time_major, True))

    def with_capacity(self: Self, rows: int, items: int, fill: Any = 0) -> Self:
        """A copy that is padded to exactly ``rows + 1`` rows and ``items`` items.

        The array's own rows come first, then empty rows, then one last row with enough copies of
        ``fill`` to bring the total to ``items``. Every batch then has one shape, which CUDA graphs,
        JAX and XLA need. The array must have one level. If it has more than ``rows`` rows or
        ``items`` items, the method raises ``ValueError``.

        >>> ragged.array([[2, 7], [5]]).with_capacity(3, 6, fill=-1)
        RaggedArray([[2, 7], [5], [], [-1, -1, -1]], dtype=int64)
        """
        return self._like(capacity.with_capacity(self._nested, rows, items, unwrap(fill)))
