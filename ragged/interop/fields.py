"""Helpers for named fields, which is how the package represents tables, structs and records.

A `Fields` is one array, or a dict of `Fields`. A *leaf* is an array in that tree, and its *dotted
name* joins the keys that lead to it, as in ``"events.time"``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from ..core.level import Level
from ..core.nested import Nested

Fields: TypeAlias = "Nested | dict[str, Fields]"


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


def mapped(function: Callable[[Any], Any], x: Any) -> Any:
    """Apply `function` to each leaf, and return the results in the same tree of dicts."""
    if isinstance(x, Mapping):
        return {name: mapped(function, field) for name, field in x.items()}
    return function(x)


def sharing_levels(x: Fields) -> Fields:
    """Return `x` with equal levels (sets of row offsets) replaced by one shared object.

    The work of selecting rows is cached by level, so it is then done once for all the fields.
    """
    seen: dict[tuple[int, int], list[Level]] = {}

    def first(level: Level) -> Level:
        alike = seen.setdefault((level.count, level.total), [])
        if (found := next((other for other in alike if other.equals(level)), None)) is None:
            alike.append(level)
        return found or level

    return mapped(lambda a: Nested(a.data, tuple(map(first, a.levels)), a.untyped), x)


def require_one_length(columns: Mapping[str, Nested]) -> None:
    if not all(isinstance(name, str) for name in columns):
        raise TypeError(f"Column names must be strings, not {list(columns)}.")
    if len({x.rows for x in columns.values()}) > 1:
        rows = ", ".join(f"{name!r} has {x.rows}" for name, x in columns.items())
        raise ValueError(f"All columns must have the same number of rows, but {rows}.")


def fill_for(fill: Any, name: str | None) -> Any:
    """Return the value that replaces nulls in the field `name`.

    If `fill` is a dict, this is its entry for the field, or else for the nearest enclosing struct,
    or else None.
    """
    if not isinstance(fill, Mapping):
        return fill
    fills = dict(leaves(fill))
    while name and name not in fills:
        name = name.rpartition(".")[0]
    return fills.get(name)


def require_known_fills(fill: Any, names: list[str]) -> None:
    """Raise if `fill` is a dict with a key that matches no field or struct in `names`.

    A misspelt key would otherwise silently leave NaN where the user wanted a fill.
    """
    for key, _ in leaves(fill if isinstance(fill, Mapping) else {}):
        if not any(f"{name}.".startswith(f"{key}.") for name in names):
            raise ValueError(f"fill names {key!r}, which is not one of the columns {names}.")


def require_nulls_option(nulls: str) -> None:
    if nulls not in ("raise", "empty"):
        raise ValueError(f"nulls must be 'raise' or 'empty', not {nulls!r}.")
