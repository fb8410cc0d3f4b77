"""`Dataset`, which indexes a folder of shards (numbered files of rows) as if it were one array."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..arrays.base import unwrap
from ..arrays.ragged_array import public
from ..basics.dtypes import INT64, DType
from ..core.level import Level
from ..core.nested import Nested
from ..interop import fields, shard_folder
from ..interop.storage import SINGLE_COLUMN, local_path
from ..ops.checked_cast import converted
from ..ops.concat import append
from ..ops.indexing import by_index
from ..ops.indexing.selection import select_range, select_row
from ..ops.inputs import as_integers
from ..ops.lists import offsets_of
from ..primitives import CPU, to_host
from .convert import public_fields

# How many shards a dataset keeps memory-mapped. Each costs a file descriptor, and memory for its
# offsets.
_MOST_MAPPED = 128
# Copying rows one by one is quickest when a request averages at most this many rows per shard, as a
# shuffled batch does.
_FEW_ROWS_PER_SHARD = 32


class _Visit(NamedTuple):
    """The requested rows, sorted by row number so that each shard is memory-mapped only once."""

    places: np.ndarray  # each row's position in the caller's list of indices
    shards: np.ndarray
    numbers: np.ndarray  # each row's number within its shard


def _take(x: Nested, rows: np.ndarray) -> Nested:
    return by_index.take(x, rows).apply(x.data)


def _as_dtypes(columns: dict[str, Nested], dtypes: dict[str, DType]) -> dict[str, Nested]:
    return {
        name: Nested(converted(columns[name].data, dtype), columns[name].levels)
        for name, dtype in dtypes.items()
    }


def _row_copier(x: Nested, dtype: DType) -> Callable[[int], Any]:
    """Return a function that copies one row of `x` as `dtype`, in the form that indexing gives."""
    data = x.data
    if not x.levels:
        return lambda number: converted(data[number : number + 1].copy(), dtype)[0]
    if len(x.levels) == 1 and data.dtype == dtype:  # the usual case, which a DataLoader repeats
        offsets = x.levels[0].on_host().data  # a memoryview is quicker to index than an array
        return lambda number: data[offsets[number] : offsets[number + 1]].copy()

    def copy(number: int) -> Any:
        row = select_row(x, number).apply(data)
        return public(Nested(converted(row.data.copy(), dtype), row.levels))

    return copy


def _joined(rows: list[Any], dtype: DType, is_ragged: bool) -> Nested:
    """Join `rows`, which a `_row_copier` function returned, into one column."""
    if not is_ragged:
        return Nested(np.array(rows, dtype))
    offsets = offsets_of(rows)
    level = Level(offsets, offsets.item(-1))
    if type(rows[0]) is np.ndarray:
        return Nested(np.concatenate(rows, dtype=dtype), (level,))
    return append([row._nested for row in rows]).under((level,))


class _MappedShard:
    """A memory-mapped shard, from which rows are copied with the dataset's dtypes."""

    def __init__(self, contents: shard_folder.Contents, number: int) -> None:
        self._columns, self._dtypes = contents.shard(number).columns(mapped=True), contents.dtypes
        copiers = [(name, _row_copier(self._columns[name], x)) for name, x in self._dtypes.items()]

        def row_as_dict(number: int) -> dict[str, Any]:
            row = {}
            for name, copy in copiers:
                row[name] = copy(number)
            return row

        self.row: Callable[[int], Any] = copiers[0][1] if contents.single else row_as_dict

    def rows(self, numbers: np.ndarray) -> dict[str, Nested]:
        taken = {name: _take(x, numbers) for name, x in self._columns.items()}
        return _as_dtypes(taken, self._dtypes)


class Dataset:
    """The rows of all the shards in a folder, in order. :func:`ragged.shards.open` creates it.

    An integer index returns one row. A slice or an array of indices returns a copy of those rows.
    The result is an array, or a dict of arrays if dicts were saved. Its dtype is the common dtype
    of all the shards.

    >>> ragged.write_parquet("part.parquet", {"ids": ragged.array([[2, 7], [], [5]])})
    >>> paths = ragged.shards.map_shards(lambda table: table, ["part.parquet"], "saved")
    >>> ragged.shards.open("saved")[::2]
    {'ids': RaggedArray([[2, 7], [5]], dtype=int64)}
    """

    __module__ = "ragged.shards"  # pickles name the class by this

    def __init__(self, folder: Any) -> None:
        self._contents = shard_folder.read(local_path(folder).absolute())
        self._starts = np.cumsum([0, *self._contents.rows])
        self._shard = lru_cache(_MOST_MAPPED)(partial(_MappedShard, self._contents))

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self._public(self._rows(np.arange(*key.indices(len(self)))))
        if isinstance(key, tuple):
            raise IndexError("Shards are indexed by row only. Select rows, then index the result.")
        if isinstance(key, str):
            raise TypeError(
                f"Shards are indexed by row only. Select rows first, as in dataset[:100][{key!r}]."
            )
        indices = self._row_numbers(key)
        if not indices.ndim:
            return self._separate_rows(self._visit(indices[None]))[0]
        return self._public(self._rows(indices))

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """Return a list of rows, reading each shard once. A ``DataLoader`` calls this."""
        return self._separate_rows(self._visit(self._row_numbers(list(indices))))

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), 256):
            yield from self.__getitems__(range(start, min(start + 256, len(self))))

    def __reduce__(self) -> tuple[type[Dataset], tuple[str], bytes]:
        return Dataset, (str(self._contents.folder),), self._contents.fingerprint

    def __setstate__(self, fingerprint: bytes) -> None:
        """Raise if the shards have changed since the dataset was pickled.

        Pickles from earlier releases have no fingerprint, so this method is not called for them.
        """
        if fingerprint != self._contents.fingerprint:
            raise shard_folder.rewritten_error(self._contents.folder)

    def __repr__(self) -> str:
        folder, shards = str(self._contents.folder), len(self._contents.rows)
        return f"Dataset({folder!r}, rows={len(self)}, shards={shards})"

    def lengths(self, column: str | None = None) -> np.ndarray:
        """The length of every row, which is read from the offsets without touching the data.

        If dicts were saved, ``column`` names a ragged one. It may be left out if all the ragged
        columns have the same lengths.

        >>> parts = [{"ids": ragged.array([[2, 7], []])}, {"ids": ragged.array([[5]])}]
        >>> paths = ragged.shards.save(parts, "saved")
        >>> rows = ragged.shards.open("saved")
        >>> rows.lengths("ids")
        array([2, 0, 1])
        >>> ragged.take(rows, ragged.pack(rows.lengths(), 2))
        {'ids': RaggedArray([[[2, 7]], [[5], []]], dtype=int64)}
        """
        contents = self._contents
        names = contents.ragged if column is None else [column]
        contents.require_columns([] if column is None else names)
        if not names or names[0] not in contents.ragged:
            subject = "The dataset" if column is None else fields.label(column)
            raise ValueError(f"{subject} has no ragged axis, so its rows have no lengths.")
        lengths = np.empty(len(self), INT64)
        for number, (start, stop) in enumerate(pairwise(self._starts)):
            if start < stop:
                columns = contents.shard(number).columns(mapped=True, names=names)
                first, *others = (x.levels[0] for x in columns.values())
                if not all(map(first.equals, others)):
                    raise ValueError(
                        f"The columns {names} differ in their lengths. Name one, as in "
                        f"lengths({names[0]!r})."
                    )
                lengths[start:stop] = first.host_lengths()
        return lengths

    def _in_range(self, key: Any) -> np.ndarray:
        """Bounds-check the indices `key`, and return them non-negative, in the same shape."""
        indices = as_integers(key, "indices", CPU)
        return to_host(by_index.wrapped(indices.reshape(-1), len(self), key)).reshape(indices.shape)

    def _row_numbers(self, key: Any) -> np.ndarray:
        """Like `_in_range`, for a key that must be one integer or a list of them."""
        indices = self._in_range(key)
        if indices.ndim > 1:
            raise IndexError(
                f"The indices must have one axis, not shape {indices.shape}. If they come from a "
                "DataLoader whose sampler yields whole batches, give it batch_size=None."
            )
        return indices

    def _public(self, columns: dict[str, Nested]) -> Any:
        return public_fields(columns[SINGLE_COLUMN] if self._contents.single else dict(columns))

    def _visit(self, indices: np.ndarray) -> _Visit:
        order = indices.argsort(kind="stable")
        rising = indices[order]
        shards = self._starts.searchsorted(rising, "right") - 1
        return _Visit(order, shards, rising - self._starts[shards])

    def _separate_rows(self, visit: _Visit) -> list[Any]:
        """Return a list with a separate copy of each row, in the order of the request."""
        rows: list[Any] = [None] * len(visit.places)
        mapped = self._shard
        for place, shard, number in zip(*[x.tolist() for x in visit], strict=True):
            rows[place] = mapped(shard).row(number)
        return rows

    def _rejoined(self, rows: list[Any]) -> dict[str, Nested]:
        contents, columns = self._contents, {}
        for name, dtype in contents.dtypes.items():
            column = rows if contents.single else [row[name] for row in rows]
            columns[name] = _joined(column, dtype, name in contents.ragged)
        return columns

    def _rows(self, indices: np.ndarray) -> dict[str, Nested]:
        """Return the rows at `indices`, which must be from 0 to ``len(self) - 1``, by column."""
        order, shards, numbers = visit = self._visit(indices)
        visited_count = 1 + np.count_nonzero(shards[1:] != shards[:-1])
        if 0 < len(indices) <= _FEW_ROWS_PER_SHARD * visited_count:
            return self._rejoined(self._separate_rows(visit))
        visited, firsts = np.unique(shards, return_index=True)
        mapped = map(self._shard, visited.tolist() or [self._contents.model])
        parts = list(map(_MappedShard.rows, mapped, np.split(numbers, firsts[1:])))
        columns = parts[0]
        if len(parts) > 1:
            columns = {name: append([part[name] for part in parts]) for name in columns}
        if (indices[1:] < indices[:-1]).any():
            back = np.argsort(order)
            columns = {name: _take(x, back) for name, x in columns.items()}
        return columns


def take_rows(dataset: Dataset, indices: Any) -> Any:
    """Implement `ragged.take` for a dataset: read the rows, and arrange them like `indices`."""
    plan = unwrap(indices)
    plan, levels = (plan.data, plan.levels) if type(plan) is Nested else (plan, ())
    numbers = dataset._in_range(plan)
    if not numbers.ndim:
        return dataset[numbers]
    columns = dataset._rows(numbers.reshape(-1))
    if numbers.ndim > 1:
        places = np.arange(numbers.size).reshape(numbers.shape)
        columns = {name: _take(x, places) for name, x in columns.items()}
    return dataset._public({name: x.under(levels) for name, x in columns.items()})


@dataclass(frozen=True)
class ShardSource:
    """One shard of a dataset, as the input of a task. `read` loads and verifies its rows."""

    shard: shard_folder.Shard
    rows: int
    dtypes: dict[str, DType]  # of the columns to read
    only: str | None  # the column to return by itself, instead of a dict

    def __str__(self) -> str:
        return str(self.shard.path) if self.rows else "a shard with no rows"

    def read(self) -> Any:
        stored = self.shard.columns(mapped=not self.rows, names=self.dtypes)
        cut = {name: select_range(x, 0, self.rows).apply(x.data) for name, x in stored.items()}
        arrays = public_fields(dict(_as_dtypes(cut, self.dtypes)))
        return arrays if self.only is None else arrays[self.only]


def shard_sources(
    dataset: Dataset, columns: str | Sequence[str] | None, output: Path
) -> list[ShardSource]:
    """Return a source for each shard of `dataset`, for a run that writes the folder `output`."""
    contents, dtypes = dataset._contents, dataset._contents.dtypes
    # The path is resolved first, as "new/../shards" exists only once the run has made "new".
    if (output := output.resolve()).exists() and output.samefile(contents.folder):
        raise ValueError(
            f"{output} is the source's own folder, and the run would replace the shards that it "
            "reads. Choose another folder."
        )
    only = SINGLE_COLUMN if contents.single else columns if isinstance(columns, str) else None
    if columns is not None:
        names = [columns] if isinstance(columns, str) else list(columns)
        contents.require_columns(names)
        dtypes = {name: dtypes[name] for name in names}
    # A shard with no rows may have other columns or axes than the rest. It is replaced by an empty
    # slice of `contents.model`, the first shard that has rows.
    return [
        ShardSource(contents.shard(number if rows else contents.model), rows, dtypes, only)
        for number, rows in enumerate(contents.rows)
    ]
