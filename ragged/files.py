"""The functions that read and write files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .errors import import_extra
from .interop import arrow, parquet, storage
from .ops.inputs import whole_number
from .ragged_array import as_nested, public
from .typing import Nulls


def save(path: Any, arrays: Any) -> None:
    """Write an array, or a dict of ragged or dense columns of one length, as an Arrow IPC file.

    The file takes the place of an older one only when it is complete.

    >>> ragged.save("batch.arrow", {"ids": ragged.array([[2, 7], []]), "label": np.array([1, 0])})
    >>> ragged.load("batch.arrow")
    {'ids': RaggedArray([[2, 7], []], dtype=int64), 'label': array([1, 0])}
    """
    single = not isinstance(arrays, Mapping)
    columns = {storage.SINGLE_COLUMN: arrays} if single else arrays
    storage.save(path, {name: as_nested(column) for name, column in columns.items()}, single)


def load(path: Any, *, mmap: bool = False) -> Any:
    """Read what :func:`save` wrote. A damaged or newer file is a ``ValueError``.

    With ``mmap``, only the offsets are read and checked now, and rows when they are used.

    >>> ragged.save("rows.arrow", ragged.array([[2, 7], [], [5]]))
    >>> ragged.load("rows.arrow", mmap=True)[[2, 0]]
    RaggedArray([[5], [2, 7]], dtype=int64)
    """
    columns, single = storage.load(path, mmap)
    arrays = {name: public(column) for name, column in columns.items()}
    return arrays[storage.SINGLE_COLUMN] if single else arrays


def from_table(table: Any, columns: str | Sequence[str], nulls: Nulls, fill: Any) -> Any:
    arrays = {
        name: public(arrow.from_column(table[name], name, nulls, fill, dense=True))
        for name in table.column_names
    }
    return arrays[columns] if isinstance(columns, str) else arrays


def read_parquet(
    path: Any, columns: str | Sequence[str], *, nulls: Nulls = "raise", fill: Any = None
) -> Any:
    """Read a Parquet file or folder: one column's array, or a dict for a list of names.

    A column with no lists of varying length is a NumPy array. Files whose types differ are read in
    a type that holds all their values. ``nulls`` and ``fill`` are as in
    :func:`from_arrow`.

    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"ids": [[2, 7], []], "label": [1, 0]}), "rows.parquet")
    >>> ragged.read_parquet("rows.parquet", "ids")
    RaggedArray([[2, 7], []], dtype=int64)
    """
    return from_table(parquet.read_table(path, columns), columns, nulls, fill)


def iter_parquet(
    path: Any,
    columns: str | Sequence[str],
    batch_rows: int,
    *,
    nulls: Nulls = "raise",
    fill: Any = None,
) -> Iterator[Any]:
    """Read one Parquet file ``batch_rows`` at a time, in memory that does not grow with the file.

    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"ids": [[2, 7], [], [5]]}), "rows.parquet")
    >>> [batch.tolist() for batch in ragged.iter_parquet("rows.parquet", "ids", 2)]
    [[[2, 7], []], [[5]]]
    """
    size = whole_number(batch_rows, "batch_rows", 1)
    # By default pyarrow reads whole column chunks ahead, and keeps them.
    file = import_extra("pyarrow.parquet", "arrow").ParquetFile(
        path, pre_buffer=False, buffer_size=1 << 20
    )
    batches = file.iter_batches(
        size, columns=parquet.column_names(columns, file.schema_arrow, path)
    )
    return (from_table(arrow.pyarrow().table(batch), columns, nulls, fill) for batch in batches)
