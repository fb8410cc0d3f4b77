"""`Base`, the base class of `RaggedArray`'s mixins, which wraps and unwraps `Nested`.

`Nested` is the internal array type that the operations take and return: flat data under levels of
offsets. A public array holds one in ``_nested``.
"""

from __future__ import annotations

from typing import Any, Generic, TypeVar, cast

from ..basics.operators import Operators
from ..core.nested import Nested
from ..ops.indexing.selection import Selection
from ..primitives import Buffer
from .lod import LoD

Self = TypeVar("Self", bound="Base[Any, Any]")
D = TypeVar("D")  # a dense result
E = TypeVar("E")  # a result that is dense or ragged, depending on the number of levels


_new = object.__new__


class Base(Operators, Generic[D, E]):
    __slots__ = ("__weakref__", "_lod", "_nested", "_shown")
    _nested: Nested
    _lod: LoD | None
    _shown: Buffer | None  # the view of the data that callers get

    __ragged_dispatch__ = True  # makes a DeviceArray's operators defer to this class

    @classmethod
    def _of(cls: type[Self], nested: Nested, lod: LoD | None = None) -> Self:
        """Wrap `nested` without validating it."""
        array = cls.__new__(cls)
        array._nested, array._lod, array._shown = nested, lod, None
        return array

    @property
    def lod(self) -> LoD:
        """The offsets of every level.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).lod
        LoD([[0, 2, 2, 5]])
        """
        if self._lod is None:
            self._lod = LoD._of(self._nested.levels)
        return self._lod

    def _like(self: Self, nested: Nested) -> Self:
        """Wrap the result of a method in this array's class.

        The result's items must come from this array alone. If this array is `untyped` (it is empty
        and was given no dtype), an empty result of the same dtype is marked `untyped` too.
        """
        if self._nested.untyped:
            nested = nested.made_from(self._nested)
        array = _new(type(self))
        array._nested, array._lod, array._shown = nested, None, None
        return array

    def _selected(self: Self, selection: Selection) -> Self:
        return self._like(selection.apply(self._nested.data))

    def _dense(self, data: Any) -> D:
        """Return `data` unchanged, typed as a dense result for the type checker."""
        return data

    def _data(self) -> D:
        """Return a view of the flat data, so that setting its shape cannot alter this array."""
        ours, shown = self._nested.data, self._shown
        if shown is None or (shown.shape, shown.dtype) != (ours.shape, ours.dtype):
            # A view exposes the array that owns its memory as `base`, so keep only a view here too.
            self._nested.data, shown = ours[:], ours[:]
            self._shown = shown
        return cast(D, shown)

    def _result(self, nested: Nested) -> Any:
        """Wrap `nested` as a ragged array, or return its dense data if it has no levels."""
        if nested.levels:
            return self._like(nested)
        return self._data() if nested.data is self._nested.data else nested.data


def unwrap(x: Any) -> Any:
    """Return a ragged array's `Nested`, a one-level LoD's `Level`, or else `x` unchanged."""
    if x is None or type(x) is int:  # the commonest arguments; a failed isinstance is slow
        return x
    if isinstance(x, Base):
        return x._nested
    if type(x) is LoD:
        if len(x) != 1:
            raise ValueError(f"A LoD given as lengths must have one level, not {len(x)}.")
        return x._levels[0]
    return x
