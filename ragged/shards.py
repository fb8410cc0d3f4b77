"""Processes a corpus one part at a time, in one process or on a Dask cluster.

The result for each part is saved as one *shard*: a numbered file in an output folder.
:func:`open` reads such a folder as one dataset.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .api import io
from .api.batch_plans import pack
from .api.convert import public_fields
from .api.dataset import Dataset, ShardSource, shard_sources
from .api.functions import concatenate
from .arrays.ragged_array import RaggedArray
from .errors import import_extra
from .interop import fields, parquet, shard_folder
from .interop.storage import local_path
from .ops.fills import as_fill
from .ops.inputs import clip, whole_number
from .typing import Nulls

__all__ = ["Dataset", "map_shards", "open", "pack_shards", "save"]

# A job takes the arrays of one source and the source's number. It returns the arrays to save and a
# count. The counts are added up, which is how pack_shards learns the number of items that it cut.
_Job = Callable[[Any, int], tuple[Any, int]]
_Columns = str | Sequence[str] | None
_END = object()


def _absolute(sources: Sequence[Any]) -> list[Any]:
    """Make local paths absolute, because Dask workers may have another working directory."""
    if isinstance(sources, (str, os.PathLike)):
        raise TypeError(
            "sources must be a list of files, such as sorted(Path(folder).glob('*.parquet')), or "
            "a dataset from ragged.shards.open."
        )
    paths = [source if "://" in str(source) else os.path.abspath(source) for source in sources]
    if not paths:
        raise ValueError(
            "sources is empty, so there is nothing to write. Check the glob that lists the files."
        )
    return paths


def _read_parquet(source: Any, key_types: dict[str, Any], **options: Any) -> Any:
    return public_fields(parquet.Files(source, key_types).read(**options))


def _inputs(
    sources: Any, folder: Any, columns: _Columns, one_schema: bool, **options: Any
) -> tuple[list[Any], Callable[[Any], Any]]:
    """Return the list of sources, and the function that reads `columns` from one of them.

    With `one_schema`, Parquet files are read with common types, as a dataset's shards always are.
    """
    if isinstance(sources, Dataset):
        return shard_sources(sources, columns, local_path(folder)), ShardSource.read
    paths = _absolute(sources)
    keys = parquet.common_key_types(paths)
    schema = parquet.common_schema(paths, columns, keys) if one_schema else None
    return paths, partial(_read_parquet, key_types=keys, columns=columns, schema=schema, **options)


def _save_arrays(target: Path, arrays: Any) -> None:
    io.save(target, fields.flat(arrays) if isinstance(arrays, Mapping) else arrays)


def _save_shard(
    source: Any, number: int, target: Path, read: Callable[[Any], Any], job: _Job
) -> int:
    result, count = job(read(source), number)
    if result is None:
        raise TypeError(f"The function gave None for {source}. Return an array or a dict of them.")
    _save_arrays(target, result)
    return count


def _write_shards(
    job: _Job,
    sources: list[Any],
    read: Callable[[Any], Any],
    folder: Any,
    client: Any,
    progress: bool,
) -> tuple[list[Path], int]:
    """Run `job` on each source and save the results. Return the paths and the sum of the counts."""
    task, numbers = partial(_save_shard, read=read, job=job), range(len(sources))
    with shard_folder.writing(local_path(folder).absolute()) as run:
        targets = [run.add_shard() for _ in numbers]
        if client is None:
            total = sum(map(task, sources, numbers, targets))
        else:
            tasks = client.map(task, sources, numbers, targets, key="shard", pure=False)
            try:
                if progress:
                    import_extra("distributed", "dask").progress(tasks)
                total = sum(client.gather(tasks))
            finally:
                client.cancel(tasks)  # after a failure, the other tasks would keep running
    return run.final_paths(), total


def save(parts: Iterable[Any], folder: Any) -> list[Path]:
    """Save each array or dict of ``parts`` as one shard, and return the shards' paths.

    ``parts`` may be a generator, and only one part is held at a time. The parts must have the same
    names and axes, and, as in :func:`map_shards`, the folder's earlier shards are replaced only
    once all the new ones are written.

    >>> parts = (ragged.array([[n] * n, []]) for n in (1, 2))
    >>> paths = ragged.shards.save(parts, "counted")
    >>> ragged.shards.open("counted")[:]
    RaggedArray([[1], [], [2, 2], []], dtype=int64)
    """
    if isinstance(parts, (str, os.PathLike, Mapping, Dataset)) or hasattr(parts, "shape"):
        raise TypeError(
            f"parts must be a list or generator of arrays or dicts, not {type(parts).__name__}. "
            "For a single shard, call save([part], folder). To copy a dataset, use map_shards."
        )
    place, remaining = local_path(folder).absolute(), iter(parts)
    if (part := next(remaining, _END)) is _END:
        raise ValueError("parts is empty, so there is nothing to write.")
    with shard_folder.writing(place) as run:
        while part is not _END:
            if part is None:
                raise TypeError(f"Part {run.count} is None, not an array or a dict of them.")
            _save_arrays(run.add_shard(), part)
            del part  # so that it is freed before the next one is made
            part = next(remaining, _END)
    return run.final_paths()


def _apply(function: Callable[[Any], Any], arrays: Any, number: int) -> tuple[Any, int]:
    return function(arrays), 0


def map_shards(
    function: Callable[[Any], Any],
    sources: Sequence[Any] | Dataset,
    folder: Any,
    *,
    columns: str | Sequence[str] | None = None,
    nulls: Nulls = "raise",
    fill: Any = None,
    client: Any = None,
    progress: bool = True,
) -> list[Path]:
    """Apply ``function`` to each source, save each result as one shard, and return the paths.

    A source is a Parquet file, and ``function`` receives ``read_parquet([source], columns)``. It
    must return an array or a dict of columns, with the same names and axes each time. The fields of
    a nested dict are saved under dotted names, such as ``"events.time"``. Source ``i`` becomes the
    shard ``folder/packed-0000i.arrow``. The folder's earlier shards are replaced once all the new
    ones are written. An empty list of sources raises ``ValueError``, and a folder that another run
    is writing raises ``RuntimeError``.

    A folder name such as ``year=2024`` in a source's path adds a column, which has the same type
    for every source.

    ``sources`` may also be a :class:`Dataset`, for a second pass. ``function`` then gets the rows
    of each of its shards, with the dataset's dtypes, after their checksums have been verified.
    ``folder`` must not be the dataset's own folder.

    A shard must fit in a worker's memory. With a Dask ``client``, each shard is one task,
    ``progress`` shows Dask's progress bar, and all workers must see the same files. If a worker
    dies, ``function`` runs again for the shard that it was working on.

    >>> ragged.write_parquet("part.parquet", {"ids": ragged.array([[2, 7], [5]])})
    >>> (path,) = ragged.shards.map_shards(
    ...     lambda ids: ids.reverse(), ["part.parquet"], "reversed", columns="ids"
    ... )
    >>> ragged.load(path)
    RaggedArray([[7, 2], [5]], dtype=int64)
    >>> (path,) = ragged.shards.map_shards(
    ...     lambda ids: ids.head(1), ragged.shards.open("reversed"), "last"
    ... )
    >>> ragged.load(path)
    RaggedArray([[7], [5]], dtype=int64)
    """
    inputs = _inputs(sources, folder, columns, one_schema=False, nulls=nulls, fill=fill)
    return _write_shards(partial(_apply, function), *inputs, folder, client, progress)[0]


def open(folder: Any, *, verify: bool = False) -> Dataset:
    """Open a folder from :func:`save`, :func:`map_shards` or :func:`pack_shards` as one dataset.

    The dataset is memory-mapped and read-only. Pickling it stores only its path and a hash, so it
    is cheap to send to a ``DataLoader``'s workers. A folder that lacks some shards, or mixes shards
    from two runs, raises ``ValueError``. So does unpickling a dataset whose rows have changed.

    Indexing does not check the data's checksums, because that means reading all of it. With
    ``verify``, every shard is read once now, and a damaged one raises a ``ValueError`` that names
    it. ``verify`` also works on folders that any earlier release wrote.

    >>> ragged.write_parquet("part.parquet", {"ids": ragged.array([[2, 7], [5]])})
    >>> paths = ragged.shards.map_shards(lambda x: x["ids"], ["part.parquet"] * 2, "twice")
    >>> rows = ragged.shards.open("twice")
    >>> len(rows), rows[2], rows[[3, 0]]
    (4, array([2, 7]), RaggedArray([[5], [2, 7]], dtype=int64))
    """
    dataset = Dataset(folder)
    if verify:
        dataset._contents.verify()
    return dataset


def _ended(rows: RaggedArray, eos: Any) -> RaggedArray:
    """Return `rows` with `eos` appended to each row, in their dtype. None appends nothing."""
    if eos is None:
        return rows
    if not rows._nested.untyped:
        try:
            eos = as_fill(eos, rows.dtype)
        except ValueError:
            raise ValueError(
                f"eos must be one value that {rows.dtype} holds, not {eos!r}."
            ) from None
    return concatenate([rows, eos], axis=1)


def _split(rows: RaggedArray, capacity: int) -> RaggedArray:
    """Cut the rows into pieces of at most `capacity`. Unlike `chunk`, this keeps empty rows."""
    lengths = rows.lengths
    counts = np.maximum(-(-lengths // capacity), 1)
    pieces = np.full(counts.sum(), capacity)
    pieces[counts.cumsum() - 1] = lengths - (counts - 1) * capacity
    return RaggedArray.from_lengths(rows.flatten(1), pieces)


def _pack(
    arrays: Any,
    number: int,
    columns: list[str] | None,
    capacity: int,
    eos: Any,
    overflow: str,
    seed: int | None,
) -> tuple[Any, int]:
    """The job of `pack_shards`: return one source's packs, and the number of items cut off."""
    joined = concatenate([arrays] if columns is None else [arrays[x] for x in columns], axis=1)
    if overflow == "split":
        rows, cut = _split(_ended(joined, eos), capacity), 0
    else:
        kept = joined.head(capacity - (eos is not None), axis=1)
        rows, cut = _ended(kept, eos), len(joined.data) - len(kept.data)
    if seed is not None:  # each shard gets a seed of its own
        seed = np.random.SeedSequence([seed, number]).generate_state(1, np.uint64).item()
    return rows.take(pack(rows.lengths, capacity, seed=seed)), cut


def pack_shards(
    sources: Sequence[Any] | Dataset,
    folder: Any,
    columns: str | Sequence[str] | None,
    capacity: int,
    *,
    eos: Any = None,
    overflow: Literal["truncate", "split"] = "truncate",
    seed: int | None = None,
    nulls: Nulls = "raise",
    fill: Any = None,
    client: Any = None,
    progress: bool = True,
) -> list[Path]:
    """Join ``columns`` row by row, pack the rows up to ``capacity``, and save the packs as shards.

    A *pack* is a group of rows with at most ``capacity`` items in all, as :func:`ragged.pack`
    chooses them. The work runs as in :func:`map_shards`, and all sources are read with one common
    schema. Each shard is an array of shape ``(packs, None, None)``, and is the same with or without
    a ``client``. ``columns`` is None for a :class:`Dataset` that holds one array instead of a dict.

    ``eos`` is a token to end each row with, even an empty one. It counts towards ``capacity``, and
    must fit the columns' dtype. ``overflow`` says what happens to a row that is too long:

    - ``"truncate"`` keeps the start of the row, followed by ``eos``. A warning says how many items
      were cut off.
    - ``"split"`` cuts the row into pieces of ``capacity``, and packs each as a row. Nothing is
      lost, and only the last piece ends with ``eos``.

    Without a ``seed``, each shard begins with the packs of its longest rows. With one, the packs
    are shuffled within each shard, as by :func:`ragged.pack`.

    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"q": [[1, 2], [3]], "a": [[8], [9]]}), "shard.parquet")
    >>> (path,) = ragged.shards.pack_shards(["shard.parquet"], "packed", ["q", "a"], 8)
    >>> ragged.load(path)
    RaggedArray([[[1, 2, 8], [3, 9]]], dtype=int64)
    >>> (path,) = ragged.shards.pack_shards(
    ...     ["shard.parquet"], "packed", ["q", "a"], 3, eos=0, overflow="split"
    ... )
    >>> ragged.load(path)
    RaggedArray([[[1, 2, 8]], [[3, 9, 0]], [[0]]], dtype=int64)
    """
    capacity = clip(whole_number(capacity, "capacity", 1))
    seed = None if seed is None else whole_number(seed, "seed")
    if overflow not in ("truncate", "split"):
        raise ValueError(f"overflow must be 'truncate' or 'split', not {overflow!r}.")
    if columns is None and not (isinstance(sources, Dataset) and sources._contents.single):
        raise TypeError("columns must name the column to pack, or list those to join.")
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    inputs = _inputs(sources, folder, names, one_schema=True, nulls=nulls, fill=fill)
    job = partial(_pack, columns=names, capacity=capacity, eos=eos, overflow=overflow, seed=seed)
    paths, cut = _write_shards(job, *inputs, folder, client, progress)
    if cut:
        warnings.warn(
            f"pack_shards cut {cut} items from rows over {capacity - (eos is not None)} long. To "
            "keep them, pass overflow='split'.",
            stacklevel=2,
        )
    return paths
