"""`group_by`, which groups a flat table's rows by key, and `cartesian`, which pairs up items."""

from __future__ import annotations

from typing import Any, overload

from ..arrays.ragged_array import RaggedArray, as_nested
from ..basics.overrides import R, TakesOver, dispatching
from ..core.nested import Nested
from ..interop import categories
from ..interop.arrow import pyarrow
from ..ops import combinations, lists
from ..ops.group_by import group_rows, select_groups
from ..ops.indexing.selection import gather
from ..ops.inputs import as_buffer
from ..typing import Dense


def _each(given: Any) -> tuple[Any, ...]:
    """Convert an argument that is None, one column or a tuple of columns to a tuple of columns."""
    return () if given is None else given if type(given) is tuple else (given,)


def _values(column: Any) -> Nested:
    dtype: Any = getattr(column, "dtype", None)
    # pandas keeps its strings in Arrow memory, which is quicker to read than Python objects are.
    is_in_arrow = type(dtype).__name__ == "StringDtype" and dtype.storage == "pyarrow"
    if is_in_arrow and not column.isna().any():
        return as_nested(pyarrow().array(column))
    # Python objects and NumPy's StringDType have no fixed size, so they go through a list.
    if getattr(dtype, "kind", None) in ("O", "T"):
        array = as_buffer(column)
        if array.dtype.hasobject:
            array = lists.from_lists([array.tolist()], None, 1).data
        return Nested(array)
    return as_nested(column)


def _ranks(column: Any) -> Nested | None:
    ranks = categories.ranks(column)
    return None if ranks is None else Nested(ranks)


@overload
def group_by(
    keys: tuple[Any, ...], *, order_by: Any = None, groups: Any = None
) -> tuple[tuple[Dense, ...], RaggedArray]: ...
@overload
def group_by(
    keys: Any, *, order_by: Any = None, groups: Any = None
) -> tuple[Dense, RaggedArray]: ...
def group_by(keys: Any, *, order_by: Any = None, groups: Any = None) -> Any:
    """Return the distinct keys in ascending order, and a plan that lists each key's row numbers.

    The plan is a ragged array with one row for each distinct key, on the same device as the keys.
    Within a group, the row numbers are in input order, or stably sorted by ``order_by``.
    :func:`take` applies the plan to any column, and :func:`ungroup` undoes that.

    ``keys`` and ``order_by`` may each be a tuple of columns. If ``keys`` is a tuple, the distinct
    keys are a tuple too. Keys need not be consecutive numbers, and may be times or, on the host,
    strings. NaN and NaT form the last group. An ordered pandas ``Categorical``, a Polars ``Enum``
    and an ordered Arrow dictionary sort in the order of their categories.

    ``groups`` lists the keys to use in place of the distinct keys. The plan then has one row for
    each entry of ``groups``, in that order, which is how to align one table with another. An entry
    may repeat, and an entry that matches no key gives an empty row. Keys that are not in ``groups``
    are left out. :func:`ungroup` needs each key in exactly one group.

    >>> users, plan = ragged.group_by([70, 5, 70], order_by=[2.0, 9.0, 1.0])
    >>> users, ragged.take(np.array([10, 11, 12]), plan)
    (array([ 5, 70]), RaggedArray([[11], [12, 10]], dtype=int64))
    >>> ragged.group_by([70, 5, 70], groups=[70, 8, 70])[1]
    RaggedArray([[0, 2], [], [0, 2]], dtype=int64)
    """
    values = [_values(x) for x in _each(keys)]
    firsts, plan = group_rows(
        [_ranks(x) or own for x, own in zip(_each(keys), values, strict=True)],
        [_ranks(x) or _values(x) for x in _each(order_by)],
    )
    distinct = [gather(x.data, firsts, distinct=True) for x in values]
    if groups is not None:
        columns = _each(groups) if type(keys) is tuple else (groups,)
        distinct, plan = select_groups(distinct, plan, [_values(x) for x in columns])
    return tuple(distinct) if type(keys) is tuple else distinct[0], RaggedArray._of(plan)


@overload
def cartesian(a: TakesOver[R], b: Any, *, nested: bool = False) -> tuple[R, R]: ...
@overload
def cartesian(
    a: RaggedArray, b: RaggedArray, *, nested: bool = False
) -> tuple[RaggedArray, RaggedArray]: ...
@dispatching
def cartesian(a: Any, b: Any, *, nested: bool = False) -> Any:
    """Pair each item of an innermost row of ``a`` with each item of the same row of ``b``.

    The pairs are in the order of ``itertools.product``, and are returned as two arrays: their first
    items and their second items. ``nested`` adds a level, with a sub-row for each item of ``a``. A
    result that cannot fit in memory raises ``MemoryError`` immediately.

    >>> x, y = ragged.cartesian(ragged.array([[1, 2], [3]]), ragged.array([[7, 8], []]))
    >>> x.tolist(), y.tolist()
    ([[1, 1, 2, 2], []], [[7, 8, 7, 8], []])
    """
    if not isinstance(a, RaggedArray) or not isinstance(b, RaggedArray):
        raise TypeError("cartesian takes two ragged arrays.")
    x, y = combinations.cartesian(a._nested, b._nested, nested)
    return a._like(x), b._like(y)
