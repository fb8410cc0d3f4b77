"""`group_by`, which groups a flat table's rows by key, and `cartesian`, which pairs up items."""

from __future__ import annotations

from typing import Any, overload

from ..arrays.ragged_array import RaggedArray, as_nested
from ..basics.overrides import R, TakesOver, dispatching
from ..core.nested import Nested
from ..ops import combinations, lists
from ..ops.group_by import group_rows
from ..typing import Dense


def _columns(given: Any) -> list[Nested]:
    """Convert None, one column or a tuple of columns to a list of internal arrays."""

    def column(x: Any) -> Nested:
        # Strings held as Python objects (pandas) or as NumPy's StringDType have no fixed size, so
        # they are converted through a list.
        dtype = getattr(x, "dtype", None)
        if getattr(dtype, "kind", None) in ("O", "T"):
            return Nested(lists.from_lists([x.tolist()], None, 1).data)
        # A pandas column with a time zone is converted to UTC.
        return as_nested(
            x.to_numpy(dtype.base) if dtype is not None and hasattr(dtype, "tz") else x
        )

    return [] if given is None else list(map(column, given if type(given) is tuple else [given]))


@overload
def group_by(
    keys: tuple[Any, ...], *, order_by: Any = None
) -> tuple[tuple[Dense, ...], RaggedArray]: ...
@overload
def group_by(keys: Any, *, order_by: Any = None) -> tuple[Dense, RaggedArray]: ...
def group_by(keys: Any, *, order_by: Any = None) -> Any:
    """Return the distinct keys in ascending order, and a plan that lists each key's row numbers.

    The plan is a ragged array with one row for each distinct key, on the same device as the keys.
    Within a group, the row numbers are in input order, or stably sorted by ``order_by``.
    :func:`take` applies the plan to any column, and :func:`ungroup` undoes that.

    Either argument may be a tuple of columns. If ``keys`` is a tuple, the distinct keys are a tuple
    too. Keys need not be consecutive numbers, and may be times or, on the host, strings. NaN and
    NaT form the last group.

    >>> users, plan = ragged.group_by([70, 5, 70], order_by=[2.0, 9.0, 1.0])
    >>> users, ragged.take(np.array([10, 11, 12]), plan)
    (array([ 5, 70]), RaggedArray([[11], [12, 10]], dtype=int64))
    """
    distinct, plan = group_rows(_columns(keys), _columns(order_by))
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
    return tuple(map(RaggedArray._of, combinations.cartesian(a._nested, b._nested, nested)))
