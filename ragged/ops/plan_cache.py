"""One plan for all the fields of a table, when the same call is made on each in turn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar
from weakref import ref

from .. import primitives
from ..basics.wrapped import Wrapped
from ..core.level import Level
from ..core.nested import Nested
from ..primitives import Buffer
from .indexing.selection import Selection


class _Plan(NamedTuple):
    key: ref[Any]  # the plan is forgotten when its key is
    made_for: tuple[Any, ...]
    values: Buffer | None  # a copy, if the caller could change the key
    selection: Selection


T = TypeVar("T")

_MANY = 1 << 18  # from here a join, which uses every thread, is the quicker copy

_last: dict[Any, _Plan] = {}
_last_rows: list[tuple[tuple[Any, ...], ref[Level], Any]] = []


def _are_equal(known: Buffer | None, values: Buffer) -> bool:
    return known is not None and primitives.all_equal(known, values, False)


def planned_once(
    plan: Callable[[Nested, Any], Selection], x: Nested, key: Any, given: Any
) -> Selection:
    """``plan(x, key)``. `given` is the caller's own object for `key`."""
    values = key.data if type(key) is Nested else key
    plain = primitives.is_buffer(type(values)) and not isinstance(values, Wrapped)
    if not plain or not x.levels or isinstance(x.data, Wrapped) or values.dtype.kind not in "biu":
        return plan(x, key)
    made_for = x.levels, x.data.device, values.dtype, values.shape
    last, fixed = _last.get(plan), primitives.cannot_change(values)
    is_known = last is not None and last.key() is given and last.made_for == made_for
    if last and is_known and (fixed or _are_equal(last.values, values)):
        return last.selection
    selection, forgetting = plan(x, key), ref(given, lambda _: _last.pop(plan, None))
    copy = None if fixed else primitives.join([values]) if values.size > _MANY else values.copy()
    _last[plan] = _Plan(forgetting, made_for, copy, selection)
    return selection


def for_each_field(
    plan: Callable[[], tuple[Level, T]], made_for: tuple[Any, ...], x: Nested
) -> tuple[Level, T]:
    """``plan()``, which depends only on `made_for`. It is forgotten when its result's level is."""
    for known_for, known, rest in _last_rows[:]:
        if known_for == made_for and (level := known()) is not None:
            return level, rest
    level, rest = plan()
    if not isinstance(x.data, Wrapped):
        _last_rows[:] = [(made_for, ref(level, lambda _: _last_rows.clear()), rest)]
    return level, rest
