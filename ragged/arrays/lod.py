"""`LoD` (levels of detail): the row offsets of a ragged array, without its values."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..core.level import Level
from ..display.text import format_dense
from ..ops.make_levels import from_offset_lists
from ..primitives import CPU, to_host

_known: WeakValueDictionary[tuple[Level, ...], LoD] = WeakValueDictionary()


class LoD:
    """An immutable stack of offsets, outermost first: the *levels of detail* of an array.

    Each level's offsets index the rows of the next level. The last level's offsets index the items.
    A function that takes row lengths also takes a one-level ``LoD``, and does not revalidate it.

    >>> lod = ragged.LoD([[0, 2, 3], [0, 2, 2, 5]])
    >>> lod == ragged.array([[[2, 7], []], [[5, 1, 8]]]).lod
    True
    >>> len(lod), lod[1]
    (2, array([0, 2, 2, 5]))
    """

    __slots__ = ("__weakref__", "_levels")
    __module__ = "ragged"  # so that pickles refer to the public name, ragged.LoD
    _levels: tuple[Level, ...]

    def __init__(self, offsets: LoD | Sequence[Any]) -> None:
        known = isinstance(offsets, LoD)
        self._levels = offsets._levels if known else from_offset_lists(offsets, None, None)  # type: ignore[union-attr, arg-type]

    @classmethod
    def _of(cls, levels: tuple[Level, ...]) -> LoD:
        """Return the `LoD` for `levels`, and reuse the one from an earlier call if it is alive."""
        if (lod := _known.get(levels)) is None:
            lod = cls.__new__(cls)
            lod._levels = levels
            _known[levels] = lod
        return lod

    def _level(self, level: int) -> Level:
        if not -len(self) <= operator.index(level) < len(self):
            raise IndexError(f"Level {level} is out of range for {len(self)} level(s).")
        return self._levels[level]

    def __len__(self) -> int:
        return len(self._levels)

    def __getitem__(self, level: int) -> np.ndarray:
        return to_host(self._level(level).shared(CPU))

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[level] for level in range(len(self)))

    def lengths(self, level: int = 0) -> np.ndarray:
        """The lengths of a level's rows, on the host.

        >>> ragged.LoD([[0, 2, 3], [0, 2, 2, 5]]).lengths(1)
        array([2, 0, 3])
        """
        return self._level(level).host_lengths()

    def tolist(self) -> list[list[int]]:
        """Return the offsets as one list for each level, which is PaddlePaddle's format.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).lod.tolist()
        [[0, 2, 2, 5]]
        """
        return [level.on_host().tolist() for level in self._levels]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LoD):
            return NotImplemented
        return len(self) == len(other) and all(map(Level.equals, self._levels, other._levels))

    def __hash__(self) -> int:
        return hash(tuple((level.count, level.total) for level in self._levels))

    def __repr__(self) -> str:
        return f"LoD([{', '.join(format_dense(x.on(x.home)) for x in self._levels)}])"

    def __reduce__(self) -> Any:
        return LoD, ([level.on_host().copy() for level in self._levels],)
