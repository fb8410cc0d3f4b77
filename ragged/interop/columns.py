"""Recognises other libraries' columns and tables, and gets their data as pyarrow objects.

The libraries are pyarrow, pandas, Hugging Face datasets, and any that offers Arrow's C interface,
such as Polars. Their objects are recognised by attributes, so that they need not be imported.
"""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import numpy as np

from ..ops.lists import from_lists
from .arrow import is_readable, leaf_of, pyarrow, to_arrow


def _is_hugging_face(x: Any) -> bool:
    return hasattr(type(x), "__iter__") and hasattr(x, "source") and hasattr(x, "column_name")


def _is_pandas(x: Any) -> bool:
    return hasattr(x, "iloc") and x.ndim == 1


def is_arrow(x: Any) -> bool:
    """Whether `x` is a column whose values can be read from Arrow memory."""
    if _is_hugging_face(x):
        return _why_unreadable(_dataset_of(x)) is None
    if _is_pandas(x):
        return hasattr(x.dtype, "pyarrow_dtype")
    offered = hasattr(x, "__arrow_c_stream__") or hasattr(x, "__arrow_c_array__")
    return offered and not hasattr(x, "__ragged_dispatch__") and getattr(x, "ndim", 1) == 1


def columnar(x: Any) -> tuple[Any, str | None] | None:
    """Return ``as_chunks(x)`` if `x` is an Arrow column that converts exactly, else None."""
    if not is_arrow(x) or find_spec("pyarrow") is None:
        return None
    column, name = as_chunks(x)
    return (column, name) if is_readable(column.type) else None


def as_table(x: Any) -> Any:
    """Return `x` as a pyarrow Table, or None if it is not a table."""
    pa = pyarrow()
    if isinstance(x, (pa.Table, pa.RecordBatch)):
        return pa.table(x)
    if hasattr(x, "iloc") and x.ndim == 2:
        return pa.table(
            [_from_frame_column(*each) for each in x.items()], list(map(str, x.columns))
        )
    if hasattr(x, "with_format") and hasattr(x, "features"):
        if reason := _why_unreadable(x):
            raise TypeError(f"{reason} Use ragged.array on each column, which reads its rows.")
        return x.with_format("arrow")[:]
    return pa.table(x) if hasattr(x, "columns") and hasattr(x, "__arrow_c_stream__") else None


def as_chunks(x: Any) -> tuple[Any, str | None]:
    """Return the column `x` as a pyarrow ChunkedArray, with its name or None."""
    pa = pyarrow()
    if _is_hugging_face(x):
        return _from_hugging_face(x), x.column_name
    name = getattr(x, "name", None)
    name = name if isinstance(name, str) and name else None
    if _is_pandas(x):  # before pandas 3, a Series has no C interface
        x = _from_pandas(x)
    if isinstance(x, (pa.Array, pa.ChunkedArray)):
        return pa.chunked_array([x]) if isinstance(x, pa.Array) else x, name
    if hasattr(x, "__arrow_c_stream__"):
        return pa.chunked_array(x), name
    if hasattr(x, "__arrow_c_array__"):
        return pa.chunked_array([pa.array(x)]), None
    raise TypeError(
        f"from_arrow takes an Arrow, Polars, pandas or Hugging Face column or table, not "
        f"{type(x).__name__}. For Python lists, use ragged.array."
    )


def _dataset_of(column: Any) -> Any:
    """Return the dataset of a Hugging Face column, which may be a field of another column."""
    return _dataset_of(column.source) if _is_hugging_face(column) else column


def _why_unreadable(dataset: Any) -> str | None:
    """Return the reason why a Hugging Face dataset cannot be read as Arrow, or None if it can."""
    if not hasattr(dataset, "format"):
        return "This dataset is streamed, so its column is not stored anywhere."
    if dataset.format["type"] == "custom":
        return "This dataset has a transform, so its rows are not the ones that it stores."
    return None


def _from_hugging_face(column: Any) -> Any:
    if reason := _why_unreadable(_dataset_of(column)):
        raise TypeError(f"{reason} Use ragged.array(column), which reads the rows one by one.")
    if _is_hugging_face(column.source):
        fields = pyarrow().table({"": _from_hugging_face(column.source)}).flatten()
        return fields[f".{column.column_name}"]
    return column.source.with_format("arrow")[column.column_name]


def _from_frame_column(name: Any, series: Any) -> Any:
    try:
        return _from_pandas(series)
    except pyarrow().ArrowException as error:
        raise TypeError(
            f"Column {name!r} has type {series.dtype}, and cannot be read ({error}). Drop it, or "
            "convert it with astype."
        ) from None


def _from_pandas(series: Any) -> Any:
    """Convert a pandas Series to an Arrow array.

    pyarrow drops the nanoseconds of times inside Python lists, so this package converts those lists
    itself.
    """
    pa = pyarrow()
    column = pa.array(series)
    if series.dtype != object or leaf_of(column.type) == column.type:
        return column
    leaf, missing = leaf_of(column.type), series.isna().to_numpy()
    if pa.types.is_temporal(leaf) and not pa.types.is_time(leaf):  # times of day lose nothing
        rows = to_arrow(from_lists(series[~missing].tolist(), None, None))
        return rows.take(pa.array(np.cumsum(~missing) - 1, mask=missing))
    return column
