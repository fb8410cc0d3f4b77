"""Converts Arrow's structs and tables to dicts of arrays, and back.

A struct's *members* are its Arrow fields. A *dotted name*, such as ``"events.time"``, names a field
inside a column. `nulls` and `fill` are the options of `ragged.from_arrow`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core.nested import Nested
from . import arrow, fields
from .arrow import pyarrow
from .fields import Fields


def _members(kind: Any) -> list[Any]:
    """Return the members of the type `kind` if it is a struct or lists of structs, else []."""
    leaf = arrow.plain(arrow.leaf_of(kind))
    return list(leaf) if pyarrow().types.is_struct(leaf) else []


def field_names(members: Any, outer: str | None = None) -> Iterator[str]:
    """Yield the dotted name of each array in a schema, looking inside its structs."""
    for member in members:
        name = fields.dotted(outer, member.name)
        yield from field_names(inner, name) if (inner := _members(member.type)) else [name]


def routes(members: Any) -> dict[str, list[str]]:
    """Map the dotted name of each column and field to its path, a list of member names.

    A name may itself contain dots. If two paths then have the same dotted name, the path with the
    longer outer name is chosen.
    """
    found = {}
    for member in sorted(members, key=lambda member: len(member.name)):
        found[member.name] = [member.name]
        for name, rest in routes(_members(member.type)).items():
            found[fields.dotted(member.name, name)] = [member.name, *rest]
    return found


def _read(column: Any, name: str | None, nulls: str, fill: Any, only: Sequence[str] = ()) -> Fields:
    """Convert a column to an array, or to a dict of arrays if it holds structs.

    If `only` is given, it is a path of nested field names, and just that field is returned.
    """
    if not (members := _members(column.type)):
        return arrow.from_column(column, name, nulls, fields.fill_for(fill, name), dense=True)
    names = [member.name for member in members]
    if len(set(names)) < len(names):
        raise ValueError(f"{fields.label(name)} has fields of the same name, {names}. Rename them.")
    levels, chunks = arrow.without_lists(column, fields.label(name), nulls)
    children = [chunk.flatten() for chunk in chunks]  # a null struct's fields are null
    found = {}
    for i, member in enumerate(members):
        if not only or member.name == only[0]:
            child = pyarrow().chunked_array([each[i] for each in children], member.type)
            inner = _read(child, fields.dotted(name, member.name), nulls, fill, only[1:])
            found[member.name] = fields.mapped(lambda x: x.under(levels), inner)
    return found[only[0]] if only else found


def from_column(column: Any, name: str | None, nulls: str, fill: Any) -> Fields:
    """Convert a column of lists or structs that is not part of a table.

    For structs, the keys of a `fill` dict are field names without the column's name before them.
    """
    fields.require_nulls_option(nulls)
    if members := _members(column.type):
        fields.require_known_fills(fill, list(field_names(members)))
        return _read(column, None, nulls, fill)
    fields.require_known_fills(fill, [] if name is None else [name])
    return arrow.from_column(column, name, nulls, fields.fill_for(fill, name), dense=False)


def from_table(table: Any, columns: str | Sequence[str] | None, nulls: str, fill: Any) -> Fields:
    """Convert `columns`, or all columns if None, to a dict. One name gives just that column."""
    fields.require_nulls_option(nulls)
    known, counts = routes(table.schema), Counter(table.column_names)

    def read(name: str) -> Fields:
        column, *only = known.get(name, [name])
        if counts[column] > 1:
            raise ValueError(f"{counts[column]} columns have the name {column!r}. Rename them.")
        return _read(table[column], column, nulls, fill, only)

    if isinstance(columns, str):
        return read(columns)
    return {name: read(name) for name in (table.column_names if columns is None else columns)}


def _array_to_arrow(x: Nested, name: str) -> Any:
    data = x.data
    if 0 in data.shape[1:]:
        raise TypeError(f"Parquet has no type for {name!r}, of shape {x.shape}. Use ragged.save.")
    if isinstance(data, np.ndarray) and data.dtype.kind in "SU":
        # The strings go through a list, as pyarrow would cut NumPy's at their first zero byte.
        pa = pyarrow()
        kind = pa.large_string() if data.dtype.kind == "U" else pa.large_binary()
        return arrow.nest(pa.array(data.reshape(-1).tolist(), kind), data.shape, x.levels)
    try:
        return arrow.to_arrow(x)
    except TypeError as error:
        raise TypeError(f"{fields.label(name)} cannot be written. {error}") from None


def _field_to_arrow(x: Fields, name: str) -> Any:
    """Convert an array, or a dict of them, to an Arrow array.

    A dict becomes a struct. The outer ragged axes that all its fields share become lists around the
    struct.
    """
    if isinstance(x, Nested):
        return _array_to_arrow(x, name)
    if not x:
        raise ValueError(f"{fields.label(name)} is an empty dict. Leave it out.")
    outermost = [a.levels[0] if a.levels else None for _, a in fields.leaves(x)]
    if outermost and (level := outermost[0]) and all(other is level for other in outermost):
        inner = _field_to_arrow(fields.mapped(lambda a: a.inside(0), x), name)
        return arrow.nest(inner, (), (level,))
    children = [_field_to_arrow(field, fields.dotted(name, key)) for key, field in x.items()]
    return pyarrow().StructArray.from_arrays(children, list(x))


def to_table(columns: dict[str, Fields]) -> Any:
    fields.require_one_length(list(fields.leaves(columns)))
    return pyarrow().table(
        {name: _field_to_arrow(fields.sharing_levels(x), name) for name, x in columns.items()}
    )
