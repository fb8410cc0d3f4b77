"""Named fields: dicts of arrays, which may nest, and the dotted names of what they hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from ..core.level import Level
from ..core.nested import Nested

Fields: TypeAlias = "Nested | dict[str, Fields]"


def dotted(outer: str | None, name: str) -> str:
    return name if outer is None else f"{outer}.{name}"


def label(name: str | None) -> str:
    return "The column" if name is None else f"Column {name!r}"


def leaves(x: Any, outer: str | None = None) -> Iterator[tuple[Any, Any]]:
    """Each array, with its dotted name."""
    if not isinstance(x, Mapping):
        yield outer, x
        return
    for name, field in x.items():
        yield from leaves(field, dotted(outer, name))


def mapped(function: Callable[[Any], Any], x: Any) -> Any:
    if isinstance(x, Mapping):
        return {name: mapped(function, field) for name, field in x.items()}
    return function(x)


def sharing_levels(x: Fields) -> Fields:
    """Equal levels become one object, so that a selection is planned once for all fields."""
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
    """A dict's entry for this field, or else for the nearest struct around it."""
    if not isinstance(fill, Mapping):
        return fill
    fills = dict(leaves(fill))
    while name and name not in fills:
        name = name.rpartition(".")[0]
    return fills.get(name)


def require_known_fills(fill: Any, names: list[str]) -> None:
    """A misspelt name would leave NaN where a fill was meant."""
    for key, _ in leaves(fill if isinstance(fill, Mapping) else {}):
        if not any(f"{name}.".startswith(f"{key}.") for name in names):
            raise ValueError(f"fill names {key!r}, which is not one of the columns {names}.")


def require_nulls_option(nulls: str) -> None:
    if nulls not in ("raise", "empty"):
        raise ValueError(f"nulls must be 'raise' or 'empty', not {nulls!r}.")
