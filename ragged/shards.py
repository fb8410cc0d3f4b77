"""Packing a dataset of many Parquet files, in one process or on a Dask cluster."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .batching import pack
from .errors import import_extra
from .files import read_parquet, save
from .functions import concatenate
from .interop.storage import unfinished
from .ops.inputs import whole_number
from .typing import Nulls

__all__ = ["pack_shards"]


def _pack_shard(source: Any, target: Path, columns: list[str], capacity: int, nulls: Nulls) -> Path:
    fields = read_parquet(source, columns, nulls=nulls)
    rows = concatenate([fields[name] for name in columns], axis=1).head(capacity, axis=1)
    save(target, rows.take(pack(rows.lengths, capacity)))
    return target


def pack_shards(
    sources: Sequence[Any],
    folder: Any,
    columns: str | Sequence[str],
    capacity: int,
    *,
    nulls: Nulls = "raise",
    client: Any = None,
    progress: bool = True,
) -> list[Path]:
    """Join ``columns`` row by row, cut rows to ``capacity``, pack them, and save each shard.

    Source ``i`` becomes ``folder/packed-0000i.arrow``, an array of shape ``(packs, None, None)``;
    the paths are returned. A shard must fit in a worker's memory. With a Dask ``client``, shards
    are its tasks, ``progress`` shows Dask's bar, and workers must see the same files. The result
    is the same with or without one, and if a worker dies.

    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"q": [[1, 2], [3]], "a": [[8], [9]]}), "shard.parquet")
    >>> (path,) = ragged.shards.pack_shards(["shard.parquet"], "packed", ["q", "a"], 8)
    >>> ragged.load(path)
    RaggedArray([[[1, 2, 8], [3, 9]]], dtype=int64)
    """
    if isinstance(sources, (str, os.PathLike)):
        raise TypeError(
            "sources must be a list of files, such as sorted(folder.glob('*.parquet'))."
        )
    names = [columns] if isinstance(columns, str) else list(columns)
    job = partial(
        _pack_shard, columns=names, capacity=whole_number(capacity, "capacity", 1), nulls=nulls
    )
    # Workers have working directories of their own.
    sources = [source if "://" in str(source) else os.path.abspath(source) for source in sources]
    folder = Path(folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    targets = [folder / f"packed-{i:05}.arrow" for i in range(len(sources))]
    if client is None:
        return list(map(job, sources, targets))
    tasks = client.map(job, sources, targets, key="pack-shard", pure=False)
    if progress and tasks:
        import_extra("distributed", "dask").progress(tasks)
    client.gather(tasks)
    abandoned = tuple(map(unfinished, targets))  # by workers that were killed
    for path in folder.glob(".*"):
        if path.name.startswith(abandoned):
            path.unlink(missing_ok=True)
    return targets
