"""Processes many Parquet files, in one process or on a Dask cluster.

The result for each source file is saved as one *shard*: a numbered file in an output folder.
:func:`open` reads such a folder as one dataset.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .api.batch_plans import pack
from .api.convert import public_fields
from .api.dataset import Dataset
from .api.functions import concatenate
from .api.io import save
from .errors import import_extra
from .interop import fields, parquet, shard_folder
from .interop.storage import local_path
from .ops.inputs import whole_number
from .typing import Nulls

__all__ = ["Dataset", "map_shards", "open", "pack_shards"]

# A job takes one source, and returns the arrays to save and a count. The counts are added up over
# all sources, which is how pack_shards learns the number of items that it cut.
_Job = Callable[[Any], tuple[Any, int]]


def _absolute(sources: Sequence[Any]) -> list[Any]:
    """Make local paths absolute, because Dask workers may have another working directory."""
    if isinstance(sources, (str, os.PathLike)):
        raise TypeError(
            "sources must be a list of files, such as sorted(Path(folder).glob('*.parquet'))."
        )
    paths = [source if "://" in str(source) else os.path.abspath(source) for source in sources]
    if not paths:
        raise ValueError(
            "sources is empty, so there is nothing to write. Check the glob that lists the files."
        )
    return paths


def _save_shard(source: Any, target: Path, job: _Job) -> int:
    result, count = job(source)
    if result is None:
        raise TypeError(f"The function gave None for {source}. Return an array or a dict of them.")
    save(target, fields.flat(result) if isinstance(result, Mapping) else result)
    return count


def _write_shards(
    job: _Job, sources: list[Any], folder: Any, client: Any, progress: bool
) -> tuple[list[Path], int]:
    """Run `job` on each source and save the results. Return the paths and the sum of the counts."""
    place, numbers = local_path(folder).absolute(), range(len(sources))
    task = partial(_save_shard, job=job)
    with shard_folder.writing(place, len(sources)) as staging:
        targets = [shard_folder.shard_path(staging, number) for number in numbers]
        if client is None:
            total = sum(map(task, sources, targets))
        else:
            tasks = client.map(task, sources, targets, key="shard", pure=False)
            try:
                if progress:
                    import_extra("distributed", "dask").progress(tasks)
                total = sum(client.gather(tasks))
            finally:
                client.cancel(tasks)  # after a failure, the other tasks would keep running
    return [shard_folder.shard_path(place, number) for number in numbers], total


def _read(source: Any, key_types: dict[str, Any], **options: Any) -> Any:
    return public_fields(parquet.Files(source, key_types).read(**options))


def _apply(function: Callable[[Any], Any], source: Any, **options: Any) -> tuple[Any, int]:
    return function(_read(source, **options)), 0


def map_shards(
    function: Callable[[Any], Any],
    sources: Sequence[Any],
    folder: Any,
    *,
    columns: str | Sequence[str] | None = None,
    nulls: Nulls = "raise",
    fill: Any = None,
    client: Any = None,
    progress: bool = True,
) -> list[Path]:
    """Save ``function(read_parquet([source], columns))`` for each source, and return the paths.

    ``function`` must return an array or a dict of columns, with the same names and axes each time.
    The fields of a nested dict are saved under dotted names, such as ``"events.time"``. Source
    ``i`` becomes the shard ``folder/packed-0000i.arrow``. The folder's earlier shards are replaced
    once all the new ones are written. An empty list of sources raises ``ValueError``, and a folder
    that another run is writing raises ``RuntimeError``.

    A folder name such as ``year=2024`` in a source's path adds a column, which has the same type
    for every source.

    A shard must fit in a worker's memory. With a Dask ``client``, each shard is one task,
    ``progress`` shows Dask's progress bar, and all workers must see the same files. If a worker
    dies, ``function`` runs again for the shard that it was working on.

    >>> ragged.write_parquet("part.parquet", {"ids": ragged.array([[2, 7], [5]])})
    >>> (path,) = ragged.shards.map_shards(
    ...     lambda ids: ids.reverse(), ["part.parquet"], "reversed", columns="ids"
    ... )
    >>> ragged.load(path)
    RaggedArray([[7, 2], [5]], dtype=int64)
    """
    sources = _absolute(sources)
    keys = parquet.common_key_types(sources)
    job = partial(_apply, function, key_types=keys, columns=columns, nulls=nulls, fill=fill)
    return _write_shards(job, sources, folder, client, progress)[0]


def open(folder: Any) -> Dataset:
    """Open a folder written by :func:`map_shards` or :func:`pack_shards` as one dataset.

    The dataset is memory-mapped and read-only. Pickling it stores only its path and a hash, so it
    is cheap to send to a ``DataLoader``'s workers. A folder that lacks some shards, or mixes shards
    from two runs, raises ``ValueError``. So does unpickling a dataset whose rows have changed.

    >>> ragged.write_parquet("part.parquet", {"ids": ragged.array([[2, 7], [5]])})
    >>> paths = ragged.shards.map_shards(lambda x: x["ids"], ["part.parquet"] * 2, "twice")
    >>> rows = ragged.shards.open("twice")
    >>> len(rows), rows[2], rows[[3, 0]]
    (4, array([2, 7]), RaggedArray([[5], [2, 7]], dtype=int64))
    """
    return Dataset(folder)


def _pack(source: Any, columns: list[str], capacity: int, **options: Any) -> tuple[Any, int]:
    """The job of `pack_shards`: return one source's packs, and the number of items cut off."""
    arrays = _read(source, columns=columns, **options)
    joined = concatenate([arrays[name] for name in columns], axis=1)
    rows = joined.head(capacity, axis=1)
    return rows.take(pack(rows.lengths, capacity)), len(joined.data) - len(rows.data)


def pack_shards(
    sources: Sequence[Any],
    folder: Any,
    columns: str | Sequence[str],
    capacity: int,
    *,
    nulls: Nulls = "raise",
    fill: Any = None,
    client: Any = None,
    progress: bool = True,
) -> list[Path]:
    """Join ``columns`` row by row, cut rows to ``capacity``, pack them, and save each shard.

    A *pack* is a group of rows with at most ``capacity`` items in all, as :func:`ragged.pack`
    chooses them. The work runs as in :func:`map_shards`, and all sources are read with one common
    schema. Each shard is an array of shape ``(packs, None, None)``, and is the same with or without
    a ``client``. If any items were cut off, a warning says how many.

    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"q": [[1, 2], [3]], "a": [[8], [9]]}), "shard.parquet")
    >>> (path,) = ragged.shards.pack_shards(["shard.parquet"], "packed", ["q", "a"], 8)
    >>> ragged.load(path)
    RaggedArray([[[1, 2, 8], [3, 9]]], dtype=int64)
    """
    sources, capacity = _absolute(sources), whole_number(capacity, "capacity", 1)
    names = [columns] if isinstance(columns, str) else list(columns)
    keys = parquet.common_key_types(sources)
    schema = parquet.common_schema(sources, names, keys)
    options = {"key_types": keys, "schema": schema, "nulls": nulls, "fill": fill}
    job = partial(_pack, columns=names, capacity=capacity, **options)
    paths, cut = _write_shards(job, sources, folder, client, progress)
    if cut:
        warnings.warn(f"pack_shards cut {cut} items from rows over {capacity} long.", stacklevel=2)
    return paths
