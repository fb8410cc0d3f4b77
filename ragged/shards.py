"""Packing a dataset of many Parquet files, in one process or on a Dask cluster."""

from __future__ import annotations

import os
import re
import shutil
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .batching import pack
from .errors import import_extra
from .files import from_table, save
from .functions import concatenate
from .interop import parquet
from .interop.storage import local_path
from .ops.inputs import whole_number
from .typing import Nulls

__all__ = ["pack_shards"]

_SHARD = re.compile(r"packed-\d{5,}\.arrow")
_STAGING = ".unfinished-shards-"


def _pack_shard(
    source: Any,
    target: Path,
    schema: Any,
    columns: list[str],
    capacity: int,
    nulls: Nulls,
    fill: Any,
) -> int:
    """Gives the number of items that were cut."""
    fields = from_table(parquet.read_table(source, columns, schema), columns, nulls, fill)
    joined = concatenate([fields[name] for name in columns], axis=1)
    rows = joined.head(capacity, axis=1)
    save(target, rows.take(pack(rows.lengths, capacity)))
    return len(joined.data) - len(rows.data)


def _write_shards(
    job: Callable[[Any, Path], Any], sources: list[Any], folder: Path, client: Any, progress: bool
) -> tuple[list[Path], list[Any]]:
    """The new shards take the old ones' place only once all are written."""
    staging = folder / f"{_STAGING}{os.urandom(6).hex()}"
    staging.mkdir(parents=True)
    names = [f"packed-{i:05}.arrow" for i in range(len(sources))]
    try:
        targets = [staging / name for name in names]
        if client is None:
            results = list(map(job, sources, targets))
        else:
            tasks = client.map(job, sources, targets, key="shard", pure=False)
            if progress and tasks:
                import_extra("distributed", "dask").progress(tasks)
            results = client.gather(tasks)
        for old in folder.iterdir():
            if _SHARD.fullmatch(old.name):
                old.unlink()
        return [(staging / name).rename(folder / name) for name in names], results
    finally:
        for unfinished in folder.glob(f"{_STAGING}*"):  # those of killed runs too
            shutil.rmtree(unfinished, ignore_errors=True)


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

    Source ``i`` becomes ``folder/packed-0000i.arrow``, an array of shape ``(packs, None, None)``;
    the paths are returned, and a warning counts any items that were cut. The folder's earlier
    shards are replaced once all the new ones are written.

    A shard must fit in a worker's memory. With a Dask ``client``, shards are its tasks,
    ``progress`` shows Dask's bar, and workers must see the same files. The result is the same with
    or without one, and if a worker dies.

    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"q": [[1, 2], [3]], "a": [[8], [9]]}), "shard.parquet")
    >>> (path,) = ragged.shards.pack_shards(["shard.parquet"], "packed", ["q", "a"], 8)
    >>> ragged.load(path)
    RaggedArray([[[1, 2, 8], [3, 9]]], dtype=int64)
    """
    if isinstance(sources, (str, os.PathLike)):
        raise TypeError(
            "sources must be a list of files, such as sorted(Path(folder).glob('*.parquet'))."
        )
    names = [columns] if isinstance(columns, str) else list(columns)
    capacity, place = whole_number(capacity, "capacity", 1), local_path(folder).absolute()
    # Workers have working directories of their own.
    sources = [source if "://" in str(source) else os.path.abspath(source) for source in sources]
    schema = parquet.common_schema(sources, names)
    job = partial(
        _pack_shard, schema=schema, columns=names, capacity=capacity, nulls=nulls, fill=fill
    )
    paths, cuts = _write_shards(job, sources, place, client, progress)
    if cut := sum(cuts):
        warnings.warn(f"pack_shards cut {cut} items from rows over {capacity} long.", stacklevel=2)
    return paths
