"""Converting other libraries' columns and tables to NumPy arrays without changing any value.

``numpy.asarray`` accepts all of them, but it may round integers or return Python objects. The
libraries are pandas, Polars, pyarrow and SciPy. Their objects are recognised by attributes, so that
they need not be imported.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..basics.dtypes import is_time
from .checked_cast import DoesNotFit, converted
from .text import as_text

_AS_DICT = (
    "Keep the columns apart in a dict, as in {name: ragged.take(table[name], indices) for name in "
    "names}, or convert them to one dtype first."
)


def refuse_sparse(kind: type) -> None:
    """Raise if `kind` is one of SciPy's sparse types, whose rows would be read with their zeros."""
    if hasattr(kind, "tocsr"):
        raise TypeError(
            f"A {kind.__name__} is sparse, and would be made dense. For each row's stored values, "
            "use RaggedArray(m.data, m.indptr) with m = matrix.tocsr(), and m.indices in place of "
            "m.data for their columns. To include the zeros, pass matrix.toarray()."
        )


def refuse_nulls(x: Any) -> None:
    """Raise if `x` is an Arrow, Polars or pandas column with nulls that NumPy would misread.

    NumPy would read the nulls as NaN, and would round the column's integers to floats to do so.
    """
    if hasattr(x, "null_count") and len(getattr(x, "shape", (0,))) == 1:  # Arrow and Polars
        nulls = x.null_count() if callable(x.null_count) else x.null_count
        found = bool(nulls) and np.asarray(x).dtype.kind not in "mM"
    else:
        missing = getattr(getattr(x, "dtype", None), "na_value", None)  # pandas
        found = type(missing).__name__ == "NAType" and bool(x.isna().any())
    if found:
        raise _nulls_error(x)


def _nulls_error(x: Any) -> ValueError:
    return ValueError(
        f"The {type(x).__name__} has nulls. Replace them with its fill_null or fillna."
    )


def refuse_mixed_table(x: Any, dtype: np.dtype[Any]) -> None:
    """Raise if `x` is a table and `dtype`, the dtype that NumPy gave it, holds Python objects."""
    if dtype.hasobject and hasattr(x, "columns"):
        raise TypeError(f"The table's columns have no common fixed-size dtype. {_AS_DICT}")


def to_numpy(x: Any) -> np.ndarray:
    """Like ``numpy.asarray``, but strings get a fixed width and times with a zone become UTC."""
    dtype: Any = getattr(x, "dtype", None)
    if hasattr(dtype, "tz"):
        return np.asarray(x.to_numpy(dtype.base))
    array = np.asarray(x)
    if array.ndim == 2 and hasattr(x, "columns") and not array.dtype.hasobject:
        _require_same_columns(x, array)
    elif array.ndim == 1 and any(hasattr(x, name) for name in ("to_numpy", "to_pylist")):
        if array.dtype.kind in "OU":
            return _with_fixed_width(x, array)
        if array.dtype.kind == "f" and hasattr(dtype, "categories"):  # nulls make integers floats
            converted(_without_nulls(x), array.dtype)
    return array


def _without_nulls(column: Any) -> np.ndarray:
    name = next(name for name in ("dropna", "drop_nulls", "drop_null") if hasattr(column, name))
    return np.asarray(getattr(column, name)())


def _with_fixed_width(column: Any, array: np.ndarray) -> np.ndarray:
    """Convert a column of strings or bytes. For any other column, return its NumPy `array`."""
    if not len(array) and str(getattr(column, "dtype", "")) == "object":
        return np.zeros(0)  # what pandas makes of []
    # Polars gives NumPy's strings, which have already lost any trailing zero bytes.
    values = array.tolist() if array.dtype.hasobject else list(column)
    types = set(map(type, values))
    for kind, text in (("U", str), ("S", bytes)):
        if all(issubclass(each, text) for each in types):
            return as_text(values, kind, len(values), f"The {type(column).__name__}")
    if str in types and hasattr(column, "isna") and column.isna().any():
        raise _nulls_error(column)
    return array


def _require_same_columns(table: Any, array: np.ndarray) -> None:
    """Raise if a value of `table` changed when its columns were given the dtype of `array`."""
    if hasattr(table, "iloc"):
        if all(dtype == array.dtype for dtype in table.dtypes):
            return
        columns = [column for _, column in table.items()]
    else:
        columns = table.get_columns() if hasattr(table, "get_columns") else table.columns
    for name, column in zip(getattr(table, "column_names", table.columns), columns, strict=True):
        if not _fits(_without_nulls(column), array.dtype):
            raise ValueError(
                f"Column {name!r} has a value that would change in {array.dtype}, the common dtype "
                f"of the table's columns. {_AS_DICT}"
            )


def _fits(values: np.ndarray, dtype: np.dtype[Any]) -> bool:
    if values.dtype.hasobject:  # decimals, which may be rounded unless they are whole
        return first_rounded_whole_number(values) is None
    if values.size and is_time(values.dtype) != is_time(dtype):
        return False
    try:
        converted(values, dtype)
    except DoesNotFit:
        return False
    return True


def first_rounded_whole_number(decimals: Any) -> int | None:
    """Return the first of `decimals` that is a whole number which float64 cannot hold, or None."""
    return next((int(x) for x in decimals if x == int(x) != float(x)), None)
