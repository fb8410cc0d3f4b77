"""Sorting, shuffling and counting within rows."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from .. import primitives
from ..basics.checks import require_one_device
from ..basics.dtypes import FLOAT64, INT64, require_arithmetic
from ..basics.signature_cache import by_signature
from ..core.form import Form, bound
from ..core.level import Level
from ..core.nested import Nested, level_of, require_equal_levels, require_innermost
from ..primitives import Buffer, to_host
from .group_by import sorting_order
from .indexing.by_mask import kept
from .indexing.by_slice import plan_slices
from .indexing.selection import gather, select_rows
from .inputs import as_integers, per_row_count, whole_number
from .reduce import reduce
from .sort_keys import ordered, require_comparable

# The constants of the SplitMix64 random generator: its increment, and its (shift, factor) pairs.
_STEP, _MIXING = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def require_scalars(x: Nested, axis: int | None, name: str) -> None:
    """Check that the items are comparable scalars and `axis` is the innermost ragged axis."""
    bound(_check_comparing, x, axis, name, True)


def require_comparable_rows(x: Nested, axis: int | None, name: str) -> None:
    """Like `require_scalars`, but items may have any shape."""
    bound(_check_comparing, x, axis, name, False)


@by_signature
def _check_comparing(form: Form, axis: int | None, name: str, needs_scalars: bool) -> None:
    require_comparable(form, name)
    require_innermost(form, axis, name)
    if needs_scalars and form.item_shape:
        feature = ", 0" * len(form.item_shape)
        raise ValueError(
            f"{name} needs scalar items, not items of shape {form.item_shape}. To order them by "
            f"one feature, use a[a[...{feature}].argsort()]."
        )


def _items_at(x: Nested, positions: Nested) -> Nested:
    """Return the items at `positions` within each row, which must be distinct and in range."""
    offsets, rows = (y.levels[-1].on(x.data.device) for y in (x, positions))
    flat = primitives.locate(offsets, positions.data, rows)
    return Nested(gather(x.data, flat, distinct=True), positions.levels)


def sort(x: Nested, descending: bool, axis: int | None, indices: bool = False) -> Nested:
    name = "argsort" if indices else "sort"
    require_scalars(x, axis, name)
    level, keys = x.levels[-1], ordered(x.data, name, bool(descending))
    by_keys = keys is not x.data and not indices
    offsets = level.on(keys.device)
    result = primitives.sort(keys, offsets, level.longest, bool(descending), indices or by_keys)
    return _items_at(x, Nested(result, x.levels)) if by_keys else Nested(result, x.levels)


def topk(x: Nested, k: Any, largest: bool, axis: int | None) -> tuple[Nested, Nested]:
    require_scalars(x, axis, "topk")
    level, device = x.levels[-1], x.data.device
    chosen = plan_slices(level, 0, per_row_count(k, "k", level.count, device), 1, device)[1]
    keys, levels = ordered(x.data, "topk", bool(largest)), (*x.levels[:-1], chosen)
    found = primitives.top(
        keys, level.on(device), level.longest, chosen.packed(device), chosen.longest, bool(largest)
    )
    order = Nested(found, levels)
    return _items_at(x, order), order


def shuffle(x: Nested, seed: int, axis: int | None) -> Nested:
    """Shuffle each row by sorting on a hash of the seed and each item's flat index.

    Every back end computes the same hash, and so the same order.
    """
    k, seed = level_of(x, axis, "shuffle"), whole_number(seed, "seed")
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
    keys = primitives.arange(x.levels[k].total, x.data.device).astype(np.uint64) * _STEP + start
    for bits, factor in _MIXING:
        keys = (keys ^ (keys >> bits)) * factor
    order = sorting_order(keys >> 16, x.levels[k])  # keys with fewer bits sort faster
    return select_rows(x.inside(k), order, permutation=True).under(x.levels[: k + 1]).apply(x.data)


def each_item(test: Literal["any", "all"], flags: Buffer) -> Buffer:
    """Whether `any` or `all` of each item's flags are set."""
    if len(flags.shape) == 1:
        return flags
    flat = flags.reshape((len(flags), flags[:1].size))
    return reduce(test, Nested(flat), 1, False, None).data


def _runs(x: Nested, axis: int | None, name: str) -> tuple[Buffer, tuple[Level, ...]]:
    """Return flags for the items that start a run of equal items, and the levels of the runs."""
    require_comparable_rows(x, axis, name)
    flags = primitives.run_starts(x.data, x.levels[-1].on(x.data.device))
    return flags, (*x.levels[:-1], kept(x.levels[-1], flags))


def _lengths_of_runs(flags: Buffer, levels: tuple[Level, ...]) -> Nested:
    """Return the length of each run, given the result of `_runs`."""
    runs = Level.starting_at(primitives.nonzero(flags, levels[-1].total), flags.size)
    edges = runs.on(flags.device)
    return Nested(primitives.apply(np.subtract, edges[1:], edges[:-1]), levels)


def unique_consecutive(x: Nested, axis: int | None) -> Nested:
    flags, levels = _runs(x, axis, "unique_consecutive")
    return Nested(primitives.compress(x.data, flags, levels[-1].total), levels)


def run_lengths(x: Nested, axis: int | None) -> Nested:
    return _lengths_of_runs(*_runs(x, axis, "run_lengths"))


def unique(x: Nested, counted: bool, axis: int | None) -> list[Nested]:
    """Return a list of each row's distinct values and, if `counted` is true, their counts."""
    require_scalars(x, axis, "unique")
    x = sort(x, False, None)
    flags, levels = _runs(x, None, "unique")
    values = Nested(primitives.compress(x.data, flags, levels[-1].total), levels)
    return [values, _lengths_of_runs(flags, levels)] if counted else [values]


def bincount(x: Nested, size: int, weights: Any, axis: int | None) -> Nested:
    require_arithmetic(x.data.dtype, "bincount")
    require_scalars(x, axis, "bincount")
    size, rows = whole_number(size, "size"), x.levels[-1].count
    values = x.data if x.data.dtype.kind in "biu" else as_integers(x.data, "bincount's items")
    if weights is not None:
        if type(weights) is not Nested or weights.shape != x.shape:
            raise ValueError(f"weights must be a RaggedArray of shape {x.shape}, like the items.")
        require_one_device([values.device, weights.data.device])
        require_equal_levels(x.levels, weights.levels, "bincount")
        require_arithmetic(weights.data.dtype, "bincount")
        weights = weights.data.astype(FLOAT64, copy=False)
    primitives.require_room((rows, size), INT64, values.device)
    counts = primitives.histograms(values, x.levels[-1].on(values.device), size, weights)
    if counts is None:
        given = to_host(values)
        raise ValueError(
            f"bincount needs items from 0 to size - 1, which is {size - 1}, but one is "
            f"{int(given.min() if given.min() < 0 else given.max())}."
        )
    return Nested(counts, x.levels[:-1])
