"""`take` and `concatenate` on dicts of arrays, which may be nested.

Each array in such a dict is a *field*. The fields that are PyTorch tensors are processed in one
call, and the other fields in another. So when a dict mixes the two kinds, its tensors, dense or
ragged, stay tensors, and a NumPy array (of strings, for example) stays an array.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

from ..arrays.base import unwrap
from ..arrays.ragged_array import RaggedArray, as_nested, public
from ..basics.overrides import dispatching
from ..core.level import Level
from ..core.nested import Nested
from ..interop import fields
from ..ops import concat
from ..ops.indexing import by_index
from ..ops.indexing.selection import Selection


@contextmanager
def _naming(field: str) -> Iterator[None]:
    """Put the name of the field at the start of an error's message."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (f"Field {field!r}: {error}",)
        raise


def _require_one_length(table: Mapping[str, Any]) -> None:
    rows = []
    for name, field in fields.leaves(table):
        with _naming(name):
            rows.append((name, len(field)))
    if len({count for _, count in rows}) > 1:
        counts = ", ".join(f"{name!r} has {count}" for name, count in rows)
        raise ValueError(f"All fields must have the same number of rows, but {counts}.")


def _by_library(
    function: Callable[..., tuple[Any, ...]], tables: Sequence[Mapping[str, Any]], option: Any
) -> dict[str, Any]:
    """Call ``function(names, option, *arrays)`` for the tensors, and again for the other fields.

    `arrays` holds the first named field from every table, then the second from every table, and so
    on. `function` returns one result for each name. The results are arranged like the first table,
    whose keys all tables must have.
    """
    named = list(_matching_fields(tables, None))
    results: dict[int, Any] = {}
    are_tensors = [any(hasattr(x, "requires_grad") for x in arrays) for _, arrays in named]
    for wanted in set(are_tensors):
        places = [i for i, is_tensor in enumerate(are_tensors) if is_tensor == wanted]
        names, arrays = [named[i][0] for i in places], [x for i in places for x in named[i][1]]
        results.update(zip(places, function(names, option, *arrays), strict=True))
    in_order = (results[i] for i in range(len(named)))
    return cast("dict[str, Any]", fields.mapped(lambda _: next(in_order), tables[0]))


def _matching_fields(
    tables: Sequence[Any], name: str | None
) -> Iterator[tuple[Any, Sequence[Any]]]:
    """Yield each field's dotted name, and its array from each of the tables."""
    keys = [list(x) if isinstance(x, Mapping) else None for x in tables]
    for i, own in enumerate(keys):
        if (own is None) != (keys[0] is None) or set(own or ()) != set(keys[0] or ()):
            first, other = ("is not a dict" if k is None else f"has {k}" for k in (keys[0], own))
            raise ValueError(
                f"The dicts must have the same keys, but{'' if name is None else f' in {name!r},'} "
                f"operand 0 {first} and operand {i} {other}."
            )
    if keys[0] is None:
        yield name, tables
    for key in keys[0] or ():
        yield from _matching_fields([x[key] for x in tables], fields.dotted(name, key))


def take(table: Mapping[str, Any], indices: Any) -> dict[str, Any]:
    _require_one_length(table)
    return _by_library(_take_from_each, [table], indices)


@dispatching
def _take_from_each(names: list[str], indices: Any, *arrays: Any) -> tuple[Any, ...]:
    plans: dict[tuple[Any, ...], Selection] = {}
    results = []
    for name, array in zip(names, arrays, strict=True):
        with _naming(name):
            x = as_nested(array)
            if (rows := (x.data.device, *x.levels)) not in plans:
                plans[rows] = by_index.take(x, unwrap(indices))
            results.append(public(plans[rows].apply(x.data).made_from(x)))
    return tuple(results)


def concatenate(tables: Sequence[Any], axis: int) -> dict[str, Any]:
    for table in tables:
        if axis == 0 and isinstance(table, Mapping):
            _require_one_length(table)
    return _by_library(_concatenate_each, tables, axis)


@dispatching
def _concatenate_each(names: list[str], axis: int, *arrays: Any) -> tuple[Any, ...]:
    shared: dict[tuple[Any, ...], tuple[Level, ...]] = {}
    results, count = [], len(arrays) // len(names)
    for i, name in enumerate(names):
        parts = arrays[i * count : (i + 1) * count]
        with _naming(name):
            is_ragged = any(isinstance(x, RaggedArray) for x in parts)
            operands = [*map(unwrap if is_ragged else as_nested, parts)]
            if any(type(x) is Nested and x.levels for x in operands):
                joined = concat.concatenate(operands, axis)
            else:
                joined = concat.concatenate_dense(operands, axis)
        if all(type(x) is Nested for x in operands):  # fields that shared offsets still share them
            rows = (len(joined.levels), joined.ndim, *(x.levels for x in operands))
            joined = Nested(joined.data, shared.setdefault(rows, joined.levels), joined.untyped)
        results.append(public(joined))
    return tuple(results)
