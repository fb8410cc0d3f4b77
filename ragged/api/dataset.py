"""`Dataset`, which indexes a folder of shards (numbered files of rows) as if it were one array."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.nested import Nested
from ..interop import shard_folder
from ..interop.storage import SINGLE_COLUMN, local_path
from ..ops.checked_cast import converted
from ..ops.concat import append
from ..ops.indexing import by_index
from ..ops.inputs import as_integers
from ..primitives import CPU, to_host
from .convert import public_fields

# How many shards a dataset keeps memory-mapped. Each costs a file descriptor, and memory for its
# offsets.
_MOST_MAPPED = 128


def _take(x: Nested, rows: np.ndarray) -> Nested:
    return by_index.take(x, rows).apply(x.data)


class Dataset:
    """The rows of all the shards in a folder, in order. :func:`ragged.shards.open` creates it.

    An integer index returns one row. A slice or an array of indices returns a copy of those rows.
    The result is an array, or a dict of arrays if dicts were saved. Its dtype can hold the items of
    every shard.

    >>> ragged.write_parquet("part.parquet", {"ids": ragged.array([[2, 7], [], [5]])})
    >>> paths = ragged.shards.map_shards(lambda table: table, ["part.parquet"], "saved")
    >>> ragged.shards.open("saved")[::2]
    {'ids': RaggedArray([[2, 7], [5]], dtype=int64)}
    """

    __module__ = "ragged.shards"  # pickles name the class by this

    def __init__(self, folder: Any) -> None:
        self._contents = shard_folder.read(local_path(folder).absolute())
        self._starts = np.cumsum([0, *self._contents.rows])
        self._shard = lru_cache(_MOST_MAPPED)(self._contents.columns)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self._rows(np.arange(*key.indices(len(self))))
        if isinstance(key, tuple):
            raise IndexError("Shards are indexed by row only. Select rows, then index the result.")
        indices = as_integers(key, "indices", CPU)
        if indices.ndim > 1:
            raise IndexError(f"The indices must have one axis, not shape {indices.shape}.")
        rows = self._rows(to_host(by_index.wrapped(indices.reshape(-1), len(self), key)))
        return rows if indices.ndim else self._row(rows, 0)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """Return a list of rows, reading each shard once. A ``DataLoader`` calls this."""
        rows = self[list(indices)]
        return [self._row(rows, i) for i in range(len(indices))]

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), 256):
            yield from self.__getitems__(range(start, min(start + 256, len(self))))

    def __reduce__(self) -> tuple[type[Dataset], tuple[str], bytes]:
        return Dataset, (str(self._contents.folder),), self._contents.fingerprint

    def __setstate__(self, fingerprint: bytes) -> None:
        """Refuse a folder that has changed. Pickles from earlier releases have no state."""
        if fingerprint != self._contents.fingerprint:
            raise self._contents.rewritten_error()

    def __repr__(self) -> str:
        folder, shards = str(self._contents.folder), len(self._contents.rows)
        return f"Dataset({folder!r}, rows={len(self)}, shards={shards})"

    def _row(self, rows: Any, i: int) -> Any:
        """Return row `i` of a result of `_rows`."""
        return rows[i] if self._contents.single else {name: x[i] for name, x in rows.items()}

    def _read_shard_rows(self, shard: int, rows: np.ndarray) -> dict[str, Nested]:
        """Return the given rows of one shard, by column, converted to the dataset's dtypes."""
        taken = {name: _take(x, rows) for name, x in self._shard(shard).items()}
        return {
            name: Nested(converted(taken[name].data, dtype), taken[name].levels)
            for name, dtype in self._contents.dtypes.items()
        }

    def _rows(self, indices: np.ndarray) -> Any:
        """Return the rows at `indices`, which must be from 0 to ``len(self) - 1``.

        The rows are read in ascending order, shard by shard, and then put in the requested order.
        """
        order = np.argsort(indices, kind="stable")
        rising = indices[order]
        shards = np.searchsorted(self._starts, rising, "right") - 1
        visited, firsts = np.unique(shards, return_index=True)
        groups = np.split(rising - self._starts[shards], firsts[1:])
        parts = list(map(self._read_shard_rows, visited.tolist() or [self._contents.model], groups))
        columns = parts[0]
        if len(parts) > 1:
            columns = {name: append([part[name] for part in parts]) for name in columns}
        if (rising != indices).any():
            back = np.argsort(order)
            columns = {name: _take(x, back) for name, x in columns.items()}
        arrays = public_fields(dict(columns))
        return arrays[SINGLE_COLUMN] if self._contents.single else arrays
