"""Reading a tokenized corpus from Parquet, and drawing shuffled batches from it."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import ragged

from . import Job

BATCH_ROWS = 32
SHARDS = 16


def _corpus(tokens: float) -> Any:
    """A pyarrow table of about so many tokens, in rows of about 110."""
    import pyarrow as pa

    rng = np.random.default_rng(0)
    lengths = np.clip(rng.lognormal(4.4, 0.8, int(tokens / 110)), 1, 512).astype(np.int32)
    ids = rng.integers(1, 50_000, lengths.sum(), np.int32)
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    return pa.table({"ids": pa.ListArray.from_arrays(offsets, ids)})


@contextmanager
def read_tokens(scale: float, row_groups: int) -> Iterator[Job]:
    import polars as pl
    import pyarrow as pa
    import pyarrow.parquet as pq

    def check(ours: ragged.RaggedArray, theirs: Any) -> None:
        column = pa.chunked_array(theirs["ids"]).cast(pa.large_list(pa.int32()))
        if not column.equals(pa.chunked_array([ours.to_arrow()])):
            raise AssertionError("the rows differ")

    def in_small_batches() -> Any:  # which stay in the CPU's cache while they are decoded
        return pa.Table.from_batches(pq.ParquetFile(path, memory_map=True).iter_batches(4096))

    with tempfile.TemporaryDirectory() as folder:
        table, path = _corpus(12e6 * scale), Path(folder) / "tokens.parquet"
        pq.write_table(table, path, row_group_size=-(-len(table) // row_groups))
        yield Job(
            lambda: ragged.read_parquet(path, "ids"),
            [
                ("Polars", lambda: pl.read_parquet(path)),
                ("pyarrow", lambda: pq.read_table(path)),
                ("pyarrow", in_small_batches),
            ],
            check,
            0.8,
        )


def _pad_arrow(table: Any) -> Any:
    import torch

    column = table["ids"].combine_chunks()
    lengths = np.diff(column.offsets.to_numpy())
    padded = np.zeros((len(lengths), lengths.max()), np.int32)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = column.flatten().to_numpy()
    return torch.from_numpy(padded)


@contextmanager
def shuffled_batches(scale: float, whole_batches: bool) -> Iterator[Job]:
    """With `whole_batches`, our loader indexes the dataset with each batch's list of row numbers.

    Otherwise it gets a list of rows and collates them. The peers are timed in both ways each time.
    """
    import datasets
    import pyarrow as pa
    import torch
    from torch.nn.utils.rnn import pad_sequence
    from torch.utils.data import DataLoader

    import ragged.torch

    def check(ours: list[Any], theirs: list[Any]) -> None:
        if not all(torch.equal(a, b.to(a.dtype)) for a, b in zip(ours, theirs, strict=True)):
            raise AssertionError("the batches differ")

    with tempfile.TemporaryDirectory() as folder:
        table = _corpus(12e6 * scale)
        size = -(-len(table) // SHARDS)
        parts = [table.slice(start, size) for start in range(0, len(table), size)]
        ragged.shards.save(map(ragged.from_arrow, parts), Path(folder) / "ours")
        ours = ragged.shards.open(Path(folder) / "ours")
        with pa.ipc.new_stream(Path(folder) / "theirs.arrow", table.schema) as writer:
            for part in parts:
                writer.write_table(part)
        theirs = datasets.Dataset.from_file(str(Path(folder) / "theirs.arrow"))

        # Every loader gets the same shuffled row numbers, for the first 100 batches of an epoch.
        shuffled = np.random.default_rng(0).permutation(len(table)).tolist()
        starts = islice(range(0, len(table), BATCH_ROWS), 100)
        batches = [shuffled[start : start + BATCH_ROWS] for start in starts]

        def by_rows(dataset: Any, pad: Callable[[Any], Any]) -> Callable[[], list[Any]]:
            return partial(list, DataLoader(dataset, batch_sampler=batches, collate_fn=pad))

        def by_batches(dataset: Any, pad: Callable[[Any], Any]) -> Callable[[], list[Any]]:
            return partial(list, DataLoader(dataset, None, sampler=batches, collate_fn=pad))

        yield Job(
            by_batches(ours, lambda batch: torch.from_numpy(batch["ids"].to_padded()))
            if whole_batches
            else by_rows(ours, lambda rows: ragged.torch.collate(rows)["ids"].to_padded()),
            [
                ("datasets", by_batches(theirs.with_format("arrow"), _pad_arrow)),
                (
                    "datasets",
                    by_rows(
                        theirs.with_format("torch"),
                        lambda rows: pad_sequence([row["ids"] for row in rows], batch_first=True),
                    ),
                ),
            ],
            check,
            1,
        )


CASES = {
    "Read 12 million tokens from Parquet, in one row group": partial(read_tokens, row_groups=1),
    "Read 12 million tokens from Parquet, in 12 row groups": partial(read_tokens, row_groups=12),
    "Load 100 shuffled batches from 16 shards, each indexed whole": partial(
        shuffled_batches, whole_batches=True
    ),
    "Load 100 shuffled batches from 16 shards, collated from rows": partial(
        shuffled_batches, whole_batches=False
    ),
}
