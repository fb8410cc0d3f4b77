"""The public functions that read and write files: Parquet, and the package's own format."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..arrays.ragged_array import RaggedArray, as_nested
from ..interop import fields, parquet, storage, structs
from ..ops.inputs import whole_number
from ..primitives import CPU
from ..typing import Nulls
from .convert import public_fields


def save(path: Any, arrays: Any) -> None:
    """Write an array, or a dict of ragged or dense columns, as an Arrow IPC file.

    The columns must have the same number of rows. An existing file at ``path`` is replaced only
    once the new one is complete.

    >>> ragged.save("batch.arrow", {"ids": ragged.array([[2, 7], []]), "label": np.array([1, 0])})
    >>> ragged.load("batch.arrow")
    {'ids': RaggedArray([[2, 7], []], dtype=int64), 'label': array([1, 0])}
    """
    single = not isinstance(arrays, Mapping)
    columns = {storage.SINGLE_COLUMN: arrays} if single else arrays
    for name, column in columns.items():
        if isinstance(column, Mapping):
            raise ValueError(
                f"{fields.label(name)} is a dict, but save takes arrays. Give each of its fields "
                "a name of its own, or use write_parquet."
            )
        if hasattr(column, "__ragged_dispatch__") and not isinstance(column, RaggedArray):
            raise TypeError("save takes arrays, not a RaggedTensor. Pass its to_array().")
    storage.save(path, {name: as_nested(column) for name, column in columns.items()}, single)


def load(path: Any, *, mmap: bool = False) -> Any:
    """Read a file that :func:`save` wrote.

    A damaged file, or one in a newer format, raises ``ValueError``. With ``mmap``, the file is
    memory-mapped: only the offsets are read and checked now, and rows are read when they are used.

    >>> ragged.save("rows.arrow", ragged.array([[2, 7], [], [5]]))
    >>> ragged.load("rows.arrow", mmap=True)[[2, 0]]
    RaggedArray([[5], [2, 7]], dtype=int64)
    """
    saved = storage.Saved(path, mmap)
    arrays = public_fields(dict(saved.columns()))
    return arrays[storage.SINGLE_COLUMN] if saved.single else arrays


def read_parquet(
    path: Any,
    columns: str | Sequence[str] | None = None,
    *,
    nulls: Nulls = "raise",
    fill: Any = None,
) -> Any:
    """Read Parquet files as a dict of arrays, or as one array if ``columns`` is a single name.

    By default all columns are read. A dotted name, such as ``"events.time"``, selects a field of a
    struct. ``path`` is a file, a folder, a glob or a list of those. If the files' types differ,
    they are read in a type that holds all their values. A folder name such as ``year=2024`` adds a
    column. Types, ``nulls`` and ``fill`` are treated as for a table in :func:`from_arrow`. A page
    that fails its checksum raises ``ValueError``. :doc:`/storage` has the details.

    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> events = [[{"time": 2}, {"time": 7}], []]
    >>> pq.write_table(pa.table({"user": ["a", "b"], "events": events}), "rows.parquet")
    >>> ragged.read_parquet("rows.parquet")
    {'user': array(['a', 'b'], dtype='<U1'),
     'events': {'time': RaggedArray([[2, 7], []], dtype=int64)}}
    >>> ragged.read_parquet("rows.parq*", "events.time")
    RaggedArray([[2, 7], []], dtype=int64)
    """
    return public_fields(parquet.Files(path).read(columns, nulls, fill))


def iter_parquet(
    path: Any,
    columns: str | Sequence[str] | None = None,
    batch_rows: int = 65536,
    *,
    nulls: Nulls = "raise",
    fill: Any = None,
) -> Iterator[Any]:
    """Like :func:`read_parquet`, but yield ``batch_rows`` rows at a time.

    Only the last batch may be shorter. Memory use does not grow with the size of a file.

    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"ids": [[2, 7], [], [5]]}), "rows.parquet")
    >>> [batch.tolist() for batch in ragged.iter_parquet("rows.parquet", "ids", 2)]
    [[[2, 7], []], [[5]]]
    """
    size, files = whole_number(batch_rows, "batch_rows", 1), parquet.Files(path)
    files.require_known_fills(fill)
    tables = files.batches(files.schema(columns), columns, size)
    return (public_fields(structs.from_table(table, columns, nulls, fill)) for table in tables)


def write_parquet(path: Any, columns: Mapping[str, Any]) -> None:
    """Write a dict of ragged and dense columns, with equal numbers of rows, as a Parquet file.

    Each column keeps its own type. A nested dict becomes a struct, or lists of structs if its
    fields have the same row lengths. NaT becomes null, and datetime64 in seconds becomes
    milliseconds, because Parquet has no unit of seconds. An existing file at ``path`` is replaced
    only once the new one is complete. Every page gets a checksum.

    >>> ragged.write_parquet("out.parquet", {"user": ["a", "b"], "ids": ragged.array([[2, 7], []])})
    >>> ragged.read_parquet("out.parquet")
    {'user': array(['a', 'b'], dtype='<U1'), 'ids': RaggedArray([[2, 7], []], dtype=int64)}
    """
    if not isinstance(columns, Mapping) or not columns:
        raise TypeError("write_parquet takes a dict of one or more columns, such as {'ids': a}.")
    parquet.write(path, {name: _on_host(column, name) for name, column in columns.items()})


def _on_host(x: Any, name: str) -> fields.Fields:
    if isinstance(x, Mapping):
        return {key: _on_host(field, fields.dotted(name, key)) for key, field in x.items()}
    try:
        return as_nested(x).to(CPU)
    except TypeError as error:
        raise TypeError(f"{fields.label(name)} cannot be written. {error}") from None
