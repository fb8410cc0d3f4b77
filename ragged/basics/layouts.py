"""The types that tell a primitive where rows are in a buffer.

Positions are counted in items, not bytes, and index arrays are int64.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

B = TypeVar("B", covariant=True)  # a back end's buffer

HUGE = 2**52
"""Larger than any length. Counts and bounds are clamped to it, so their sums cannot overflow."""


@dataclass(slots=True)
class Packed(Generic[B]):
    """Row ``r`` is items ``offsets[r]`` up to ``offsets[r + 1]``. The last offset is `total`."""

    offsets: B
    total: int


class Grid(NamedTuple):
    """A padded layout, in which each row has a slot of `width` items in a dense array.

    A row lies at the start of its slot or, with `at_end`, at the end.
    """

    rows: int
    width: int
    time_major: bool = False
    at_end: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return (self.width, self.rows) if self.time_major else (self.rows, self.width)

    @property
    def total(self) -> int:
        return self.rows * self.width

    @property
    def pitch(self) -> int:
        """The distance in items from one row's slot to the next."""
        return 1 if self.time_major else self.width

    @property
    def stride(self) -> int:
        """The distance in items between consecutive items of a row."""
        return self.rows if self.time_major else 1


@dataclass(slots=True)
class Spans(Generic[B]):
    """Item ``t`` of row ``r`` is at ``starts[r] + t * stride``.

    Rows may overlap. `distinct` promises that they do not. `in_order` also promises that the stride
    is 1, and that each row starts at or after the end of the previous one. Either promise makes the
    gradient faster to compute.
    """

    starts: B
    stride: int = 1
    distinct: bool = False
    in_order: bool = False


class Repeated(NamedTuple):
    """A layout in which all the rows read the same `width` items."""

    rows: int
    width: int

    @property
    def total(self) -> int:
        return self.rows * self.width


Part: TypeAlias = tuple[B, Packed[B] | Grid | Repeated]
"""One input of `interleave`: flat items and their layout.

A `Grid` used here must be batch-major and have no padding.
"""


class Cut(NamedTuple):
    """Rows keep at most their first `limit` items or, with `keep_end`, their last."""

    limit: int = HUGE
    keep_end: bool = False


UNCUT = Cut()

Move: TypeAlias = Literal["stay", "reverse", "to_end", "to_start"]
Fold: TypeAlias = Literal[
    "sum", "prod", "min", "max", "argmin", "argmax", "logsumexp", "mean", "var", "std", "any", "all"
]
Scan: TypeAlias = Literal["sum", "prod", "discounted", "min", "max", "valid"]


@dataclass(slots=True)
class Plan(Generic[B]):
    """The offsets of a result's rows, and where each row starts in the source.

    `summary()` returns the total, shortest and longest length. On a GPU, only that call waits for
    the device. If the input was invalid, the shortest length is negative and nothing else may be
    used.
    """

    offsets: B
    starts: B
    summary: Callable[[], tuple[int, int, int]]


def item_bytes(data: Any, axes: int = 1) -> int:
    """Return the size in bytes of one entry of the first `axes` axes."""
    size: int = data.dtype.itemsize * prod(data.shape[axes:])
    return size


def rows_in(layout: Packed[Any] | Grid | Repeated) -> int:
    return layout.offsets.size - 1 if isinstance(layout, Packed) else layout.rows


def items_in(layout: Packed[Any] | Grid | Repeated) -> int:
    return layout.total
