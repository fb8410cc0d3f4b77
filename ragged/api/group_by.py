"""From a flat table to groups, and from two arrays to their pairs."""

from __future__ import annotations

from typing import Any, overload

from ..arrays.ragged_array import RaggedArray, as_nested
from ..basics.overrides import R, TakesOver, dispatching
from ..core.nested import Nested
from ..ops import combinations, lists
from ..ops.group_by import group_rows
from ..typing import Dense


def _columns(given: Any) -> list[Nested]:
    def column(x: Any) -> Nested:
        # pandas' strings are Python objects, and NumPy's newer ones have no fixed size either.
        dtype = getattr(x, "dtype", None)
        if getattr(dtype, "kind", None) in ("O", "T"):
            return Nested(lists.from_lists([x.tolist()], None, 1).data)
        return as_nested(
            x.to_numpy(dtype.base) if dtype is not None and hasattr(dtype, "tz") else x
        )  # in UTC

    return [] if given is None else list(map(column, given if type(given) is tuple else [given]))


@overload
def group_by(
    keys: tuple[Any, ...], *, order_by: Any = None
) -> tuple[tuple[Dense, ...], RaggedArray]: ...
@overload
def group_by(keys: Any, *, order_by: Any = None) -> tuple[Dense, RaggedArray]: ...
def group_by(keys: Any, *, order_by: Any = None) -> Any:
    """The distinct keys in ascending order, and a plan: for each, the row numbers that have it.

    They are in input order, or stably sorted by ``order_by``. Either argument may be a tuple of
    columns, and with a tuple of keys the distinct ones are a tuple too. Keys may be sparse, times
    or, on the host, strings; NaN and NaT form the last group. The plan lives where the keys do.
    :func:`take` applies it to any column, and :func:`ungroup` undoes that.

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
    """``itertools.product`` of each two innermost rows, unzipped into a pair of arrays.

    ``nested`` adds a level, with a sub-row for each item of ``a``. A result that cannot fit is a
    ``MemoryError``, at once.

    >>> x, y = ragged.cartesian(ragged.array([[1, 2], [3]]), ragged.array([[7, 8], []]))
    >>> x.tolist(), y.tolist()
    ([[1, 1, 2, 2], []], [[7, 8, 7, 8], []])
    """
    if not isinstance(a, RaggedArray) or not isinstance(b, RaggedArray):
        raise TypeError("cartesian takes two ragged arrays.")
    return tuple(map(RaggedArray._of, combinations.cartesian(a._nested, b._nested, nested)))
