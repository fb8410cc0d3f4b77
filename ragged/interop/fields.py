"""Helpers for named fields, which is how the package represents tables, structs and records.

A `Fields` is one array, or a dict of `Fields`. A *leaf* is an array in that tree, and its *dotted
name* joins the keys that lead to it, as in ``"events.time"``.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeAlias

from ..core.level import Level
from ..core.nested import Nested

Fields: TypeAlias = "Nested | dict[str, Fields]"
_ABSENT = object()


def dotted(outer: str | None, name: str) -> str:
    return name if outer is None else f"{outer}.{name}"


def label(name: str | None) -> str:
    """Return the words that name a column at the start of an error message."""
    return "The column" if name is None else f"Column {name!r}"


def leaves(x: Any, outer: str | None = None) -> Iterator[tuple[Any, Any]]:
    """Yield ``(dotted name, leaf)`` for each leaf of `x`. `outer` is the name of `x` itself."""
    if not isinstance(x, Mapping):
        yield outer, x
        return
    for name, field in x.items():
        yield from leaves(field, dotted(outer, name))


def flat(x: Mapping[str, Any]) -> dict[str, Any]:
    """Return the leaves of `x` by dotted name. Raise if two have the same name."""
    found = {}
    for name, leaf in leaves(x):
        if name in found:
            raise ValueError(
                f"Two fields have the name {name!r}, because the keys of nested dicts are joined "
                "with dots. Rename one."
            )
        found[name] = leaf
    return found


def enclosing(name: str) -> Iterator[str]:
    """Yield a dotted name and then the names that enclose it: ``a.b.c``, ``a.b``, ``a``."""
    yield name
    while "." in name:
        name = name.rpartition(".")[0]
        yield name


def mapped(function: Callable[[Any], Any], x: Any) -> Any:
    """Apply `function` to each leaf, and return the results in the same tree of dicts."""
    if isinstance(x, Mapping):
        return {name: mapped(function, field) for name, field in x.items()}
    return function(x)


def sharing_levels(x: Fields) -> Fields:
    """Return `x` with equal levels (sets of row offsets) replaced by one shared object.

    The work of selecting rows is cached by level, so it is then done once for all the fields.
    """
    by_size: dict[tuple[int, int], Level] = {}
    by_offsets: dict[bytes, Level] = {}

    def first(level: Level) -> Level:
        # One comparison usually settles it, and is quicker than hashing the offsets.
        alike = by_size.setdefault((level.count, level.total), level)
        if alike is level or alike.equals(level):
            return alike
        return by_offsets.setdefault(level.on_host().tobytes(), level)

    return mapped(lambda a: Nested(a.data, tuple(map(first, a.levels)), a.untyped), x)


def require_one_length(columns: Collection[tuple[str, Nested]]) -> None:
    """Raise unless the columns have string names and the same number of rows.

    `columns` holds (name, column) pairs instead of being a dict, because dotted names may repeat.
    """
    names = [name for name, _ in columns]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"Column names must be strings, not {names}.")
    if len({x.rows for _, x in columns}) > 1:
        rows = ", ".join(f"{name!r} has {x.rows}" for name, x in columns)
        raise ValueError(f"All columns must have the same number of rows, but {rows}.")


def fill_for(fill: Any, name: str | None) -> Any:
    """Return the value that replaces nulls in the field `name`.

    If `fill` is a dict, this is its entry for the field, or else for the nearest enclosing struct,
    or else None.
    """
    if not isinstance(fill, Mapping):
        return fill
    entries = (_entry(fill, outer) for outer in enclosing(name or ""))
    return next((entry for entry in entries if entry is not _ABSENT), None)


def _entry(x: Mapping[str, Any], name: str) -> Any:
    """Return the leaf of `x` that has the dotted `name`, or `_ABSENT`, without a full search."""
    for key in enclosing(name):
        found = x.get(key, _ABSENT)
        if key == name and found is not _ABSENT and not isinstance(found, Mapping):
            return found
        if key != name and isinstance(found, Mapping):
            found = _entry(found, name[len(key) + 1 :])
            if found is not _ABSENT:
                return found
    return _ABSENT


def require_known_fills(fill: Any, names: list[str]) -> None:
    """Raise if `fill` is a dict with a key that matches no field or struct in `names`.

    A misspelt key would otherwise silently leave NaN where the user wanted a fill.
    """
    if not isinstance(fill, Mapping):
        return
    known = {outer for name in names for outer in enclosing(name)}
    for key in flat(fill):
        if key not in known:
            raise ValueError(f"fill names {key!r}, which is not one of the columns {names}.")


def require_nulls_option(nulls: str) -> None:
    if nulls not in ("raise", "empty"):
        raise ValueError(f"nulls must be 'raise' or 'empty', not {nulls!r}.")
