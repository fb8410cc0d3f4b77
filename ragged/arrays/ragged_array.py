"""`RaggedArray`: its constructors and attributes, and moving it between the host and a GPU.

Its other methods come from the mixin classes that `Methods` lists.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..basics.dtypes import FLOAT64
from ..core.nested import Nested
from ..display.html import to_html
from ..display.plot import plot
from ..display.text import format_array
from ..interop import arrow, columns
from ..ops import group_by, lists, make_levels, pad
from ..ops.inputs import as_data
from ..primitives import CPU, device_name, is_buffer
from ..typing import Dense, Side
from .base import D, E, Self, unwrap
from .export import Exporting
from .lod import LoD
from .move import Moving
from .numpy_api import NumpyApi
from .reduce import Reducing
from .select import Selecting
from .series import Series
from .sort import Ordering


def as_nested(data: Any) -> Nested:
    """Convert a ragged array, a dense array, a list or a column to the internal `Nested` type."""
    if is_buffer(type(data)):
        return Nested(as_data(data))
    if isinstance(data, RaggedArray):
        return data._nested
    if type(data) in (list, tuple):
        array = as_data(data)
        return Nested(array, (), array.shape == (0,) and array.dtype == FLOAT64)
    if column := columns.columnar(data):
        return arrow.from_column(*column, "raise", None, dense=True)
    return Nested(as_data(data))


def public(x: Nested) -> Any:
    """Return `x` as users see it: a `RaggedArray`, or its dense data if it has no levels."""
    return RaggedArray._of(x) if x.levels else x.data


class Methods(
    Moving[D, E],
    Selecting[D, E],
    Reducing[D, E],
    Ordering[D, E],
    Series[D, E],
    NumpyApi[D, E],
    Exporting[D, E],
):
    __slots__ = ()


class RaggedArray(Methods[Dense, "DenseOrRagged"]):
    """Rows of different lengths, as flat ``data`` and the ``offsets`` where rows begin.

    Row ``i`` is ``data[offsets[i]:offsets[i + 1]]``. Offsets start at 0, never decrease and end at
    ``len(data)``. ``data`` may be on the host or a GPU, and is not copied if it is contiguous,
    aligned and in native byte order. If ``data`` is itself a ragged array, the offsets group its
    rows, and the result has one more level.

    >>> a = ragged.RaggedArray(np.array([2, 7, 5, 1, 8]), [0, 2, 2, 5])
    >>> a
    RaggedArray([[2, 7], [], [5, 1, 8]], dtype=int64)
    >>> ragged.RaggedArray(a, [0, 2, 3])
    RaggedArray([[[2, 7], []], [[5, 1, 8]]], dtype=int64)
    """

    __slots__ = ()
    __module__ = "ragged"  # so that pickles refer to the public name, ragged.RaggedArray

    def __init__(self, data: Any, offsets: Any) -> None:
        inner = as_nested(data)
        if isinstance(offsets, LoD):
            self._nested = self.from_lod(self._of(inner), offsets)._nested
        else:
            level = make_levels.from_offsets(offsets, inner.rows, inner.data.device)
            self._nested = inner.under((level,))
        self._lod = self._shown = None

    @classmethod
    def from_lengths(cls: type[Self], data: Any, lengths: Any) -> Self:
        """Cut ``data`` into rows of these lengths.

        >>> ragged.RaggedArray.from_lengths([2, 7, 5, 1, 8], [2, 0, 3])
        RaggedArray([[2, 7], [], [5, 1, 8]], dtype=int64)
        """
        inner = as_nested(data)
        level = make_levels.from_lengths(unwrap(lengths), inner.rows, inner.data.device)
        return cls._of(inner.under((level,)))

    @classmethod
    def from_lod(cls: type[Self], data: Any, lod: LoD | Sequence[Any]) -> Self:
        """Cut ``data`` into rows by a :class:`LoD`, or by a list of offset lists, outermost first.

        >>> ragged.RaggedArray.from_lod([2, 7, 5, 1, 8], [[0, 2, 3], [0, 2, 2, 5]])
        RaggedArray([[[2, 7], []], [[5, 1, 8]]], dtype=int64)
        """
        inner = as_nested(data)
        if not isinstance(lod, LoD):
            lod = LoD._of(make_levels.from_offset_lists(lod, inner.rows, inner.data.device))
        if lod._levels[-1].total != inner.rows:
            raise ValueError(
                f"The LoD describes {lod._levels[-1].total} items, but len(data) is {inner.rows}."
            )
        return cls._of(inner.under(lod._levels), None if inner.levels else lod)

    @classmethod
    def from_row_ids(
        cls: type[Self], data: Any, row_ids: Any, n_rows: int | None = None, *, sorted: bool = True
    ) -> Self:
        """Build an array in which item ``data[i]`` belongs to row ``row_ids[i]``.

        The ids must not decrease, unless ``sorted=False``. Items keep their order within a row.
        ``n_rows`` is the number of rows, by default one more than the greatest id.

        >>> ragged.RaggedArray.from_row_ids([2, 7, 5], [0, 0, 2], n_rows=4)
        RaggedArray([[2, 7], [], [5], []], dtype=int64)
        """
        inner = as_nested(data)
        if not sorted:
            return cls._of(group_by.from_unsorted_row_ids(inner, row_ids, n_rows))
        level = make_levels.from_row_ids(row_ids, n_rows, inner.rows, inner.data.device)
        return cls._of(inner.under((level,)))

    @classmethod
    def from_spans(cls: type[Self], data: Any, starts: Any, stops: Any) -> Self:
        """Copy ``[data[i:j] for i, j in zip(starts, stops)]``. Spans may overlap or leave gaps.

        >>> ragged.RaggedArray.from_spans([2, 7, 5, 1, 8], [3, 0], [5, 4])
        RaggedArray([[1, 8], [2, 7, 5, 1]], dtype=int64)
        """
        return cls._of(make_levels.from_spans(as_nested(data), starts, stops))

    @classmethod
    def from_padded(
        cls: type[Self],
        padded: Any,
        lengths: Any = None,
        *,
        mask: Any = None,
        padding_side: Side | Sequence[Side] = "right",
        time_major: bool = False,
    ) -> Self:
        """Remove the padding from a ``[B, T, ...]`` array (``[T, B, ...]`` with ``time_major``).

        ``lengths`` gives each row's length, from 0 to ``T``. It may also be a :class:`LoD`, which
        inverts :meth:`to_padded` for any number of levels. Alternatively, ``mask`` marks the items
        to keep, in any pattern, with bools or with 0 and 1. With neither, every row is kept whole.

        >>> ragged.RaggedArray.from_padded([[2, 7, 0], [5, 1, 8]], [2, 3])
        RaggedArray([[2, 7], [5, 1, 8]], dtype=int64)
        >>> ragged.RaggedArray.from_padded([[2, 7, 0], [5, 1, 8]], mask=[[1, 1, 0], [1, 0, 1]])
        RaggedArray([[2, 7], [5, 8]], dtype=int64)
        """
        if mask is not None:
            if lengths is not None:
                raise ValueError("Give from_padded lengths or a mask, not both.")
            return cls._of(pad.unmask(padded, mask, time_major))
        if isinstance(lengths, LoD):
            return cls._of(
                pad.unpad(padded, list(lengths._levels), padding_side, time_major), lengths
            )
        return cls._of(pad.unpad(padded, [lengths], padding_side, time_major))

    @property
    def data(self) -> Dense:
        """The items of all rows, flat: a NumPy array or a :class:`DeviceArray`.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).data
        array([2, 7, 5, 1, 8])
        """
        return self._data()

    @property
    def offsets(self) -> Dense:
        """The start of each outermost row, then the end of the last, on the device of ``data``.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).offsets
        array([0, 2, 2, 5])
        """
        return self._dense(self._nested.levels[0].shared(self.device))

    @property
    def lengths(self) -> Dense:
        """The lengths of the outermost rows, on the device of ``data``.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).lengths
        array([2, 0, 3])
        """
        return self._dense(self._nested.levels[0].lengths(self.device))

    @property
    def max_length(self) -> int:
        """The length of the longest outermost row, or 0 if there is none.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).max_length
        3
        """
        return self._nested.levels[0].longest

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The number of rows, ``None`` for each ragged axis, then the item's shape.

        >>> ragged.array([np.ones((2, 80)), np.ones((5, 80))]).shape
        (2, None, 80)
        """
        return self._nested.shape

    @property
    def ndim(self) -> int:
        """The number of axes.

        >>> ragged.array([[2, 7], []]).ndim
        2
        """
        return self._nested.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        """The items' NumPy dtype.

        >>> ragged.array([[2, 7], []], "int32").dtype
        dtype('int32')
        """
        return self._nested.data.dtype

    @property
    def nbytes(self) -> int:
        """The size in bytes of the data and of all offsets.

        >>> ragged.array([[2, 7], []], "int32").nbytes
        32
        """
        return int(self._nested.data.nbytes) + 8 * sum(
            level.count + 1 for level in self._nested.levels
        )

    @property
    def device(self) -> str:
        """``"cpu"``, or a GPU such as ``"cuda:0"``.

        >>> ragged.array([[2, 7], []]).device
        'cpu'
        """
        return self._nested.data.device

    def __len__(self) -> int:
        return self._nested.levels[0].count

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.nbytes  # Dask estimates memory use from this

    def __iter__(self) -> Iterator[DenseOrRagged]:
        for level in self._nested.levels:
            level.on(CPU)  # wait for the GPU once, rather than once for each row
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return format_array(self._nested)

    def _repr_html_(self) -> str:
        return to_html(self._nested)

    def plot(self, ax: Any = None, *, kind: Literal["layout", "lengths"] | None = None) -> Any:
        """Draw the array with Matplotlib, on ``ax`` or a new figure, and return the axes.

        ``kind`` is ``"layout"``, the default for up to 40 rows, or ``"lengths"``, a histogram.
        The title gives the share of a padded batch that would be padding. With several levels, a
        row's length counts the items of all its sub-rows, and the sub-rows alternate in colour.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).plot().get_title()
        '3 rows, 5 items; padding to 3 would waste 44%'
        """
        return plot(self._nested, ax, kind)

    def __bool__(self) -> bool:
        raise ValueError("A RaggedArray has no truth value. Use a.any(), a.all() or len(a).")

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        remedy = "to_padded()" if self.device == CPU else "to_padded().to_host()"
        raise TypeError(
            f"A RaggedArray is not rectangular. Call {remedy} for a NumPy array, or use .data for "
            "the flat items."
        )

    def tolist(self) -> list[Any]:
        """The rows as Python lists.

        >>> ragged.array([[2, 7], []]).tolist()
        [[2, 7], []]
        """
        return lists.to_lists(self._nested)

    def copy(self: Self) -> Self:
        """A new array with the same rows and its own copy of the data.

        >>> a = ragged.array([[2, 7], []])
        >>> np.shares_memory(a.copy().data, a.data)
        False
        """
        data = self._nested.data
        return self._like(Nested(data.copy(), self._nested.levels_for_copy(data.device)))

    def with_data(self: Self, data: Any) -> Self:
        """An array with these row lengths and other flat ``data``.

        ``data`` must have the same number of items, but may have any dtype, item shape or device.

        >>> a = ragged.array([[2, 7], [], [5]])
        >>> a.with_data([0.5, 1.5, 2.5])
        RaggedArray([[0.5, 1.5], [], [2.5]], dtype=float64)
        """
        inner, items = as_nested(data), self._nested.data.shape[0]
        if inner.rows != items:
            raise ValueError(f"The new data must have {items} items as well, not {inner.rows}.")
        if inner.data.device != self._nested.data.device:
            return self._of(inner.under(self._nested.levels_for_copy(inner.data.device)))
        return self._of(inner.under(self._nested.levels), None if inner.levels else self.lod)

    def to_device(self: Self, device: Any = "cuda", *, non_blocking: bool = False) -> Self:
        """Copy the array to ``"cuda"``, ``"cuda:N"`` or ``"cpu"``, unless it is already there.

        For host data, ``"cuda"`` means the thread's current GPU. For data that is already on a GPU,
        it means that GPU.

        When it uploads over 64 KiB from pinned memory, the method waits for the copy to finish, so
        that you may reuse that memory. With ``non_blocking`` it returns without waiting, and you
        must leave the data unchanged until the GPU has copied it.

        >>> ragged.array([[2, 7], []]).to_device()
        RaggedArray([[2, 7], []], dtype=int64, device='cuda:0')
        """
        here = self._nested.data.device
        target = here if str(device) == "cuda" and here != CPU else device_name(device)
        return self if target == here else self._like(self._nested.to(target, non_blocking))

    def to_host(self: Self) -> Self:
        """Copy the array to the host, unless it is already there.

        >>> ragged.array([[2, 7], []]).to_host().device
        'cpu'
        """
        return self if self._nested.data.device == CPU else self._like(self._nested.to(CPU))


if TYPE_CHECKING:

    class DenseOrRagged(RaggedArray, Dense):  # type: ignore[misc, override]
        """A result that is ragged if it has a level left, and dense otherwise.

        Type checkers see the members of both kinds of array.
        """

        shape: Any

else:
    DenseOrRagged = RaggedArray | Dense
