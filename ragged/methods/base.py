"""What every family of methods builds on: getting in and out of `Nested`."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from ..basics.operators import Operators
from ..core.nested import Nested
from ..lod import LoD
from ..ops.selection import Selection

Self = TypeVar("Self", bound="Base[Any, Any]")
D = TypeVar("D")  # a dense result
E = TypeVar("E")  # a result that is either dense or ragged, by the array's depth


class Base(Operators, Generic[D, E]):
    __slots__ = ("__weakref__", "_lod", "_nested")
    _nested: Nested
    _lod: LoD | None

    __ragged_dispatch__ = True  # tells a DeviceArray to leave mixed operations to us

    @classmethod
    def _of(cls: type[Self], nested: Nested, lod: LoD | None = None) -> Self:
        array = cls.__new__(cls)
        array._nested, array._lod = nested, lod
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
        array = object.__new__(type(self))  # as `_of`, whose call would slow small batches
        array._nested = nested
        array._lod = self.lod if nested.levels == self._nested.levels else None
        return array

    def _selected(self: Self, selection: Selection) -> Self:
        return self._like(selection.apply(self._nested.data))

    def _dense(self, data: Any) -> D:
        return data

    def _result(self, nested: Nested) -> Any:
        """A ragged array, or a dense one if no level is left."""
        return self._like(nested) if nested.levels else self._dense(nested.data)


def unwrap(x: Any) -> Any:
    """A ragged array as `Nested`, a one-level LoD as its `Level`, and anything else as it is."""
    if isinstance(x, Base):
        return x._nested
    if type(x) is LoD:
        if len(x) != 1:
            raise ValueError(f"A LoD given as lengths must have one level, not {len(x)}.")
        return x._levels[0]
    return x
