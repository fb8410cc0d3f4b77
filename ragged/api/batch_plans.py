"""Functions that group rows into batches by their lengths or costs.

Each returns a *plan*: a ragged array on the host, which lists the row indices of each group. Plans
are deterministic and hold every row exactly once. ``ragged.take(field, plan)`` applies a plan to
any array with those rows, and `ungroup` restores the original order.
"""

from __future__ import annotations

import heapq
from typing import Any, Literal

import numpy as np

from .. import primitives
from ..arrays.base import unwrap
from ..arrays.ragged_array import DenseOrRagged, RaggedArray
from ..basics.dtypes import INT64
from ..basics.overrides import dispatching
from ..core.level import Level
from ..core.nested import Nested, require_equal_levels
from ..ops.indexing.selection import select_rows
from ..ops.inputs import as_data, as_vector, clip, whole_number
from ..ops.make_levels import checked_lengths
from ..primitives import to_host

_MAX_BUNDLES = 1 << 15  # `balance` assigns about this many bundles when rows are very many


def _lengths_at_most(lengths: Any, most: int, name: str) -> np.ndarray:
    """Return `lengths` as a NumPy array. Raise if any exceeds `most`, the limit called `name`."""
    if hasattr(lengths, "__ragged_dispatch__"):
        raise TypeError("A plan is made from the rows' lengths. Pass a.lengths.")
    level = checked_lengths(unwrap(lengths), None)
    values = level.host_lengths()
    if level.longest > most:
        row = np.argmax(values > most)
        raise ValueError(
            f"Row {row} is {values[row]} long, more than {name}={most}. Truncate rows with "
            f"a.head({most}), or split them with a.chunk({most}).flatten(1). If a has several "
            "levels, give head or chunk axis=1."
        )
    return values


def _longest_first(lengths: np.ndarray) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Return the stable order by decreasing length, and the (length, count) pairs in that order."""
    top = lengths.max(initial=0)
    # The narrowest dtype is used, because NumPy radix-sorts integers of up to 16 bits.
    order = (top - lengths).astype(np.min_scalar_type(top)).argsort(kind="stable")
    ordered = lengths[order]
    firsts = np.flatnonzero(np.diff(ordered, prepend=-1))
    counts = np.diff(firsts, append=len(order))
    return order, list(zip(ordered[firsts].tolist(), counts.tolist(), strict=True))


def _plan_from_groups(rows: np.ndarray, group_of: np.ndarray, groups: int) -> RaggedArray:
    """Return the plan of `groups` groups that puts row ``rows[i]`` in group ``group_of[i]``."""
    order = group_of.astype(np.min_scalar_type(groups)).argsort(kind="stable")
    return RaggedArray.from_lengths(
        rows[order].astype(INT64), np.bincount(group_of, minlength=groups)
    )


def pack(
    lengths: Any,
    capacity: int,
    *,
    strategy: Literal["best_fit", "in_order"] = "best_fit",
    seed: int | None = None,
) -> RaggedArray:
    """Group rows so that each group's lengths add up to at most ``capacity``.

    ``"best_fit"`` takes the longest rows first, and puts each in the fullest group with room.
    ``"in_order"`` keeps the order, and starts a group when the next row does not fit. With a
    ``seed``, the groups are shuffled, and ``"best_fit"`` also takes rows of equal length in a
    random order.

    >>> ragged.pack([3, 5, 1, 3, 4], 8).tolist()
    [[1, 0], [4, 3, 2]]
    >>> ragged.pack([3, 5, 1, 3, 4], 8, strategy="in_order").tolist()
    [[0, 1], [2, 3, 4]]
    """
    capacity = clip(whole_number(capacity, "capacity", 1))
    if strategy not in ("best_fit", "in_order"):
        raise ValueError(f"strategy must be 'best_fit' or 'in_order', not {strategy!r}.")
    values = _lengths_at_most(lengths, capacity, "capacity")
    fit = _best_fit if strategy == "best_fit" else _next_fit
    if seed is None:
        return fit(values, capacity)
    random = np.random.default_rng(seed)
    rows = random.permutation(len(values)) if fit is _best_fit else np.arange(len(values))
    plan = fit(values[rows], capacity)
    return plan.with_data(rows[plan.data]).take(random.permutation(len(plan)))


def _next_fit(lengths: np.ndarray, capacity: int) -> RaggedArray:
    """Group the rows in order, starting a new group whenever the next row does not fit."""
    stops = lengths.cumsum()
    following = stops.searchsorted(stops - lengths + capacity, "right")
    offsets = [0]
    while offsets[-1] < len(lengths):
        offsets.append(following.item(offsets[-1]))
    return RaggedArray(np.arange(len(lengths), dtype=INT64), offsets)


def _best_fit(lengths: np.ndarray, capacity: int) -> RaggedArray:
    """Group the rows by best-fit decreasing bin packing.

    The fullest group with room for a row remains the best fit for further rows of that length,
    until it has no room for another. So all rows of one length are placed in a few steps, each of
    which fills a range of consecutive groups that have equal room left. The number of steps depends
    on the number of distinct lengths, not on the number of rows.
    """
    order, runs = _longest_first(lengths)
    # Two heaps of (room left, first group, number of groups). `roomy` holds the groups with room
    # for the current length, least room first. `tight` holds the others, with the room negated so
    # that the most room comes first.
    roomy: list[tuple[int, int, int]] = []
    tight: list[tuple[int, int, int]] = []
    steps: list[tuple[int, int, int]] = []  # (first group, number of groups, rows added to each)
    opened = 0
    for length, count in runs:
        if not length:
            opened = max(opened, 1)
            steps.append((opened - 1, 1, count))
            break
        while tight and -tight[0][0] >= length:
            room, first, groups = heapq.heappop(tight)
            heapq.heappush(roomy, (-room, first, groups))
        while count:
            room, first, groups = heapq.heappop(roomy) if roomy else (capacity, opened, 0)
            each = min(room // length, count)
            used = min(count // each, groups or count)
            if used < groups:
                heapq.heappush(roomy, (room, first + used, groups - used))
            opened += 0 if groups else used
            steps.append((first, used, each))
            count, room = count - used * each, room - each * length
            if room >= length:
                heapq.heappush(roomy, (room, first, used))
            elif room:
                heapq.heappush(tight, (-room, first, used))
    firsts, spans, sizes = np.array(steps, INT64).reshape(-1, 3).T
    visited = (firsts - spans.cumsum() + spans).repeat(spans) + np.arange(spans.sum())
    return _plan_from_groups(order, visited.repeat(sizes.repeat(spans)), opened)


def bucket(lengths: Any, max_items: int, *, seed: int | None = None) -> RaggedArray:
    """Group rows of similar length, so that each padded group has at most ``max_items`` slots.

    A group's number of slots is its number of rows times the length of its longest row. The group
    with the longest rows comes first. With a ``seed``, the groups are shuffled, and so are rows of
    equal length.

    >>> ragged.bucket([3, 8, 1, 3, 4], 9).tolist()
    [[1], [4, 0], [3, 2]]
    """
    max_items = clip(whole_number(max_items, "max_items", 1))
    values = _lengths_at_most(lengths, max_items, "max_items")
    random = None if seed is None else np.random.default_rng(seed)
    rows = (
        np.arange(len(values), dtype=INT64) if random is None else random.permutation(len(values))
    )
    order, runs = _longest_first(values[rows])
    starts: list[int] = []
    start = stop = 0
    for length, count in runs:
        stop += count
        if start < stop:
            size = max_items // length if length else count
            starts += range(start, stop, size)
            start = starts[-1] + size
    plan = RaggedArray(rows[order], [*starts, len(values)])
    return plan if random is None else plan.take(random.permutation(len(plan)))


def balance(costs: Any, parts: int, *, equal_counts: bool = False) -> RaggedArray:
    """Divide rows into ``parts`` groups of near-equal total cost, such as one for each GPU.

    The rows are taken in order of decreasing cost, and each goes to the group with the lowest total
    so far. With ``equal_counts``, the groups' sizes differ by at most one.

    >>> ragged.balance([9, 1, 4, 4], 2).tolist()
    [[0], [1, 2, 3]]
    >>> ragged.balance([9, 1, 4, 4], 2, equal_counts=True).tolist()
    [[0, 1], [2, 3]]
    """
    parts, costs = whole_number(parts, "parts", 1), unwrap(costs)
    values = costs.host_lengths() if type(costs) is Level else to_host(as_data(costs))
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise ValueError(
            f"costs must be one number for each row, not {values.dtype} of shape {values.shape}."
        )
    values = values.astype(float)
    if (bad := ~np.isfinite(values) | (values < 0)).any():
        row = bad.argmax()
        raise ValueError(
            f"costs must be finite and not negative, but costs[{row}] is {values[row]}."
        )
    order = (-values).argsort(kind="stable")
    # The greedy assignment is a Python loop. To keep it short when there are very many rows, the
    # rows are first dealt round-robin into bundles, so that each bundle gets both costly and cheap
    # rows. The loop then assigns whole bundles.
    bundles = parts * max(1, _MAX_BUNDLES // parts)
    rounds = len(order) // bundles if len(order) >= 2 * bundles else 0
    dealt, rest = order[: rounds * bundles].reshape(rounds, bundles), order[rounds * bundles :]
    group_of, loads = np.empty(len(order), INT64), [0.0] * parts
    if rounds:
        totals = values[dealt].sum(0)
        by_total = (-totals).argsort(kind="stable")
        group_of[dealt[:, by_total]] = _assign_greedily(totals[by_total], loads, equal_counts)
    group_of[rest] = _assign_greedily(values[rest], loads, equal_counts)
    return _plan_from_groups(np.arange(len(order)), group_of, parts)


def _assign_greedily(costs: np.ndarray, loads: list[float], equal_counts: bool) -> list[int]:
    """Assign each cost in turn to the group with the lowest load, and return the groups chosen.

    `loads` holds each group's total cost, and is updated in place.
    """
    quota, extras = divmod(len(costs), len(loads)) if equal_counts else (len(costs), 0)
    heap, groups = sorted((load, 0, group) for group, load in enumerate(loads)), []
    for cost in costs.tolist():
        _, count, group = heapq.heappop(heap)
        while count >= quota + (extras > 0):
            _, count, group = heapq.heappop(heap)
        extras -= count == quota
        loads[group] += cost
        heapq.heappush(heap, (loads[group], count + 1, group))
        groups.append(group)
    return groups


@dispatching
def ungroup(grouped: RaggedArray, plan: RaggedArray) -> DenseOrRagged:
    """Undo ``ragged.take(field, plan)``: put the grouped rows back in their original order.

    ``grouped`` may also hold results that were computed for those rows.

    >>> plan = ragged.pack([3, 5, 1, 3, 4], 8)
    >>> ragged.ungroup(ragged.take(np.array([10, 11, 12, 13, 14]), plan), plan)
    array([10, 11, 12, 13, 14])
    """
    if not isinstance(grouped, RaggedArray) or not isinstance(plan, RaggedArray):
        raise TypeError("ungroup takes two RaggedArrays. For flat results, use plan.with_data.")
    x, rows = grouped._nested, plan._nested.data
    holds_indices = plan.ndim == 2 and (rows.dtype.kind in "iu" or not rows.size)
    if not holds_indices or not primitives.is_permutation(order := as_vector(rows, "plan")):
        raise ValueError("A plan must hold every row's index exactly once. Use the whole plan.")
    require_equal_levels(x.levels[:1], plan._nested.levels, "ungroup")
    if len(x.levels) == 1:
        places = primitives.transfer(order, x.data.device)
        return grouped._result(Nested(primitives.scatter(x.data, places, order.size)))
    inverse = primitives.scatter(primitives.arange(order.size, order.device), order, order.size)
    return grouped._result(select_rows(x.inside(0), inverse, permutation=True).apply(x.data))
