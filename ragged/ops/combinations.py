"""Combinations of a row's items, and Cartesian products of two rows.

Results can be enormous, so their size is checked before they are allocated.
"""

from __future__ import annotations

from math import prod
from typing import NamedTuple
from weakref import ref

import numpy as np

from .. import primitives
from ..basics.checks import require_one_device
from ..basics.dtypes import FLOAT64
from ..basics.layouts import HUGE, Spans, item_bytes
from ..core.level import Level
from ..core.nested import Nested, level_of, require_equal_levels, stacked
from ..primitives import CPU, Buffer, apply, to_host
from .indexing.selection import gather, select_rows, select_spans, span_indices, spread
from .inputs import whole_number
from .plan_cache import for_each_field

MOST_COMBINED = 64
_SURELY_FITS = 1 << 30  # bytes


def _is_surely_small(factors: list[Level], *arrays: Nested) -> bool:
    """Whether a cheap upper bound shows that the result fits in memory.

    `factors` has the level that each member of a result tuple is drawn from.
    """
    if any(level.home != CPU for level in factors):  # measuring them would wait for the GPU
        return False
    most = factors[0].total * prod([level.longest for level in factors[1:]])
    return most * max([item_bytes(x.data) for x in arrays] + [8]) * len(factors) < _SURELY_FITS


def _require_room(counts: Buffer, arrays: list[Nested], name: str) -> None:
    """Raise `MemoryError` if there is no room for ``sum(counts)`` tuples of items from `arrays`.

    `counts` are floats, so that their sum cannot wrap around.
    """
    whole = primitives.arange(2, counts.device, counts.size)
    total = to_host(primitives.reduce("sum", counts, whole, FLOAT64)).item()
    each = sum(8 if x.levels else prod(x.data.shape[1:]) * x.data.dtype.itemsize for x in arrays)
    try:
        if total * max(each, 1) > HUGE:
            raise MemoryError
        primitives.require_room((int(total) * each,), np.dtype(np.uint8), counts.device)
    except MemoryError:
        raise MemoryError(
            f"There is no room for the {total:.3g} results of {name}. Shorten the longest rows "
            "with head or topk, or take fewer rows at a time."
        ) from None


class _Choices(NamedTuple):
    """The tuples of a result, stored as runs in which only the last member varies.

    In run ``r``, member ``j`` is the item at ``chosen[j][r]``, and the last member counts up from
    ``starts[r]``. The rows of `runs` give the length of each run. None in `chosen` means that
    there is a run for each item, in which the member is that item.
    """

    chosen: list[Buffer | None]
    starts: Buffer
    runs: Level

    def repeated(self, inner: Nested, indices: Buffer | None) -> Nested:
        """Repeat each item or sub-row at `indices` for the length of its run.

        If `indices` is None, every item of `inner` is repeated.
        """
        if inner.levels:
            return select_rows(inner, self.repeated_indices(indices)).apply(inner.data)
        return Nested(
            spread(inner.data if indices is None else gather(inner.data, indices), self.runs)
        )

    def repeated_indices(self, indices: Buffer | None) -> Buffer:
        """Return the index of one member of every tuple. `indices` is its entry in `chosen`."""
        if indices is None:
            return primitives.number(self.runs.packed(self.starts.device), 1, 0)
        return spread(indices, self.runs)

    def spanned(self, inner: Nested) -> Nested:
        """Return the last member of every tuple."""
        return select_spans(inner, Spans(self.starts), self.runs).apply(inner.data).inside(0)


def combinations(x: Nested, n: int, axis: int | None) -> list[Nested]:
    k, n, device = level_of(x, axis, "combinations"), whole_number(n, "n", 1), x.data.device
    if n > MOST_COMBINED:
        raise ValueError(f"n must be at most {MOST_COMBINED}, not {n}.")
    inner, source = x.inside(k), x.levels[k]

    def plan() -> tuple[Level, _Choices]:
        if not _is_surely_small([source] * n, x):
            _require_room(_binomials(source, n, device), [inner] * n, "combinations")
        return _choose(source, device, n)

    level, choices = for_each_field(plan, source, ("combinations", n, device), x)
    parts = [*(choices.repeated(inner, each) for each in choices.chosen), choices.spanned(inner)]
    return [part.under((*x.levels[:k], level)) for part in parts]


def _binomials(level: Level, n: int, device: str) -> Buffer:
    """Return ``length choose n`` for each row, as floats."""
    counts = lengths = level.lengths(device).astype(FLOAT64)
    with np.errstate(all="ignore"):
        for j in range(1, n):  # a row that is too short reaches 0 before it could overflow
            counts = counts * (lengths - j) * (1 / (j + 1))
    return counts


def _choose(source: Level, device: str, n: int) -> tuple[Level, _Choices]:
    """Return the level and the tuples of all combinations of `n` items in each row.

    Every item starts a partial combination. Each step extends these by each later item that leaves
    enough items for the remaining steps.
    """
    edges = source.on(device) if n > 1 else source.on(device).copy()  # a level owns its offsets
    choices = _Choices([], edges[:-1], source)
    later = source.lengths(device)  # for each run, the items from its start to the end of its row
    for left in reversed(range(n - 1)):
        chosen: list[Buffer | None] = [None]
        if choices.chosen:
            last = span_indices(choices.starts, choices.runs)
            chosen = [*map(choices.repeated_indices, choices.chosen), last]
        starts = span_indices(apply(np.add, choices.starts, 1), choices.runs)
        later = span_indices(apply(np.subtract, later, 1), choices.runs, -1)
        runs = Level.of(primitives.plan_lengths(np.maximum(later - left, 0) if left else later))
        choices, edges = _Choices(chosen, starts, runs), gather(runs.on(device), edges)
    return Level(edges, choices.runs.total), choices


def cartesian(x: Nested, y: Nested, nested: bool) -> list[Nested]:
    require_one_device([x.data.device, y.data.device])
    if len(x.levels) != len(y.levels) or x.levels[-1].count != y.levels[-1].count:
        raise ValueError(
            f"cartesian needs the same rows in each array, not {x.shape} and {y.shape}."
        )
    require_equal_levels(x.levels[:-1], y.levels[:-1], "cartesian")
    device, ours, theirs = x.data.device, x.levels[-1], y.levels[-1]
    left, right = Nested(x.data), Nested(y.data)

    def plan() -> tuple[Level, _Choices]:
        lengths = theirs.lengths(device)
        if not _is_surely_small([ours, theirs], x, y):
            counts = ours.lengths(device).astype(FLOAT64) * lengths
            _require_room(counts, [left, right], "cartesian")
        runs = Level.of(primitives.plan_lengths(spread(lengths, ours)))
        offsets = runs.on(device) if nested else gather(runs.on(device), ours.on(device))
        return Level(offsets, runs.total), _Choices(
            [None], spread(theirs.on(device)[:-1], ours), runs
        )

    level, choices = for_each_field(plan, ours, (ref(theirs), bool(nested), device), x, theirs)
    levels = stacked((*(x.levels if nested else x.levels[:-1]), level))
    return [part.under(levels) for part in (choices.repeated(left, None), choices.spanned(right))]
