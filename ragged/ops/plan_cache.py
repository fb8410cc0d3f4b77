"""Reusing a *plan* (the offsets and indices of a result) for several arrays with the same rows.

The fields of a table share their levels, and users often make the same call on each field in turn.
The last plan is therefore stored on a level, with a key (`made_for`) and a weak reference to its
*owner*, such as the user's mask. Freeing either the level or the owner frees the plan.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar
from weakref import ref

from .. import primitives
from ..basics.wrapped import Wrapped
from ..core.level import Level
from ..core.nested import Nested
from .indexing.selection import Selection

T = TypeVar("T")

_COPIED_ON_THREADS_FROM = 1 << 18  # elements


def _cached_plan(level: Level, made_for: tuple[Any, ...]) -> tuple[Any, Any]:
    """Return the owner and the plan stored on `level` under `made_for`, or two Nones."""
    last = level.last_plan
    return (last[1](), last[2]) if last and last[0] == made_for else (None, None)


def _store_plan(level: Level, made_for: tuple[Any, ...], owner: Any, plan: Any) -> None:
    # The weak reference's callback must not hold the plan, or the two would form a cycle.
    level.last_plan = (made_for, ref(owner, partial(_drop_plan, ref(level))), plan)


def _drop_plan(level: ref[Level], owner: ref[Any]) -> None:
    if (alive := level()) is not None and (last := alive.last_plan) and last[1] is owner:
        alive.last_plan = None


def _may_remember(x: Nested, *others: Level) -> bool:
    device = x.data.device
    for level in x.levels + others:
        if level.live:
            return False
    return device == primitives.CPU or not primitives.is_capturing(device)


def planned_once(
    plan: Callable[[Nested, Any], Selection], x: Nested, key: Any, given: Any
) -> Selection:
    """Return ``plan(x, key)`` for a mask or indices, reusing the last result if it still applies.

    `given` is the key as the user passed it. A plan is reused only for that same object, and only
    if its values have not changed.
    """
    values, data = key.data if type(key) is Nested else key, x.data
    is_plain = primitives.is_buffer(type(values)) and not isinstance(values, Wrapped)
    if not is_plain or not x.levels or isinstance(data, Wrapped) or values.dtype.kind not in "biu":
        return plan(x, key)
    if not _may_remember(x, *(key.levels if type(key) is Nested else ())):
        return plan(x, key)
    level, made_for = x.levels[0], (plan, x.levels[1:], data.device, values.dtype, values.shape)
    if level.last_plan:
        owner, known = _cached_plan(level, made_for)
        if owner is given and _is_unchanged(values, known[0]):
            return known[1]
    selection, copy = plan(x, key), None
    if not primitives.cannot_change(values):
        copy = primitives.join([values]) if values.size > _COPIED_ON_THREADS_FROM else values.copy()
    _store_plan(level, made_for, given, (copy, selection))
    return selection


def _is_unchanged(values: Any, copy: Any) -> bool:
    if primitives.cannot_change(values):
        return True
    return copy is not None and primitives.all_equal(copy, values, False)


def for_each_field(
    plan: Callable[[], tuple[Level, T]],
    source: Level,
    made_for: tuple[Any, ...],
    x: Nested,
    *others: Level,
) -> tuple[Level, T]:
    """Return ``plan()``, with caching. It must depend only on `source` and `made_for`.

    `others` are any levels in `made_for`. The entry lives as long as the level that `plan` returns.
    """
    level, rest = _cached_plan(source, made_for)
    if level is None:
        level, rest = plan()
        if not isinstance(x.data, Wrapped) and _may_remember(x, *others):
            _store_plan(source, made_for, level, rest)
    return level, rest
